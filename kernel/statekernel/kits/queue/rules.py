"""The queue's state and reducer.

An item is in exactly one index. Taking it for its last attempt moves it from `live` to `spent`,
where to be due is to be a dead letter. So the clock alone returns an item or buries it, and no
commit, timer or worker is needed for either.
"""

from datetime import datetime
from itertools import islice
from typing import Any

import msgspec

import statekernel as sk
from statekernel.kits.queue import index
from statekernel.kits.queue.messages import (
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

ITEM_BYTES = 256 << 10
# With the members around 1,000 letters, a page still fits in one reply.
_PAGE_BYTES = 512 << 10
_SECOND = 1_000_000
# Not the present time, so that a clock which steps back hides nothing.
_AT_ONCE = 0


class Entry(msgspec.Struct, omit_defaults=True):
    item: Any
    bytes: int
    priority: int = 0
    attempts: int = 0
    spent: bool = False
    lease: str | None = None
    due: int = _AT_ONCE
    """When its delay or lease ends, in microseconds since 1970."""


class QueueState(msgspec.Struct):
    """The stored state of a queue. Use `Queue` or the queries to read it."""

    items: sk.Table[Entry] = msgspec.field(default_factory=sk.Table[Entry])
    live: sk.Table[index.Node] = msgspec.field(default_factory=sk.Table[index.Node])
    spent: sk.Table[index.Node] = msgspec.field(default_factory=sk.Table[index.Node])
    bytes: int = 0


class Rules(msgspec.Struct, frozen=True):
    max_attempts: int
    max_items: int
    max_bytes: int

    def reduce(self, state: QueueState, event: QueueEvent, ctx: sk.Context) -> None:
        now = microseconds(ctx.now)
        match event:
            case Put():
                # A revision is never used twice, so an id is not, even after a reset.
                self._put(state, str(ctx.revision), event, now)
                ctx.reply({"id": str(ctx.revision)})
            case Take():
                self._take(state, event, now, ctx)
            case Ack():
                _leased(state, event, now)
                _remove(state, event.id)
            case Nack():
                entry = _leased(state, event, now)
                entry.lease = None
                _set_due(state, event.id, _AT_ONCE if entry.spent else _after(now, event.delay))
            case Extend():
                _leased(state, event, now)
                _set_due(state, event.id, _after(now, event.lease_seconds))
            case Requeue() | ClearDead():
                ids = _chosen_dead(state, event, now)
                for id in ids:
                    (_revive if isinstance(event, Requeue) else _remove)(state, id)
                ctx.reply({"count": len(ids)})
                if not ids:
                    ctx.skip()
            case ListDead():
                ctx.reply(dead_page(state, now, event.after, event.limit))
                ctx.skip()
            case GetStatus():
                ctx.reply(status_at(state, now))
                ctx.skip()

    def _put(self, state: QueueState, id: str, event: Put, now: int) -> None:
        size = len(sk.to_json(event.item))
        if size > ITEM_BYTES:
            raise _over(f"the item, at {size} bytes, is too large", "item_bytes", ITEM_BYTES)
        too_many = len(state.items) >= self.max_items
        if too_many or state.bytes + size > self.max_bytes:
            budget = "max_items" if too_many else "max_bytes"
            dead = next(index.due_by(state.spent, now), None) is not None
            advice = "; `clear-dead` or `requeue` its dead letters" if dead else ""
            raise _over(f"the queue is full{advice}", budget, getattr(self, budget))
        state.items[id] = Entry(event.item, size, event.priority)
        state.bytes += size
        _set_due(state, id, _after(now, event.delay))

    def _take(self, state: QueueState, event: Take, now: int, ctx: sk.Context) -> None:
        id = next(index.due_by(state.live, now), None)
        if id is None:
            ctx.skip()
            return
        entry = state.items[id]
        entry.attempts += 1
        # The time tells it from a lease of a deleted or restored history.
        entry.lease = f"{ctx.revision}-{now:x}"
        if entry.attempts >= self.max_attempts:
            _index(state, id, None)
            entry.spent = True
        _set_due(state, id, _after(now, event.lease_seconds))
        ctx.reply(Taken(id, entry.item, entry.attempts, entry.lease))


def _over(what: str, budget: str, limit: int) -> sk.BudgetExceeded:
    return sk.BudgetExceeded(f"{what}: {budget} is {limit}", budget=budget, limit=limit)


def microseconds(time: datetime) -> int:
    return round(time.timestamp() * _SECOND)


def _after(now: int, seconds: float) -> int:
    return now + round(seconds * _SECOND) if seconds else _AT_ONCE


def _index(state: QueueState, id: str, due: int | None) -> None:
    entry = state.items[id]
    if entry.spent:
        index.place(state.spent, 0, int(id), due)
    else:
        index.place(state.live, entry.priority, int(id), due)


def _set_due(state: QueueState, id: str, due: int) -> None:
    state.items[id].due = due
    _index(state, id, due)


def _remove(state: QueueState, id: str) -> None:
    _index(state, id, None)
    state.bytes -= state.items.pop(id).bytes


def _revive(state: QueueState, id: str) -> None:
    _index(state, id, None)
    entry = state.items[id]
    entry.attempts, entry.spent, entry.lease = 0, False, None
    _set_due(state, id, _AT_ONCE)


def _leased(state: QueueState, event: Ack | Nack | Extend, now: int) -> Entry:
    entry = state.items.get(event.id)
    if entry is None or entry.lease != event.lease or entry.due <= now:
        raise sk.Rejected(
            "that lease has ended, or never was", data={"reason": "stale-lease", "id": event.id}
        )
    return entry


def _chosen_dead(state: QueueState, event: Requeue | ClearDead, now: int) -> list[str]:
    if event.id is None:
        return list(islice(index.due_by(state.spent, now), event.limit))
    entry = state.items.get(event.id)
    return [event.id] if entry is not None and entry.spent and entry.due <= now else []


def status_at(state: QueueState, now: int) -> Status:
    due = index.earliest(state.live)
    ready_in = None if due is None else max(due - now, 0) / _SECOND
    return Status(len(state.items), state.bytes, ready_in)


def dead_page(state: QueueState, now: int, after: str | None, limit: int) -> list[DeadLetter]:
    page, room = [], _PAGE_BYTES
    for id in islice(index.due_by(state.spent, now, int(after or 0)), limit):
        entry = state.items[id]
        room -= entry.bytes
        if room < 0:
            break
        page.append(DeadLetter(id, entry.item, entry.priority, entry.attempts))
    return page
