"""A mapping and a sequence that record edits beside a base which they never change.

Stored collections (`Rows`, `Lines`) and the reducer's views of them (`Table`, `Log`) are both
built on these, which is why neither a commit nor a private copy costs a pass over the entries.
"""

import operator
from collections.abc import (
    Iterable,
    Iterator,
    MutableMapping,
    MutableSequence,
    Reversible,
    Sequence,
)
from itertools import chain, filterfalse
from typing import Any, SupportsIndex, TypeVar, overload

V = TypeVar("V")


class MappingOverlay(MutableMapping[str, V]):
    """Keeps `dict` order: a replaced key stays in place, and a new or re-added one goes last."""

    __slots__ = ("_base", "_edits", "_gone", "_added")

    def __init__(self, base: Any) -> None:
        self._base = base
        self._edits: dict[str, V] = {}
        self._gone: set[str] = set()
        self._added: dict[str, V] = {}

    def _fetch(self, key: str) -> V:
        value: V = self._base[key]
        return value

    def __getitem__(self, key: str) -> V:
        if key in self._edits:
            return self._edits[key]
        if key in self._added or key in self._gone:
            return self._added[key]
        return self._fetch(key)

    def __setitem__(self, key: str, value: V) -> None:
        in_place = key not in self._gone and key in self._base
        (self._edits if in_place else self._added)[key] = value

    def __delitem__(self, key: str) -> None:
        if key not in self._gone and key in self._base:
            self._gone.add(key)
            self._edits.pop(key, None)
        else:
            del self._added[key]

    def __contains__(self, key: object) -> bool:
        return key in self._added or (key not in self._gone and key in self._base)

    def __len__(self) -> int:
        return len(self._base) - len(self._gone) + len(self._added)

    def _base_keys(self) -> Reversible[str]:
        """In order, and including at least all those that are not gone."""
        keys: Reversible[str] = self._base
        return keys

    def __iter__(self) -> Iterator[str]:
        return chain(filterfalse(self._gone.__contains__, self._base_keys()), self._added)

    def __reversed__(self) -> Iterator[str]:
        kept = filterfalse(self._gone.__contains__, reversed(self._base_keys()))
        return chain(reversed(self._added), kept)


class SequenceOverlay(MutableSequence[V]):
    """A window on the base, then a tail. Work at either end, and replacing, copies nothing."""

    __slots__ = ("_base", "_start", "_stop", "_edits", "_tail")

    def __init__(self, base: Sequence[Any]) -> None:
        self._base = base
        self._start, self._stop = 0, len(base)
        self._edits: dict[int, Any] = {}
        self._tail: list[Any] = []

    def _held(self, index: int) -> Any:
        """The item as it is held, which in a `Log` may still be bytes."""
        place = self._start + index
        if place >= self._stop:
            return self._tail[place - self._stop]
        return self._edits[place] if place in self._edits else self._base[place]

    def _hold(self, index: int, item: Any) -> None:
        place = self._start + index
        if place >= self._stop:
            self._tail[place - self._stop] = item
        else:
            self._edits[place] = item

    def _fetch(self, index: int) -> V:
        item: V = self._held(index)
        return item

    def _index(self, index: SupportsIndex) -> int:
        position, length = operator.index(index), len(self)
        if not -length <= position < length:
            raise IndexError("index out of range")
        return position % length

    def _window(self, first: int) -> list[Any]:
        """The held items from place `first` of the base to the end of the window."""
        items = list(self._base[first : self._stop])
        edits, places = self._edits, range(first, self._stop)
        for place in places if len(places) < len(edits) else edits:
            if place in edits and place in places:
                items[place - first] = edits[place]
        return items

    def _spill(self, index: int) -> int:
        """Move the items from `index` on into the tail, and give that index's place there."""
        place = self._start + index
        if place < self._stop:
            self._tail[:0] = self._window(place)
            self._stop = place
        return place - self._stop

    def _splice(self, start: int, stop: int, items: list[Any]) -> None:
        if start == 0 and not items:
            trimmed = min(stop, self._stop - self._start)
            self._start += trimmed
            del self._tail[: stop - trimmed]
        elif stop > start or items:
            place = self._spill(start)
            self._tail[place : place + stop - start] = items

    def __len__(self) -> int:
        return self._stop - self._start + len(self._tail)

    @overload
    def __getitem__(self, index: int) -> V: ...
    @overload
    def __getitem__(self, index: slice) -> list[V]: ...
    def __getitem__(self, index: int | slice) -> V | list[V]:
        if isinstance(index, slice):
            return [self._fetch(at) for at in range(*index.indices(len(self)))]
        return self._fetch(self._index(index))

    @overload
    def __setitem__(self, index: int, value: V) -> None: ...
    @overload
    def __setitem__(self, index: slice, value: Iterable[V]) -> None: ...
    def __setitem__(self, index: int | slice, value: Any) -> None:
        if not isinstance(index, slice):
            self._hold(self._index(index), value)
            return
        items = list(value)
        start, stop, step = index.indices(len(self))
        if step == 1:
            self._splice(start, max(start, stop), items)
        else:
            self._spill(0)
            self._tail[index] = items

    def __delitem__(self, index: int | slice) -> None:
        if not isinstance(index, slice):
            at = self._index(index)
            self._splice(at, at + 1, [])
        elif index.step in (None, 1):
            self[index] = []
        else:
            self._spill(0)
            del self._tail[index]

    def insert(self, index: int, value: V) -> None:
        self[index:index] = [value]

    def append(self, value: V) -> None:
        self._tail.append(value)

    def clear(self) -> None:
        del self[:]
