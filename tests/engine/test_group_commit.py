"""Writes that arrive together share a commit, and fail together only if the storage does."""

import asyncio
from contextlib import closing

import pytest

import statekernel as sk
from api.served import shelf
from statekernel.backends.local import LocalBackend
from statekernel.clock import Deadline
from statekernel.core.names import Address
from statekernel.core.writes import Write
from statekernel.drivers.sqlite.driver import SqliteDriver
from statekernel.drivers.sqlite.turn import SqliteTurn
from statekernel.engine import commit as group
from statekernel.engine import group_commit
from statekernel.engine.engine import Engine

PUT, REFUSE = ("put", b'{"id":"a"}'), ("refuse", b"{}")


@pytest.fixture(params=[True, False], ids=["on the loop", "on a thread"])
def target(request, tmp_path):
    engine = Engine(SqliteDriver(str(tmp_path / "state.db")), "url", owns_loop=request.param)
    with closing(engine):
        yield LocalBackend(engine, Address(shelf.name, "a"), shelf)


def together(target, events):
    async def send():
        writes = [target.write_async(Write("events", Deadline(60), [event])) for event in events]
        return await asyncio.gather(*writes, return_exceptions=True)

    return [r[0].revision if isinstance(r, list) else type(r) for r in asyncio.run(send())]


def test_one_commit_serves_all_and_a_refusal_touches_no_other(target, monkeypatch):
    commits, commit = [], SqliteTurn.commit
    monkeypatch.setattr(group, "STEP_SECONDS", 60)  # However busy the machine is.
    monkeypatch.setattr(SqliteTurn, "commit", lambda turn: commits.append(commit(turn)))
    results = together(target, [PUT, REFUSE, ("nope", b"{}"), *[PUT] * 49])
    assert results == [1, sk.Rejected, sk.InvalidEvent, *range(2, 51)]
    assert len(commits) == 1


def test_a_storage_failure_fails_the_group_and_leaves_no_trace(target, monkeypatch):
    def fail(turn):
        raise sk.Unavailable("the disk is full")

    with monkeypatch.context() as patched:
        patched.setattr(SqliteTurn, "commit", fail)
        assert together(target, [PUT, PUT]) == [sk.Unavailable] * 2
    assert target.read(None).number == 0
    assert together(target, [PUT]) == [1]


@pytest.mark.parametrize("target", [True], indirect=True)
def test_busy_callers_that_began_apart_come_to_share_a_commit(target, monkeypatch):
    commits, commit = [], SqliteTurn.commit
    monkeypatch.setattr(group, "STEP_SECONDS", 60)
    monkeypatch.setattr(group_commit, "_QUICK_SYNC", 60)
    monkeypatch.setattr(SqliteTurn, "commit", lambda turn: commits.append(commit(turn)))

    async def caller(delay):
        for passes in [delay, *[2] * 9]:  # Two are what it takes to read a request.
            for _ in range(passes):
                await asyncio.sleep(0)
            await target.write_async(Write("events", Deadline(60), [PUT]))

    async def all_callers():
        await asyncio.gather(*map(caller, [0, 0, 2, 2]))

    asyncio.run(all_callers())
    assert target.read(None).number == 40
    assert len(commits) <= 11
