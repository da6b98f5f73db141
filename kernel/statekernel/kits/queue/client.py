"""Typed calls on a queue's store, embedded or remote."""

from collections.abc import Iterator
from contextlib import suppress
from time import monotonic
from typing import Any

import statekernel as sk
from statekernel.kits.queue.messages import (
    Ack,
    ClearDead,
    DeadLetter,
    Extend,
    GetStatus,
    ListDead,
    Nack,
    QueueEvent,
    Requeue,
    Status,
    Take,
    Taken,
)
from statekernel.kits.queue.rules import QueueState


class Queue:
    """Typed calls on a store that was opened on `queue.define(name)`.

    `ack`, `nack` and `extend` raise `Rejected` once the lease has ended.
    """

    def __init__(self, store: sk.Store[QueueState, QueueEvent]) -> None:
        self._store = store

    def put(self, item: Any, *, priority: int = 0, delay: float = 0, key: str | None = None) -> str:
        """Add an item, and return its id. A second put with the same `key` adds nothing.

        `priority` is from -100 to 100. `delay` is in seconds, up to 366 days.
        """
        payload = {"item": item, "priority": priority, "delay": delay}
        return str(self._store.dispatch(sk.Event("put", payload), key=key).reply["id"])

    def take(self, lease_seconds: float = 30, *, wait: float = 0) -> Taken | None:
        """Lease the next item. Return `None` if there is none within `wait` seconds."""
        if not wait >= 0:
            raise sk.InvalidInput("wait is a number of seconds, 0 or more")
        ends = monotonic() + wait
        take = Take(float(lease_seconds))
        while (receipt := self._store.dispatch(take, stage=False)).skipped:
            left = ends - monotonic()
            if left <= 0:
                return None
            # No commit announces the end of a delay or a lease.
            ready_in = self.status().ready_in
            pause = left if ready_in is None else min(left, ready_in)
            with suppress(sk.CursorInvalid):  # As after a redaction.
                next(self._store.watch(after=receipt.cursor, timeout=pause), None)
        return receipt.reply_as(Taken)

    def ack(self, taken: Taken) -> None:
        """Remove a leased item, as it is done."""
        self._store.dispatch(Ack(taken.id, taken.lease))

    def nack(self, taken: Taken, *, delay: float = 0) -> None:
        """Give a leased item back, to be taken again after `delay` seconds."""
        self._store.dispatch(Nack(taken.id, taken.lease, float(delay)))

    def extend(self, taken: Taken, lease_seconds: float = 30) -> None:
        """Make the lease end `lease_seconds` from now."""
        self._store.dispatch(Extend(taken.id, taken.lease, float(lease_seconds)))

    def dead_letters(self) -> Iterator[DeadLetter]:
        """Yield the items that are out of attempts, in the order they were put."""
        after = None
        while page := self._store.dispatch(ListDead(after), stage=False).reply_as(list[DeadLetter]):
            yield from page
            after = page[-1].id

    def requeue(self, id: str | None = None, *, limit: int = 100) -> int:
        """Put back one dead letter, or the first `limit`. Return how many were put back."""
        return int(self._store.dispatch(Requeue(id, limit)).reply["count"])

    def clear_dead(self, id: str | None = None, *, limit: int = 100) -> int:
        """Remove one dead letter, or the first `limit`. Return how many were removed."""
        return int(self._store.dispatch(ClearDead(id, limit)).reply["count"])

    def status(self) -> Status:
        """Return the queue's size, and the time until an item is ready."""
        return self._store.dispatch(GetStatus(), stage=False).reply_as(Status)
