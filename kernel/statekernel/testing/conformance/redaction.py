"""A redaction removes a text from every read, and leaves all else as it was."""

from base64 import b64decode
from contextlib import closing, suppress
from typing import Any

import msgspec
import pytest

import statekernel as sk
from statekernel.core.journal.blobs import CHUNK_BYTES
from statekernel.testing.conformance.harness import Harness
from statekernel.testing.conformance.samples import SHELF, Note, Put, Take
from statekernel.testing.conformance.transfer import exported
from statekernel.testing.conformance.work_samples import DESK, FAR, Ask, Cancel, Plan, claim
from statekernel.testing.stores import Connect

_PLAIN = "Zq8vTk3xWm5"
SECRET = f'{_PLAIN}/~"\\é😀'
GONE = "[removed]"


def plant(store: sk.Store[Any, Any], secret: str) -> sk.PayloadRef:
    """In each place that a shelf has for it."""
    store.dispatch(Put("early", "clean"), key="early")
    store.dispatch(Put("a", f"the token is {secret}."), key="pasted", by=f"agent {secret}")
    store.dispatch_all([Put(f"id {secret}", "x" * 400, rank) for rank in range(60)])
    store.dispatch(Note({secret: [1.0, 1, True, {"twice": secret * 2}]}))
    store.dispatch_all([Take(), Take()], key="taken")
    data = secret.encode()
    ref = store.put_payload(data + b"." * (CHUNK_BYTES - len(data) - 5) + data + b"\xff")
    store.dispatch(Note({"file": msgspec.to_builtins(ref)}))
    return ref


def _every_read(store: sk.Store[Any, Any]) -> list[Any]:
    changes = store.changes(after=store.info().oldest, limit=1000).changes
    facts = [(c.revision, c.committed_at, c.key, c.by, c.payload, c.patch) for c in changes]
    return [*facts, *(store.read(revision=change.revision).json for change in changes)]


def _replaced(value: Any, refs: tuple[sk.PayloadRef, sk.PayloadRef]) -> str:
    """What a plain replacement makes of its JSON."""
    text = msgspec.json.encode(value).decode()
    old, new = (msgspec.json.encode(ref).decode() for ref in refs)
    pointer = SECRET.replace("~", "~0").replace("/", "~1")
    text = text.replace(old, new)
    for spelling in SECRET, pointer:
        text = text.replace(msgspec.json.encode(spelling).decode()[1:-1], GONE)
    return text


class Redaction:
    def test_a_redaction_replaces_the_text_and_nothing_else(self, harness: Harness) -> None:
        store, warm = harness.open(SHELF), harness.open(SHELF)
        old = plant(store, SECRET)
        before = [msgspec.Raw(each) if type(each) is bytes else each for each in _every_read(warm)]
        plan = store.redact(SECRET, dry_run=True)
        assert _PLAIN in str(_every_read(store))
        report = store.redact(SECRET)
        assert (report.commits, report.replies, report.payloads) == (63, 1, 1)
        assert (report.occurrences, report.paths) == (plan.occurrences, plan.paths)
        assert (report.first_changed, report.cursor) == (2, plan.cursor)
        assert {"/items/a/text", f"/items/id {GONE}"} < {*report.paths}
        assert _PLAIN not in repr(report)

        new = msgspec.convert(warm.read().state.note["file"], sk.PayloadRef)
        assert (new.locator, new.preview[:10]) == (old.locator, f"{GONE}.")
        dots = b"." * (CHUNK_BYTES - len(SECRET.encode()) - 5)
        assert warm.load_payload(new) == GONE.encode() + dots + GONE.encode() + b"\xff"
        after = [msgspec.Raw(each) if type(each) is bytes else each for each in _every_read(warm)]
        assert msgspec.json.encode(after).decode() == _replaced(before, (old, new))
        assert warm.verify().cursor == report.cursor
        assert store.redact(SECRET).occurrences == 0

    def test_retries_and_consumers_outlive_a_redaction_and_cursors_do_not(
        self, harness: Harness
    ) -> None:
        store = harness.open(SHELF)
        plant(store, SECRET)
        cursors = [change.cursor for change in store.changes(limit=3).changes]
        consumer = store.consumer("mirror")
        consumer.ack(3)
        store.redact(SECRET)
        retry = store.dispatch(Put("a", f"the token is {SECRET}."), key="pasted")
        assert (retry.replayed, retry.cursor) == (True, store.read(revision=2).cursor)
        taken = store.dispatch_all([Take(), Take()], key="taken")
        assert taken[1].reply["text"] == f"the token is {GONE}."
        for reader in consumer, store.consumer("mirror"):
            assert reader.changes().changes[0].revision == 4
            assert next(reader.watch()).revision == 4
        assert store.changes(after=cursors[0]).changes[0].revision == 2
        for cursor in cursors[1:]:
            with pytest.raises(sk.CursorInvalid):
                store.changes(after=cursor)

    @pytest.mark.parametrize("begun", [False, True])
    def test_a_load_that_meets_a_redaction_is_not_told_of_damage(
        self, harness: Harness, begun: bool
    ) -> None:
        store, data = harness.open(SHELF), SECRET.encode() + b"." * CHUNK_BYTES + SECRET.encode()
        with closing(store.stream_payload(store.put_payload(data).locator)) as chunks:
            first = next(chunks) if begun else b""
            harness.open(SHELF).redact(SECRET)
            with suppress(sk.Unavailable):  # Unless a worker has sent it all already.
                assert first + b"".join(chunks) == data

    def test_a_redaction_reaches_a_pruned_history(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        store.dispatch(Put("a", SECRET))
        last = store.dispatch(Put("b"))
        store.prune(sk.Retention(revisions=1))
        assert store.redact(SECRET, '"\\').first_changed == 2
        assert store.read().state.items["a"].text == '"\\'
        with pytest.raises(sk.RevisionConflict):
            store.dispatch(Put("c"), expected_revision=last.cursor)

    def test_work_goes_on_after_a_redaction(self, harness: Harness) -> None:
        store = harness.open(DESK)
        store.dispatch(Plan(f"fired {SECRET}", after=0))
        store.dispatch(Plan(SECRET, after=FAR, id=f"id {SECRET}"))
        store.dispatch(Ask(payload={"token": SECRET}))
        store.work.fail(claim(store), f"refused {SECRET}")
        held = claim(store)
        store.redact(SECRET)
        assert _PLAIN not in str([msgspec.to_builtins(store.work.pending()), _every_read(store)])
        assert store.work.claim() is None
        store.work.resolve(held, result="sent")
        store.dispatch(Cancel(f"id {GONE}"))
        assert store.read().state.heard == [f"fired {GONE}", [True, "sent", None, 2]]
        assert not store.work.pending().timers

    @pytest.mark.parametrize(
        ("events", "key", "says"),
        [
            ([Put(SECRET), Put(GONE)], None, "two keys"),
            ([Put(GONE), Put(SECRET), Take(), Take()], None, "two keys"),
            ([Note({SECRET: 1, GONE: 2})], None, "two keys"),
            ([Put("a")], f"key {SECRET}", "idempotency key"),
        ],
    )
    def test_a_refused_redaction_changes_nothing(
        self, harness: Harness, events: list[Any], key: str | None, says: str
    ) -> None:
        store = harness.open(SHELF)
        cursor = store.dispatch_all(events, key=key)[-1].cursor
        for dry_run in True, False:
            with pytest.raises(sk.InvalidInput, match=says) as refused:
                store.redact(SECRET, dry_run=dry_run)
            assert _PLAIN not in str(refused.value)
        assert store.verify().cursor == cursor


class StoredRedaction:
    def test_an_export_holds_no_redacted_text(self, harness: Harness, connect: Connect) -> None:
        store = harness.open(SHELF)
        plant(store, SECRET)

        def holding() -> set[str]:
            with closing(connect()) as driver:
                lines = [msgspec.json.decode(each) for each in exported(driver, store.instance)]
            return {
                line["line"]
                for line in lines
                if _PLAIN in str([line, b64decode(line.get("data") or line.get("receipts", ""))])
            }

        store.prune(sk.Retention(revisions=60))
        assert holding() == {"start", "commit", "key", "chunk"}
        store.redact(SECRET)
        assert not holding()
