"""The definitions and the hook and effect handlers in the modules that a command names.

Each reference is `file.py` or `package.module`, with `:name` to take just one of its members;
or it is `KIT=NAME`. Code never arrives over HTTP.
"""

import os
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from inspect import unwrap
from itertools import filterfalse
from types import ModuleType
from typing import Any, TypeVar

from statekernel import Definition, EffectHandler, InvalidInput, kits
from statekernel.hooks import HookHandler
from statekernel.hooks.modules import (
    is_file,
    load_members,
    load_module,
    make_importable,
    split_reference,
)
from statekernel.runner import handlers_marked_for
from statekernel_service.catalog.kits import define_kit, names_a_kit

Named = TypeVar("Named", Definition[Any, Any], HookHandler)
Handler = HookHandler | EffectHandler


def load_definitions(references: list[str]) -> list[Definition[Any, Any]]:
    """A hook handler brings along the definitions that its module can reach; an effect
    handler, its own.
    """
    found: dict[str, Definition[Any, Any]] = {}
    lacking = ""
    for reference in references:
        members = [define_kit(reference)] if names_a_kit(reference) else load_members(reference)
        handlers = [value for value in members if isinstance(value, HookHandler)]
        members += [value for handler in handlers for value in _within_reach(handler)]
        members += [value.definition for value in members if isinstance(value, EffectHandler)]
        definitions = [value for value in members if isinstance(value, Definition)]
        lacking = f"{reference} has no definition; assign one with sk.define_state"
        if not definitions and not handlers:
            raise InvalidInput(lacking)
        _add(found, definitions, "definitions", reference)
    if lacking and not found:
        raise InvalidInput(lacking)
    return list(found.values())


def load_handlers(references: list[str]) -> list[Handler]:
    found: dict[str, HookHandler] = {}
    for reference in filterfalse(names_a_kit, references):
        handlers = [value for value in load_members(reference) if isinstance(value, HookHandler)]
        _add(found, handlers, "hook handlers", reference)
    return [*found.values(), *load_effect_handlers(references)]


def load_effect_handlers(references: list[str]) -> list[EffectHandler]:
    """They go with their definition, so `:name` leaves none of them out."""
    return [
        value
        for reference in filterfalse(names_a_kit, references)
        for value in vars(load_module(split_reference(reference)[0])).values()
        if isinstance(value, EffectHandler)
    ]


def sort_members(members: Sequence[object]) -> tuple[list[Definition[Any, Any]], list[Handler]]:
    """What `create_app` was given. A definition with no effect handler there brings all its own."""
    hooks = [each for each in members if isinstance(each, HookHandler)]
    effects = [each for each in members if isinstance(each, EffectHandler)]
    given = [each for each in members if isinstance(each, Definition)]
    if not given or len(given) + len(hooks) + len(effects) < len(members):
        raise InvalidInput("create_app takes definitions, each by itself, and perhaps handlers")
    given += [each.definition for each in effects]
    for kind, values in ("definitions", given), ("hook handlers", hooks):
        names = [each.name for each in {id(each): each for each in values}.values()]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise InvalidInput(f"two {kind} are named {twice}")
    definitions = list({each.name: each for each in given}.values())
    for definition in definitions:
        if not any(each.definition is definition for each in effects):
            effects += handlers_marked_for(definition)
    return definitions, [*hooks, *effects]


def _within_reach(handler: HookHandler) -> Iterator[object]:
    """A definition may be imported by name, or be a member of an imported module."""
    for value in getattr(unwrap(handler.function), "__globals__", {}).values():
        yield from vars(value).values() if isinstance(value, ModuleType) else [value]


def _add(found: dict[str, Named], values: list[Named], kind: str, reference: str) -> None:
    for value in values:
        if found.setdefault(value.name, value) is not value:
            source, _ = split_reference(reference)
            advice = "rename the kit" if names_a_kit(reference) else f"pick one with {source}:NAME"
            raise InvalidInput(f"two {kind} are named {value.name}; {advice}")


def names_a_file(reference: str) -> bool:
    return not names_a_kit(reference) and is_file(split_reference(reference)[0])


def files_with_hooks(references: list[str]) -> set[str]:
    sources = {split_reference(each)[0] for each in references if names_a_file(each)}
    return {
        os.path.abspath(source)
        for source in sources
        if any(isinstance(value, HookHandler) for value in load_members(source))
    }


def code_folder(reference: str) -> str:
    """The folder of a file, or of a module's top package. No code is run to find it."""
    if names_a_kit(reference):
        return kits.__path__[0]
    source, _ = split_reference(reference)
    folder = make_importable(source)
    if is_file(source):
        return folder
    top = source.partition(".")[0]
    if not top or (spec := find_spec(top)) is None:
        raise InvalidInput(f"cannot load {source}: there is no such module")
    return next(iter(spec.submodule_search_locations or ()), os.path.dirname(spec.origin or ""))
