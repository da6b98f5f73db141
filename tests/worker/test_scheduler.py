import asyncio
import signal
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path

import apsw
import pytest

import statekernel as sk
from engine.chores import (
    MODULE,
    Alarm,
    Ask,
    Ring,
    chores,
    define,
    double,
    errands,
    outcomes,
    starts,
    wait_for,
)
from statekernel.clock import Deadline
from statekernel.core.cursor import Position
from statekernel.core.journal.changes import PageQuery
from statekernel.core.writes import Write
from statekernel_service.auth.policy import THE_OWNER
from statekernel_service.catalog.catalog import Catalog
from statekernel_service.worker.options import Options
from statekernel_service.worker.tasks.scheduler import Scheduler
from worker.scheduling import schedule

RACER = """
import statekernel as sk
from chores import chores
with sk.open(chores, instance="raced") as store:
    print(flush=True)
    while len(store.read().state.rung) < 40:
        store.work.fire_timers()
"""


@pytest.fixture
def store():
    with sk.open(chores) as store:
        yield store


def test_the_worker_does_the_work_that_any_process_asks_for(start_worker, store):
    worker = start_worker(MODULE)
    with sk.open(errands, url=worker.url, token=worker.token) as in_memory:
        for each in (store, in_memory):
            each.dispatch_all([Alarm("late", 0.1), Alarm("soon", 0.05), Ask("double", 4)])
            assert outcomes(each) == [[8, 1]]
            wait_for(lambda each=each: each.read().state.rung == ["soon", "late"])
            assert each.info().timers == "worker"


def test_the_worker_fires_the_timers_of_a_large_state_and_of_an_outdated_one(store):
    newer = define("test.newer", version=2, migrations={2: lambda state: state})
    store.dispatch_all([Ring("x" * 400_000), Alarm("large")])

    async def serve(catalog):
        scheduler = Scheduler(catalog, Options())
        scheduler.start()
        for each in (store, old):
            await asyncio.to_thread(wait_for, lambda s=each: not s.work.pending().timer_count)
        await scheduler.stop()
        await catalog.finish_writes()

    with sk.open(define(newer.name)) as old, closing(Catalog([chores, newer], None)) as catalog:
        old.dispatch(Alarm("outdated"))
        asyncio.run(serve(catalog))


def test_info_says_whether_a_living_worker_has_this_state_on_this_storage(
    start_worker, store, state_root, tmp_path, monkeypatch
):
    def timers(definition, url=None):
        with sk.open(definition, url=url) as opened:
            return opened.info().timers

    assert store.info().timers == "next-write"
    worker = start_worker(MODULE)
    assert store.info().timers == "worker"
    assert timers(errands) == timers(define("test.unserved")) == "next-write"
    assert timers(chores, f"sqlite://{tmp_path}/other.db") == "next-write"
    with monkeypatch.context() as patch:
        patch.setenv("STATEKERNEL_STATE_ROOT", str(tmp_path))
        assert timers(chores, f"sqlite://{state_root}/state.db") == "worker"
    worker.kill()
    assert store.info().timers == "next-write"


def test_each_timer_fires_once_however_many_processes_race(start_worker):
    start_worker(MODULE)
    with sk.open(chores, instance="raced") as store, ExitStack() as stack:
        command = [sys.executable, "-c", RACER]
        racers = [
            subprocess.Popen(command, cwd=Path(MODULE).parent, stdout=subprocess.PIPE)
            for _ in range(2)
        ]
        for racer in racers:
            stack.enter_context(racer)
            stack.callback(racer.kill)
        assert all(racer.stdout.readline() for racer in racers)
        store.dispatch_all(Alarm(str(number), number / 200) for number in range(40))
        assert [racer.wait(30) for racer in racers] == [0, 0]
        assert store.read().state.rung == [str(number) for number in range(40)]


@pytest.mark.parametrize(("ending", "status"), [("SIGKILL", -9), ("SIGTERM", 0)])
def test_an_effect_outlives_a_worker_that_ends_in_its_handler(
    start_worker, store, tmp_path, ending, status
):
    worker = start_worker(MODULE, options=["--effect-lease", "0.3"])
    store.dispatch(Ask("gated", str(tmp_path), attempts=100))
    [id] = wait_for(lambda: starts(tmp_path))
    assert worker.stop(getattr(signal, ending)) == status
    (tmp_path / "open").touch()
    worker.start()
    [[pid, _]] = outcomes(store)
    assert (pid, starts(tmp_path)) == (worker.pid, [id, id])


def test_an_mcp_host_runs_handlers_and_leaves_without_waiting_for_them(store, tmp_path):
    store.dispatch(Ask("gated", str(tmp_path)))
    command = [sys.executable, "-m", "statekernel_service", "mcp", MODULE, "--serve"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as host:
        try:
            wait_for(lambda: starts(tmp_path))
            host.stdin.close()
            assert host.wait(10) == 0
        finally:
            host.kill()


def test_an_idle_worker_stays_for_its_timers_and_handlers_only(start_worker, store, tmp_path):
    store.dispatch_all([Alarm("far", 3600), Ask("unhandled")])
    worker = start_worker(MODULE, options=["--idle-exit", "0.05", "--log-level", "info"])
    store.dispatch_all([Ask("gated", str(tmp_path)), Alarm("far", 0.4)])
    wait_for(lambda: store.read().state.rung)
    with pytest.raises(subprocess.TimeoutExpired):
        worker.wait(0.4)
    (tmp_path / "open").touch()
    assert worker.wait(30) == 0
    assert store.read().state.outcomes == [[worker.pid, 1]]


def test_a_busy_instance_does_not_keep_the_others_waiting():
    order = []
    note = sk.effect_handler(chores, "note")(lambda claim: order.append(claim.payload))
    for name, count in (("a", 20), ("b", 2), ("c", 2)):
        with sk.open(chores, instance=name) as store:
            store.dispatch_all([Ask("note", name)] * count)
    catalog = Catalog([chores], None, [note])
    schedule(catalog, lambda: wait_for(lambda: len(order) == 24), effect_threads=1)
    assert order[10:] == ["a"] * 14


def test_work_that_cannot_be_done_takes_no_turn_and_is_logged_once(caplog, state_root):
    def failing(state):
        raise ValueError

    served = define(version=2, migrations={2: failing}, events={"ask": Ask, "alarm": Alarm})
    soon = [Alarm("soon", 0.01), Ask("double", 1)]
    for name, version, events in [
        ("unhandled", 2, [Ask("mail"), Ask("mail")]),
        ("unknown", 2, [Alarm("soon", 0.01)]),
        ("newer", 3, soon),
        ("older", 1, soon),
        ("corrupt", 2, soon),
    ]:
        steps = dict.fromkeys(range(2, version + 1), failing)
        with sk.open(define(version=version, migrations=steps), instance=name) as store:
            store.dispatch_all(events)
    with closing(apsw.Connection(str(state_root / "state.db"))) as database:
        database.execute("UPDATE sk_instances SET body = x'00' WHERE instance = 'corrupt'")
    catalog, calls = Catalog([served], None, [double]), Counter()
    driver = catalog.engine(served.name, THE_OWNER).driver
    for name in ("turn", "reader"):
        real = getattr(driver, name)
        setattr(driver, name, lambda *a, real=real, name=name: calls.update([name]) or real(*a))
    assert not schedule(catalog, lambda: wait_for(lambda: calls["reader"] > 10))
    assert calls["turn"] == 0
    logged = sorted((each.action, getattr(each, "effect", "")) for each in caplog.records)
    assert logged == [("effect_unhandled", "mail"), ("timer_unknown", "")] + 3 * [
        ("work_blocked", "")
    ]


def test_a_fork_runs_nothing_until_it_is_released(store):
    store.dispatch_all([Ask("double", 2), Alarm("soon", 0.01)])

    def release():
        assert outcomes(store) == [[4, 1]]
        wait_for(lambda: store.read().state.rung)
        assert fork.read().revision == 2
        assert fork.work.release() == 2
        assert outcomes(fork) == [[4, 1]]
        wait_for(lambda: fork.read().state.rung)

    with store.fork("copy") as fork:
        schedule(Catalog([chores], None, [double]), release)


def test_work_in_memory_is_found_without_polling(monkeypatch):
    monkeypatch.setattr("statekernel_service.worker.tasks.scheduler._QUIET_SECONDS", 3600)

    async def serve(catalog):
        scheduler, instance = (
            Scheduler(catalog, Options()),
            catalog.open(THE_OWNER, errands.name, "a"),
        )
        scheduler.start()
        for label in (b"first", b"second"):
            await asyncio.sleep(0)
            alarm = Write("events", Deadline(30), [("alarm", b'{"label":"%b"}' % label)])
            [asked] = await instance.write_async(alarm)
            page = await instance.changes_async(PageQuery(Position(asked.revision)), wait=30)
            assert [change.event for change in page.changes] == ["ring"]
        await scheduler.stop()
        await catalog.finish_writes()

    with closing(Catalog([errands], None)) as catalog:
        asyncio.run(serve(catalog))
