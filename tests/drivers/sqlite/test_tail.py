"""With a tail and with rows of several commits, SQLite answers as the memory driver does."""

import random
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import count

import pytest

from drivers.notes import Add, child, opened, sql, stored, write
from statekernel.core.journal.records import (
    Append,
    CommitRecord,
    HeadRecord,
    KeyRecord,
    SnapshotRecord,
)
from statekernel.core.names import Address
from statekernel.drivers.base import HeadMoved
from statekernel.drivers.memory import MemoryDriver
from statekernel.drivers.sqlite import SqliteDriver, disk
from statekernel.drivers.sqlite.driver import TURNS_BEFORE_TAIL
from statekernel.errors import Corrupt

ADDRESSES = [Address("s", name) for name in "abc"]


def random_append(chance, address, head, clock):
    first = head.revision + 1 if head else 0
    numbers = range(first, first + chance.choice([0, 1, 1, 1, 3, 40] if head else [1]))
    commits = [CommitRecord(n, chance.randbytes(32), chance.randbytes(500)) for n in numbers]
    revision, oldest = first + len(numbers) - 1, head.oldest if head else 0
    if chance.random() < 0.03:
        oldest = chance.randint(oldest, revision)
    due = chance.choice([None, chance.randrange(10)])
    keys = [KeyRecord(chance.randbytes(6), n, next(clock), b"receipt") for n in numbers[:1]]
    snapshots = [SnapshotRecord(n, b"state") for n in numbers[-1:] if chance.random() < 0.2]
    moved = HeadRecord(revision, chance.randbytes(32), oldest, chance.randbytes(8), due)
    if commits and oldest > first:
        moved = HeadRecord(revision, moved.digest, first, moved.body, due)
    return Append(address, head, moved, commits, snapshots, keys)


def answers(driver, seed):
    chance = random.Random(seed)
    with driver.reader() as reader:
        address = chance.choice(ADDRESSES)
        head = reader.head(address)
        first, last = sorted(chance.randint(0, head.revision + 2 if head else 2) for _ in "ab")
        keys = reader.list_keys(address, b"", 10_000)
        some = {key.key for key in keys[::7] + keys[-2:]} | {b"unknown"}
        return [
            head,
            reader.snapshot(address, last),
            reader.commits(address, first, last),
            reader.commits(address, first, last, max_bytes=1200, reverse=True),
            reader.commits(address, 0, 10**9, max_bytes=1200, reverse=chance.random() < 0.5),
            keys,
            reader.list_keys(address, chance.randbytes(1), 3),
            sorted(record.key for record in reader.keys(address, some)),
            sorted(reader.old_keys(address, chance.randrange(20), None, 10_000)),
            sorted(reader.old_keys(address, None, chance.randrange(300), 10_000)),
            sorted(reader.due(chance.randrange(10))),
            reader.instances(chance.choice([Address("", ""), *ADDRESSES]), 2),
        ]


@pytest.mark.parametrize("seed", range(4))
def test_two_connections_answer_as_the_memory_driver_does(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(disk, "reserve_pages", lambda path: 100)  # So that the tail fills.
    chance, clock, model, tails = random.Random(seed), count(), MemoryDriver(), set()
    with ExitStack() as stack:
        path = str(tmp_path / "state.db")
        drivers = [stack.enter_context(closing(SqliteDriver(path))) for _ in range(2)]
        for step in range(300):
            addresses, fate = chance.sample(ADDRESSES, chance.choice([1, 1, 2])), chance.random()
            with model.reader() as reader:
                appends = [random_append(chance, at, reader.head(at), clock) for at in addresses]
            for driver in model, chance.choice(drivers):
                with driver.turn(addresses, 5) as turn:
                    turn.drop(addresses[0]) if fate < 0.02 else turn.append(appends)
                    if fate < 0.9:
                        turn.commit()
            if 0.02 <= fate < 0.1:
                with chance.choice(drivers).turn(addresses, 5) as turn, pytest.raises(HeadMoved):
                    turn.append(appends)
            assert answers(chance.choice(drivers), step) == answers(model, step), step
            tails.add(sql(tmp_path, "SELECT count(*) FROM sk_tail")[0][0])
    assert 5 < max(tails) <= 26


def rows(root, table):
    return sql(root, f"SELECT count(*) FROM {table}")[0][0]


def test_a_busy_writer_empties_the_tail_as_it_closes(state_root):
    with opened() as store:
        for n in range(40):
            store.dispatch(Add(str(n)))
        assert rows(state_root, "sk_tail") > 20
    assert (rows(state_root, "sk_tail"), stored()) == (1, [str(n) for n in range(40)])
    assert rows(state_root, "sk_commits") < 20


def test_the_next_hook_empties_the_tail_of_a_writer_that_was_killed(state_root):
    writer = """
    store = opened()
    for n in range(40):
        store.dispatch(Add(str(n)), key=str(n))
    print("written")
    input()
    """
    with child(writer) as process:
        assert process.stdout.readline() == "written\n"
    assert rows(state_root, "sk_tail") > 20
    with opened() as store:
        assert store.dispatch(Add("39"), key="39").replayed
        assert store.dispatch(Add("next")).revision == 41
        assert (rows(state_root, "sk_tail"), store.verify().keys) == (1, 40)


@contextmanager
def busy_driver(root):
    with closing(SqliteDriver(str(root / "state.db"))) as driver:
        for _ in range(TURNS_BEFORE_TAIL):
            driver.turn((), 5).close()
        yield driver


def commit(driver, address, body=b"", commits=(), snapshots=()):
    with driver.turn([address], 5) as turn:
        was = turn.head(address)
        head = HeadRecord(commits[-1] if commits else was.revision, b"digest", 0, body)
        records = [CommitRecord(n, b"digest", b"") for n in commits]
        taken = [SnapshotRecord(n, b"state") for n in snapshots]
        turn.append([Append(address, was, head, records, taken)])
        turn.commit()


def test_a_tail_that_was_emptied_and_ends_as_it_did_is_read_again(tmp_path):
    """As when a consumer is deleted, opened and deleted again."""
    a, b, _ = ADDRESSES
    with closing(SqliteDriver(str(tmp_path / "state.db"))) as watcher:
        commit(watcher, b, commits=[0])
        for revision in 0, 1:
            with busy_driver(tmp_path) as writer:
                commit(writer, a, commits=[revision])
                commit(writer, b, b"the same head")
                with watcher.reader() as reader:
                    assert reader.head(a).revision == revision


def test_a_late_snapshot_hides_no_newer_one(tmp_path):
    with busy_driver(tmp_path) as driver:
        commit(driver, ADDRESSES[0], commits=[0, 1, 2], snapshots=[0, 2])
        commit(driver, ADDRESSES[0], snapshots=[1])
        with driver.reader() as reader:
            assert reader.snapshot(ADDRESSES[0], 2).revision == 2


def test_a_snapshot_that_two_writers_took_stops_no_other_write(state_root):
    with busy_driver(state_root) as driver:
        commit(driver, ADDRESSES[0], commits=[0, 1], snapshots=[0])
        for _ in range(2):
            with suppress(Corrupt):
                commit(driver, ADDRESSES[0], snapshots=[1])
    write("other")
    assert stored() == ["other"]
