"""What a queue is sent and what it replies."""

from typing import Annotated, Any

from msgspec import Meta, Struct

_YEAR = 366 * 86_400

Id = Annotated[str, Meta(pattern=r"^[0-9]+$", max_length=20, description="From put or take.")]
Lease = Annotated[str, Meta(min_length=1, max_length=64, description="From take.")]
Priority = Annotated[int, Meta(ge=-100, le=100, description="Higher is taken first.")]
Delay = Annotated[float, Meta(ge=0, le=_YEAR, description="Seconds until it can be taken.")]
LeaseSeconds = Annotated[float, Meta(ge=0.001, le=_YEAR, description="Counted from now.")]
Limit = Annotated[int, Meta(ge=1, le=1000)]


class Put(Struct, forbid_unknown_fields=True):
    """Add an item, which is any JSON. Replies {id}."""

    item: Any
    priority: Priority = 0
    delay: Delay = 0.0


class Take(Struct, forbid_unknown_fields=True):
    """Lease the next item. Replies {id, item, attempt, lease}, or null without a commit."""

    lease_seconds: LeaseSeconds = 30.0


class Ack(Struct, forbid_unknown_fields=True):
    """Remove a leased item, as it is done."""

    id: Id
    lease: Lease


class Nack(Struct, forbid_unknown_fields=True):
    """Give a leased item back. After its last attempt it becomes a dead letter."""

    id: Id
    lease: Lease
    delay: Delay = 0.0


class Extend(Struct, forbid_unknown_fields=True):
    """Have a lease end `lease_seconds` from now."""

    id: Id
    lease: Lease
    lease_seconds: LeaseSeconds = 30.0


class ListDead(Struct, forbid_unknown_fields=True):
    """Replies a page of dead letters in put order, without a commit. Ask until one is empty."""

    after: Id | None = None
    limit: Limit = 100


class Requeue(Struct, forbid_unknown_fields=True):
    """Put back one dead letter, or the first `limit`, with fresh attempts. Replies {count}."""

    id: Id | None = None
    limit: Limit = 100


class ClearDead(Struct, forbid_unknown_fields=True):
    """Remove one dead letter, or the first `limit`. Replies {count}."""

    id: Id | None = None
    limit: Limit = 100


class GetStatus(Struct, forbid_unknown_fields=True):
    """Replies {size, bytes, ready_in}, without a commit."""


QueueEvent = Put | Take | Ack | Nack | Extend | ListDead | Requeue | ClearDead | GetStatus
"""Any of a queue's events.

Over HTTP, their names are `put`, `take`, `ack`, `nack`, `extend`, `list-dead`, `requeue`,
`clear-dead` and `status`.
"""

EVENTS: dict[str, type[QueueEvent]] = {
    "put": Put,
    "take": Take,
    "ack": Ack,
    "nack": Nack,
    "extend": Extend,
    "list-dead": ListDead,
    "requeue": Requeue,
    "clear-dead": ClearDead,
    "status": GetStatus,
}


class Taken(Struct, frozen=True):
    """A leased item. Pass it to `ack`, `nack` or `extend`."""

    id: str
    item: Any
    attempt: int
    lease: str

    def __repr__(self) -> str:
        return f"<Taken {self.id}, attempt {self.attempt}>"


class DeadLetter(Struct, frozen=True):
    """An item that is out of attempts."""

    id: str
    item: Any
    priority: int
    attempts: int

    def __repr__(self) -> str:
        return f"<DeadLetter {self.id}, after {self.attempts} attempts>"


class Status(Struct, frozen=True):
    """How much a queue holds, and when an item is next ready."""

    size: int
    """Every item held: ready, delayed, leased or dead."""
    bytes: int
    ready_in: float | None
    """Seconds until `take` would give an item, if nothing else happens; None for never."""
