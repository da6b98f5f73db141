"""Large payloads: what goes in comes out, in its own instance, for as long as it is referred to."""

import asyncio
import io
from collections.abc import Iterator
from contextlib import closing
from datetime import timedelta
from hashlib import sha256
from random import Random
from typing import Any

import msgspec
import pytest

import statekernel as sk
from statekernel.backends.local import LocalBackend
from statekernel.core.journal.blobs import CHUNK_BYTES, GRACE, chunk_name
from statekernel.core.journal.records import PartRecord
from statekernel.core.names import Address
from statekernel.drivers.base import Reader
from statekernel.engine.blobs import cleanup, manifests
from statekernel.engine.engine import Engine
from statekernel.engine.maintenance.transfer import import_lines
from statekernel.testing.conformance.harness import Harness
from statekernel.testing.conformance.samples import SHELF, Note, Put, Take
from statekernel.testing.fixed_clock import FixedClock
from statekernel.testing.stores import Connect

LARGE = Random(0).randbytes(5 * CHUNK_BYTES + 7)
PAST_GRACE = timedelta(microseconds=GRACE + 1)


def _all_parts(reader: Reader, harness: Harness) -> list[PartRecord]:
    return reader.parts(Address(SHELF.name, harness.instance), b"", b"\xff", 100)


async def _delete(store: sk.AsyncStore[Any, Any], locator: str) -> bool:
    async with store:
        return await store.delete_payload(locator)


class Payloads:
    def test_every_kind_of_source_comes_back(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        sources: list[tuple[Any, bytes]] = [
            (b"", b""),
            ("é\0", "é\0".encode()),
            (io.BytesIO(LARGE), LARGE),
            (iter([b"a", b"", bytearray(b"b"), memoryview(b"c-d")[::2]]), b"abcd"),
        ]
        refs = [(store.put_payload(source), data) for source, data in sources]
        other = harness.open(SHELF)
        for ref, data in refs:
            assert (ref.size, ref.sha256) == (len(data), sha256(data).hexdigest())
            assert other.load_payload(ref) == b"".join(other.stream_payload(ref.locator)) == data
        assert (other.read().revision, other.verify().payloads) == (0, 4)

    def test_a_payload_resolves_only_in_its_own_instance(self, harness: Harness) -> None:
        store, other = harness.open(SHELF), harness.open(SHELF, "-other")
        ref = store.put_payload(b"mine")
        with pytest.raises(sk.NotFound):
            other.load_payload(ref)
        with pytest.raises(sk.NotFound):
            other.dispatch_all([Put("a"), Note([ref])], key="k")
        with pytest.raises(sk.NotFound):
            other.reset(state=msgspec.structs.replace(other.read().state, note=ref))
        assert other.dispatch(Note(f'quoting "{ref.locator}" is fine'), key="k").revision == 1
        store.dispatch(Note(ref))
        assert store.load_payload(store.read().state.note) == b"mine"

    def test_a_deleted_payload_is_gone_and_the_rest_is_whole(self, harness: Harness) -> None:
        store, other = harness.open(SHELF), harness.open(SHELF, "-other")
        going, kept = store.put_payload(LARGE), store.put_payload(b"kept")
        receipt = store.dispatch(Note([going, kept]), key="k")
        assert [each.delete_payload(going) for each in (other, store, store)] == [
            False,
            True,
            False,
        ]
        for use in (store.load_payload, lambda ref: store.dispatch(Note(ref))):
            with pytest.raises(sk.NotFound):
                use(going)
        assert store.dispatch(Note([going, kept]), key="k").replayed
        assert (store.read().cursor, store.load_payload(kept)) == (receipt.cursor, b"kept")
        assert store.dispatch(Put("a")).revision == 2
        with store.fork(f"{store.instance}:fork") as fork:
            assert (store.verify().payloads, fork.verify().payloads) == (1, 1)
        assert asyncio.run(_delete(harness.open_async(SHELF), kept.locator))
        with pytest.raises(sk.InvalidInput):
            store.delete_payload("../state.db")

    def test_bad_sources_and_references_are_refused(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        sources: list[Any] = [None, 7, {}, "\ud800", [b"a", "b"], io.StringIO("")]
        for source in sources:
            with pytest.raises(sk.InvalidInput):
                store.put_payload(source)
        ref = store.put_payload(b"a")
        forged = msgspec.structs.replace(ref, sha256="0" * 64)
        names: list[Any] = ["../state.db", ref.locator + "\n", None, {}, forged]
        for wanted in names:
            with pytest.raises(sk.InvalidInput):
                store.load_payload(wanted)
        assert store.verify().payloads == 1

    def test_small_values_stay_inline(self, harness: Harness) -> None:
        store, small, large = harness.open(SHELF), "é" * 25_599 + "a", "é" * 25_600
        assert store.inline_or_put(small) is small
        assert isinstance(held := store.inline_or_put(large), sk.PayloadRef)
        assert (store.inline_or_load(small, str), store.inline_or_load(held, str)) == (small, large)
        assert store.inline_or_load(store.inline_or_put(LARGE[:51_200]), bytes) == LARGE[:51_200]

    def test_a_fork_has_the_payloads_of_its_history(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        early, late = store.put_payload(LARGE[: CHUNK_BYTES + 1]), store.put_payload(b"late")
        store.dispatch_all([Note(early), Note(None), Note(late)])
        with store.fork(harness.instance + "-fork", revision=2) as fork:
            store.delete()
            assert fork.load_payload(early) == LARGE[: CHUNK_BYTES + 1]
            for instance, ref in (fork, late), (store, early):
                with pytest.raises(sk.NotFound):
                    instance.load_payload(ref)

    def test_payloads_can_be_awaited(self, harness: Harness) -> None:
        async def use() -> None:
            async with harness.open_async(SHELF) as store:
                ref = await store.put_payload(data := LARGE[: CHUNK_BYTES + 1])
                assert b"".join([chunk async for chunk in store.stream_payload(ref)]) == data
                assert await store.load_payload(ref) == data
                assert await store.inline_or_load(await store.inline_or_put(data), bytes) == data

        asyncio.run(use())


class StoredPayloads:
    def test_clean_up_removes_only_the_old_and_unreferred(
        self, harness: Harness, fixed_clock: FixedClock
    ) -> None:
        store = harness.open(SHELF)
        unused, past, replied, current = (store.put_payload(bytes([n])) for n in range(4))
        store.dispatch_all([Note(past), Put("a", replied.locator), Note(current)], key="first")
        store.dispatch(Take(), key="take")
        assert store.prune().payloads == 0
        fixed_clock.advance(PAST_GRACE)
        young = store.put_payload(b"young")
        store.dispatch(Put("b"), key="last")
        steps = [
            (None, unused),
            (sk.Retention(revisions=1), past),
            (sk.Retention(keys=1), replied),
        ]
        for retention, ref in steps:
            assert store.prune(retention, dry_run=True).payloads == 1
            store.load_payload(ref)
            assert store.prune(retention).payloads == 1
            with pytest.raises(sk.NotFound):
                store.dispatch(Note(ref))
        assert (store.load_payload(current), store.load_payload(young)) == (b"\3", b"young")

    def test_a_payload_keeps_those_that_it_mentions(
        self, harness: Harness, fixed_clock: FixedClock
    ) -> None:
        store = harness.open(SHELF)
        inner, unused = store.put_payload(b"inner"), store.put_payload(b"unused")
        middle = store.put_payload(bytes(CHUNK_BYTES - 9) + inner.locator.encode())
        store.put_payload(unused.locator)
        store.dispatch(Note(store.put_payload(sk.to_json([middle]))))
        with store.fork(harness.instance + "-fork") as fork:
            assert (fork.load_payload(inner), fork.verify().payloads) == (b"inner", 3)
        fixed_clock.advance(PAST_GRACE)
        assert (store.prune().payloads, store.load_payload(inner)) == (2, b"inner")
        store.reset()
        assert store.prune(sk.Retention(revisions=1)).payloads == 3

    @pytest.mark.parametrize("pruned", [False, True])
    def test_clean_up_spares_what_a_commit_took_up_since_its_search(
        self, harness: Harness, connect: Connect, fixed_clock: FixedClock, pruned: bool
    ) -> None:
        store, address = harness.open(SHELF), Address(SHELF.name, harness.instance)
        inner, _ = store.put_payload(b"inner"), store.put_payload(b"left")
        taken = store.put_payload(inner.locator.rjust(4096))  # Beyond its preview.
        later = fixed_clock.microseconds() + GRACE + 1
        with closing(Engine(connect(), "test")) as engine:
            with engine.driver.reader() as reader:
                head = reader.head(address)
                assert head is not None
                doomed = cleanup.garbage(reader, address, head, later, 0)
            store.dispatch_all([Note(taken), Put("a")])
            store.prune(sk.Retention(revisions=1 if pruned else None))
            removed = cleanup.remove(engine, address, head, doomed)
        assert (len(doomed), [each.ref.preview for each in removed]) == (
            3,
            [] if pruned else ["left"],
        )
        assert store.load_payload(store.load_payload(taken).decode().strip()) == b"inner"

    def test_an_upload_holds_no_turn_and_leaves_nothing_if_it_fails(
        self, harness: Harness, connect: Connect
    ) -> None:
        store, other = harness.open(SHELF), harness.open(SHELF)

        def failing() -> Iterator[bytes]:
            yield LARGE
            assert other.dispatch(Put("meanwhile")).revision == 1
            raise ConnectionError

        def deleting() -> Iterator[bytes]:
            yield LARGE
            other.delete()

        for source, error in (failing, ConnectionError), (deleting, sk.Unavailable):
            with pytest.raises(error):
                store.put_payload(source())
            with closing(connect()) as driver, driver.reader() as reader:
                assert _all_parts(reader, harness) == []

    def test_a_damaged_chunk_is_never_yielded(self, harness: Harness, connect: Connect) -> None:
        store, address = harness.open(SHELF), Address(SHELF.name, harness.instance)
        name = chunk_name((ref := store.put_payload(LARGE[: 3 * CHUNK_BYTES])).locator, 1)
        with closing(Engine(connect(), "test")) as engine, engine.turn([address]) as turn:
            head = turn.head(address)
            assert head is not None
            wrong = [PartRecord(name, bytes(CHUNK_BYTES))]
            manifests.change_parts(turn, address, head, add=wrong, forget=[(name, name)])
        chunks = store.stream_payload(ref)
        assert next(chunks) == LARGE[:CHUNK_BYTES]
        for call in chunks.__next__, store.verify:
            with pytest.raises(sk.Corrupt, match="chunk 1"):
                call()

    def test_an_export_carries_payloads_whole_or_not_at_all(
        self, harness: Harness, connect: Connect
    ) -> None:
        store, address = harness.open(SHELF), Address(SHELF.name, harness.instance)
        data, copy = LARGE[: 2 * CHUNK_BYTES], harness.instance + "-copy"
        store.dispatch(Note(ref := store.put_payload(data)))
        with closing(Engine(connect(), "test")) as engine:
            lines = b"".join(LocalBackend(engine, address, None).export()).splitlines()
            *history, payload, first, second, end = lines
            renamed = payload.replace(ref.locator[-32:].encode(), b"0" * 32)
            for middle in (
                [],
                [payload, first],
                [first, second],
                [payload, second, first],
                [renamed, first, second],
                [payload, first, second] * 2,
            ):
                with pytest.raises(sk.InvalidInput, match="nothing was imported"):
                    import_lines(engine, [*history, *middle, end], instance=copy)
            import_lines(engine, lines, instance=copy)
        assert harness.open(SHELF, "-copy").load_payload(ref) == data
