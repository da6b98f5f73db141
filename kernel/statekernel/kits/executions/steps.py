"""The statuses of a run, and the only steps between them. An end has no step out."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Literal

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


def end_without_holder(status: Status) -> Status:
    """The step that ends an active run which lost its slot."""
    steps = TRANSITIONS[status]
    return "failed" if "failed" in steps else steps[0]
