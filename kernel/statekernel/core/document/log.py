"""`Log`, a list whose entries are decoded only when touched: its stored form, view and commit."""

import operator
from collections.abc import Callable, Iterable, MutableSequence, Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeVar, get_args, overload

from msgspec import Raw

from statekernel.core.codec.errors import CodecError
from statekernel.core.document import raw
from statekernel.core.document.diff import Op, diff, diff_items
from statekernel.core.document.entries import (
    DecodeEntry,
    Findable,
    LargeField,
    Stored,
    pydantic_schema,
    worth_folding,
)

if TYPE_CHECKING:
    from statekernel.core.find.selection import Row

V = TypeVar("V")


class _Overlay(MutableSequence[V]):
    """A head, a window on the base, then a tail.

    An insertion or a removal moves the items between it and the nearer end out of the window.
    """

    __slots__ = ("_base", "_start", "_stop", "_edits", "_head", "_tail")

    def __init__(self, base: Sequence[Any]) -> None:
        self._base = base
        self._start, self._stop = 0, len(base)
        self._edits: dict[int, Any] = {}
        self._head: list[Any] = []
        self._tail: list[Any] = []

    def _held(self, index: int) -> Any:
        """The item as it is held, which in a `Log` may still be bytes."""
        place = self._start + index - len(self._head)
        if place >= self._stop:
            return self._tail[place - self._stop]
        if place < self._start:
            return self._head[index]
        return self._edits[place] if place in self._edits else self._base[place]

    def _hold(self, index: int, item: Any) -> None:
        place = self._start + index - len(self._head)
        if place >= self._stop:
            self._tail[place - self._stop] = item
        elif place < self._start:
            self._head[index] = item
        else:
            self._edits[place] = item

    def _index_of(self, place: int) -> int | None:
        """Where an item of the base now is, unless it is out of the window or was replaced."""
        is_kept = self._start <= place < self._stop and place not in self._edits
        return len(self._head) + place - self._start if is_kept else None

    def _not_from_base(self) -> list[int]:
        """The indexes of the items that `_index_of` does not lead to."""
        shift, length = len(self._head) - self._start, len(self)
        edited = (place + shift for place in self._edits if self._start <= place < self._stop)
        return [*range(len(self._head)), *edited, *range(length - len(self._tail), length)]

    def _index(self, index: SupportsIndex) -> int:
        position, length = operator.index(index), len(self)
        if not -length <= position < length:
            raise IndexError("index out of range")
        return position % length

    def _window(self, first: int, last: int) -> list[Any]:
        """The held items between two places of the base, as far as they are in the window."""
        places = range(max(first, self._start), min(last, self._stop))
        if not places:
            return []
        items, edits = list(self._base[places.start : places.stop]), self._edits
        for place in places if len(places) < len(edits) else edits:
            if place in edits and place in places:
                items[place - places.start] = edits[place]
        return items

    def _span(self, start: int, stop: int) -> list[Any]:
        """The held items between two indexes, with one read of the base."""
        first = self._start + start - len(self._head)
        last = first + stop - start
        tail = self._tail[max(0, first - self._stop) : max(0, last - self._stop)]
        return self._head[start:stop] + self._window(first, last) + tail

    def _spill(self, index: int) -> int:
        """Move the items from `index` on into the tail, and give that index's place there."""
        place = self._start + index - len(self._head)
        if place >= self._stop:
            return place - self._stop
        self._tail[:0] = self._head[index:] + self._window(place, self._stop)
        del self._head[index:]
        self._stop = max(place, self._start)
        return 0

    def _splice(self, start: int, stop: int, items: list[Any]) -> None:
        place = self._start + stop - len(self._head)
        if start == 0 and not items and self._start <= place <= self._stop:
            self._head, self._start = [], place  # A trim, which need not look at what it drops.
        elif place <= self._stop and (start + stop <= len(self) or place <= self._start):
            self._head += self._window(self._start, place)
            self._start = max(place, self._start)
            self._head[start:stop] = items
        else:
            place = self._spill(start)
            self._tail[place : place + stop - start] = items

    def __len__(self) -> int:
        return len(self._head) + self._stop - self._start + len(self._tail)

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
        if step != 1:
            self._spill(0)
            self._tail[index] = items
        elif stop > start or items:
            self._splice(start, max(start, stop), items)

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


class Lines(Stored, _Overlay[Raw]):
    """A JSON array."""

    __slots__ = ("_weight",)

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice):
            return self._held(self._index(index))
        start, stop, step = index.indices(len(self))
        assert step == 1
        return self._span(start, stop)

    def _hold(self, index: int, item: Any) -> None:
        self._weight += len(item) - len(self._held(index))
        super()._hold(index, item)

    def _splice(self, start: int, stop: int, items: list[Any]) -> None:
        removed = sum(map(len, self[start:stop])) + stop - start
        self._weight += sum(map(len, items)) + len(items) - removed
        super()._splice(start, stop, items)

    def append(self, value: Raw) -> None:
        self._weight += len(value) + 1
        self._tail.append(value)

    def flat(self) -> list[Raw]:
        return self._head + self._window(self._start, self._stop) + self._tail

    def fork(self) -> "Lines":
        twin = Lines.__new__(Lines)
        twin._base, twin._weight = self._base, self._weight
        twin._start, twin._stop = self._start, self._stop
        twin._head, twin._tail = self._head.copy(), self._tail.copy()
        twin._edits = self._edits.copy()
        return twin

    def seal(self) -> "Lines":
        dropped = len(self._base) - (self._stop - self._start)
        edits = len(self._edits) + len(self._head) + len(self._tail) + dropped
        folds = worth_folding(edits, len(self._base)) and self.on_disk() is None
        return Lines(self.flat(), self.size) if folds else self

    def changes(self) -> tuple[list[int], list[tuple["Row", Raw]], list["Row"]]:
        disk = self.on_disk()
        start, stop = disk.first + self._start, disk.first + self._stop
        edited = [
            ((disk.first + place, None, value), disk[place])
            for place, value in self._edits.items()
            if self._start <= place < self._stop
        ]
        added = [*enumerate(self._head, start - len(self._head)), *enumerate(self._tail, stop)]
        removed = [*range(disk.first, start), *range(stop, disk.end)]
        return removed, edited, [(seq, None, value) for seq, value in added]


class Log(_Overlay[V], Findable[int, V]):
    """A `list` for a large top-level field of a state. It is fastest when changed at either end.

    It has the methods of `list`. It also has `find`, `count_where` and `search`, as a `Table` does,
    and their results are keyed by position.
    """

    __slots__ = ("_decode", "_field")
    _decode: DecodeEntry

    def __init__(self, items: Iterable[V] = (), /) -> None:
        super().__init__(())
        self._field = None
        self._tail.extend(items)

    def _fetch(self, index: int) -> V:
        item: V = self._decoded(index, self._held(index))
        return item

    def _decoded(self, index: int, item: Any) -> Any:
        if isinstance(item, Raw) and self._base:
            item = self._decode(item, index)
            self._hold(index, item)
        return item

    @overload
    def __getitem__(self, index: int) -> V: ...
    @overload
    def __getitem__(self, index: slice) -> list[V]: ...
    def __getitem__(self, index: int | slice) -> V | list[V]:
        if not isinstance(index, slice):
            return self._fetch(self._index(index))
        start, stop, step = index.indices(len(self))
        if step != 1:
            return list(map(self._fetch, range(start, stop, step)))
        return list(map(self._decoded, range(start, stop), self._span(start, stop)))

    def _places(self) -> Iterable[tuple[int, int]]:
        return enumerate(range(len(self)))

    def _peek(self, key: int) -> Any:
        item = self._held(key)
        return self._field.peek(item, key) if self._field and isinstance(item, Raw) else item

    def _indexed(self) -> tuple[Any, list[tuple[int, int]]]:
        lines: Any = self._base
        if self._field is None or (disk := lines.on_disk()) is None:
            return None, []
        edited = [*map(self._index_of, lines._not_from_base()), *self._not_from_base()]
        return disk, [(index, index) for index in edited if index is not None]

    def _locate(self, row: "Row") -> tuple[int, int] | None:
        lines: Any = self._base
        place = lines._index_of(row[0] - lines._base.first)
        index = None if place is None else self._index_of(place)
        return None if index is None else (index, index)

    def _key_if_unchanged(self) -> Callable[["Row"], int] | None:
        lines: Any = self._base
        if self._field is None or self._head or self._tail or lines._not_from_base():
            return None
        same = all(self._field.is_stored_as(value, lines[at]) for at, value in self._edits.items())
        return (
            (lambda row: row[0] - lines._base.first)
            if same and len(self) == len(lines._base)
            else None
        )

    def sort(self, *, key: Callable[[V], Any] | None = None, reverse: bool = False) -> None:
        items: list[Any] = list(self)
        self[:] = sorted(items, key=key, reverse=reverse)

    def copy(self) -> "Log[V]":
        return Log(self)

    def __add__(self, other: Iterable[V]) -> "Log[V]":
        return Log([*self, *other])

    def __radd__(self, other: Iterable[V]) -> "Log[V]":
        return Log([*other, *self])

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Log | list) and list(self) == list(other))

    def __reduce__(self) -> tuple[Any, ...]:
        return Log, (list(self),)

    def __repr__(self) -> str:
        return f"<Log of {len(self)}>"

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        return pydantic_schema(cls, list, get_args(source) or (Any,), handler)


class LogField(LargeField):
    stored_as, shown_as = Lines, Log

    def _view(self, stored: Lines, decode: DecodeEntry) -> Log[Any]:
        log: Log[Any] = Log.__new__(Log)
        _Overlay.__init__(log, stored)
        log._decode, log._field = decode, self
        return log

    def _pairs(self, stored: Lines) -> Iterable[tuple[int, Raw]]:
        return enumerate(stored.flat())

    def _newest(self, stored: Lines) -> tuple[Raw, int]:
        return stored[index := len(stored) - 1], index

    def _build(self, value: Any) -> Lines:
        if not isinstance(value, Sequence) or isinstance(value, str | bytes):
            raise CodecError(f"expected a Log, got {type(value).__name__}").under(self.name)
        items = [self._dump(item, index) for index, item in enumerate(value)]
        return Lines(items, len(raw.encode(items)))

    def _commit_edits(self, view: object, stored: Lines, ops: list[Op]) -> Lines | None:
        if type(view) is not Log or view._base is not stored:
            return None
        start, stop, head, tail = view._start, view._stop, view._head, view._tail
        length = len(stored)
        if not (view._edits or head or tail or start or stop < length):
            return stored
        if (
            start == stop
        ):  # With no window between them, entries may have passed from one to the other.
            start, stop, head, tail = 0, 0, [], head + tail
        lines, shift = stored.fork(), len(head) - start
        for index, value in view._edits.items():
            if start <= index < stop and (new := self._dump(value, index + shift)) != stored[index]:
                self.check_holds(stored[index], index)
                lines[index] = new
                diff(stored[index], new, f"{self._pointer}/{index}", ops)
        if stop < length:
            old, new_tail = self._replace(lines, stop, length, tail, stop + shift)
            diff_items(old, new_tail, self._pointer, ops, stop)
        else:
            for index, value in enumerate(tail, stop + shift):
                lines.append(new := self._dump(value, index))
                ops.append(Op("add", f"{self._pointer}/-", new))
        if head:
            diff_items(*self._replace(lines, 0, start, head, 0), self._pointer, ops, last=False)
        elif start:
            for index in range(start):
                self.check_holds(stored[index], index)
            del lines[:start]
            ops += [Op("remove", f"{self._pointer}/0")] * start
        return lines.seal()

    def _replace(
        self, lines: Lines, start: int, stop: int, items: list[Any], offset: int
    ) -> tuple[list[Raw], list[Raw]]:
        """Store the items that a view has from index `offset` on. Gives the old and new entries."""
        old = lines[start:stop]
        # Entries that were only shifted are still their stored bytes.
        kept = set(map(id, old)).intersection(map(id, items))
        new = [
            item if id(item) in kept else self._dump(item, n)
            for n, item in enumerate(items, offset)
        ]
        for index, entry in enumerate(old, start):
            if id(entry) not in kept:
                self.check_holds(entry, index)
        lines[start:stop] = new
        return old, new
