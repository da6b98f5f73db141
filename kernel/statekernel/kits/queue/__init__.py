"""A work queue with priorities, delays, leases and dead letters. An item is acknowledged once."""

from collections.abc import Collection, Mapping

import statekernel as sk
from statekernel.kits.queue import queries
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
from statekernel.kits.settings import check_counts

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
    "queries",
]

_ITEMS, _BYTES = 100_000, 16 << 20
# More than an entry's own members and its index nodes can take, so that the state's budget never
# refuses the lease of an item that was let in.
_BYTES_AROUND_AN_ITEM = 512


def define(
    name: str,
    *,
    max_attempts: int = 5,
    max_items: int = _ITEMS,
    max_bytes: int = _BYTES,
    lifetime: sk.Lifetime = "workspace-durable",
    retention: sk.Retention | None = None,
    writers: Mapping[str, Collection[str]] | None = None,
) -> sk.Definition[QueueState, QueueEvent]:
    """Define a queue. An item becomes a dead letter after `max_attempts` leases.

    Past `max_items` or `max_bytes`, a put raises `BudgetExceeded`. Dead letters count until they
    are cleared. Drain a queue that is above the default limits before you lower them.
    """
    check_counts(max_attempts=max_attempts, max_items=max_items, max_bytes=max_bytes)
    # A queue that was filled under the default limits must still drain under lower ones.
    room = max(max_bytes, _BYTES) + max(max_items, _ITEMS) * _BYTES_AROUND_AN_ITEM
    return sk.define_state(
        name,
        schema=QueueState,
        initial=QueueState(),
        events=EVENTS,
        reduce=Rules(max_attempts, max_items, max_bytes).reduce,
        queries={"summary": queries.summary, "dead-letters": queries.dead_letters},
        lifetime=lifetime,
        budgets=sk.Budgets(state_bytes=room),
        retention=retention,
        writers=writers,
    )
