"""What the engine relies on in a driver, checked with records that mean nothing."""

import asyncio
from collections.abc import Iterator
from contextlib import closing, contextmanager

import pytest
from msgspec.structs import replace

import statekernel as sk
from statekernel.core.journal.records import (
    Append,
    CommitRecord,
    HeadRecord,
    KeyRecord,
    PartRecord,
    SnapshotRecord,
)
from statekernel.core.names import Address
from statekernel.drivers.base import Driver, HeadMoved, Turn
from statekernel.testing.conformance.harness import Harness
from statekernel.testing.conformance.samples import SHELF, Put
from statekernel.testing.stores import Connect

EVERY_BYTE = bytes(range(256))


def _head(revision: int) -> HeadRecord:
    return HeadRecord(revision, b"digest %d" % revision, 0, EVERY_BYTE)


def _append(address: Address, revision: int) -> Append:
    return Append(
        address,
        _head(revision - 1) if revision else None,
        _head(revision),
        [CommitRecord(revision, _head(revision).digest, EVERY_BYTE)],
        [SnapshotRecord(revision, EVERY_BYTE)] if revision % 2 == 0 else [],
        [KeyRecord(b"\0\xff%d" % revision, revision, 1000 - revision, EVERY_BYTE)],
    )


@contextmanager
def _turn(driver: Driver, *addresses: Address) -> Iterator[Turn]:
    turn = driver.turn(addresses, 30)
    assert turn is not None
    with turn:
        yield turn


def _store(driver: Driver, *appends: Append) -> None:
    with _turn(driver, *{append.address for append in appends}) as turn:
        turn.append(appends)
        turn.commit()


def _addresses(harness: Harness) -> tuple[Address, Address]:
    return Address(harness.instance, "B"), Address(harness.instance, "a")


class Storage:
    def test_records_come_back_unchanged(self, harness: Harness, connect: Connect) -> None:
        address, _ = _addresses(harness)
        appends = [_append(address, revision) for revision in range(12)]
        commits = [append.commits[0] for append in appends]
        with closing(connect()) as driver:
            for append in appends:
                _store(driver, append)
        with closing(connect()) as driver, driver.reader() as reader:
            assert reader.head(address) == _head(11)
            assert reader.commits(address, 1, 10) == commits[1:11]
            assert reader.commits(address, 0, 99, max_bytes=700) == commits[:3]
            assert reader.commits(address, 0, 10, max_bytes=1, reverse=True) == commits[10:8:-1]
            assert reader.snapshot(address, 9) == appends[8].snapshots[0]
            assert reader.keys(address, [b"\0\xff3", b"\0\xff"]) == appends[3].keys

    def test_old_keys_never_include_the_newest(self, harness: Harness, connect: Connect) -> None:
        address, _ = _addresses(harness)
        appends = [_append(address, revision) for revision in range(12)]
        names = [append.keys[0].key for append in appends]
        with closing(connect()) as driver:
            _store(driver, *appends)
            with driver.reader() as reader:
                for keep, limit in ((0, 99), (2, 1), (4, 3), (4, 99), (12, 1), (20, 99)):
                    found, old = reader.old_keys(address, keep, None, limit), names[: -keep or 12]
                    assert len(set(found) & set(old)) == len(found) == min(limit, len(old))

    def test_parts_are_read_and_forgotten_by_range(
        self, harness: Harness, connect: Connect
    ) -> None:
        address, other = _addresses(harness)
        names = b"a", b"a\0", b"a\0\xff", b"b", b"\xfe"
        parts = [PartRecord(name, name + EVERY_BYTE) for name in names]
        anew = PartRecord(b"a\0", EVERY_BYTE * 4096)
        change = replace(_append(address, 1), parts=[anew], forget_parts=[(b"a\0", b"b")])
        with closing(connect()) as driver, closing(connect()) as writer:
            _store(writer, *(replace(_append(at, 0), parts=parts[::-1]) for at in (address, other)))
            with driver.reader() as reader:
                assert reader.parts(address, b"a\0", b"b", 9) == parts[1:4]
                _store(writer, change)
                assert reader.parts(address, b"", b"\xff", 2) == parts[:2]
            with driver.reader() as reader:
                assert reader.parts(address, b"", b"\xff", 9) == [parts[0], anew, parts[4]]
            with _turn(writer, address) as turn:
                turn.drop(address)
                turn.commit()
            with driver.reader() as reader:
                assert reader.parts(address, b"", b"\xff", 9) == []
                assert reader.parts(other, b"", b"\xff", 9) == parts

    def test_an_instance_is_due_as_its_latest_head_says(
        self, harness: Harness, connect: Connect
    ) -> None:
        first, second = _addresses(harness)
        soon, late = replace(_head(0), due=5), replace(_head(0), due=2**53 + 1)
        with closing(connect()) as driver:

            def due(until: int) -> dict[Address, HeadRecord]:
                with driver.reader() as reader:
                    return {at: head for at, head in reader.due(until) if at.state == first.state}

            _store(driver, replace(_append(first, 0), head=soon))
            _store(driver, replace(_append(second, 0), head=late))
            assert (due(4), due(5), due(2**53)) == ({}, {first: soon}, {first: soon})
            _store(driver, replace(_append(first, 1), expected=soon))
            assert due(2**53 + 1) == {second: late}
            with _turn(driver, second) as turn:
                turn.drop(second)
                turn.commit()
            assert due(2**62) == {}

    def test_instances_are_listed_in_byte_order(self, harness: Harness, connect: Connect) -> None:
        first, second = _addresses(harness)
        with closing(connect()) as driver:
            _store(driver, _append(second, 0), _append(first, 0))
            with driver.reader() as reader:
                assert reader.instances(Address(first.state, ""), 1) == [(first, _head(0))]
                assert reader.instances(first, 1) == [(second, _head(0))]

    def test_the_empty_names_are_stored_and_never_listed(self, connect: Connect) -> None:
        """Workers that share a server keep their tokens there."""
        nameless = Address("", "")
        with closing(connect()) as driver:
            _store(driver, _append(nameless, 0))
            with driver.reader() as reader:
                assert reader.head(nameless) == _head(0)
                assert nameless not in dict(reader.instances(nameless, 1))
            with _turn(driver, nameless) as turn:
                turn.drop(nameless)
                turn.commit()

    def test_one_stale_head_fails_the_whole_append(
        self, harness: Harness, connect: Connect
    ) -> None:
        first, second = _addresses(harness)
        with closing(connect()) as driver:
            _store(driver, _append(first, 0), _append(second, 0))
            for stale in (_append(second, 0), _append(second, 2)):
                with pytest.raises(HeadMoved):
                    _store(driver, _append(first, 1), stale)
            with driver.reader() as reader:
                assert (reader.head(first), reader.head(second)) == (_head(0), _head(0))
                assert (reader.commits(first, 1, 9), reader.keys(first, [b"\0\xff1"])) == ([], [])

    def test_an_append_with_no_turn_passes_no_check_and_no_writer(
        self, harness: Harness, connect: Connect
    ) -> None:
        address, _ = _addresses(harness)
        first, second = _append(address, 0), _append(address, 1)
        stale = replace(second, expected=replace(first.head, body=b"older"))
        with closing(connect()) as driver, closing(connect()) as other:
            _store(driver, first)
            assert not driver.try_append(stale)
            assert not driver.try_append(replace(second, keys=first.keys))
            for held in ([address], []):
                with _turn(other, *held):
                    assert not driver.try_append(second)
            stored = [first, second] if driver.try_append(second) else [first]
            with other.reader() as reader:
                assert reader.head(address) == stored[-1].head
                assert reader.commits(address, 0, 9) == [each.commits[0] for each in stored]
                assert reader.list_keys(address, b"", 9) == [each.keys[0] for each in stored]

    def test_nothing_shows_without_a_commit(self, harness: Harness, connect: Connect) -> None:
        address, _ = _addresses(harness)
        with closing(connect()) as driver, closing(connect()) as other:
            with _turn(driver, address) as turn:
                turn.append([_append(address, 0)])
                with other.reader() as reader:
                    assert reader.head(address) is None
            with driver.reader() as reader:
                assert (reader.head(address), reader.commits(address, 0, 9)) == (None, [])

    def test_a_reader_keeps_its_view(self, harness: Harness, connect: Connect) -> None:
        address, _ = _addresses(harness)
        with closing(connect()) as driver, closing(connect()) as other:
            _store(driver, _append(address, 0))
            with driver.reader() as reader:
                assert reader.head(address) == _head(0)
                _store(other, _append(address, 1))
                assert (reader.head(address), len(reader.commits(address, 0, 9))) == (_head(0), 1)

    def test_a_write_that_gets_no_turn_runs_out_of_time(
        self, harness: Harness, connect: Connect
    ) -> None:
        store = harness.open(SHELF)
        with closing(connect()) as driver, _turn(driver, Address(SHELF.name, harness.instance)):
            with pytest.raises(sk.DeadlineExceeded, match="turn"):
                store.dispatch(Put("a"), timeout=0.1)
            assert store.read().revision == 0
        assert store.dispatch(Put("b")).revision == 1

    def test_a_write_cancelled_while_waiting_commits_nothing(
        self, harness: Harness, connect: Connect
    ) -> None:
        async def use(driver: Driver) -> None:
            async with harness.open_async(SHELF) as store:
                with _turn(driver, Address(SHELF.name, harness.instance)):
                    with pytest.raises(TimeoutError):
                        await asyncio.wait_for(store.dispatch(Put("cancelled")), 0.1)
                    with pytest.raises(sk.DeadlineExceeded):
                        await store.dispatch(Put("late"), timeout=0.05)
                await store.dispatch(Put("kept"))

        with closing(connect()) as driver:
            asyncio.run(use(driver))
        assert list(harness.open(SHELF).read().state.items) == ["kept"]
