"""What a reducer knows besides the state and the event, and how it answers and asks for work."""

from datetime import datetime, timedelta
from hashlib import sha256
from typing import Any, Protocol

import msgspec

from statekernel.core.journal.journal import to_datetime, to_microseconds
from statekernel.core.names import is_name
from statekernel.core.work.queue import LONGEST_DELAY
from statekernel.errors import InvalidState

_LONGEST_ID = 256


class AskedEffect(msgspec.Struct, gc=False):
    id: str
    name: str
    payload: bytes
    attempts: int
    backoff: float


class AskedTimer(msgspec.Struct, gc=False):
    """With no event, a cancellation."""

    id: str
    event: tuple[str, bytes] | None = None
    due: int = 0


class WorkEncoder(Protocol):
    """Encodes what is asked for at the call, as the reducer may go on to edit it."""

    def payload(self, effect: str, value: object) -> bytes: ...
    def event(self, value: object) -> tuple[str, bytes]: ...


def mint(*origin: object) -> str:
    """An id that no other place in any history has."""
    return sha256(repr(origin).encode()).hexdigest()[:24]


class Context:
    """The reducer's third argument, `ctx`. It describes the commit, and takes replies and work."""

    __slots__ = (
        "revision",
        "actor",
        "by",
        "_now",
        "_origin",
        "_encoder",
        "_reply",
        "_skipped",
        "_asked",
    )

    def __init__(
        self,
        revision: int,
        actor: str,
        by: str | None,
        now: int,
        origin: tuple[object, ...],
        encoder: WorkEncoder,
    ) -> None:
        self.revision: int = revision
        """The revision that this event will have."""
        self.actor: str = actor
        """The caller's role, from its credential. For a timer's event it is `"@timer"`."""
        self.by: str | None = by
        """The label that the caller passed as `by`. A caller can give any label."""
        self._now = now
        self._origin = origin
        self._encoder = encoder
        self._reply: Any = None
        self._skipped = False
        self._asked: list[AskedEffect | AskedTimer] = []

    @property
    def now(self) -> datetime:
        """The commit's time, in UTC."""
        return to_datetime(self._now)

    def reply(self, value: Any) -> None:
        """Put a value in the receipt. It is encoded when the reducer returns."""
        self._reply = value

    def skip(self) -> None:
        """End the dispatch without a commit. The reply is still sent.

        Edits, effects and timers are dropped, and the key stays unused.
        """
        self._skipped = True

    def effect(
        self, name: str, payload: Any = None, *, attempts: int = 5, backoff: float | timedelta = 1.0
    ) -> str:
        """Ask for an effect, which its handler runs after the commit. Returns the effect's id.

        A failed attempt is tried again after `backoff` seconds. The delay doubles each time, up to
        an hour. The reducer gets an `EffectOutcome` when an attempt succeeds or the last one fails.

        The payload is copied at this call. A datetime in the payload or the result keeps its
        offset, but not its zone's name.
        """
        if not isinstance(name, str) or not is_name(name):
            raise _misuse("an effect's name is 1 to 128 of A-Z a-z 0-9 . _ : -")
        if type(attempts) is not int or not 1 <= attempts < 2**31:
            raise _misuse("an effect's attempts= is a whole number, 1 or more")
        id, encoded = self._new_id(), self._encoder.payload(name, payload)
        self._asked.append(AskedEffect(id, name, encoded, attempts, _seconds(backoff, "backoff")))
        return id

    def schedule(
        self,
        event: object,
        *,
        at: datetime | None = None,
        after: float | timedelta | None = None,
        id: str | None = None,
    ) -> str:
        """Set a timer that commits an event once, `at` a time or `after` some seconds.

        Returns the timer's id. It replaces a pending timer with the same `id`. The event is copied
        at this call.
        """
        if event is None or (at is None) == (after is None):
            raise _misuse("schedule takes an event, and either at= or after=")
        if after is not None:
            due = self._now + round(_seconds(after, "after") * 1e6)
        elif isinstance(at, datetime) and at.utcoffset() is not None and 1970 < at.year < 9999:
            due = to_microseconds(at)
        else:
            raise _misuse("at= is a datetime with a time zone, after 1970 and before 9999")
        id = self._new_id() if id is None else _timer_id(id)
        self._asked.append(AskedTimer(id, self._encoder.event(event), due))
        return id

    def cancel(self, id: str) -> None:
        """Remove the timer with this id, if it is pending."""
        self._asked.append(AskedTimer(_timer_id(id)))

    def _new_id(self) -> str:
        if len(self._origin) > 1:  # It holds the event, which is hashed once for all its ids.
            self._origin = (mint(*self._origin),)
        return mint(*self._origin, len(self._asked))

    def __repr__(self) -> str:
        return f"Context(revision={self.revision}, actor={self.actor!r})"


def _seconds(delay: float | timedelta, what: str) -> float:
    seconds = delay.total_seconds() if isinstance(delay, timedelta) else delay
    if type(seconds) not in (int, float) or not 0 <= seconds <= LONGEST_DELAY:
        raise _misuse(f"{what}= is a timedelta or a number of seconds, from 0 to a hundred years")
    return float(seconds)


def is_timer_id(id: str) -> bool:
    return 0 < len(id) <= _LONGEST_ID and id.isprintable()


def _timer_id(id: object) -> str:
    if not isinstance(id, str) or not is_timer_id(id):
        raise _misuse(f"a timer's id is 1 to {_LONGEST_ID} printable characters")
    return id


def _misuse(rule: str) -> InvalidState:
    return InvalidState(f"the reducer asked for work wrongly: {rule}", path="$")
