"""JSON Schemas for states and events, whichever library their types come from."""

from typing import Any, get_args, get_origin

import msgspec

from statekernel.core.records import is_pydantic
from statekernel.core.views import Log, Table


def json_schema(hint: Any) -> dict[str, Any]:
    """A schema whose top level is the type's own, with whatever it refers to in `$defs`."""
    definitions: dict[str, Any] = {}
    schema = _schema(hint, definitions)
    if set(schema) == {"$ref"}:
        name = schema["$ref"].rpartition("/")[2]
        recursive = msgspec.json.encode(schema["$ref"]) in msgspec.json.encode(definitions)
        schema = definitions[name] if recursive else definitions.pop(name)
    return {**schema, "$defs": definitions} if definitions else schema


def _schema(hint: Any, definitions: dict[str, Any]) -> dict[str, Any]:
    schema: dict[str, Any]
    if is_pydantic(hint):
        from pydantic import TypeAdapter

        schema = TypeAdapter(hint).json_schema()
    else:
        schema = msgspec.json.schema(hint, schema_hook=lambda part: _custom(part, definitions))
    definitions.update(schema.pop("$defs", {}))
    return schema


def _custom(hint: Any, definitions: dict[str, Any]) -> dict[str, Any]:
    kind, entry = get_origin(hint) or hint, (get_args(hint) or [Any])[0]
    if kind is Table:
        return {"type": "object", "additionalProperties": _schema(entry, definitions)}
    if kind is Log:
        return {"type": "array", "items": _schema(entry, definitions)}
    return _schema(hint, definitions) if is_pydantic(hint) else {"title": kind.__name__}
