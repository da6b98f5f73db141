"""The two spellings of a value that do not depend on the process or on how it was written.

The stored form has every default written out and every set sorted. The essential form, which
idempotency keys compare, has every default left out.
"""

from collections.abc import Callable, Set
from functools import cache
from math import inf
from typing import Any, get_args, get_origin

import msgspec
from msgspec import Raw

from statekernel.core.codec.type_info import (
    alternatives,
    children,
    fields_of,
    is_root_model,
    reachable,
)
from statekernel.core.document import raw
from statekernel.core.document.log import Log
from statekernel.core.document.table import Table

_SCALARS = frozenset({str, int, float, bool, type(None)})
_VERBATIM = frozenset(
    {str, bytes, int, bool, type(None), msgspec.UnsetType, Any, dict, list, Table, Log}
)


def _omits_defaults(cls: type) -> bool:
    return issubclass(cls, msgspec.Struct) and cls.__struct_config__.omit_defaults


def needs_tidying(hint: Any) -> bool:
    return any(issubclass(cls, Set) or _omits_defaults(cls) for cls in reachable(hint))


def has_unsorted_sets(hint: Any) -> bool:
    """Whether a set may be stored in any order: in a generic record, or in an attrs class."""
    records = [cls for cls in reachable(hint) if fields_of(cls)]
    hides = any(getattr(c, "__parameters__", ()) or hasattr(c, "__attrs_attrs__") for c in records)
    return hides and any(issubclass(cls, Set) for cls in reachable(hint))


def spelt_one_way(hint: Any) -> bool:
    """Whether JSON that reads back equal to what it was made from is already in the stored form.

    Not so for a float, which may be left as 1 and is stored as 1.0, or where an author's code runs.
    """
    return all(cls in _VERBATIM or _is_bare_struct(cls) for cls in reachable(hint))


def _is_bare_struct(cls: type) -> bool:
    bare = issubclass(cls, msgspec.Struct) and not hasattr(cls, "__post_init__")
    return bare and not _omits_defaults(cls)


def deepest(hint: Any, within: tuple[type, ...] = ()) -> float:
    """The most containers that a value's JSON can nest. Infinite unless the type is plain."""
    most = 0.0
    for member in alternatives(hint):
        cls = get_origin(member) or member
        if cls in (str, bytes, int, float, bool, type(None), ...):
            continue
        if cls in (list, tuple, dict):
            inner = get_args(member) or [Any]
        elif isinstance(cls, type) and _is_bare_struct(cls) and cls not in within:
            inner = [field.hint for field in fields_of(cls) or ()]
        else:
            return inf
        most = max(most, 1 + max((deepest(each, (*within, cls)) for each in inner), default=0))
    return most


def has_defaults(hint: Any) -> bool:
    return any(field.default for cls in reachable(hint) for field in fields_of(cls) or ())


def _find_fields(cls: type, test: Callable[[Any], bool]) -> frozenset[str]:
    return frozenset(field.name for field in fields_of(cls) or () if test(field.hint))


_fields_where: Callable[[type, Callable[[Any], bool]], frozenset[str]] = cache(_find_fields)


@cache
def _attributes_to_tidy(cls: type) -> list[str] | None:
    if not issubclass(cls, msgspec.Struct) or _omits_defaults(cls):
        return None
    return [field.attribute for field in fields_of(cls) or () if needs_tidying(field.hint)]


def _is_surely_tidy(value: Any) -> bool:
    """Most sets have no two items to sort, which is far quicker to see than their JSON is split."""
    kind: type = type(value)
    if kind in _SCALARS:
        return True
    if kind is list or kind is tuple or ((kind is set or kind is frozenset) and len(value) < 2):
        items = value
    elif kind is dict:
        items = value.values()
    elif (names := _attributes_to_tidy(kind)) is not None:
        items = map(value.__getattribute__, names)
    else:
        return False
    return all(map(_is_surely_tidy, items))


def stored_form(
    value: Any, data: bytes, encode: Callable[[Any], bytes], *, untyped: bool = False
) -> Raw:
    """`data` is what `encode` made of `value`. With `untyped`, a set may be in any field."""
    parts: Any = None if not untyped and _is_surely_tidy(value) else raw.split(data)
    if parts is None:
        return Raw(data)
    while is_root_model(type(value)):
        value = value.root
    fill = _omits_defaults(type(value))
    only_scalars = isinstance(value, Set) and _SCALARS.issuperset(map(type, value))
    for key, child, field in () if only_scalars else children(value, parts):
        missing = key not in parts if isinstance(parts, dict) else key >= len(parts)
        if missing and (not fill or child is msgspec.UNSET):
            continue
        if fill and isinstance(parts, dict):
            parts[key] = parts.pop(key, None) or Raw(encode(child))  # Keeps the fields' order.
        elif missing:
            parts.append(Raw(encode(child)))
        if untyped or field is None or field.name in _fields_where(type(value), needs_tidying):
            parts[key] = stored_form(child, parts[key], encode, untyped=untyped)
    if isinstance(value, Set) and isinstance(parts, list):
        parts.sort(key=bytes)
    return Raw(raw.encode(parts))


def drop_defaults(value: Any, parts: Any, sent: Any) -> None:
    """Remove from `parts`, `value`'s parsed stored form, what `sent` left or could leave out."""
    if isinstance(value, Set) or type(parts) is not type(sent):
        return
    for key, child, field in children(value, parts):
        if isinstance(parts, dict) and key not in parts:
            continue
        was_sent = key in sent if isinstance(sent, dict) else key < len(sent)
        optional = field and field.default and isinstance(parts, dict)
        if optional and (not was_sent or _is_default(child, field, type(value))):
            del parts[key]
        elif was_sent and (field is None or field.name in _fields_where(type(value), has_defaults)):
            drop_defaults(child, parts[key], sent[key])


def _tells_numbers_apart(hint: Any) -> bool:
    return any(option in (Any, object, int, bool) for option in alternatives(hint))


def _is_default(value: Any, field: Any, owner: type) -> bool:
    default = field.default()
    return bool(value == default) and (
        type(value) is type(default) or field.name not in _fields_where(owner, _tells_numbers_apart)
    )
