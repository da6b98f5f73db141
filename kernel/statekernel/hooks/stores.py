"""Stores that start no call after a hook's time is up, and wait no longer than it has left.

A store with an outbox takes a late write too, since it only has to stage it.
"""

from collections.abc import Callable, Iterator
from math import inf
from typing import Any, TypeVar

from statekernel.core.changes import Change
from statekernel.core.definition import Definition
from statekernel.handle import At, Handle
from statekernel.store import Store, open_handle

S = TypeVar("S")
E = TypeVar("E")

Opener = Callable[[Definition[Any, Any], str], Handle[Any, Any]]
"""From a definition and an instance's name to its storage."""
TimeLeft = Callable[[], float]


def open_configured(definition: Definition[S, E], instance: str) -> Handle[S, E]:
    return open_handle(definition, instance, None, None, outbox=True)


class TimedStore(Store[S, E]):
    def __init__(self, opened: Handle[S, E], time_left: TimeLeft) -> None:
        super().__init__(opened)
        opened.time_left = self._time_left = time_left

    def watch(self, *, after: At | None = None, timeout: float | None = None) -> Iterator[Change]:
        quiet = min(inf if timeout is None else timeout, max(self._time_left(), 0))
        return super().watch(after=after, timeout=quiet)
