"""A field of an entry, named by a dotted path, and the keys by which its values compare.

A key is a number, text or bytes, and keys order as SQLite orders those. So a loop in Python and an
index in SQLite agree. Values of one type compare as they do in Python, and `None` comes first.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from datetime import UTC, date, datetime, time, timedelta
from decimal import MAX_EMAX, Decimal
from enum import Enum
from functools import lru_cache
from math import inf, isfinite
from types import NoneType
from typing import Any, TypeVar, get_args, get_origin
from uuid import UUID

import msgspec

from statekernel.core.codec.codec import dump_untyped
from statekernel.core.codec.type_info import alternatives, fields_of, is_path, member_hints
from statekernel.core.document import raw
from statekernel.core.find.signatures import of_field, of_values
from statekernel.errors import InvalidInput

Key = int | float | Decimal | str | bytes
NOTHING = -inf
"""The key of `None`. No stored float is infinite."""
_LEAST_DECIMAL = Decimal(f"-9e{MAX_EMAX}")  # Stands for minus infinity, which comes after `None`.

_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_MANY = (list, set, frozenset, tuple)
_SCALES = {
    **dict.fromkeys([bool, int, float, Decimal], 0),
    str: 1,
    datetime: b"T",
    time: b"T",
    date: b"D",
    timedelta: b"S",
}
"""The rank of each type's keys, or the byte that they begin with."""
_sorted = msgspec.json.Encoder(order="sorted").encode


def rank(key: Key) -> tuple[int, Any]:
    """What sorts keys of any types together: numbers, then text, then bytes."""
    return (1 if type(key) is str else 2 if type(key) is bytes else 0), key


def sql_value(key: Key) -> int | float | str | bytes | None:
    """A value that SQLite orders as Python does the key; None if there is no such value."""
    if type(key) is int:
        return key if -(2**63) <= key < 2**63 else None
    if isinstance(key, Decimal):
        # Decimals that survive the trip through a float keep their order as floats.
        return near if isfinite(near := float(key)) and Decimal(repr(near)) == key else None
    return key


def is_many(value: Any) -> bool:
    return isinstance(value, _MANY) and not hasattr(value, "_fields")


def _time_key(kind: bytes, span: timedelta) -> bytes:
    return kind + (span // _MICROSECOND + 2**71).to_bytes(9)


class Column(msgspec.Struct, frozen=True, eq=False):
    name: str
    steps: tuple[str, ...]
    many: bool
    """Whether its type says that an entry can hold several values here."""
    classes: frozenset[Any]
    """The types of those values. `Any` is among them if they can be anything."""
    signature: str
    """What its values depend on besides the stored JSON and code: names, types and defaults."""

    def values(self, entry: Any) -> list[Any]:
        found = [entry]
        for step in self.steps:
            found = [_member(value, step) for value in _flat(found)]
        return _flat(found)

    def keys(self, entry: Any) -> list[Key]:
        return [self.key(value) for value in self.values(entry)]

    def sort_key(self, entry: Any) -> tuple[int, Any]:
        keys = self.keys(entry)
        return rank(keys[0] if keys else NOTHING)

    def orders_with(self, key: Key) -> bool:
        """False if its type says that none of its values is less or more than this one."""
        scale = key[:1] if type(key) is bytes else rank(key)[0]
        return any(_SCALES.get(cls, scale) == scale for cls in self.classes - {NoneType})

    def key(self, value: Any) -> Key:
        kind = type(value)
        if kind is str:
            return value  # type: ignore[no-any-return]
        if kind is int or kind is float:
            # Beside decimals, a float counts as the decimal that it is written as.
            return Decimal(repr(value)) if Decimal in self.classes else value
        if value is None or value is msgspec.UNSET:
            return NOTHING
        if isinstance(value, Enum):
            return self.key(value.value)
        if isinstance(value, Decimal):
            return NOTHING if value.is_nan() else max(value, _LEAST_DECIMAL)
        if isinstance(value, datetime):
            aware = value.replace(tzinfo=UTC) if value.utcoffset() is None else value
            return _time_key(b"T", aware - _EPOCH)
        if isinstance(value, date):
            return _time_key(b"D", value - _EPOCH.date())
        if isinstance(value, time):
            return self.key(datetime.combine(_EPOCH, value))
        if isinstance(value, timedelta):
            return _time_key(b"S", value)
        if isinstance(value, UUID | bytes | bytearray):
            return b"B" + (value.bytes if isinstance(value, UUID) else value)
        for plain in (int, float):
            if isinstance(value, plain):
                return self.key(plain(value))
        if isinstance(value, str) or is_path(kind):
            return str.__str__(value) if isinstance(value, str) else str(value)
        return b"J" + _sorted(raw.parse(dump_untyped(value, any_zone=True)))


def _member(value: Any, step: str) -> Any:
    return value.get(step) if isinstance(value, Mapping) else getattr(value, step, None)


def _flat(values: list[Any]) -> list[Any]:
    if len(values) == 1 and not isinstance(values[0], _MANY):
        return values
    return [each for value in values for each in (_flat([*value]) if is_many(value) else [value])]


def _column(hint: Any, name: str) -> Column:
    """Refuses a path that no entry of this type can have."""
    steps, signature = tuple(name.split(".")) if name else (), [name]
    hints, many = _items(hint)
    for step in steps:
        members = [found for each in hints for found in _members(each, step, signature)]
        if not members:
            known = dict.fromkeys(field for each in hints for field in _names(each))
            there = f"; the fields there are: {', '.join(known)}" if known else ""
            raise InvalidInput(f"the entries have no field {name[:200]!r}{there}")
        found = [_items(each) for each in members]
        hints, many = [h for each, _ in found for h in each], many or any(m for _, m in found)
    classes = frozenset(get_origin(each) or each for each in hints)
    signature += sorted(map(of_values, hints))
    return Column(name, steps, many, classes, " ".join(signature))


_columns: Callable[[Any, str], Column] = lru_cache(maxsize=1024)(_column)


def column(hint: Any, name: object) -> Column:
    if not isinstance(name, str):
        raise InvalidInput(f"a field is named by text, not by {type(name).__name__}")
    try:
        return _columns(hint, name)
    except TypeError:  # The hint has no hash.
        return _column(hint, name)


def _items(hint: Any, within: tuple[Any, ...] = ()) -> tuple[list[Any], bool]:
    """A hint's members, with lists and sets replaced by their items; and whether any was."""
    hints, many = [], False
    for each in alternatives(hint):
        cls = get_origin(each) or each
        is_list = isinstance(cls, type) and issubclass(cls, Sequence | Set)
        if is_list and not issubclass(cls, str | bytes | bytearray) and not member_hints(cls):
            many = True
            for item in (get_args(each) or [Any]) if each not in within else ():
                hints += [] if item is Ellipsis else _items(item, (*within, each))[0]
        else:
            hints.append(Any if isinstance(each, TypeVar) or each is object else each)
    return hints, many


def _names(hint: Any) -> list[str]:
    cls = get_origin(hint) or hint
    fields = fields_of(cls) if isinstance(cls, type) else None
    return [field.attribute for field in fields] if fields else [*member_hints(cls)]


def _members(hint: Any, step: str, signature: list[str]) -> Iterator[Any]:
    cls = get_origin(hint) or hint
    if cls is Any:
        yield Any
    elif isinstance(cls, type) and (fields := fields_of(cls)) is not None:
        for field in (field for field in fields if field.attribute == step):
            signature.append(of_field(field))
            yield field.hint
    elif typed := member_hints(cls):
        if step in typed:
            signature.append(repr(getattr(cls, "_field_defaults", {}).get(step)))
            yield typed[step]
    elif isinstance(cls, type) and issubclass(cls, Mapping):
        yield (get_args(hint) or [Any])[-1]
