"""Group commit for an event loop: writes that arrive together share one turn and one sync.

Waiting for a turn never happens on the loop. On a server, writes to an instance that another
process holds, or that has a backlog of timers, wait in a side queue, so that they delay no others.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Container
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import takewhile
from typing import Any, TypeVar

import msgspec

from statekernel.core.names import Address
from statekernel.engine import loop_guard
from statekernel.engine.commit import Group, Job
from statekernel.engine.engine import Engine

R = TypeVar("R")
Departed = Callable[[], Awaitable[bool]]

_LARGEST_GROUP = 256
_WAIT_SLICE = 0.05  # How late a write that waits for its turn can learn that it is out of time.
_FIRST_WAIT = 0.5
_SIDE_QUEUES = 8  # Each may keep a thread and a connection waiting.
_QUICK_SYNC = 0.002
_PASSES_TO_RETURN = 4  # Of the loop: to send an answer, read the next request, and queue its write.


class _Waiting(msgspec.Struct, eq=False):
    job: Job
    done: "asyncio.Future[None]"
    departed: Departed | None

    def patience(self) -> float:
        """How long to wait for a turn at one go, as a wait that ends loses its place in the queue.

        A wait cannot be called off, so it begins short of the deadline and doubles.
        """
        deadline = self.job.write.deadline
        remaining = deadline.remaining()
        return min(remaining, max(_FIRST_WAIT, deadline.seconds - remaining))


async def _ends_soon(running: "asyncio.Future[Any]") -> bool:
    await asyncio.wait([running], timeout=_WAIT_SLICE)
    return running.done()


class GroupCommitter:
    def __init__(self, engine: Engine, *, is_side_queue: bool = False) -> None:
        self.loop = asyncio.get_running_loop()
        self._engine = engine
        self._queue: list[_Waiting] = []
        self._task: asyncio.Task[None] | None = None
        self._thread = ThreadPoolExecutor(1, "statekernel-commit")
        self._sync_seconds = 0.0
        self._awaited = 0
        self._gathered = asyncio.Event()
        sides = 0 if is_side_queue or engine.driver.local else _SIDE_QUEUES
        self._sides = [GroupCommitter(engine, is_side_queue=True) for _ in range(sides)]

    @classmethod
    def of(cls, engine: Engine) -> "GroupCommitter":
        """The running loop's."""
        loop = asyncio.get_running_loop()
        if loop not in engine.committers:
            live = {at: each for at, each in engine.committers.items() if not each.loop.is_closed()}
            engine.committers = {**live, loop: cls(engine)}
        found: GroupCommitter = engine.committers[loop]
        return found

    async def submit(self, job: Job, departed: Departed | None) -> None:
        """Give the job its result. `departed` says whether its caller has gone, after a wait."""
        waiting = _Waiting(job, self.loop.create_future(), departed)
        (self._side_of(job.address) or self)._enqueue(waiting)
        try:
            await waiting.done
        except asyncio.CancelledError:
            job.write.deadline.cancelled = True
            raise

    def _side_of(self, address: Address) -> "GroupCommitter | None":
        """An instance's writes stay in one queue, and so keep their order."""
        for side in self._sides:
            if side._queue and any(waiting.job.address == address for waiting in side._queue):
                return side
        return None

    def _enqueue(self, waiting: _Waiting) -> None:
        self._queue.append(waiting)
        if self._task is None:
            self._task = self.loop.create_task(self._drain())
        elif len(self._queue) == self._awaited:
            self._gathered.set()

    async def finish(self) -> None:
        """Wait until every write submitted so far has its answer."""
        if self._task is not None:
            await asyncio.shield(self._task)
        for side in self._sides:
            await side.finish()

    def close(self) -> None:
        self._thread.shutdown(wait=False)
        for side in self._sides:
            side.close()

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
        if self._sides:
            left = await self._attempt(self._queue, 0)
            for waiting in self._take([w for w in self._queue if w.job.address in left]):
                side = self._side_of(waiting.job.address)
                (side or min(self._sides, key=lambda each: len(each._queue)))._enqueue(waiting)
            return
        first, timeout = self._queue[0].job.address, self._queue[0].patience()
        if self._engine.driver.local or all(w.job.address == first for w in self._queue):
            # Those in the group cannot end before the wait does.
            lasting = takewhile(
                lambda w: w.job.write.deadline.remaining() > timeout, self._queue[1:]
            )
            if not await self._attempt([self._queue[0], *lasting], timeout):
                return
        else:  # More instances are held than there are side queues, so each gets a short wait.
            await self._attempt([w for w in self._queue if w.job.address == first], _WAIT_SLICE)
            if others := [w for w in self._queue if w.job.address != first]:
                await self._attempt(others, 0)
        # That instance has had its chance, and must not use up every step.
        self._queue.sort(key=lambda waiting: waiting.job.address == first)
        await self._drop_expired()

    async def _attempt(self, queue: list[_Waiting], timeout: float) -> set[Address]:
        """Answer what can be written of one group. Gives the instances with writes left."""
        members = queue[:_LARGEST_GROUP]
        group = Group(self._engine, [waiting.job for waiting in members])
        running = self._on_thread(group.run, timeout)
        while not await _ends_soon(running):
            await self._drop_expired(but=set(members))
            for waiting in members:
                if timeout and not group.has_turn and waiting.departed and await waiting.departed():
                    waiting.job.write.deadline.cancelled = True
        running.result()
        self._answer([waiting for waiting in members if waiting.job.result is not None])
        return {waiting.job.address for waiting in members if waiting.job.result is None}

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
                addresses = {waiting.job.address for waiting in members}
                taking = self._on_thread(group.take_turn, max(w.patience() for w in members))
                while not await _ends_soon(taking):
                    await self._drop_expired()
                await self._drop_expired()
                members = [w for w in self._queue[:_LARGEST_GROUP] if w.job.address in addresses]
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

    async def _drop_expired(self, but: Container[_Waiting] = ()) -> None:
        expired = []
        for waiting in [waiting for waiting in self._queue if waiting not in but]:
            deadline = waiting.job.write.deadline
            if not deadline.remaining() or (waiting.departed and await waiting.departed()):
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
