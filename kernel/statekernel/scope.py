"""The request scope: one revision of each instance for all head reads, and `request` memory."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from statekernel.core.cursor import Position
from statekernel.core.journal.journal import Revision

if TYPE_CHECKING:
    from statekernel.drivers.base import Driver


class Scope:
    def __init__(self) -> None:
        self.pins: dict[object, Revision | Position] = {}
        self.memory: Driver | None = None
        self.ended = False
        self.lock = threading.Lock()  # Threads that copy the context share the scope.

    def wrote(self, instance: object, at: Position, *, replayed: bool) -> None:
        """Move a pin on to the scope's own write. A replay never moves it back."""
        with self.lock:
            pin = self.pins.get(instance)
            if pin is None:
                moves = not replayed
            else:
                moves = at.revision > (pin.number if isinstance(pin, Revision) else pin.revision)
            if moves:
                self.pins[instance] = at


_current: ContextVar[Scope | None] = ContextVar("statekernel.scope", default=None)


def current_scope() -> Scope | None:
    scope = _current.get()
    return None if scope is None or scope.ended else scope


@contextmanager
def request_scope() -> Iterator[None]:
    """A `with` block in which every read of an instance sees the same revision.

    Only writes made inside the block move that revision on. A state with `lifetime="request"` lasts
    until the block ends. A nested block starts afresh.
    """
    scope = Scope()
    token = _current.set(scope)
    try:
        yield
    finally:
        scope.ended = True
        scope.pins.clear()
        scope.memory = None
        _current.reset(token)
