"""An event loop's writes wait for their turn as fairly as a thread's, on each database."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import statekernel as sk
from api.served import shelf
from statekernel.backends.local import LocalBackend
from statekernel.clock import Deadline
from statekernel.core.names import Address
from statekernel.core.writes import Write
from statekernel.drivers.postgres.driver import PostgresDriver
from statekernel.drivers.redis.driver import RedisDriver
from statekernel.drivers.sqlite.driver import SqliteDriver
from statekernel.engine.engine import Engine
from statekernel.engine.group_commit import GroupCommitter

SERVERS = {"postgres": PostgresDriver, "redis_server": RedisDriver}


@pytest.fixture(params=["on the loop", "on a thread", *SERVERS])
def engine(request, tmp_path):
    if connect := SERVERS.get(request.param):
        driver = connect(request.getfixturevalue(request.param).fresh_url())
    else:
        driver = SqliteDriver(str(tmp_path / "state.db"))
    with closing(Engine(driver, "url", owns_loop=request.param == "on the loop")) as engine:
        yield engine


def at(instance):
    return Address(shelf.name, instance)


def put(engine, instance="a", seconds=20, departed=None):
    write = Write("events", Deadline(seconds), [("put", b'{"id":"a"}')])
    backend = LocalBackend(engine, at(instance), shelf)
    return asyncio.ensure_future(backend.write_async(write, departed))


async def revision(writing):
    return (await writing)[0].revision


def test_a_write_gets_its_turn_among_slow_writers(engine):
    busy, done = threading.Event(), threading.Event()

    def write_slowly():
        while not done.is_set():
            with engine.turn([at("a")]):
                time.sleep(0.08)
                busy.set()

    async def send():
        return [await revision(put(engine)) for _ in range(2)]

    with ThreadPoolExecutor() as pool:
        rivals = [pool.submit(write_slowly) for _ in range(3)]
        try:
            busy.wait(20)
            assert asyncio.run(send()) == [1, 2]
        finally:
            done.set()
    assert not any(rival.exception() for rival in rivals)


def test_waiting_writes_end_by_their_own_deadlines_and_the_rest_keep_their_order(engine):
    async def send():
        with engine.driver.turn([at("a")], 20):
            first, hurried, last = put(engine), put(engine, seconds=0.1), put(engine)
            with pytest.raises(sk.DeadlineExceeded):
                await hurried
            assert not first.done()
        return await revision(first), await revision(last)

    assert asyncio.run(send()) == (1, 2)


def test_one_wait_lasts_until_the_turn_comes(engine, monkeypatch):
    waits, group_turn = [], engine.driver.group_turn

    def noting(wanted, timeout):
        waits.append(timeout)
        return group_turn(wanted, timeout)

    async def send():
        with engine.driver.turn([at("a")], 20):
            writing = put(engine)
            await asyncio.sleep(0.7)
        return await revision(writing)

    monkeypatch.setattr(engine.driver, "group_turn", noting)
    assert asyncio.run(send()) == 1
    assert len([timeout for timeout in waits if timeout]) <= 1


def test_a_wait_that_nobody_wants_holds_up_no_shutdown_and_keeps_no_turn(engine):
    async def cancel():
        writing = put(engine, seconds=600)
        await asyncio.sleep(0.1)
        writing.cancel()
        await asyncio.wait_for(GroupCommitter.of(engine).finish(), 20)

    async def send():
        return await revision(put(engine))

    with engine.driver.turn([at("a")], 20):
        asyncio.run(cancel())
    assert asyncio.run(send()) == 1


@pytest.mark.parametrize("engine", ["on a thread", *SERVERS], indirect=True)
def test_a_blocked_loop_keeps_no_turn(engine):
    async def send():
        with engine.driver.turn([at("a")], 20):
            writing = put(engine)
            await asyncio.sleep(0.1)
        with engine.turn([at("a")], 20):
            pass
        return await revision(writing)

    assert asyncio.run(send()) == 1


def test_a_write_whose_caller_left_as_it_waited_is_not_committed(engine):
    async def send():
        async def departed():
            return True

        with engine.driver.turn([at("a")], 20):
            left = put(engine, departed=departed)
            with pytest.raises(sk.DeadlineExceeded):
                await left
        return await revision(put(engine))

    assert asyncio.run(send()) == 1


@pytest.mark.parametrize("engine", SERVERS, indirect=True)
@pytest.mark.parametrize("stuck", [1, 12])
def test_instances_that_stay_held_do_not_stop_one_that_is_let_go(engine, stuck):
    names = [f"stuck-{number}" for number in range(stuck)]

    async def send():
        with engine.driver.turn([*map(at, names)], 20):
            waiting = [put(engine, name, seconds=600) for name in names]
            with engine.driver.turn([at("a")], 20):
                freed = put(engine)
                await revision(put(engine, "free"))
            assert await revision(freed) == 1
            assert not any(each.done() for each in waiting)
        await GroupCommitter.of(engine).finish()
        return [await revision(each) for each in waiting]

    assert asyncio.run(send()) == [1] * stuck
