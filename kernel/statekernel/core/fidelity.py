"""Finding what a trip through JSON, or through a type, would lose. Each check raises `Misfit`.

These walks are the slow path: callers come here only when a comparison in C has found a difference.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Set
from typing import Any, TypeVar, get_args, get_origin

import msgspec

from statekernel.core.misfit import Misfit
from statekernel.core.records import alternatives, fields_of, is_pydantic, member_hints
from statekernel.core.views import Log

CheckModel = Callable[[Any], object]


def _parts(value: Any) -> Iterator[tuple[Any, Any]]:
    if (fields := fields_of(type(value))) is not None:
        return ((field.name, getattr(value, field.attribute, None)) for field in fields)
    if isinstance(value, Mapping):
        return iter(value.items())
    return enumerate(value if isinstance(value, list | tuple | Set | Log) else ())


def check_encodable(value: Any, check_model: CheckModel) -> bool:
    """Refuse a value whose JSON form would be missing something. Gives whether it may hold sets."""
    if isinstance(value, float) and not math.isfinite(value):
        raise Misfit("JSON cannot hold NaN or infinity")
    if isinstance(value, str) and not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError:
            raise Misfit("text holds a lone surrogate") from None
    if is_pydantic(type(value)):
        check_model(value)
        return True
    if isinstance(value, Mapping) and not all(type(key) is str for key in value):
        try:
            names = msgspec.json.decode(msgspec.json.encode(dict.fromkeys(value, 0)))
        except (TypeError, ValueError):
            raise Misfit("a key has no JSON form") from None
        if len(names) != len(value):
            raise Misfit("two keys have the same JSON form")
    has_sets = isinstance(value, set | frozenset)
    for key, child in _parts(value):
        try:
            check_encodable(key, check_model)
            has_sets |= check_encodable(child, check_model)
        except Misfit as misfit:
            raise misfit.under(key) from None
    return has_sets


def locate(value: Any, failure: Callable[[Any], Misfit | None]) -> Misfit | None:
    """The innermost part of a value for which `failure` finds something."""
    found = failure(value)
    if found is not None:
        for key, child in _parts(value):
            if (inner := locate(child, failure)) is not None:
                return inner.under(key)
    return found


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
        except Misfit as misfit:
            raise misfit.under(key) from None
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
            raise Misfit("a key would not come back as it was left").under(lost)
        for key, child in left.items():
            yield key, child, back[key], hints.get(key, arguments[-1])
    elif isinstance(back, list | tuple) and isinstance(left, kind) and len(left) == len(back):
        hints, arguments = _contents(options, kind)
        arguments = [*hints.values()] or [hint for hint in arguments if hint is not ...]
        for index, child in enumerate(left):
            yield index, child, back[index], arguments[index % len(arguments)]
    elif fields is not None or _differ(left, back):
        if isinstance(left, float) and not math.isfinite(left):
            raise Misfit("JSON cannot hold NaN or infinity")
        change = "changed" if type(left) is kind else f"as {kind.__name__}"
        raise Misfit(f"a value of type {type(left).__name__} would come back {change}")


def _differ(left: Any, back: Any) -> bool:
    try:
        return bool(left != back)
    except MemoryError:
        raise
    except Exception:
        raise Misfit(f"a value of type {type(left).__name__} cannot be compared") from None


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


def check_contained(given: Any, kept: Any, *, same_values: bool) -> None:
    """Refuse unless all of the parsed JSON `given` is in `kept`, which may have more keys."""
    pairs: Any = ()
    if isinstance(given, dict) and isinstance(kept, dict):
        for key in given:
            if key not in kept:
                raise Misfit("unknown field").under(key)
        pairs = ((key, child, kept[key]) for key, child in given.items())
    elif isinstance(given, list) and isinstance(kept, list):
        # A set may be sent with an item twice; that loses nothing.
        if len(given) > len(kept) and (same_values or len(_distinct(given)) > len(kept)):
            raise Misfit("more items than the type holds")
        pairs = zip(range(len(given)), given, kept, strict=False)
    elif same_values and (given != kept or isinstance(given, bool) != isinstance(kept, bool)):
        raise Misfit("the value would be altered")
    for key, child, kept_child in pairs:
        try:
            check_contained(child, kept_child, same_values=same_values)
        except Misfit as misfit:
            if not same_values and type(given) is list and _distinct(given) == _distinct(kept):
                return  # A set, which is stored in another order.
            raise misfit.under(key) from None


def _distinct(items: list[Any]) -> set[bytes]:
    return {msgspec.json.encode(item, order="sorted") for item in items}
