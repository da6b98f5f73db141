"""The reserved part of a revision: its pending effects and timers. An agenda never changes.

It is journalled beside the state, as edits in commits and whole in snapshots, so it is exactly as
durable and as atomic as the state, and is never part of it.
"""

from bisect import bisect_left, insort
from collections.abc import Collection, Iterator
from heapq import merge

import msgspec
from msgspec import Raw

from statekernel.core import raw

OUTCOME = "effect.outcome"
"""The name of the event that tells a reducer how an effect ended."""
NO_EDITS = Raw(b"{}")
_ITEM_BYTES = 150


class _Item(msgspec.Struct, frozen=True, array_like=True, gc=False):
    id: str
    name: str
    payload: Raw
    revision: int  # of the commit that asked for it
    place: int  # among that commit's requests
    due: int  # microseconds since the epoch


class Timer(_Item, frozen=True, tag="timer"):
    """An event to deliver. One that the reducer failed on is set aside, with the error's code."""

    failure: str | None = None


class Effect(_Item, frozen=True, tag="effect"):
    """Work to claim. Under a lease, `due` is when the lease ends."""

    attempts: int
    backoff: float
    attempt: int = 0
    lease: str | None = None
    error: str | None = None


Item = Timer | Effect
Edits = dict[str, Item | None]
Queue = tuple[bool, str]
"""Whether its items are claimed (or else fired), and their name."""
_Entry = tuple[int, int, int, str]

parse_edits = msgspec.json.Decoder(Edits).decode


def timer_key(id: str) -> str:
    return f"t:{id}"


def effect_key(id: str) -> str:
    """Also the key of an effect's outcome, should that be set aside."""
    return f"e:{id}"


class Agenda:
    """`held` is the last revision whose work is held back, as it is in a copy of an instance."""

    __slots__ = ("items", "held", "size", "due", "_queues")

    def __init__(self, held: int = 0) -> None:
        self.items: dict[str, Item] = {}
        self.held = held
        self.size = 0
        self.due: int | None = None
        self._queues: dict[Queue, list[_Entry]] = {}

    def edited(self, edits: Edits) -> "Agenda":
        after = Agenda(self.held)
        after.items, after.size = self.items.copy(), self.size
        touched: dict[Queue, list[_Entry]] = {}

        def entries(queue: Queue) -> list[_Entry]:
            if queue not in touched:
                touched[queue] = self._queues.get(queue, []).copy()
            return touched[queue]

        for key, new in edits.items():
            if old := after.items.pop(key, None):
                after.size -= _ITEM_BYTES + len(old.payload)
                if queue := self._queue_of(old):
                    del entries(queue)[bisect_left(entries(queue), _entry(key, old))]
            if new:
                after.items[key] = new
                after.size += _ITEM_BYTES + len(new.payload)
                if queue := self._queue_of(new):
                    insort(entries(queue), _entry(key, new))
        after._queues = {queue: each for queue, each in (self._queues | touched).items() if each}
        after.due = min((each[0][0] for each in after._queues.values()), default=None)
        return after

    def holding(self, held: int) -> "Agenda":
        return self if held == self.held else Agenda(held).edited({**self.items})

    def json(self) -> bytes:
        return raw.encode(self.items)

    def is_held(self, item: Item) -> bool:
        return item.revision <= self.held

    def queues(self) -> dict[Queue, int]:
        """When the first item of each queue is due."""
        return {queue: entries[0][0] for queue, entries in self._queues.items()}

    def due_in(self, queues: Collection[Queue], now: int) -> Iterator[tuple[str, Item]]:
        """The items of these queues that are due, earliest first."""
        for due, _, _, key in merge(*(self._queues.get(queue, ()) for queue in queues)):
            if due > now:
                return
            yield key, self.items[key]

    def _queue_of(self, item: Item) -> Queue | None:
        if self.is_held(item):
            return None
        if isinstance(item, Timer):
            return None if item.failure else (False, item.name)
        # When the last attempt's lease ends, all that is left is to deliver the failure.
        return (True, item.name) if item.attempt < item.attempts else (False, OUTCOME)


def _entry(key: str, item: Item) -> _Entry:
    return item.due, item.revision, item.place, key


NO_WORK = Agenda()
