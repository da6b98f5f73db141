"""Attributes that are set on a record but are not its fields. Neither JSON nor `==` sees them."""

from collections.abc import Callable, Iterable
from functools import cache, cached_property
from itertools import chain, repeat
from typing import Any

from statekernel.core.misfit import Misfit
from statekernel.core.records import fields_of, reachable


def may_have_strays(hint: Any) -> bool:
    return any(cls.__dictoffset__ and fields_of(cls) is not None for cls in reachable(hint))


def _layout_of(cls: type) -> tuple[frozenset[str], dict[str, str]] | None:
    """The attributes that lose nothing, and by JSON name those that may hold further strays."""
    if (fields := fields_of(cls)) is None:
        return None
    members = (member for base in cls.__mro__ for member in vars(base).items())
    derived = [name for name, member in members if isinstance(member, cached_property)]
    known = frozenset([*(field.attribute for field in fields), *derived, "__orig_class__"])
    generic = getattr(cls, "__parameters__", ())
    return known, {f.name: f.attribute for f in fields if generic or may_have_strays(f.hint)}


_layout: Callable[[type], tuple[frozenset[str], dict[str, str]] | None] = cache(_layout_of)


def check_strays(left: Any, back: Any) -> None:
    """Refuse a stray in `left` unless `back`, which was decoded from its JSON, has it again.

    Its value there may differ, as one that is derived from a field is stale once that has changed.
    """
    if _any_strays([left]):
        _compare(left, back)


def _any_strays(values: list[Any]) -> bool:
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
        if any(_any_strays(list(level)) for level in levels):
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
                raise Misfit(reason).under(name)
        pairs = [(n, getattr(left, a, None), getattr(back, a, None)) for n, a in inner.items()]
    else:
        return
    for key, left_child, back_child in pairs:
        try:
            _compare(left_child, back_child)
        except Misfit as misfit:
            raise misfit.under(key) from None
