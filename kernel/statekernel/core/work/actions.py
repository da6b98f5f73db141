"""What runners and owners ask of a work queue, and what a claim gives."""

from datetime import datetime
from typing import Annotated, Any, ClassVar, TypeVar

import msgspec
from msgspec import Meta

from statekernel.core.codec.codec import codec_for
from statekernel.core.codec.errors import CodecError
from statekernel.core.context import mint
from statekernel.core.names import NAME_PATTERN
from statekernel.core.writes import TimeLimit, Write
from statekernel.errors import InvalidInput

T = TypeVar("T")

Name = Annotated[str, Meta(pattern=rf"^{NAME_PATTERN}$")]
Id = Annotated[str, Meta(min_length=1, max_length=256)]
Lease = Annotated[str, Meta(pattern="^[0-9a-f]{24}$")]
LeaseSeconds = Annotated[float, Meta(gt=0, le=7 * 24 * 3600)]
DEFAULT_LEASE = 30.0


class Action(msgspec.Struct, forbid_unknown_fields=True):
    verb: ClassVar[str]
    for_runners: ClassVar[bool] = False
    """Whether the roles that may run effects may do this, besides the owner."""

    def write(self, deadline: TimeLimit, key: str | None = None) -> Write:
        return Write("work", deadline, key=key, action=self)

    def held(self) -> tuple[str, str] | None:
        """The effect and the lease that this acts under."""
        return (self.id, self.lease) if isinstance(self, ExtendLease | ResolveEffect) else None

    def __repr__(self) -> str:
        return f"<Action {self.verb}>"


class ClaimEffect(Action):
    """Take the effect that has been due longest: of these names, or else of any."""

    verb, for_runners = "claim", True
    names: Annotated[list[Name], Meta(max_length=1000)] | None = None
    lease_seconds: LeaseSeconds = DEFAULT_LEASE


class ExtendLease(Action):
    """Have the lease end this long from now."""

    verb, for_runners = "extend", True
    id: Id
    lease: Lease
    lease_seconds: LeaseSeconds = DEFAULT_LEASE


class ResolveEffect(Action):
    """Give an attempt's `result`, or its `error`. Without `retry`, an error is the outcome."""

    verb, for_runners = "resolve", True
    id: Id
    lease: Lease
    result: Any = None
    error: Annotated[str, Meta(max_length=10_000)] | None = None
    retry: bool = True

    def __post_init__(self) -> None:
        if self.result is not None and self.error is not None:
            raise ValueError("give a result or an error, not both")

    def write(self, deadline: TimeLimit, key: str | None = None) -> Write:
        """The lease gives the key, so the same outcome replays and another one conflicts.

        It is hashed, as history and errors show keys.
        """
        return super().write(deadline, f"lease:{mint(self.lease)}")


class FireTimers(Action):
    """A write that does nothing, so that the timers that are due fire before it."""

    verb, for_runners = "fire", True


class ReleaseWork(Action):
    """Let held work run, and deliver again the events that the reducer failed on."""

    verb = "release"


class DiscardWork(Action):
    """Remove the effect or the timer with this id. The reducer is not told."""

    verb = "discard"
    id: Id


class Claim(msgspec.Struct, frozen=True):
    """One attempt at an effect. A handler gets it as its argument."""

    id: str
    """The effect's id. It is the same in every attempt, so it can serve as an idempotency key."""
    name: str
    payload: Any
    """What the reducer gave to `ctx.effect`, in its JSON form."""
    attempt: int
    """This attempt's number, from 1 to `attempts`."""
    attempts: int
    lease: str
    expires_at: datetime
    """When the lease ends, unless it is extended."""

    def payload_as(self, kind: type[T]) -> T:
        """Return the payload as this type. Raises `InvalidInput` if it does not fit."""
        try:
            payload: T = codec_for(kind).decode(msgspec.json.encode(self.payload))
        except CodecError as mismatch:
            raise InvalidInput(f"the payload does not fit the type asked for: {mismatch}") from None
        return payload

    def __repr__(self) -> str:
        return f"<Claim of {self.name} {self.id}, attempt {self.attempt} of {self.attempts}>"
