"""Group commit for an event loop: writes that arrive together share one turn and one sync.

Waiting for a turn never happens on the loop. A wait that ends loses its place in the driver's
queue, so one lasts as long as any of its writes may. The group is chosen once the turn has come.
"""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, TypeVar

import msgspec

from statekernel.core.names import Address
from statekernel.engine import loop_guard
from statekernel.engine.commit import Group, Job
from statekernel.engine.engine import Engine
from statekernel.threads import run_on_daemon

R = TypeVar("R")
Departed = Callable[[], Awaitable[bool]]

_LARGEST_GROUP = 256
_POLL_SECONDS = 0.05  # How late a write that waits for its turn can learn that it is out of time.
_SIDE_QUEUES = 4  # Each keeps a connection waiting.
_SHORT_WAIT = 0.05
_QUICK_SYNC = 0.002
_PASSES_TO_RETURN = 4  # Of the loop: to send an answer, read the next request, and queue its write.


class _Waiting(msgspec.Struct, eq=False):
    job: Job
    done: "asyncio.Future[None]"
    departed: Departed | None


def _time_left(members: list[_Waiting]) -> float:
    return max(waiting.job.write.deadline.remaining() for waiting in members)


async def _ends_soon(running: "asyncio.Future[Any]") -> bool:
    await asyncio.wait([running], timeout=_POLL_SECONDS)
    return running.done()


class GroupCommitter:
    def __init__(self, engine: Engine) -> None:
        self.loop = asyncio.get_running_loop()
        self._engine = engine
        self._queue: list[_Waiting] = []
        self._task: asyncio.Task[None] | None = None
        self._thread = ThreadPoolExecutor(1, "statekernel-commit")
        self._sync_seconds = 0.0
        self._awaited = 0
        self._gathered = asyncio.Event()
        self._claimed: Collection[_Waiting] = ()
        """Those that a thread is writing. The lock keeps one from being claimed as it expires."""
        self._claiming = threading.Lock()

    @staticmethod
    def of(engine: Engine) -> "GroupCommitter":
        """The running loop's."""
        loop = asyncio.get_running_loop()
        if loop not in engine.committers:
            live = {at: each for at, each in engine.committers.items() if not each.loop.is_closed()}
            kind = GroupCommitter if engine.driver.local else _ServerCommitter
            engine.committers = {**live, loop: kind(engine)}
        found: GroupCommitter = engine.committers[loop]
        return found

    async def submit(self, job: Job, departed: Departed | None) -> None:
        """Give the job its result. `departed` says whether its caller has gone, after a wait."""
        waiting = _Waiting(job, self.loop.create_future(), departed)
        self._enqueue(waiting)
        try:
            await waiting.done
        except asyncio.CancelledError:
            job.write.deadline.cancelled = True
            raise

    def _enqueue(self, waiting: _Waiting) -> None:
        self._queue.append(waiting)
        if self._task is None:
            self._task = self.loop.create_task(self._drain())
        elif len(self._queue) == self._awaited:
            self._gathered.set()

    async def finish(self) -> None:
        """Wait until every write submitted so far has its answer."""
        # The task may go on waiting for a turn that nobody wants any more.
        while self._queue and self._task is not None:
            await _ends_soon(self._task)

    def close(self) -> None:
        self._thread.shutdown(wait=False)

    async def _drain(self) -> None:
        try:
            while self._queue:
                try:
                    if not (self._engine.on_loop and await self._run_on_loop()):
                        await self._run_on_thread()
                except Exception as error:
                    # A fault of ours must reach the callers, who would otherwise wait for ever.
                    for waiting in self._take(self._queue):
                        if not waiting.done.done():
                            waiting.done.set_exception(error)
        finally:
            self._task = None

    async def _run_on_thread(self) -> None:
        first = self._queue[0].job.address
        if await self._write_if_free(self._queue):
            self._rotate(first)
            await self._wait_and_write(self._queue)

    async def _write_if_free(self, queue: list[_Waiting]) -> set[Address]:
        """Answer what can be written of one group. Gives the instances with writes left."""
        members = queue[:_LARGEST_GROUP]
        self._claimed = set(members)
        group = Group(self._engine, [waiting.job for waiting in members])
        await self._answer_after(self._on_thread(group.run, 0))
        return {waiting.job.address for waiting in members if waiting.job.result is None}

    async def _wait_and_write(self, queue: list[_Waiting], timeout: float | None = None) -> None:
        """The loop is not needed while the turn is held, as its owner may be blocking it."""
        members, task = queue[:_LARGEST_GROUP], self._task

        def write() -> None:
            with Group(self._engine, [waiting.job for waiting in members]) as group:
                if group.take_turn(timeout or _time_left(members)):
                    with self._claiming:  # If the task was cancelled, nobody would answer them.
                        claimed = self._members_of(group) if self._task is task else []
                        self._claimed = {*self._claimed, *claimed}
                    group.regroup([waiting.job for waiting in claimed])
                    if group.stage():
                        group.commit()

        await self._answer_after(self._on_daemon(write))
        self._rotate(members[0].job.address)
        await self._drop_expired()

    def _rotate(self, first: Address) -> None:
        """That instance has had its chance, and must not use up every step."""
        self._queue = sorted(self._queue, key=lambda waiting: waiting.job.address == first)

    async def _answer_after(self, running: "asyncio.Future[Any]") -> None:
        try:
            while not await _ends_soon(running):
                await self._drop_expired()
        finally:
            self._claimed = ()
            running.cancel()  # One that outlives this task must not call back into a closed loop.
        running.result()
        self._answer([waiting for waiting in self._queue if waiting.job.result is not None])

    def _members_of(self, group: Group) -> list[_Waiting]:
        """The writes that its turn can take now, which may not be those that it began with."""
        fitting = (w for w in self._queue if w.job.result is None and w.job.address in group)
        return [*islice(fitting, _LARGEST_GROUP)]

    async def _run_on_loop(self) -> bool:
        """Quick reducers on a thread would fight the loop for the GIL, so only waiting goes there.

        Gives False if what is queued needs the thread after all.
        """
        members = self._queue[:_LARGEST_GROUP]
        if self._needs_thread(members):
            return False
        with (
            suppress(loop_guard.WouldBlock),
            Group(self._engine, [w.job for w in members]) as group,
        ):
            if not group.take_turn(0):
                taking = self._on_daemon(partial(group.take_turn, _time_left(members)))
                await self._answer_after(taking)
                await self._drop_expired()
                members = self._members_of(group)
                if not taking.result() or self._needs_thread(members):
                    return True
                group.regroup([waiting.job for waiting in members])
            if loop_guard.guarded(group.stage):
                if self._sync_seconds < _QUICK_SYNC:  # A trip to the thread would cost more.
                    self._timed_commit(group)
                else:
                    await self._on_thread(self._timed_commit, group)
        answered = [waiting for waiting in members if waiting.job.result is not None]
        self._answer(answered)
        if len(answered) < len(members):
            await self._drop_expired()
            return not self._queue
        if (callers := len(self._queue) + len(members)) > 1:
            await self._gather(min(callers, _LARGEST_GROUP))
        return True

    def _needs_thread(self, members: list[_Waiting]) -> bool:
        """For a slow reducer, or for the rest of a backlog of timers."""
        slow = self._engine.slow
        return any(w.job.address.state in slow or w.job.write.arrived_at for w in members)

    async def _gather(self, count: int) -> None:
        """Let those just answered join those still waiting, or they settle into several groups.

        On a slow disk they get one sync's time. On a quick one, the loop never idles for them.
        """
        if self._sync_seconds < _QUICK_SYNC:
            for _ in range(_PASSES_TO_RETURN):
                await asyncio.sleep(0)
            return
        self._awaited = count
        self._gathered.clear()
        timer = self.loop.call_later(self._sync_seconds, self._gathered.set)
        if len(self._queue) < self._awaited:
            await self._gathered.wait()
        timer.cancel()

    def _timed_commit(self, group: Group) -> None:
        started = time.monotonic()
        group.commit()
        # Quick to fall and slow to rise, so that one checkpoint does not pass for a slow disk.
        self._sync_seconds = min(time.monotonic() - started, 2 * self._sync_seconds + 0.0005)

    def _on_thread(self, call: Callable[..., R], *arguments: Any) -> "asyncio.Future[R]":
        return self.loop.run_in_executor(self._thread, call, *arguments)

    def _on_daemon(self, wait: Callable[[], R]) -> "asyncio.Future[R]":
        """A wait for a turn cannot be called off, and must not keep the process from ending."""
        return asyncio.wrap_future(run_on_daemon(wait, "statekernel-wait"))

    async def _drop_expired(self) -> None:
        expired = []
        for waiting in [waiting for waiting in self._queue if waiting not in self._claimed]:
            deadline = waiting.job.write.deadline
            if not deadline.remaining() or (waiting.departed and await waiting.departed()):
                with self._claiming:
                    if waiting not in self._claimed:
                        waiting.job.expire()
                        expired.append(waiting)
        self._answer(expired)

    def _take(self, group: list[_Waiting]) -> list[_Waiting]:
        taken = set(group)
        self._queue = [waiting for waiting in self._queue if waiting not in taken]
        return group

    def _answer(self, group: list[_Waiting]) -> None:
        for waiting in self._take(group):
            if not waiting.done.done():
                waiting.done.set_result(None)


class _SideQueue(GroupCommitter):
    """For one instance that is likely to be held."""

    async def _run_on_thread(self) -> None:
        await self._wait_and_write(self._queue)


class _OverflowQueue(GroupCommitter):
    """For held instances that got no side queue. Each gets a short wait in rotation."""

    async def _run_on_thread(self) -> None:
        first = self._queue[0].job.address
        await self._wait_and_write([w for w in self._queue if w.job.address == first], _SHORT_WAIT)
        if others := [waiting for waiting in self._queue if waiting.job.address != first]:
            await self._write_if_free(others)


class _ServerCommitter(GroupCommitter):
    """Sets aside an instance that is held or has a backlog of timers, so it delays no other."""

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        self._sides: dict[Address, GroupCommitter] = {}
        self._overflow = _OverflowQueue(engine)

    async def finish(self) -> None:
        await super().finish()
        for side in (*self._sides.values(), self._overflow):
            await side.finish()

    def close(self) -> None:
        super().close()
        self._overflow.close()

    def _enqueue(self, waiting: _Waiting) -> None:
        if side := self._side_of(waiting.job.address):  # An instance's writes keep their order.
            side._enqueue(waiting)
        else:
            super()._enqueue(waiting)

    async def _run_on_thread(self) -> None:
        left = await self._write_if_free(self._queue)
        for waiting in self._take([w for w in self._queue if w.job.address in left]):
            address = waiting.job.address
            (self._side_of(address) or self._new_side(address))._enqueue(waiting)

    def _side_of(self, address: Address) -> GroupCommitter | None:
        if (side := self._sides.get(address)) and side._task is not None:
            return side
        is_there = any(waiting.job.address == address for waiting in self._overflow._queue)
        return self._overflow if is_there else None

    def _new_side(self, address: Address) -> GroupCommitter:
        self._sides = {at: side for at, side in self._sides.items() if side._task is not None}
        if len(self._sides) == _SIDE_QUEUES:
            return self._overflow
        return self._sides.setdefault(address, _SideQueue(self._engine))
