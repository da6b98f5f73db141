"""Giving disk space back, and maintenance that is cut short."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

import statekernel as sk
from drivers.notes import Add, Notes, items, opened, reduce, run, write
from statekernel.drivers.sqlite.turn import SqliteTurn


def defined(**options):
    definition = sk.define_state(
        "acme.notes", schema=Notes, initial=Notes(), events={"add": Add}, reduce=reduce, **options
    )
    return sk.open(definition, instance="a")


def on_disk(root):
    return sum((root / name).stat().st_size for name in ("state.db", "state.db-wal"))


@pytest.mark.parametrize("remove", [lambda s: s.prune(sk.Retention(revisions=1)), sk.Store.delete])
def test_space_comes_back_with_an_idle_subscriber(state_root, remove):
    chance, logs = random.Random(0), []
    with opened() as store, opened("idle") as idle, ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(next, idle.watch(timeout=60))
        for _ in range(120):
            store.dispatch(Add(chance.randbytes(40_000).hex()))
            store.reset()
            logs.append((state_root / "state.db-wal").stat().st_size)
        before = on_disk(state_root)
        remove(store)
        after = on_disk(state_root)
        idle.dispatch(Add("wake"))
        waiting.result()
    assert max(logs) <= 8 << 20 < before
    assert after < before / 20


def test_a_state_at_its_size_budget_can_be_pruned():
    with defined(budgets=sk.Budgets(state_bytes=1000)) as store:
        store.dispatch(Add("a"))
        store.dispatch(Add("x" * (1000 - store.info().size - len(',""'))))
        assert store.info().size == 1000
        assert store.prune(sk.Retention(revisions=1)).oldest == 2
        assert (store.verify().revision, store.reset().revision) == (2, 3)


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
@pytest.mark.parametrize(
    "work", [sk.Store.migrate, lambda s: s.prune(sk.Retention(revisions=1, keys=1))]
)
def test_raising_midway_leaves_nothing_half_done_and_no_lock(monkeypatch, work, error):
    def fail_after_staging(turn, appends, append=SqliteTurn.append):
        append(turn, appends)
        raise error

    write("a", "b", "c")
    with defined(version=2, migrations={2: lambda state: {"items": []}}) as store:
        before = store.verify()
        with monkeypatch.context() as patch, pytest.raises(error):
            patch.setattr(SqliteTurn, "append", fail_after_staging)
            work(store)
        assert store.verify() == before
        assert run("write('d'); print(*stored())") == "a b c d"
        assert items(store) == []
