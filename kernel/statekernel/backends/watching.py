"""Queries that an event loop awaits, and queries that are watched.

A query is the author's code, and may be slow at any call, so it never runs on a loop. Watchers of
one query with the same arguments share each evaluation, for as long as any of them is watching.
"""

import threading
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary, WeakValueDictionary

from msgspec import Raw

from statekernel.backends.base import QueryAnswer
from statekernel.clock import Deadline
from statekernel.core.cursor import Position, cursor_of
from statekernel.core.document import raw
from statekernel.core.queries.evaluate import accept_arguments
from statekernel.engine import history
from statekernel.engine.engine import Engine
from statekernel.engine.instance import Instance
from statekernel.engine.loop_guard import SlowStates

if TYPE_CHECKING:
    import asyncio
    from concurrent.futures import Future

_THREADS, _THREADS_FOR_SLOW = 32, 8
_IDLE_SECONDS = 10


Ask = Callable[[str, bytes, Position | None], QueryAnswer]
Subscription = Callable[[], AbstractContextManager[tuple["asyncio.Event", object]]]


class _Pool:
    """Python waits at exit for a `ThreadPoolExecutor`, but a query is safe to abandon."""

    def __init__(self, size: int) -> None:
        self._size, self._started, self._idle = size, 0, 0
        self._waiting: deque[tuple[Future[QueryAnswer], Callable[[], QueryAnswer]]] = deque()
        self._arrival = threading.Condition()

    def submit(self, call: Callable[[], QueryAnswer]) -> "Future[QueryAnswer]":
        from concurrent.futures import Future

        future: Future[QueryAnswer] = Future()
        with self._arrival:
            self._waiting.append((future, call))
            if len(self._waiting) > self._idle and self._started < self._size:
                threading.Thread(target=self._work, name="statekernel-query", daemon=True).start()
                self._started += 1
            self._arrival.notify()
        return future

    def _work(self) -> None:
        while self._run_next():
            pass

    def _run_next(self) -> bool:
        with self._arrival:
            self._idle += 1
            self._arrival.wait_for(lambda: self._waiting, _IDLE_SECONDS)
            self._idle -= 1
            if not self._waiting:
                self._started -= 1
                return False
            future, call = self._waiting.popleft()
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(call())
            except BaseException as error:
                future.set_exception(error)
        return True


class _Threads:
    """Queries have their own, and slow ones fewer, so that they hold up no other call."""

    def __init__(self) -> None:
        self._any, self._for_slow = _Pool(_THREADS), _Pool(_THREADS_FOR_SLOW)
        self._slow = SlowStates()

    def submit(self, query: str, call: Callable[[], QueryAnswer]) -> "Future[QueryAnswer]":
        def timed() -> QueryAnswer:
            started = time.monotonic()
            try:
                return call()
            finally:
                self._slow.note(query, time.monotonic() - started)

        return (self._for_slow if query in self._slow else self._any).submit(timed)


_threads: WeakKeyDictionary[Engine, _Threads] = WeakKeyDictionary()


def submit(instance: Instance, name: str, call: Callable[[], QueryAnswer]) -> "Future[QueryAnswer]":
    threads = _threads.get(instance.engine) or _threads.setdefault(instance.engine, _Threads())
    return threads.submit(f"{instance.address.state}/{name}", call)


class Feed:
    """The latest answer to one query, which is evaluated again only once the head has moved."""

    def __init__(self, instance: Instance, ask: Ask, name: str, args: bytes) -> None:
        self._instance, self._ask, self._name, self._args = instance, ask, name, args
        self._evaluating, self._queueing = threading.Lock(), threading.Lock()
        self._latest: QueryAnswer | None = None
        self._queued: Future[QueryAnswer] | None = None

    def answers(self, seconds: float) -> Generator[QueryAnswer, None, None]:
        deadline, changed, last = Deadline(seconds), threading.Event(), None
        notifier = self._instance.engine.notifier
        with notifier.subscribe(self._instance.address, changed.set):
            while not notifier.closed:
                changed.clear()
                with self._evaluating:
                    answer = self._current()
                if answer.value != last:
                    last = answer.value
                    yield answer
                if not (left := deadline.remaining()) or not changed.wait(left):
                    return

    async def answers_async(self, subscription: Subscription) -> AsyncGenerator[QueryAnswer, None]:
        import asyncio

        last = None
        with subscription() as (changed, _):
            while not self._instance.engine.notifier.closed:
                changed.clear()
                # Shielded, as one watcher's leaving must not cancel what the others wait for.
                answer = await asyncio.shield(asyncio.wrap_future(self._next()))
                if answer.value != last:
                    last = answer.value
                    yield answer
                await changed.wait()

    def _next(self) -> "Future[QueryAnswer]":
        """An evaluation that has not begun, and so will see every commit made until now."""
        with self._queueing:
            if self._queued is None:
                self._queued = submit(self._instance, self._name, self._run_queued)
            return self._queued

    def _run_queued(self) -> QueryAnswer:
        with self._evaluating:
            with self._queueing:
                self._queued = None
            return self._current()

    def _current(self) -> QueryAnswer:
        with self._instance.engine.driver.reader() as reader:
            record = history.read_head(reader, self._instance.address)
            record = record or self._instance.head(reader).record
        if not self._latest or self._latest.cursor != cursor_of(record.revision, record.digest):
            self._latest = self._ask(self._name, self._args, None)
        return self._latest


_feeds: WeakValueDictionary[object, Feed] = WeakValueDictionary()


def feed_of(instance: Instance, ask: Ask, name: str, args: bytes) -> Feed:
    """Bad arguments are refused here, before anyone waits."""
    definition = instance.defined()
    accepted = accept_arguments(definition, name, args)
    args = raw.encode({key: Raw(accepted[key][1]) for key in sorted(accepted)})
    key = instance.engine, instance.address, definition, name, args
    return _feeds.setdefault(key, Feed(instance, ask, name, args))
