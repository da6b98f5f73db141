"""From a URL's query string to a query's arguments in JSON. Each parameter's type decides how."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qs

import msgspec
from msgspec import Raw

from statekernel import InvalidInput
from statekernel.core.document import raw
from statekernel.core.queries.query import Query
from statekernel.core.queries.schemas import Schema, arguments_schema

_schema_of: Callable[[Query], Schema] = lru_cache(maxsize=1024)(arguments_schema)
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_TYPE_OF = {
    str: "string",
    bool: "boolean",
    int: "number",
    float: "number",
    type(None): "null",
    list: "array",
    dict: "object",
}


def parse(query_string: bytes) -> dict[str, list[str]]:
    try:
        return parse_qs(query_string.decode(), keep_blank_values=True, errors="strict")
    except UnicodeDecodeError:
        raise InvalidInput("the query string is not UTF-8") from None


def only(name: str, texts: list[str]) -> str:
    if len(texts) > 1:
        raise InvalidInput(f"query parameter {name!r} was given {len(texts)} times, but is no list")
    return texts[0]


def arguments(query: Query, given: dict[str, list[str]]) -> bytes:
    """Text that does not fit its type is passed on as text, for the query's own check to refuse."""
    schema, values = _schema_of(query), {}
    for name, texts in given.items():
        query.codec_of(name)  # Refuses an unknown one.
        values[name] = _argument(name, texts, schema["properties"][name], schema)
    return raw.encode(values)


def takes_an_object(part: Schema, whole: Schema) -> bool:
    return _types(list(_options(part, whole))) - {"null"} == {"object"}


def _argument(name: str, texts: list[str], part: Schema, whole: Schema) -> object:
    options = list(_options(part, whole))
    array = next((each for each in options if each.get("type") == "array"), None)
    if array is None:
        return _value(only(name, texts), options)
    if len(texts) == 1:
        value = _value(texts[0], options)
        if not isinstance(value, str) or "string" in _types(options):
            return value
    items = array.get("prefixItems", []) + [array.get("items") or {}] * len(texts)
    return [_value(t, list(_options(item, whole))) for t, item in zip(texts, items, strict=False)]


def _value(text: str, options: list[Schema]) -> object:
    types = _types(options)
    if types <= {"string", "null"} and "string" in types:
        return text
    with suppress(msgspec.DecodeError, RecursionError):
        if (kind := _TYPE_OF[type(raw.parse(text))]) in types and kind != "string":
            return Raw(text.strip().encode())
    if "string" not in types:
        if "boolean" in types and text.lower() in _BOOLEANS:
            return _BOOLEANS[text.lower()]
        if "null" in types and not text:
            return None
    return text


def _options(part: Schema, whole: Schema) -> Iterator[Schema]:
    """A union's members, with references followed."""
    if "$ref" in part:
        yield from _options(whole["$defs"][part["$ref"].rpartition("/")[2]], whole)
    elif members := part.get("anyOf") or part.get("oneOf"):
        for member in members:
            yield from _options(member, whole)
    else:
        yield part


def _types(options: list[Schema]) -> set[Any]:
    types = set()
    for option in options:
        if "enum" in option:
            types |= {_TYPE_OF[type(value)] for value in option["enum"]}
        elif "type" in option:
            types.add("number" if option["type"] == "integer" else option["type"])
        else:
            types |= set(_TYPE_OF.values())
    return types
