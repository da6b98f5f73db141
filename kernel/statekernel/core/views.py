"""`Table` and `Log`: a dict and a list whose stored entries are decoded only when touched."""

from collections import deque
from collections.abc import (
    Callable,
    ItemsView,
    Iterable,
    Iterator,
    KeysView,
    Mapping,
    Reversible,
    ValuesView,
)
from contextvars import ContextVar
from typing import Any, Self, TypeVar, get_args

from msgspec import Raw

from statekernel.core.entries import Lines, Rows
from statekernel.core.overlays import MappingOverlay, SequenceOverlay
from statekernel.core.records import pydantic_adapter

V = TypeVar("V")
_MANY_GONE = 256
DecodeEntry = Callable[[Raw, str | int], Any]

# While a state is encoded or decoded, its tables and logs stand in the JSON as indexes into this.
BOUND: ContextVar[tuple[Any, ...]] = ContextVar("statekernel.views", default=())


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


class Table(MappingOverlay[V]):
    """An ordered mapping with string keys, for a large top-level field of a state."""

    __slots__ = ("_decode", "_order")
    _decode: DecodeEntry
    _order: deque[str] | None

    def __init__(
        self, items: Mapping[str, V] | Iterable[tuple[str, V]] = (), /, **named: V
    ) -> None:
        super().__init__({})
        self._added.update(items, **named)

    @classmethod
    def _over(cls, rows: Rows, decode: DecodeEntry) -> Self:
        table = cls.__new__(cls)
        MappingOverlay.__init__(table, rows)
        table._decode, table._order = decode, None
        return table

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
        return _pydantic_schema(cls, dict, (str, *(get_args(source) or [Any])), handler)


class Log(SequenceOverlay[V]):
    """A list for a large top-level field of a state, cheap to append to and trim from the front."""

    __slots__ = ("_decode",)
    _decode: DecodeEntry

    def __init__(self, items: Iterable[V] = (), /) -> None:
        super().__init__(())
        self._tail.extend(items)

    @classmethod
    def _over(cls, lines: Lines, decode: DecodeEntry) -> Self:
        log = cls.__new__(cls)
        SequenceOverlay.__init__(log, lines)
        log._decode = decode
        return log

    def _fetch(self, index: int) -> V:
        item: V = self._held(index)
        if isinstance(item, Raw) and self._base:
            item = self._decode(item, index)
            self._hold(index, item)
        return item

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
        return _pydantic_schema(cls, list, get_args(source) or (Any,), handler)


def bound_index(view: object) -> int | None:
    for index, bound in enumerate(BOUND.get()):
        if bound is view:
            return index
    return None


def _pydantic_schema(view: type, plain: Any, arguments: tuple[Any, ...], handler: Any) -> Any:
    from pydantic_core import core_schema, to_json

    def validate(value: Any, validate_plain: Callable[[Any], Any], info: Any) -> Any:
        if type(value) is int and BOUND.get():
            return BOUND.get()[value]
        if isinstance(value, view):
            return value
        if info.mode == "json":
            # `validate_plain` would apply the rules for Python objects, which strict types fail.
            adapter = pydantic_adapter(plain[arguments], info.config)
            return view(adapter.validate_json(to_json(value)))
        return view(validate_plain(value))

    def serialize(value: Any, serialize_plain: Callable[[Any], Any]) -> Any:
        index = bound_index(value)
        return serialize_plain(plain(value)) if index is None else index

    inner = handler.generate_schema(plain[arguments])
    serialization = core_schema.wrap_serializer_function_ser_schema(serialize, schema=inner)
    return core_schema.with_info_wrap_validator_function(
        validate, inner, serialization=serialization
    )
