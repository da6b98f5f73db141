"""The reserved part of a revision: its pending effects and timers. A work queue never changes.

It is journalled beside the state, as edits in commits and whole in snapshots, so it is exactly as
durable and as atomic as the state, and is never part of it.

A commit that changes the queue copies its index, at a cost that grows with the number pending.
Other commits share it.
"""

from collections.abc import Collection, Iterator
from typing import Annotated

import msgspec
from msgspec import Meta, Raw

from statekernel.core.document import raw
from statekernel.errors import InvalidInput

OUTCOME = "effect.outcome"
"""The name of the event that tells a reducer how an effect ended."""
NO_EDITS = Raw(b"{}")
LONGEST_DELAY = 100 * 365 * 24 * 3600.0
_ITEM_BYTES = 150

# An import brings records from outside, so what is decoded must fit a datetime and a driver.
Moment = Annotated[int, Meta(ge=-(2**55), lt=253_402_300_800_000_000)]
Count = Annotated[int, Meta(ge=0, lt=2**62)]


class _Item(msgspec.Struct, frozen=True, array_like=True, gc=False):
    id: str
    name: str
    payload: Raw
    revision: Count  # of the commit that asked for it
    place: Count  # among that commit's requests
    due: Moment  # microseconds since the epoch


class Timer(_Item, frozen=True, tag="timer"):
    """An event to deliver. One that the reducer failed on is set aside, with the error's code."""

    failure: str | None = None


class Effect(_Item, frozen=True, tag="effect"):
    """Work to claim. Under a lease, `due` is when the lease ends."""

    attempts: Count
    backoff: Annotated[float, Meta(ge=0, le=LONGEST_DELAY)]
    attempt: Count = 0
    lease: str | None = None
    error: str | None = None


Item = Timer | Effect
Edits = dict[str, Item | None]
WorkKind = tuple[bool, str]
"""Whether its items are claimed (or else fired), and their name."""
_Entry = tuple[int, int, int, str]

_decode_edits = msgspec.json.Decoder(Edits).decode


def parse_edits(data: bytes, revision: int) -> Edits:
    """The edits that a revision holds. The items keep none of the record around `data` alive."""
    edits = _decode_edits(bytes(data))
    for key, item in edits.items():
        if item is None:
            continue
        is_timer = type(item) is Timer and item.name != OUTCOME
        if key != (timer_key if is_timer else effect_key)(item.id) or item.revision > revision:
            raise InvalidInput("an effect or a timer is out of place")
    return edits


def timer_key(id: str) -> str:
    return f"t:{id}"


def effect_key(id: str) -> str:
    """Also the key of an effect's outcome, should that be set aside."""
    return f"e:{id}"


class WorkQueue:
    """`held` is the last revision whose work is held back, as it is in a copy of an instance."""

    __slots__ = ("items", "held", "size", "due", "_kinds")

    def __init__(self, held: int = 0) -> None:
        self.items: dict[str, Item] = {}
        self.held = held
        self.size = 0
        self.due: int | None = None
        self._kinds: dict[WorkKind, list[_Entry]] = {}

    def edited(self, edits: Edits) -> "WorkQueue":
        from bisect import bisect_left, insort  # Most hooks never need this, or `heapq`.

        after = WorkQueue(self.held)
        after.items, after.size = self.items.copy(), self.size
        touched: dict[WorkKind, list[_Entry]] = {}

        def entries(kind: WorkKind) -> list[_Entry]:
            if kind not in touched:
                touched[kind] = self._kinds.get(kind, []).copy()
            return touched[kind]

        for key, new in edits.items():
            if old := after.items.pop(key, None):
                after.size -= _size(old)
                if kind := self._kind_of(old):
                    del entries(kind)[bisect_left(entries(kind), _entry(key, old))]
            if new:
                after.items[key] = new
                after.size += _size(new)
                if kind := self._kind_of(new):
                    insort(entries(kind), _entry(key, new))
        after._kinds = {kind: each for kind, each in (self._kinds | touched).items() if each}
        after.due = min((each[0][0] for each in after._kinds.values()), default=None)
        return after

    def holding(self, held: int) -> "WorkQueue":
        return self if held == self.held else WorkQueue(held).edited({**self.items})

    def json(self) -> bytes:
        """In the order of keys, since that of `items` depends on how the edits were grouped."""
        return raw.encode({key: self.items[key] for key in sorted(self.items)})

    def is_held(self, item: Item) -> bool:
        return item.revision <= self.held

    def kinds(self) -> dict[WorkKind, int]:
        """When the first item of each kind is due."""
        return {kind: entries[0][0] for kind, entries in self._kinds.items()}

    def due_in(self, kinds: Collection[WorkKind], now: int) -> Iterator[tuple[str, Item]]:
        """The items of these kinds that are due, earliest first."""
        from heapq import merge

        for due, _, _, key in merge(*(self._kinds.get(kind, ()) for kind in kinds)):
            if due > now:
                return
            yield key, self.items[key]

    def _kind_of(self, item: Item) -> WorkKind | None:
        if self.is_held(item):
            return None
        if isinstance(item, Timer):
            return None if item.failure else (False, item.name)
        # When the last attempt's lease ends, all that is left is to deliver the failure.
        return (True, item.name) if item.attempt < item.attempts else (False, OUTCOME)


def _size(item: Item) -> int:
    error = item.error if type(item) is Effect else None
    return _ITEM_BYTES + len(item.payload) + len(error or "")


def _entry(key: str, item: Item) -> _Entry:
    return item.due, item.revision, item.place, key


NO_WORK = WorkQueue()
