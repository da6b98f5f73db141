"""An author's code and all that it uses, as text that is the same in every process that runs it.

It follows globals, closures, defaults, and any attribute whose name the code reads. A library
counts by its name and version. What the code imports or reads only as it runs is not seen.
"""

import builtins
import dis
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from enum import Enum
from functools import partial
from inspect import getattr_static
from re import Pattern
from types import (
    CodeType,
    FrameType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    ModuleType,
)
from typing import Any

_CALLED_UNNAMED = ("__init__", "__new__", "__call__", "__getitem__", "__contains__", "__setattr__")
_READ_ANY_ATTRIBUTE = ("getattr", "attrgetter", "vars", "__dict__", "asdict", "astuple")
_WRAPPED = ("__wrapped__", "__func__", "__self__", "fget", "func")
_SHOWN_WHOLE = ("datetime", "decimal", "fractions", "pathlib", "uuid", "zoneinfo")
_LIBRARIES = ("msgspec", "pydantic", "pydantic_core", "statekernel")
_STANDARD_FOLDER = dis.__file__.removesuffix("dis.py")
_PLAIN = (str, bytes, int, float, type(None), range)


def describe(roots: list[Any], classes: Collection[type]) -> str:
    """The packages of `classes` are the author's even where they are installed."""
    return _Description({_package(cls.__module__) for cls in classes}).of(roots)


def _is(value: Any, kinds: Any) -> bool:
    """`isinstance` would ask for `__class__`, which a lazy object answers by running code."""
    return issubclass(type(value), kinds)


def _package(module: object) -> str:
    return str(module).partition(".")[0]


class _Description:
    """Each object has a label where it is used, and its parts are listed once, in no order."""

    def __init__(self, packages: set[str]) -> None:
        self._packages = packages
        self._names = set(_CALLED_UNNAMED)
        self._mentioned: set[str] = set()
        self._found: dict[int, tuple[Any, str]] = {}

    def of(self, roots: list[Any]) -> str:
        lines, size = set(map(self._label, roots)), None
        while size != (size := (len(self._found), len(self._names))):
            for value, label in list(self._found.values()):
                lines |= {f"{label}.{n} {self._label(part)}" for n, part in self._parts(value)}
        return "\n".join(sorted(lines))

    def _label(self, value: Any, within: tuple[int, ...] = ()) -> str:
        if _is(value, Enum):
            return self._label([type(value).__name__, value._name_, value._value_], within)
        if _is(value, _PLAIN) or _package(type(value).__module__) in _SHOWN_WHOLE:
            return repr(value)
        if id(value) in within:
            return "..."
        if known := self._found.get(id(value)):
            return known[1]
        label = partial(self._label, within=(*within, id(value)))
        if _is(value, dict):
            return label([*value.items()])
        if _is(value, list | tuple):
            return f"[{' '.join(map(label, value))}]"
        if _is(value, set | frozenset):
            return f"({' '.join(sorted(map(label, value)))})"
        if _is(value, Pattern):
            return repr((value.pattern, value.flags))
        if _is(value, CodeType):
            used = (each for each in dis.get_instructions(value) if each.opcode in dis.hasname)
            self._names.update(each.argval for each in used if each.opname != "STORE_ATTR")
            self._mentioned.update(value.co_names)
            if self._names.intersection(_READ_ANY_ATTRIBUTE):
                self._names |= self._mentioned
            return label([value.co_code.hex(), value.co_names, value.co_consts])
        if _is(value, FunctionType) and self._is_authors(value.__globals__):
            text = label(value.__code__)
        else:
            text = f"{type(value).__name__} {dict(_attributes(value, ['__name__']))}"
        self._found[id(value)] = value, text
        return text

    def _parts(self, value: Any) -> Iterator[tuple[str, Any]]:
        if _is(value, FunctionType):
            yield from self._function_parts(value)
        elif _is(value, ModuleType):
            yield from self._members(vars(value), vars(value))
        elif _is(value, type):
            for base in value.__mro__:
                yield from self._members(dict(vars(base)), _module_of(base))
        elif self._is_authors(_module_of(type(value))):
            yield "class", type(value)
            yield from _attributes(value, [n for n in self._names if not n.startswith("__")])
        else:
            yield from _attributes(value, _WRAPPED)
            if _is(value, partial):
                yield "arguments", (value.args, value.keywords)

    def _function_parts(self, function: FunctionType) -> Iterator[tuple[str, Any]]:
        code, module = function.__code__, function.__globals__
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # It is still empty.
                yield name, cell.cell_contents
        if not self._is_authors(module):
            yield from self._members({}, module)
            return
        yield "defaults", (function.__defaults__, function.__kwdefaults__)
        for name in _globals_in(code) - {"__name__"}:
            if name in module:
                yield name, module[name]
            elif name not in vars(builtins):
                yield name, _running_code(module)  # It is defined further down.

    def _members(self, members: dict[str, Any], module: Any) -> list[tuple[str, Any]]:
        if self._is_authors(module):
            return [(name, members[name]) for name in self._names & members.keys()]
        package = sys.modules.get(_package(module.get("__name__")))
        return [("version", getattr(package, "__dict__", {}).get("__version__"))]

    def _is_authors(self, module: dict[str, Any]) -> bool:
        package = _package(module.get("__name__"))
        file = module.get("__file__") or _STANDARD_FOLDER
        is_standard = package in sys.stdlib_module_names and file.startswith(_STANDARD_FOLDER)
        if is_standard or package in _LIBRARIES:
            return False
        return package in self._packages or "-packages/" not in file


def _attributes(value: Any, names: Iterable[str]) -> Iterator[tuple[str, Any]]:
    """Those that it has. No property is run."""
    for name in names:
        part = getattr_static(value, name, None)
        is_special = _is(part, GetSetDescriptorType) and name.startswith("__")
        if is_special or _is(part, MemberDescriptorType):
            part = getattr(value, name, None)
        if part is not None:
            yield name, part


def _module_of(cls: type) -> dict[str, Any]:
    return getattr(sys.modules.get(cls.__module__), "__dict__", {})


def _globals_in(code: CodeType) -> set[str]:
    names = {each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"}
    return names.union(*(_globals_in(c) for c in code.co_consts if isinstance(c, CodeType)))


def _running_code(module: dict[str, Any]) -> CodeType | None:
    """That of the whole module, while it is being imported."""
    frame: FrameType | None = sys._getframe()
    while frame and not (frame.f_globals is module and frame.f_code.co_name == "<module>"):
        frame = frame.f_back
    return frame.f_code if frame else None
