"""JSON Schemas for a query's arguments and its result."""

from contextlib import suppress
from types import GenericAlias
from typing import Any, get_args, get_origin

from statekernel.core.codec.codec import dump_untyped
from statekernel.core.codec.errors import CodecError
from statekernel.core.codec.json_schema import json_schema, share_parts
from statekernel.core.document import raw
from statekernel.core.document.log import Log
from statekernel.core.document.table import Table
from statekernel.core.queries.query import Query, needs_pydantic

Schema = dict[str, Any]


def arguments_schema(query: Query) -> Schema:
    """An object with a property for each parameter."""
    properties: Schema = {}
    definitions: Schema = {}
    for name, parameter in query.parameters.items():
        properties[name] = part = share_parts(_schema(query.hints[name]), definitions)
        if parameter.default is not parameter.empty:
            with suppress(CodecError):  # Such as infinity.
                part["default"] = raw.parse(dump_untyped(parameter.default, any_zone=True))
    schema = {
        "type": "object",
        "properties": properties,
        "required": list(query.required),
        "additionalProperties": False,
    }
    return {**schema, "$defs": definitions} if definitions else schema


def result_schema(query: Query) -> Schema:
    return _schema(query.hints["return"])


def _schema(hint: Any) -> Schema:
    if get_origin(hint) is Table:
        hint = GenericAlias(dict, (str, *get_args(hint)))
    elif get_origin(hint) is Log:
        hint = GenericAlias(list, get_args(hint))
    return json_schema(hint, by_pydantic=needs_pydantic(hint))
