"""A write and its outcomes as bytes: what passes among store, engine and worker."""

from collections.abc import Sequence
from typing import Any, Literal, Protocol

import msgspec

from statekernel.core.cursor import Position, cursor_of
from statekernel.core.journal import Revision
from statekernel.core.names import OWNER
from statekernel.errors import DeadlineExceeded


class TimeLimit(Protocol):
    """The core reads no clock; each write brings its own."""

    cancelled: bool

    def check(self) -> None: ...
    def remaining(self) -> float: ...
    def resume(self, remaining: float) -> None: ...
    def exceeded(self, when: str) -> DeadlineExceeded: ...


class Write(msgspec.Struct, gc=False):
    """One atomic request. A dispatch is a batch of one event."""

    kind: Literal["events", "reset", "migrate", "work"]
    deadline: TimeLimit
    events: list[tuple[str, bytes]] = []
    state: bytes | None = None  # for a reset; None means the initial state
    key: str | None = None
    expected: Position | None = None
    with_state: bool = False
    actor: str = OWNER
    copies: Sequence[Any] = ()
    """For each event, None or the private copy that proved its encoding. Deciding uses them up."""
    action: Any = None
    """For work, an `Action`."""


class Outcome(msgspec.Struct, gc=False):
    """What became of one event, reset or migration."""

    revision: int
    mark: bytes  # the part of the revision's digest that its cursor shows
    reply: bytes = b""  # JSON, or nothing
    skipped: bool = False
    replayed: bool = False
    state: Revision | None = None

    @property
    def cursor(self) -> str:
        return cursor_of(self.revision, self.mark)
