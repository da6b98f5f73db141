"""Group commit for an event loop: writes that arrive together share one turn and one sync.

Waiting for a turn never happens on the loop. On a server, writes to an instance that another
process holds wait in a second line, so that they delay no others.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from statekernel.core.names import Address
from statekernel.drivers.base import HeadMoved, Turn
from statekernel.engine.group import Job, gather, stage
from statekernel.errors import StateError

if TYPE_CHECKING:
    from statekernel.engine.engine import Engine

R = TypeVar("R")
Departed = Callable[[], Awaitable[bool]]

_LARGEST_GROUP = 256
_WAIT_SLICE = (
    0.05  # How late a write that is waiting for its turn can learn that it is out of time.
)
_QUICK_SYNC = 0.002


class _Waiting(msgspec.Struct, eq=False):
    job: Job
    done: "asyncio.Future[None]"
    departed: Departed | None


class Committer:
    def __init__(self, engine: "Engine", *, patient: bool = False) -> None:
        """One that is `patient` is the second line of another."""
        self.loop = asyncio.get_running_loop()
        self._engine = engine
        self._queue: list[_Waiting] = []
        self._task: asyncio.Task[None] | None = None
        self._thread = ThreadPoolExecutor(1, "statekernel-commit")
        self._sync_seconds = 0.0
        self._awaited = 0
        self._gathered = asyncio.Event()
        self._patient = patient
        self._second = None if patient or engine.driver.local else Committer(engine, patient=True)

    async def submit(self, job: Job, departed: Departed | None) -> None:
        """Give the job its result. `departed` says whether its caller has gone, after a wait."""
        waiting = _Waiting(job, self.loop.create_future(), departed)
        second = self._second
        if second and any(each.job.address == job.address for each in second._queue):
            second._enqueue(waiting)  # An instance's writes keep their order.
        else:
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
        if self._task is not None:
            await asyncio.shield(self._task)
        if self._second:
            await self._second.finish()

    def close(self) -> None:
        self._thread.shutdown(wait=False)
        if self._second:
            self._second.close()

    async def _drain(self) -> None:
        try:
            while self._queue:
                try:
                    await (self._run_on_loop() if self._engine.on_loop else self._run_on_thread())
                except Exception as error:
                    # A fault of ours must reach the callers, who would otherwise wait for ever.
                    for waiting in self._take(self._queue):
                        if not waiting.done.done():
                            waiting.done.set_exception(error)
        finally:
            self._task = None

    async def _run_on_thread(self) -> None:
        if self._second:
            busy = await self._attempt(self._queue, 0)
            for waiting in self._take([w for w in self._queue if w.job.address in busy]):
                self._second._enqueue(waiting)
        elif self._patient:
            await self._wait_for_first()
        elif await self._attempt(self._queue, _WAIT_SLICE):
            await self._drop_expired()

    async def _wait_for_first(self) -> None:
        """Queue for one instance, take any others that are free, and send the one to the back."""
        first = self._queue[0].job.address
        await self._attempt([w for w in self._queue if w.job.address == first], _WAIT_SLICE)
        if others := [w for w in self._queue if w.job.address != first]:
            await self._attempt(others, 0)
        self._queue.sort(key=lambda waiting: waiting.job.address == first)
        await self._drop_expired()

    async def _attempt(self, queue: list[_Waiting], timeout: float) -> Collection[Address]:
        """Answer what can be written of one group. Gives the instances that could not be."""
        group = queue[:_LARGEST_GROUP]
        busy = await self._on_thread(self._engine.run, [w.job for w in group], timeout)
        self._answer([waiting for waiting in group if waiting.job.address not in busy])
        return busy

    async def _run_on_loop(self) -> None:
        """Reducers on a thread would fight the loop for the GIL, so only waiting goes there."""
        group = self._queue[:_LARGEST_GROUP]
        driver, addresses = self._engine.driver, {waiting.job.address for waiting in group}
        try:
            turn = driver.turn(addresses, 0)
            if turn is None:
                turn = await self._on_thread(driver.turn, addresses, _WAIT_SLICE)
                await self._drop_expired()
                group = [w for w in self._queue[:_LARGEST_GROUP] if w.job.address in addresses]
                if turn is None:
                    return
            with turn:
                if moved := stage(turn, self._engine.heads, *gather([w.job for w in group])):
                    await self._commit(turn, alone=len(group) == 1)
        except HeadMoved:
            return
        except StateError as error:
            for waiting in group:
                waiting.job.fail(error)
        else:
            self._engine.publish(moved)
        self._answer(group)
        if self._sync_seconds >= _QUICK_SYNC and len(self._queue) + len(group) > 1:
            await self._gather(len(self._queue) + len(group))

    async def _gather(self, count: int) -> None:
        """On a slow disk, give those just answered one sync's time to join those still waiting.

        Otherwise busy callers settle into two groups, and each write waits for two syncs.
        """
        self._awaited = min(count, _LARGEST_GROUP)
        self._gathered.clear()
        timer = self.loop.call_later(self._sync_seconds, self._gathered.set)
        if len(self._queue) < self._awaited:
            await self._gathered.wait()
        timer.cancel()

    async def _commit(self, turn: Turn, *, alone: bool) -> None:
        # For a lone write on a quick disk, the trip to a thread would cost more than the sync.
        if alone and self._sync_seconds < _QUICK_SYNC:
            self._timed_commit(turn)
        else:
            await self._on_thread(self._timed_commit, turn)

    def _timed_commit(self, turn: Turn) -> None:
        started = time.monotonic()
        turn.commit()
        # Quick to fall and slow to rise, so that one checkpoint does not pass for a slow disk.
        self._sync_seconds = min(time.monotonic() - started, 2 * self._sync_seconds + 0.0005)

    def _on_thread(self, call: Callable[..., R], *arguments: Any) -> Awaitable[R]:
        return self.loop.run_in_executor(self._thread, call, *arguments)

    async def _drop_expired(self) -> None:
        expired = []
        for waiting in self._queue[:]:
            deadline = waiting.job.write.deadline
            if not deadline.remaining() or (waiting.departed and await waiting.departed()):
                waiting.job.result = deadline.exceeded("waiting for its turn to write")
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
