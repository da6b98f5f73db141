"""A work queue with priorities, delays, leases and dead letters. An item is acknowledged once."""

from collections.abc import Collection, Mapping

import statekernel as sk
from statekernel.kits.queue.client import Queue
from statekernel.kits.queue.messages import (
    EVENTS,
    Ack,
    ClearDead,
    DeadLetter,
    Extend,
    GetStatus,
    ListDead,
    Nack,
    Put,
    QueueEvent,
    Requeue,
    Status,
    Take,
    Taken,
)
from statekernel.kits.queue.rules import QueueState, Rules
from statekernel.kits.settings import check_counts, self_limiting

__all__ = [
    "Ack",
    "ClearDead",
    "DeadLetter",
    "Extend",
    "GetStatus",
    "ListDead",
    "Nack",
    "Put",
    "Queue",
    "QueueEvent",
    "QueueState",
    "Requeue",
    "Status",
    "Take",
    "Taken",
    "define",
]

_BYTES_AROUND_AN_ITEM = 512  # More than an entry's own members and its index nodes can take.


def define(
    name: str,
    *,
    max_attempts: int = 5,
    max_items: int = 100_000,
    max_bytes: int = 16 << 20,
    lifetime: sk.Lifetime = "workspace-durable",
    retention: sk.Retention | None = None,
    writers: Mapping[str, Collection[str]] | None = None,
) -> sk.Definition[QueueState, QueueEvent]:
    """At `max_items` or `max_bytes`, a put is refused. Dead letters count until cleared."""
    check_counts(max_attempts=max_attempts, max_items=max_items, max_bytes=max_bytes)
    return sk.define_state(
        name,
        schema=QueueState,
        initial=QueueState(),
        events=EVENTS,
        reduce=Rules(max_attempts, max_items, max_bytes).reduce,
        lifetime=lifetime,
        budgets=self_limiting(max_bytes + max_items * _BYTES_AROUND_AN_ITEM),
        retention=retention,
        writers=writers,
    )
