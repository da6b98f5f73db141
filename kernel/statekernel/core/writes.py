"""A write and its outcomes as bytes: what passes among store, engine and worker."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, Protocol

import msgspec

from statekernel.core.cursor import Position, cursor_of
from statekernel.core.journal.journal import Revision
from statekernel.core.names import OWNER
from statekernel.errors import DeadlineExceeded


class TimeLimit(Protocol):
    """The core reads no clock; each write brings its own."""

    cancelled: bool

    def check(self) -> None: ...
    def remaining(self) -> float: ...
    def resume(self, remaining: float) -> None: ...
    def migrating(self) -> AbstractContextManager[None]: ...
    def exceeded(self, when: str) -> DeadlineExceeded: ...


class Step(Protocol):
    """What one turn to write has room for, and what it must leave alone."""

    def has_time(self) -> bool:
        """Whether to take on one more timer or write. The first answer is yes."""

    def leases_in_use(self) -> Iterable[tuple[str, str]]:
        """Keys of the work queue, each with a lease that must not be ended for having run out."""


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
    arrived_at: int | None = None
    """Set by deciding, if work is due: the revision whose timers go before this write."""
    stage: bool = True
    """False if the write is of no use unless its caller gets the answer."""
    by: str | None = None

    @property
    def can_be_staged(self) -> bool:
        return self.stage and self.kind in ("events", "reset")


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
