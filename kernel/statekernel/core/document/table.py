"""`Table`, a dict whose entries are decoded only when touched: its stored form, view and commit."""

from collections import deque
from collections.abc import (
    Callable,
    ItemsView,
    Iterable,
    Iterator,
    KeysView,
    Mapping,
    MutableMapping,
    Reversible,
    ValuesView,
)
from itertools import chain, filterfalse
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Self, TypeVar, get_args

from msgspec import Raw

from statekernel.core.codec.errors import CodecError, bad_key
from statekernel.core.document import raw
from statekernel.core.document.diff import Op, diff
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
_MANY_GONE = 256


class _Overlay(MutableMapping[str, V]):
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


class Rows(Stored, _Overlay[Raw]):
    """A JSON object."""

    __slots__ = ("_weight",)

    def __setitem__(self, key: str, value: Raw) -> None:
        if key in self._base and key not in self._gone:
            self._weight += len(value) - len(self._edits.get(key) or self._base[key])
            self._edits[key] = value
        else:
            replaced = self._added.get(key)
            self._weight += len(value) - (len(replaced) if replaced else -len(raw.encode(key)) - 2)
            self._added[key] = value

    def __delitem__(self, key: str) -> None:
        self._weight -= len(self[key]) + len(raw.encode(key)) + 2
        super().__delitem__(key)

    def flat(self) -> dict[str, Raw]:
        members: dict[str, Raw] = self._base.copy()
        members.update(self._edits)
        for key in self._gone:
            del members[key]
        members.update(self._added)
        return members

    def fork(self) -> "Rows":
        twin = Rows.__new__(Rows)
        twin._base, twin._weight = self._base, self._weight
        twin._edits, twin._gone = self._edits.copy(), self._gone.copy()
        twin._added = self._added.copy()
        return twin

    def seal(self) -> "Rows":
        edits = len(self._edits) + len(self._gone) + len(self._added)
        folds = worth_folding(edits, len(self._base)) and self.on_disk() is None
        return Rows(self.flat(), self.size) if folds else self

    def changes(self) -> tuple[list[int], list[tuple["Row", Raw]], list["Row"]]:
        base, added = self._base, self._added.items()
        edited = [((base.lookup(k)[0], k, value), base[k]) for k, value in self._edits.items()]
        removed = [base.lookup(key)[0] for key in self._gone]
        return removed, edited, [(seq, *each) for seq, each in enumerate(added, base.end)]


class _Keys(KeysView[str]):
    _mapping: "Table[Any]"

    def __reversed__(self) -> Iterator[str]:
        return reversed(self._mapping)


class _Values(ValuesView[V]):
    _mapping: "Table[V]"

    def __reversed__(self) -> Iterator[V]:
        return (self._mapping[key] for key in reversed(self._mapping))


class _Items(ItemsView[str, V]):
    _mapping: "Table[V]"

    def __reversed__(self) -> Iterator[tuple[str, V]]:
        return ((key, self._mapping[key]) for key in reversed(self._mapping))


class Table(_Overlay[V], Findable[str, V]):
    """A `dict` with string keys, for a large top-level field of a state.

    It has the methods of `dict`, and keeps the same order. Only the entries that a call touches are
    decoded, and listing the keys decodes none.

    A write that touches a stored entry which does not fit the schema raises `MigrationMissing`,
    even if the reducer catches the error.
    """

    __slots__ = ("_decode", "_order", "_field")
    _decode: DecodeEntry
    _order: deque[str] | None

    def __init__(
        self, items: Mapping[str, V] | Iterable[tuple[str, V]] = (), /, **named: V
    ) -> None:
        super().__init__({})
        self._field = None
        self._added.update(items, **named)

    def _base_keys(self) -> Reversible[str]:
        """Popping many entries from an end would otherwise walk past all those popped before."""
        gone = self._gone
        if len(gone) < _MANY_GONE:
            return super()._base_keys()
        if self._order is None:
            self._order = deque(self._base)
        order = self._order
        while order and order[0] in gone:
            order.popleft()
        while order and order[-1] in gone:
            order.pop()
        return order

    def _fetch(self, key: str) -> V:
        stored = self._base[key]
        value: V = self._edits.setdefault(key, self._decode(stored, key))
        return value

    def __iter__(self) -> Iterator[str]:
        length = len(self)
        for key in super().__iter__():
            yield key
            if len(self) != length:
                raise RuntimeError("Table changed size during iteration")

    def _places(self) -> Iterable[tuple[int, str]]:
        return enumerate(super().__iter__())

    def _peek(self, key: str) -> Any:
        if self._field is None or key in self._edits or key in self._added:
            return self[key]
        return self._field.peek(self._base[key], key)

    def _indexed(self) -> tuple[Any, list[tuple[int, str]]]:
        rows = self._base
        if self._field is None or (disk := rows.on_disk()) is None:
            return None, []
        if not (self._edits or self._added or rows._edits or rows._added):
            return disk, []
        kept = (self._edits.keys() | rows._edits) - rows._added.keys() - self._gone
        added = chain(filterfalse(self._gone.__contains__, rows._added), self._added)
        return disk, [*((disk.lookup(key)[0], key) for key in kept), *enumerate(added, disk.end)]

    def _locate(self, row: "Row") -> tuple[int, str] | None:
        key, rows = row[1], self._base
        if key in self._edits or key in self._gone or key in rows._edits or key in rows._gone:
            return None
        return row[0], key

    def _key_if_unchanged(self) -> Callable[["Row"], str] | None:
        rows, field = self._base, self._field
        if field is None or self._gone or self._added or rows._edits or rows._gone or rows._added:
            return None
        same = all(field.is_stored_as(value, rows[key]) for key, value in self._edits.items())
        return itemgetter(1) if same else None

    def keys(self) -> _Keys:
        return _Keys(self)

    def values(self) -> _Values[V]:
        return _Values(self)

    def items(self) -> _Items[V]:
        return _Items(self)

    def popitem(self) -> tuple[str, V]:
        for key in reversed(self):
            return key, self.pop(key)
        raise KeyError("popitem(): Table is empty")

    def clear(self) -> None:
        self._gone.update(self._base)
        self._edits.clear()
        self._added.clear()

    def copy(self) -> "Table[V]":
        return Table(self)

    def __or__(self, other: Mapping[str, V]) -> "Table[V]":
        return Table({**self, **other})

    def __ror__(self, other: Mapping[str, V]) -> "Table[V]":
        return Table({**other, **self})

    def __ior__(self, other: Mapping[str, V]) -> Self:
        self.update(other)
        return self

    def __eq__(self, other: object) -> bool:
        return self is other or super().__eq__(other)

    def __reduce__(self) -> tuple[Any, ...]:
        return Table, (dict(self),)

    def __repr__(self) -> str:
        return f"<Table of {len(self)}>"

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        return pydantic_schema(cls, dict, (str, *(get_args(source) or [Any])), handler)


class TableField(LargeField):
    stored_as, shown_as = Rows, Table

    def _view(self, stored: Rows, decode: DecodeEntry) -> Table[Any]:
        table: Table[Any] = Table.__new__(Table)
        _Overlay.__init__(table, stored)
        table._decode, table._order, table._field = decode, None, self
        return table

    def _pairs(self, stored: Rows) -> Iterable[tuple[str, Raw]]:
        return stored.flat().items()

    def _newest(self, stored: Rows) -> tuple[Raw, str]:
        return stored[key := next(reversed(stored))], key

    def _build(self, value: Any) -> Rows:
        if not isinstance(value, Mapping):
            raise CodecError(f"expected a Table, got {type(value).__name__}").under(self.name)
        members = {self._key(key): self._dump(entry, key) for key, entry in value.items()}
        return Rows(members, len(raw.encode(members)))

    def _key(self, key: Any) -> str:
        try:
            return str.encode(key).decode()
        except (TypeError, UnicodeEncodeError):
            unfit = CodecError(f"a Table's keys are text, not {type(key).__name__}")
            raise (bad_key(key) or unfit).under(self.name, key) from None

    def _commit_edits(self, view: object, stored: Any, ops: list[Op]) -> Any:
        if type(view) is not Table or view._base is not stored:
            return None
        if not (view._edits or view._gone or view._added):
            return stored
        rows, proved = stored.fork(), self._proved[0]
        for key in sorted(view._gone):
            self.check_holds(stored[key], key)
            del rows[key]
            ops.append(Op("remove", raw.child_pointer(self._pointer, key)))
        for key, value in view._edits.items():
            if (new := self._dump(value, key)) != (old := stored[key]):
                if old != proved:
                    self.check_holds(old, key)
                rows[key] = new
                diff(old, new, raw.child_pointer(self._pointer, key), ops)
        for key, value in view._added.items():
            rows[self._key(key)] = new = self._dump(value, key)
            ops.append(Op("add", raw.child_pointer(self._pointer, key), new))
        return rows.seal()
