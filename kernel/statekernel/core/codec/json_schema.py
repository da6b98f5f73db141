"""JSON Schemas for states and events, whichever library their types come from."""

from typing import Any

import msgspec
from msgspec import inspect as types

from statekernel.core.codec.type_info import fields_of, is_path, is_pydantic
from statekernel.core.document.large_fields import large_field
from statekernel.core.document.log import Log
from statekernel.core.document.table import Table


def json_schema(hint: Any, *, by_pydantic: bool = False) -> dict[str, Any]:
    """A schema whose top level is the type's own, with whatever it refers to in `$defs`."""
    definitions: dict[str, Any] = {}
    schema = _schema(hint, definitions, by_pydantic)
    if set(schema) == {"$ref"}:
        name = schema["$ref"].rpartition("/")[2]
        if isinstance(hint, type) and not (by_pydantic or is_pydantic(hint)):
            _describe_entries(hint, definitions[name], definitions)
        recursive = msgspec.json.encode(schema["$ref"]) in msgspec.json.encode(definitions)
        schema = definitions[name] if recursive else definitions.pop(name)
    return {**schema, "$defs": definitions} if definitions else schema


def _schema(hint: Any, definitions: dict[str, Any], by_pydantic: bool = False) -> dict[str, Any]:
    schema: dict[str, Any]
    if by_pydantic or is_pydantic(hint):
        schema = _pydantic_schema(hint)
    else:
        schema = msgspec.json.schema(hint, schema_hook=lambda part: _custom(part, definitions))
        _add_time_examples(types.type_info(hint), schema, dict(schema.get("$defs", {})))
    return share_parts(schema, definitions)


def share_parts(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """Move a schema's `$defs` into `definitions`, where another class may have one's name."""
    while clash := next(
        (
            name
            for name, part in schema.get("$defs", {}).items()
            if definitions.get(name, part) != part
        ),
        None,
    ):
        other = f"{clash}_"
        while other in schema["$defs"]:
            other += "_"
        old, new = (msgspec.json.encode(f"#/$defs/{name}") for name in (clash, other))
        schema = msgspec.json.decode(msgspec.json.encode(schema).replace(old, new))
        schema["$defs"][other] = schema["$defs"].pop(clash)
    definitions.update(schema.pop("$defs", {}))
    return schema


def _pydantic_schema(hint: Any) -> dict[str, Any]:
    from pydantic import TypeAdapter
    from pydantic.json_schema import GenerateJsonSchema

    class Generator(GenerateJsonSchema):
        def decimal_schema(self, schema: Any) -> dict[str, Any]:
            """With msgspec's format, or nothing would tell a `Decimal` from `float | str`."""
            made = super().decimal_schema(schema)
            for option in made.get("anyOf", [made]):
                if option.get("type") == "string":
                    option["format"] = "decimal"
            return made

    return TypeAdapter(hint).json_schema(schema_generator=Generator)


def _add_time_examples(kind: types.Type, schema: dict[str, Any], unseen: dict[str, Any]) -> None:
    """msgspec shows a time that may lack an offset as any string, since no format allows that."""
    for option in schema.get("anyOf", ()):
        _add_time_examples(kind, option, unseen)
    name = schema.get("$ref", "").rpartition("/")[2]
    match kind:
        case types.Metadata():
            _add_time_examples(kind.type, schema, unseen)
        case types.UnionType():
            for member in kind.types:
                _add_time_examples(member, schema, unseen)
        case types.DateTimeType() if schema.get("type") == "string":
            schema.setdefault("examples", ["2030-01-31T09:30:00" + "Z" * (kind.tz is not False)])
        case types.TimeType() if schema.get("type") == "string":
            schema.setdefault("examples", ["09:30:00" + "Z" * (kind.tz is True)])
        case types.CollectionType() if schema.get("items"):
            _add_time_examples(kind.item_type, schema["items"], unseen)
        case types.DictType() if schema.get("additionalProperties"):
            _add_time_examples(kind.value_type, schema["additionalProperties"], unseen)
        case types.StructType() | types.DataclassType() | types.TypedDictType():
            if unseen.get(name, {}).get("title", "").partition("[")[0] == kind.cls.__name__:
                members = unseen.pop(name).get("properties", {})
                for field in kind.fields:
                    _add_time_examples(field.type, members.get(field.encode_name, {}), unseen)


def _custom(hint: Any, definitions: dict[str, Any]) -> dict[str, Any]:
    if hint in (Table, Log):
        return {"type": "object" if hint is Table else "array"}
    if is_path(hint):
        return {"type": "string", "format": "path"}
    return _schema(hint, definitions) if is_pydantic(hint) else {"title": hint.__name__}


def _describe_entries(record: Any, schema: dict[str, Any], definitions: dict[str, Any]) -> None:
    # msgspec's hook is told that a field is a Table or a Log, but not of what.
    for field in fields_of(record) or ():
        if large := large_field(field, record):
            keyword = "additionalProperties" if large.shown_as is Table else "items"
            schema["properties"][field.name][keyword] = _schema(large.entry_hint, definitions)
