"""Effect handlers, and what runs them: claim, keep the lease, run, resolve.

An outage of the storage or the worker never makes a living runner call a handler again: it keeps
the outcome until that can be delivered. Of an exception, only the type and the place are stored.
"""

import contextvars
import threading
import time
from collections import Counter
from collections.abc import Callable, Coroutine, Iterable, Mapping
from contextlib import suppress
from math import inf
from typing import Any, TypeVar
from weakref import WeakSet

import msgspec

from statekernel import clock
from statekernel.clock import Deadline
from statekernel.core.definition import Definition
from statekernel.core.names import check_name
from statekernel.core.work.actions import DEFAULT_LEASE, Claim
from statekernel.engine import leases
from statekernel.errors import (
    BudgetExceeded,
    DeadlineExceeded,
    InvalidInput,
    LeaseLost,
    NotFound,
    OutcomeUnknown,
    Rejected,
    Unavailable,
    origin_of,
)
from statekernel.store import Store
from statekernel.work import Work

S = TypeVar("S")
Function = Callable[[Claim], object]

PASSING = (Unavailable, DeadlineExceeded, OutcomeUnknown)
"""The failures after which the same call may succeed."""
_AFTER_BUSY, _LOOK_AGAIN, _LONGEST_PAUSE = 0.01, 0.1, 1.0
_LONGEST_CLAIM, _LONGEST_BUSY = 5.0, 600.0


class EffectHandler(msgspec.Struct, frozen=True, eq=False, weakref=True):
    """A function that `effect_handler` has marked. Calling it calls the function."""

    definition: Definition[Any, Any]
    name: str
    function: Function

    def __call__(self, claim: Claim) -> object:
        return self.function(claim)


_marked: WeakSet[EffectHandler] = WeakSet()


def effect_handler(
    definition: Definition[Any, Any], name: str
) -> Callable[[Function], EffectHandler]:
    """A decorator that makes a function, plain or async, the handler of one kind of effect.

    The function takes a `Claim`, and returns the effect's result. If it raises `Rejected`, the
    effect fails. Any other exception fails only the attempt, and is recorded as its type, file and
    line, never its message.

    Each attempt has its own thread, and an async handler its own event loop.
    """
    given: Any = definition
    if not isinstance(given, Definition):
        raise InvalidInput('write @effect_handler(definition, "name"), with a definition first')
    check_name(name, "effect")

    def mark(function: Function) -> EffectHandler:
        _marked.add(handler := EffectHandler(definition, name, function))
        return handler

    return mark


def handlers_marked_for(definition: Definition[Any, Any]) -> list[EffectHandler]:
    """Those that this process has made so far, and still holds."""
    return [handler for handler in _marked if handler.definition is definition]


def handlers_of(state: str, handlers: Iterable[EffectHandler]) -> dict[str, EffectHandler]:
    """Those that are for this state, by the name of their effect."""
    found: dict[str, EffectHandler] = {}
    for handler in handlers:
        given: Any = handler
        if not isinstance(given, EffectHandler):
            raise InvalidInput('a handler is a function under @effect_handler(definition, "name")')
        mine = handler.definition.name == state
        if mine and found.setdefault(handler.name, handler) is not handler:
            raise InvalidInput(f"the effect {handler.name} of {state} has two handlers")
    return found


def has_thread(running: int, free: int, idle_handlers: int, most_kept: int) -> bool:
    """Whether a handler with `running` attempts may start another.

    A thread cannot be taken back, so one is kept for each handler that has none, up to `most_kept`.
    """
    return free > (min(idle_handlers, most_kept) if running else 0)


class _Held(msgspec.Struct):
    claim: Claim
    renewed: float
    """No later than the lease began or was last extended. Infinite once the lease is lost."""


class _Ending(msgspec.Struct):
    result: object = None
    error: str | None = None
    retry: bool = False


class Runner:
    """Attempts at one instance's effects. The caller supplies a thread for each."""

    def __init__(
        self,
        work: Work[Any],
        handlers: Mapping[str, EffectHandler],
        lease_seconds: float,
        patience: Deadline,
    ) -> None:
        """Once `patience` has run out, nothing more is written, and the leases lapse."""
        self._work, self._handlers = work, handlers
        self._lease_seconds, self._patience = lease_seconds, patience
        self.stopping = False
        """When set, an outcome is given up after an outage as long as a lease, or a far longer
        wait for a store that is only busy."""
        self._claiming = threading.Lock()
        self._held: dict[str, _Held] = {}

    def write_seconds(self) -> float:
        """How long a write may wait for its turn and not find one of our leases run out.

        Such a write would fail the effect or claim it again. It is 0 while a renewal is overdue.
        """
        left = min(map(self._left, self._held.copy().values()), default=inf)
        return left if left > self._lease_seconds / 3 else 0

    def claim(self, *names: str) -> Claim | None:
        """An effect of one of these names to pass to `run`, if one is due."""
        with self._claiming:
            while True:
                for held in self._held.copy().values():
                    if self._left(held) < self._lease_seconds / 2:
                        self._renew(held)
                seconds, began = self.write_seconds(), clock.now()
                timeout = None if seconds == inf else min(seconds, _LONGEST_CLAIM)
                if not seconds:
                    raise Deadline(self._lease_seconds).exceeded("renewing its leases")
                claim = self._work.claim(*names, lease_seconds=self._lease_seconds, timeout=timeout)
                if claim is None:
                    return None
                # If another runner took over from a handler of ours, that handler gets the lease.
                in_hand, self._held[claim.id] = claim.id in self._held, _Held(claim, began)
                if not in_hand:
                    return claim

    def run(self, claim: Claim) -> None:
        """Run the handler and commit its outcome. Raises only what waiting would not mend."""
        id, ending, done = claim.id, None, threading.Event()
        try:
            threading.Thread(target=self._keep_lease, args=[id, done], daemon=True).start()
            while True:
                ending = ending or _call(self._handlers[claim.name], claim)
                claim = self._held[id].claim
                with leases.using(id, claim.lease), suppress(LeaseLost):
                    self._deliver(claim, ending)
                    ending = None
                with self._claiming:
                    if self._held[id].claim is claim:
                        del self._held[id]
                        return
                    claim = self._held[id].claim
        except BaseException:
            self._held.pop(id, None)
            raise
        finally:
            done.set()

    def _left(self, held: _Held) -> float:
        # By the wall clock, as leases are: it also runs while the machine sleeps.
        return self._lease_seconds + (held.renewed - clock.now()) / 1e6

    def _renew(self, held: _Held) -> None:
        began = clock.now()
        try:
            self._work.extend(held.claim, self._lease_seconds)
            held.renewed = began
        except LeaseLost:
            held.renewed = inf

    def _keep_lease(self, id: str, done: threading.Event) -> None:
        usual = self._lease_seconds / 3
        while not done.wait(usual) and self._patience.remaining() and (held := self._held.get(id)):
            # Delivering the outcome will meet any refusal again.
            with leases.using(id, held.claim.lease), suppress(Exception):
                while self._patience.remaining() and not done.is_set():
                    try:
                        self._renew(self._held[id])
                        break
                    except PASSING as failure:
                        done.wait(min(usual, _pause_after(failure, _LONGEST_PAUSE)))

    def _deliver(self, claim: Claim, ending: _Ending) -> None:
        pause, outage = _LOOK_AGAIN / 2, Deadline(self._lease_seconds)
        busy = Deadline(max(self._lease_seconds, _LONGEST_BUSY))
        while self._patience.remaining():
            try:
                if ending.error is None:
                    self._work.resolve(claim, ending.result)
                else:
                    self._work.fail(claim, ending.error, retry=ending.retry)
                return
            except PASSING as failure:
                limit = busy if isinstance(failure, DeadlineExceeded) else outage
                if self.stopping and not limit.remaining():
                    raise
                time.sleep(pause := _pause_after(failure, 2 * pause))
            except (InvalidInput, BudgetExceeded, NotFound) as refusal:
                if ending.error is not None:
                    raise
                ending = _Ending(error=f"the result cannot be stored: {refusal.message}")


def _pause_after(failure: Exception, seconds: float) -> float:
    """Short if the store is only busy: a worker spares a lease only while a write of it waits."""
    return min(seconds, _AFTER_BUSY if isinstance(failure, DeadlineExceeded) else _LONGEST_PAUSE)


def _call(handler: EffectHandler, claim: Claim) -> _Ending:
    try:
        result = handler(claim)
        if isinstance(result, Coroutine):
            import asyncio

            result = asyncio.run(result)
    except Rejected as rejection:
        return _Ending(error=rejection.message)
    except BaseException as error:  # No signal reaches this thread, so it is the handler's own.
        return _Ending(error=origin_of(error), retry=True)
    return _Ending(result)


def _check_options(
    store: object, handlers: object, concurrency: object, until: object, stop: object
) -> None:
    if not isinstance(store, Store):
        raise InvalidInput("run_effects takes a Store; from async code, call it in a thread")
    if not isinstance(handlers, Iterable):
        raise InvalidInput("handlers is a list, even of one handler")
    if type(concurrency) is not int or concurrency < 1:
        raise InvalidInput("concurrency is a whole number, 1 or more")
    if until is not None and not callable(until):
        raise InvalidInput("until is a function of the state")
    if stop is not None and not hasattr(stop, "is_set"):
        raise InvalidInput("stop is a threading.Event")


def run_effects(
    store: Store[S, Any],
    handlers: Iterable[EffectHandler],
    *,
    concurrency: int = 4,
    lease_seconds: float = DEFAULT_LEASE,
    until: Callable[[S], object] | None = None,
    stop: threading.Event | None = None,
) -> None:
    """Run one instance's effects with these handlers, at most `concurrency` at a time.

    It blocks until `until(state)` is true or `stop` is set, and then waits for the running handlers
    to end.

    Up to half of the threads are kept for handlers that have nothing running, so that one handler
    which hangs does not hold up the others.
    """
    _check_options(store, handlers, concurrency, until, stop)
    found = handlers_of(store.definition.name, handlers)
    if not found:
        raise InvalidInput(f"none of the handlers is for {store.definition.name}")
    patience, ended = Deadline(inf), threading.Event()
    runner = Runner(store.work, found, lease_seconds, patience)
    running: dict[str, str] = {}  # The effect's name, by lease.
    failures: list[BaseException] = []

    def run(claim: Claim) -> None:
        try:
            runner.run(claim)
        except BaseException as failure:
            failures.append(failure)
        finally:
            del running[claim.lease]
            ended.set()

    def claimable() -> list[str]:
        counts = Counter(running.copy().values())
        free, idle = concurrency - counts.total(), len(found) - len(counts)
        return [name for name in found if has_thread(counts[name], free, idle, concurrency // 2)]

    def finished() -> bool:
        if failures or (stop and stop.is_set()):
            return True
        # Outside any request scope, which would give the same revision every time.
        return bool(until and until(contextvars.Context().run(store.read).state))

    try:
        while True:
            ended.clear()
            with suppress(*PASSING):
                if finished():
                    break
                if (names := claimable()) and (claim := runner.claim(*names)):
                    running[claim.lease] = claim.name
                    threading.Thread(target=run, args=[claim], daemon=True).start()
                    continue
            ended.wait(_LOOK_AGAIN)
        runner.stopping = True
        while running:
            ended.wait(_LOOK_AGAIN)
            ended.clear()
    finally:
        patience.cancelled = True
    if failures:
        raise failures[0]
