"""The TypeScript module for some definitions. Its `States` is what `connect` takes."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec

from statekernel import Definition
from statekernel.core.codec.json_schema import json_schema
from statekernel.core.codec.type_info import alternatives, fields_of, is_pydantic, reachable
from statekernel.core.queries.schemas import arguments_schema, result_schema
from statekernel_service.typescript.schemas import Declarations, Schema, Translator, block, member

_HEADER = "// Written by `statekernel types`. Run that again instead of editing this file.\n\n"


def module_for(definitions: list[Definition[Any, Any]]) -> str:
    declarations = Declarations(reserved=["States"])

    def sent(schema: Schema) -> str:
        return Translator(declarations, schema, None).translate()

    def given(schema: Schema, hint: Any) -> str:
        return Translator(declarations, schema, _wholeness(hint)).translate()

    states = []
    for definition in definitions:
        # What the worker gives comes first, to have the classes' own names.
        hint, queries = definition.state_codec.schema, definition.queries.values()
        state = given(json_schema(hint), hint)
        results = [given(result_schema(query), query.hints["return"]) for query in queries]
        events = [
            member(name, sent(schema := json_schema(kind)), schema.get("description"))
            for kind, name in definition.event_names.items()
        ]
        calls = [
            member(
                query.name,
                _record(args=sent(arguments_schema(query)), result=result),
                query.description,
            )
            for query, result in zip(queries, results, strict=True)
        ]
        events_type = declarations.add(f"{definition.name}.events", partial(_names, events))
        queries_type = declarations.add(f"{definition.name}.queries", partial(_names, calls))
        parts = _record(state=state, events=events_type, queries=queries_type)
        states.append(f"{json.dumps(definition.name)}: {parts};")
    return f"{_HEADER}{declarations}\nexport type States = {_names(states)};"


def _record(**kinds: str) -> str:
    return block(member(name, kind) for name, kind in kinds.items())


def _names(members: list[str]) -> str:
    """Unlike an empty `block`, this has no key at all."""
    return block(members) if members else "{}"


def _wholeness(hint: Any) -> Callable[[set[str]], bool]:
    """Schemas do not say which classes write every field, so those are known by their fields."""
    whole: list[set[str]] = []
    sparse: list[set[str]] = []
    for cls in reachable(hint):
        names = {field.name for field in fields_of(cls) or ()}
        if (config := getattr(cls, "__struct_config__", None)) and config.tag is not None:
            names.add(config.tag_field)
        if fields_of(cls) is None:  # Such as a TypedDict.
            sparse.append(set(getattr(cls, "__annotations__", ())))
        else:
            (sparse if _may_omit(cls) else whole).append(names)
    return lambda names: names in whole and names not in sparse


def _may_omit(cls: Any) -> bool:
    if is_pydantic(cls):
        fields = cls.__pydantic_fields__.values()
        # MISSING is known by its type's name, as its module is experimental.
        return bool(cls.__pydantic_decorators__.model_serializers) or any(
            field.exclude or field.exclude_if or "sentinel" in type(field.default).__name__.lower()
            for field in fields
        )
    if issubclass(cls, msgspec.Struct) and cls.__struct_config__.omit_defaults:
        return True
    return any(msgspec.UnsetType in alternatives(field.hint) for field in fields_of(cls) or ())
