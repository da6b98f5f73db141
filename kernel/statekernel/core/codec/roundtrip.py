"""Finding what a trip through JSON, or through a type, would lose. Each check raises `CodecError`.

That includes attributes that are set on a record but are not its fields, which `==` does not see.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from contextlib import suppress
from datetime import datetime
from functools import cache, cached_property, partial
from itertools import chain, pairwise, repeat
from typing import Any, TypeVar, get_args, get_origin

import msgspec

from statekernel.core.codec.errors import CodecError, bad_key, bad_scalar
from statekernel.core.codec.type_info import (
    alternatives,
    fields_of,
    is_pydantic,
    member_hints,
    reachable,
)
from statekernel.core.document.entries import bound_index
from statekernel.core.document.log import Log

CheckModel = Callable[[Any], object]
CONTAINERS = (Mapping, list, tuple, Set, deque, Log)


def parts(value: Any) -> Iterator[tuple[Any, Any]]:
    """Each child with its key. A state's own Table or Log has none: its codec is another."""
    if (fields := fields_of(type(value))) is not None:
        yield from ((field.name, getattr(value, field.attribute, None)) for field in fields)
        yield from (getattr(value, "__pydantic_extra__", None) or {}).items()
    elif isinstance(value, CONTAINERS) and bound_index(value) is None:
        yield from value.items() if isinstance(value, Mapping) else enumerate(value)


def check_encodable(value: Any, check_model: CheckModel) -> bool:
    """Refuse a value whose JSON form would be missing something. Gives whether it may hold sets."""
    if bad := bad_scalar(value):
        raise bad
    if is_pydantic(type(value)):
        check_model(value)
        return True
    if isinstance(value, Mapping) and not all(type(key) is str for key in value):
        try:
            names = msgspec.json.decode(msgspec.json.encode(dict.fromkeys(value, 0)))
        except (TypeError, ValueError):
            raise CodecError("a key has no JSON form") from None
        if len(names) != len(value):
            raise CodecError("two keys have the same JSON form")
    has_sets = isinstance(value, set | frozenset)
    for key, child in parts(value):
        try:
            if bad := bad_key(key):
                raise bad
            has_sets |= check_encodable(child, check_model)
        except CodecError as mismatch:
            raise mismatch.under(key) from None
    return has_sets


def check_same(left: Any, back: Any, hint: Any, check_model: CheckModel) -> bool:
    """Refuse unless `back`, decoded as `hint`, is what was `left`. `Any` may take its JSON form.

    Gives whether there may be a set under `Any`, which has come back as a list in no fixed order.
    """
    if left is back:
        return False
    options = list(alternatives(hint))
    if any(option in (Any, object) for option in options):
        return check_encodable(left, check_model)
    has_sets = False
    for key, left_child, back_child, child_hint in _pairs(left, back, options):
        try:
            has_sets |= check_same(left_child, back_child, child_hint, check_model)
        except CodecError as mismatch:
            raise mismatch.under(key) from None
    return has_sets


def _pairs(left: Any, back: Any, options: list[Any]) -> Iterator[tuple[Any, Any, Any, Any]]:
    kind = type(back)
    fields = fields_of(kind)
    if fields is not None and type(left) is kind:
        for field in fields:
            name = field.attribute
            yield field.name, getattr(left, name, None), getattr(back, name, None), field.hint
        for name, hint in (("__pydantic_extra__", Any), ("__pydantic_private__", None)):
            held = getattr(back, name, None) or {}
            for key, child in (getattr(left, name, None) or {}).items():
                yield key, child, held.get(key), hint
    elif kind is dict and isinstance(left, dict):
        hints, arguments = _contents(options, dict)
        if list(left) != list(back) and not (hints and left.keys() == back.keys()):
            lost = next((key for key in left if key not in back), None)
            raise (bad_key(lost) or CodecError("a key would not come back as it was left")).under(
                lost
            )
        for key, child in left.items():
            yield key, child, back[key], hints.get(key, arguments[-1])
    elif isinstance(back, list | tuple) and isinstance(left, kind) and len(left) == len(back):
        hints, arguments = _contents(options, kind)
        arguments = [*hints.values()] or [hint for hint in arguments if hint is not ...]
        for index, child in enumerate(left):
            yield index, child, back[index], arguments[index % len(arguments)]
    elif fields is not None or _differ(left, back):
        if bad := bad_scalar(left):
            raise bad
        change = "changed" if type(left) is kind else f"as {kind.__name__}"
        raise CodecError(f"a value of type {type(left).__name__} would come back {change}")


def _differ(left: Any, back: Any) -> bool:
    try:
        # In an hour that its zone repeats or skips, a time is equal to none in another zone.
        times = isinstance(left, datetime) and isinstance(back, datetime)
        return bool(left != back) and not (times and left.isoformat() == back.isoformat())
    except MemoryError:
        raise
    except Exception:
        raise CodecError(f"a value of type {type(left).__name__} cannot be compared") from None


def _contents(options: list[Any], kind: type) -> tuple[dict[str, Any], list[Any]]:
    """The named and the positional hints for the contents of whichever option `kind` came from."""
    for option in options:
        if isinstance(option, TypeVar):
            return {}, [option]  # Whatever it stands for, its contents must come back equal.
        cls = get_origin(option) or option
        hints = member_hints(cls)
        # A TypedDict's values are plain dicts, and it refuses subclass checks.
        holder = dict if hints and issubclass(cls, dict) else cls
        if isinstance(holder, type) and issubclass(kind, holder):
            return hints, list(get_args(option)) or [Any]
    return {}, [Any]


def check_contained(given: Any, kept: Any, *, same_values: bool, any_order: bool = False) -> None:
    """Refuse unless all of the parsed JSON `given` is in `kept`, which may have more keys.

    A new field can change the order of a set, so the items of a sorted array may be anywhere in
    its counterpart. With `any_order`, so may those of any array.
    """
    check = partial(check_contained, same_values=same_values, any_order=any_order)
    pairs: Any = ()
    if isinstance(given, dict) and isinstance(kept, dict):
        for key in given:
            if key not in kept:
                raise CodecError("unknown field").under(key)
        pairs = ((key, child, kept[key]) for key, child in given.items())
    elif isinstance(given, list) and isinstance(kept, list):
        # A set may be sent with an item twice; that loses nothing.
        if len(given) > len(kept) and (same_values or len(_distinct(given)) > len(kept)):
            raise CodecError("more items than the type holds")
        pairs = zip(range(len(given)), given, kept, strict=False)
    elif same_values and (given != kept or isinstance(given, bool) != isinstance(kept, bool)):
        raise CodecError("the value would be altered")
    others = None
    for key, child, kept_child in pairs:
        try:
            check(child, kept_child)
        except CodecError as mismatch:
            if others is None and isinstance(given, list):
                others = _Items(kept) if any_order or _are_sets(given, kept) else None
            if others is None or not others.hold(child, key, check):
                raise mismatch.under(key) from None


def has_renamed_field(stored: Any, kept: Any, fields: frozenset[str]) -> bool:
    """Whether an object of `stored` has both lost a key and gained one of `fields` in `kept`."""
    if type(stored) is dict and type(kept) is dict:
        if not (stored.keys() <= kept.keys() or fields.isdisjoint(kept.keys() - stored.keys())):
            return True
        pairs: Any = zip(stored.values(), map(kept.get, stored), strict=True)
    elif type(stored) is list and type(kept) is list:
        pairs = zip(stored, kept, strict=False)
    else:
        return False
    return any(old != new and has_renamed_field(old, new, fields) for old, new in pairs)


def _distinct(items: list[Any]) -> set[bytes]:
    return {msgspec.json.encode(item, order="sorted") for item in items}


def _are_sets(*arrays: list[Any]) -> bool:
    """Whether each is in the stored form of a set."""
    return all(a < b for items in arrays for a, b in pairwise(map(msgspec.json.encode, items)))


class _Items:
    """An array's items by their keys and scalars, so that finding one does not try them all."""

    def __init__(self, items: list[Any]) -> None:
        self._items = items
        self._having: defaultdict[Any, set[int]] = defaultdict(set)
        for index, item in enumerate(items):
            for mark in _marks(item):
                self._having[mark].add(index)

    def hold(self, item: Any, tried: int, check: Callable[[Any, Any], None]) -> bool:
        # A scalar that none has may have been spelt another way, which is for `check` to judge.
        having = [self._having[mark] for mark in _marks(item) if mark in self._having]
        candidates = set.intersection(*sorted(having, key=len)) if having else set()
        for index in candidates - {tried}:
            with suppress(CodecError):
                check(item, self._items[index])
                return True
        return False


def _marks(value: Any, keys: tuple[str, ...] = ()) -> Iterator[Any]:
    yield keys
    if isinstance(value, dict):
        for key, child in value.items():
            yield from _marks(child, (*keys, key))
    elif isinstance(value, list):
        for child in value:
            yield from _marks(child, keys)
    else:
        yield keys, value


def may_have_extra_attributes(hint: Any) -> bool:
    return any(cls.__dictoffset__ and fields_of(cls) is not None for cls in reachable(hint))


def _layout_of(cls: type) -> tuple[frozenset[str], dict[str, str]] | None:
    """The attributes that lose nothing, and by JSON name those that may hold extra attributes."""
    if (fields := fields_of(cls)) is None:
        return None
    members = (member for base in cls.__mro__ for member in vars(base).items())
    derived = [name for name, member in members if isinstance(member, cached_property)]
    known = frozenset([*(field.attribute for field in fields), *derived, "__orig_class__"])
    generic = getattr(cls, "__parameters__", ())
    return known, {
        f.name: f.attribute for f in fields if generic or may_have_extra_attributes(f.hint)
    }


_layout: Callable[[type], tuple[frozenset[str], dict[str, str]] | None] = cache(_layout_of)


def check_extra_attributes(left: Any, back: Any) -> None:
    """Refuse an extra attribute in `left` unless `back`, decoded from its JSON, has it again.

    Its value there may differ, as one that is derived from a field is stale once that has changed.
    """
    if _any_extra_attributes([left]):
        _compare(left, back)


def _any_extra_attributes(values: list[Any]) -> bool:
    """Takes a whole level of one class at a time, so that Python does nothing for each record."""
    kinds = set(map(type, values))
    for kind in kinds:
        same: Any = values if len(kinds) == 1 else [each for each in values if type(each) is kind]
        levels: list[Iterable[Any]] = []
        if issubclass(kind, dict):
            levels = [chain.from_iterable(map(dict.values, same))]
        elif issubclass(kind, list | tuple):
            levels = [chain.from_iterable(same)]
        elif layout := _layout(kind):
            known, inner = layout
            if kind.__dictoffset__ and not known.issuperset(chain.from_iterable(map(vars, same))):
                return True
            levels = [map(getattr, same, repeat(name), repeat(None)) for name in inner.values()]
        if any(_any_extra_attributes(list(level)) for level in levels):
            return True
    return False


def _compare(left: Any, back: Any) -> None:
    pairs: Iterable[tuple[Any, Any, Any]]
    if isinstance(left, dict) and isinstance(back, dict):
        pairs = zip(left, left.values(), map(back.get, left), strict=True)
    elif isinstance(left, list | tuple) and isinstance(back, list | tuple):
        pairs = zip(range(len(left)), left, back, strict=False)
    elif type(left) is type(back) and (layout := _layout(type(left))):
        known, inner = layout
        for name in getattr(left, "__dict__", ()):
            if name not in known and name not in vars(back):
                reason = f"only fields are stored, and {type(left).__name__} has no such field"
                raise CodecError(reason).under(name)
        pairs = [(n, getattr(left, a, None), getattr(back, a, None)) for n, a in inner.items()]
    else:
        return
    for key, left_child, back_child in pairs:
        try:
            _compare(left_child, back_child)
        except CodecError as mismatch:
            raise mismatch.under(key) from None
