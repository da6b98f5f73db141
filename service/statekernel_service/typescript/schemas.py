"""JSON Schemas as TypeScript. Whatever an author wrote stays a string, a comment or a name.

A type has two forms. In what a caller sends, a field with a default may be left out. In what the
worker gives, it is there, unless its class can omit it.
"""

import json
import re
from collections.abc import Callable, Iterable
from itertools import chain, count
from typing import Any

import msgspec

Schema = dict[str, Any]

_PLAIN = {"string": "string", "integer": "number", "number": "number"}
_PLAIN |= {"boolean": "boolean", "null": "null"}
_BOUNDS = "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"


def comment(text: str | None) -> str:
    """With its line end. A backslash keeps `*/` from ending it and `@` from being a directive."""
    if not text or not text.strip():
        return ""
    text = re.sub(r"(?<=\*)/|(?<!\w)@", r"\\\g<0>", text.strip())
    lines = ["".join(c if c.isprintable() else " " for c in line) for line in text.splitlines()]
    if len(lines) == 1:
        return f"/** {lines[0]} */\n"
    return "".join(["/**\n", *(f" * {line}".rstrip() + "\n" for line in lines), " */\n"])


def member(name: str, kind: str, about: str | None = None, *, optional: bool = False) -> str:
    key = name if name.isascii() and name.isidentifier() else json.dumps(name)
    return f"{comment(about)}{key}{'?' * optional}: {kind};"


def block(members: Iterable[str]) -> str:
    # TypeScript takes any object for `{}`.
    lines = "\n".join(members).split("\n")
    return "\n  ".join(["{", *lines]) + "\n}" if any(lines) else "{ [key: string]: never }"


class Declarations:
    """Named types. Two that are alike in all but their source share one declaration."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self._texts = dict.fromkeys(reserved, "")
        self._names: dict[object, str] = {}

    def __str__(self) -> str:
        return "\n".join(filter(None, self._texts.values()))

    def add(
        self,
        title: str,
        write: Callable[[], str],
        about: str | None = None,
        identity: object = None,
        suffix: str = "",
    ) -> str:
        """Gives its name, which is settled before `write` is called so that a type may recur."""
        if identity is not None and identity in self._names:
            return self._names[identity]
        # With a capital first, it is no keyword.
        letters = "".join(c if f"a{c}".isidentifier() else "_" for c in title)
        base = "".join(word[:1].upper() + word[1:] for word in letters.split("_"))
        base = base if base.isidentifier() else f"Type{base}"
        wanted = chain([base, base + suffix], (f"{base}{suffix}{n}" for n in count(2)))
        name = self._names[identity] = next(each for each in wanted if each not in self._texts)
        self._texts[name] = ""
        self._texts[name] = f"{comment(about)}export type {name} = {write()};\n"
        return name


class Translator(msgspec.Struct):
    """For one schema. `is_whole` says whether an object with these properties has them all."""

    declarations: Declarations
    schema: Schema
    is_whole: Callable[[set[str]], bool] | None
    """None for what a caller sends."""

    def translate(self) -> str:
        own = {key: value for key, value in self.schema.items() if key != "$defs"}
        return self._named(own["title"], own) if "title" in own else self._type(own)

    def _named(self, title: str, schema: Schema) -> str:
        parts = self._parts(schema, {})
        optional = [self._optional(part) for part in _objects([schema, parts])]
        identity = json.dumps([title, schema, parts, optional])
        suffix = "" if self.is_whole else "Input"
        return self.declarations.add(
            title, lambda: self._type(schema), schema.get("description"), identity, suffix
        )

    def _parts(self, schema: Schema, found: Schema) -> Schema:
        """All that it refers to, at any depth."""
        for node in _objects(schema):
            if (target := self._target(node)) is not None and node["$ref"] not in found:
                found[node["$ref"]] = target
                self._parts(target, found)
        return found

    def _target(self, schema: Schema) -> Schema | None:
        reference, parts = schema.get("$ref"), self.schema.get("$defs", {})
        return parts.get(reference.removeprefix("#/$defs/")) if isinstance(reference, str) else None

    def _optional(self, schema: Schema) -> list[str]:
        names, required = schema.get("properties"), schema.get("required")
        if not isinstance(names, dict) or (self.is_whole and self.is_whole(set(names))):
            return []
        return [name for name in names if not (isinstance(required, list) and name in required)]

    def _type(self, schema: Schema | bool) -> str:
        return " | ".join(dict.fromkeys(self._choices(schema))) or "never"

    def _choices(self, schema: Schema | bool) -> list[str]:
        if isinstance(schema, bool):
            return ["unknown"] * schema
        if (target := self._target(schema)) is not None:
            return [self._named(target.get("title", schema["$ref"].rpartition("/")[2]), target)]
        if "const" in schema or "enum" in schema:
            return [json.dumps(each) for each in schema.get("enum") or [schema.get("const")]]
        if choices := schema.get("anyOf") or schema.get("oneOf"):
            return [kind for choice in choices for kind in self._choices(choice)]
        match schema.get("type"):
            case list(kinds):
                return [each for kind in kinds for each in self._choices(schema | {"type": kind})]
            case "object":
                return [self._object(schema)]
            case "array":
                return [self._array(schema)]
            case "integer" if any(abs(schema.get(bound, 0)) > 2**53 for bound in _BOUNDS):
                return ["number", "bigint"]
            case kind:
                return [_PLAIN.get(str(kind), "unknown")]

    def _object(self, schema: Schema) -> str:
        others = schema.get("additionalProperties")
        if "properties" not in schema:
            values = [*schema.get("patternProperties", {}).values(), *([others] if others else [])]
            value = self._type({"anyOf": values})
            keys = schema.get("propertyNames", {})
            if names := (self._target(keys) or keys).get("enum"):
                return block(member(str(name), value, optional=True) for name in names)
            return f"{{ [key: string]: {value} }}"
        optional = self._optional(schema)
        members = [
            member(name, self._type(part), _description(part), optional=name in optional)
            for name, part in schema["properties"].items()
        ]
        return block([*members, *(["[key: string]: unknown;"] if others else [])])

    def _array(self, schema: Schema) -> str:
        if "prefixItems" not in schema:
            return f"{self._item(schema.get('items', True))}[]"
        given = schema["prefixItems"]
        least = schema.get("minItems", 0)
        items = (self._item(part) + "?" * (at >= least) for at, part in enumerate(given))
        return f"[{', '.join(items)}]"

    def _item(self, schema: Schema | bool) -> str:
        kind = self._type(schema)
        return f"({kind})" if " | " in kind else kind


def _description(schema: Schema | bool) -> str | None:
    return None if isinstance(schema, bool) else schema.get("description")


def _objects(node: Any) -> Iterable[Schema]:
    if isinstance(node, dict):
        yield node
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _objects(child)
