"""A hook's stores. They wait no longer than it has left, and stage a write that must wait more.

A worker's store stages each write before it is sent. Storage is nearly always free, so there a
write is staged only if it has to be. Either way it has a key, and so commits once.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from math import inf
from typing import TYPE_CHECKING, Any, TypeVar

from statekernel.backends.base import Backend
from statekernel.backends.local import LocalBackend
from statekernel.backends.requests import At
from statekernel.backends.timers import fire_due_timers
from statekernel.clock import Deadline, WaitLimit
from statekernel.core.definition import Definition
from statekernel.core.journal.changes import Change
from statekernel.core.writes import Outcome, Write
from statekernel.errors import (
    DeadlineExceeded,
    IdempotencyConflict,
    OutcomeUnknown,
    Staged,
    StateError,
    Unavailable,
)
from statekernel.handle import Handle, Wrap
from statekernel.paths.locations import OUTBOX, find_root
from statekernel.store import Store, open_handle

if TYPE_CHECKING:
    from statekernel.outbox.lane import Lane

S = TypeVar("S")
E = TypeVar("E")

Opener = Callable[[Definition[Any, Any], str, Wrap], Handle[Any, Any]]
"""From a definition and an instance's name to its storage, with each backend wrapped."""
TimeLeft = Callable[[], float]
_READS = "read", "part", "query"


def open_configured(definition: Definition[S, E], instance: str, wrap: Wrap) -> Handle[S, E]:
    return open_handle(definition, instance, None, None, outbox=True, wrap=wrap)


def open_deferring(definition: Definition[S, E], instance: str, wrap: Wrap) -> Handle[S, E]:
    """For a process that ends with the call, and so leaves read models to another."""

    def deferring(backend: Backend) -> Backend:
        if isinstance(backend, LocalBackend) and backend.engine.driver.durable:
            backend.engine.deferred = set()
        return wrap(backend)

    return open_configured(definition, instance, deferring)


class HookStores:
    """The stores of one call. Without `stages`, a write to busy storage fails and never counts."""

    def __init__(self, opener: Opener, time_left: TimeLeft, *, stages: bool) -> None:
        self.time_left = time_left
        self._opener, self._stages = opener, stages
        self.has_written = False
        self._staging: list[_StagingBackend] = []
        self._local: list[LocalBackend] = []

    def open(
        self, definition: Definition[S, E], instance: str, by: str, shared_key: str | None = None
    ) -> Store[S, E]:
        """`shared_key` is one that an earlier report of this tool call had, with other input."""

        def wrap(backend: Backend) -> Backend:
            timed = self._wrap(backend)
            return timed if shared_key is None else _SharedKeyBackend(timed, shared_key)

        handle = self._opener(definition, instance, wrap)
        handle.by = by
        return _TimedStore(handle, self.time_left)

    def stage_unfinished(self) -> Staged | None:
        """Keep the writes that are under way, as the process is about to end."""
        staged = None
        for backend in self._staging:
            for write in backend.unfinished.copy():
                write.deadline.cancelled = True
                with suppress(StateError):
                    staged = backend.lane.stage(write, "the hook's time ran out")
        return staged

    def left_for_later(self) -> dict[Definition[Any, Any], list[str]]:
        """The definitions with work for another process, and their instances to refresh."""
        left: dict[Definition[Any, Any], list[str]] = {}
        for each in self._staging:
            if each.has_backlog():
                left.setdefault(each.instance.defined(), [])
        for backend in self._local:
            if backend.address in (backend.engine.deferred or ()):
                left.setdefault(backend.defined(), []).append(backend.address.instance)
        return left

    def _wrap(self, backend: Backend) -> Backend:
        if not isinstance(backend, LocalBackend):
            remote: Any = backend
            remote.connection.time_left = self.time_left
            return _SelfTimedBackend(backend, self.time_left)
        self._local.append(backend)
        if not (self._stages and backend.engine.driver.durable):
            return _TimedBackend(backend, self.time_left)
        self._staging.append(staging := _StagingBackend(backend, self))
        return staging


class _TimedStore(Store[S, E]):
    def __init__(self, opened: Handle[S, E], time_left: TimeLeft) -> None:
        super().__init__(opened)
        self._hook_time_left = time_left

    def _time_left(self) -> float:
        return max(self._hook_time_left(), 0)

    def watch(self, *, after: At | None = None, timeout: float | None = None) -> Iterator[Change]:
        quiet = min(inf if timeout is None else timeout, self._time_left())
        return super().watch(after=after, timeout=quiet)


class _SharedKeyBackend:
    """The same write commits once. One that differs is not a mistake, and commits too."""

    def __init__(self, backend: Backend, key: str) -> None:
        self._backend, self._key = backend, key

    def __getattr__(self, call: str) -> Any:
        return getattr(self._backend, call)

    def write(self, write: Write) -> list[Outcome]:
        try:
            return self._backend.write(write)
        except IdempotencyConflict:
            if write.key is None or not write.key.startswith(self._key):
                raise
        write.key += "+"
        return self._backend.write(write)


class _TimedBackend:
    """Starts no call once the time is up."""

    def __init__(self, backend: Backend, time_left: TimeLeft) -> None:
        self._backend, self._time_left = backend, time_left
        self._can_fire = True  # After one failure it is not tried again, as each try may wait.

    def __getattr__(self, call: str) -> Any:
        self._check_time()
        if call in _READS and self._can_fire and isinstance(self._backend, LocalBackend):
            self._can_fire = fire_due_timers(self._backend, self._time_left() / 2)
        return getattr(self._backend, call)

    def write(self, write: Write) -> list[Outcome]:
        self._check_time()
        write.deadline = Deadline(self._seconds_for(write))
        return self._backend.write(write)

    def _check_time(self) -> None:
        if self._time_left() <= 0:
            raise DeadlineExceeded("the hook has no time left for a call to its store")

    def _seconds_for(self, write: Write) -> float:
        return max(min(write.deadline.remaining(), self._time_left()), 0)


class _SelfTimedBackend(_TimedBackend):
    def _check_time(self) -> None:
        """Its connection keeps the time, and says why the worker has not answered."""


class _StagingBackend(_TimedBackend):
    def __init__(self, instance: LocalBackend, stores: HookStores) -> None:
        super().__init__(instance, stores.time_left)
        self._stores = stores
        self.instance, self._root = instance, find_root(instance.address.state).path
        self.unfinished: list[Write] = []

    @cached_property
    def lane(self) -> "Lane":
        from statekernel.outbox.folder import Folder  # Most hooks never need these.
        from statekernel.outbox.lane import Lane
        from statekernel.outbox.local import InstanceSender

        instance = self.instance
        sender = InstanceSender(Folder(self._root), instance)
        return Lane(sender, instance.engine.driver.location, instance.address, instance.definition)

    def has_backlog(self) -> bool:
        with suppress(OSError):
            names = os.listdir(os.path.join(self._root, OUTBOX))
            return any(name.endswith(".staged") for name in names) and self.lane.has_backlog()
        return False

    def write(self, write: Write) -> list[Outcome]:
        if not write.can_be_staged:
            return super().write(write)
        # A handler whose first write used up the time may still stage its next ones.
        if not self._stores.has_written:
            self._check_time()
        write.deadline = WaitLimit(self._seconds_for(write))
        if write.key is None:
            write.key = os.urandom(16).hex()
        self.unfinished.append(write)
        try:
            if self.has_backlog():
                return self.lane.write(write, self.instance.write)
            try:
                return self.instance.write(write)
            except (DeadlineExceeded, OutcomeUnknown, Unavailable) as error:
                with suppress(Unavailable):  # The store's own error says more, as of a full disk.
                    raise self.lane.stage(write, f"it has no answer ({error.code})") from None
                raise
        finally:
            self._stores.has_written = True
            self.unfinished.remove(write)
