"""Size and work, by counts."""

import os
from concurrent.futures import ThreadPoolExecutor

import msgspec

import statekernel as sk
from drivers.notes import Add, opened, run, sql
from statekernel.drivers.sqlite.reader import SqliteReader


def test_twice_the_appends_take_about_twice_the_space_and_a_bounded_log(state_root):
    pages = []
    with opened() as store, opened("idle") as idle, ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(next, idle.watch(timeout=60))
        for _ in range(2):
            for _ in range(500):
                store.dispatch(Add(os.urandom(1000).hex()))
            pages += sql(state_root, "PRAGMA page_count")[0]
        log = (state_root / "state.db-wal").stat().st_size
        idle.dispatch(Add("wake"))
        assert waiting.result().revision == 1
    assert 1.6 < pages[1] / pages[0] < 2.5
    assert log <= 8 << 20


def test_rows_read_on_open_do_not_grow_with_history(monkeypatch):
    rows, commits = [], SqliteReader.commits

    def counted(*arguments, **options):
        found = commits(*arguments, **options)
        rows.extend(found)
        return found

    with opened() as store:
        for _ in range(500):
            store.dispatch(Add("x"))
            store.reset()
    monkeypatch.setattr(SqliteReader, "commits", counted)
    with opened() as store:
        assert store.read().revision == 1000
    assert 0 < len(rows) < 80


def test_defining_imports_no_driver_and_dispatching_nothing_heavy():
    output = run("print(*sys.modules); write('x'); print(*sys.modules)")
    defined, dispatched = (set(line.split()) for line in output.splitlines())
    assert not defined & {"apsw", "statekernel.drivers.sqlite", "statekernel.drivers.memory"}
    assert "apsw" in dispatched
    assert not dispatched & {"sqlalchemy", "httpx", "typer", "asyncio", "pydantic"}


class Filled(msgspec.Struct):
    rows: sk.Table[str] = msgspec.field(default_factory=sk.Table[str])


class Fill(msgspec.Struct):
    count: int


def fill(state, event, ctx):
    state.rows.update({str(n): "x" * 50 for n in range(event.count)})


def test_a_commit_of_many_operations_is_followed_by_a_snapshot(memory_store):
    many = sk.define_state("t.m", schema=Filled, initial=Filled(), events={"f": Fill}, reduce=fill)
    store = memory_store(many)
    store.dispatch(Fill(5000))
    assert store.verify().snapshots == 2
