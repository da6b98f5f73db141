"""What the executions kit is sent and what it replies, and the steps between a run's statuses."""

from collections.abc import Mapping
from datetime import datetime
from types import MappingProxyType
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

Status = Literal[
    "validating",
    "preparing",
    "running",
    "collecting",
    "cancelling",
    "timed_out_pending",
    "succeeded",
    "failed",
    "cancelled",
    "timed_out",
]
"""The status of a run."""

TRANSITIONS: Mapping[Status, tuple[Status, ...]] = MappingProxyType(
    {
        "validating": ("preparing", "failed"),
        "preparing": ("running", "failed", "cancelled"),
        "running": ("collecting", "failed", "cancelling", "timed_out_pending"),
        "collecting": ("succeeded", "failed"),
        "cancelling": ("cancelled",),
        "timed_out_pending": ("timed_out",),
        "succeeded": (),
        "failed": (),
        "cancelled": (),
        "timed_out": (),
    }
)
"""For each status, the statuses that may follow it."""
Id = Annotated[str, Meta(min_length=1, max_length=64, description="From start.")]
Session = Annotated[str, Meta(min_length=1, max_length=256, description="The agent session.")]
LeaseSeconds = Annotated[
    float, Meta(ge=0.001, le=86_400, description="How long the slot lasts after each heartbeat.")
]


def end_without_holder(status: Status) -> Status:
    """The step that ends an active run which lost its slot."""
    steps = TRANSITIONS[status]
    return "failed" if "failed" in steps else steps[0]


class Start(Struct, forbid_unknown_fields=True):
    """Take a slot for a new run, which is `validating`. Replies the run."""

    session: Session
    lease_seconds: LeaseSeconds = 60.0
    detail: Any = None


class Advance(Struct, forbid_unknown_fields=True):
    """Take one step; an end frees the slot. A `detail` replaces the last. Replies the run."""

    id: Id
    to: Status
    detail: Any = None


class Heartbeat(Struct, forbid_unknown_fields=True):
    """Keep an active run's slot for another `lease_seconds`. Replies the run."""

    id: Id


class Release(Struct, forbid_unknown_fields=True):
    """Free a run's slot, which ends the run. Replies {released}, false if it held none."""

    id: Id


class Get(Struct, forbid_unknown_fields=True):
    """Replies a run, or null if it is unknown, without a commit."""

    id: Id


class ListActive(Struct, forbid_unknown_fields=True):
    """Replies the runs that hold a slot, oldest first, without a commit."""

    session: Session | None = None


ExecutionsEvent = Start | Advance | Heartbeat | Release | Get | ListActive
"""Any of the kit's events.

Over HTTP, their names are `start`, `advance`, `heartbeat`, `release`, `get` and `list-active`.
"""

EVENTS: dict[str, type[ExecutionsEvent]] = {
    "start": Start,
    "advance": Advance,
    "heartbeat": Heartbeat,
    "release": Release,
    "get": Get,
    "list-active": ListActive,
}


class Run(Struct):
    """One run, active or finished."""

    id: str
    session: str
    status: Status
    lease_seconds: float
    started_at: datetime
    detail: Any = None
    ended_at: datetime | None = None
    abandoned: Literal["released", "expired"] | None = None
    """How it lost its slot, if that is what ended it."""

    def __repr__(self) -> str:
        return f"<Run {self.id}>"
