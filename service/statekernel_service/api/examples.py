"""A small value in the shape of a JSON Schema, for a person to edit. It may break a pattern."""

from typing import Any

_OF_TYPE = {"string": "string", "integer": 0, "number": 0, "boolean": False}
_OF_FORMAT = {"date-time": "2030-01-01T00:00:00Z", "date": "2030-01-01"}


def example_of(schema: dict[str, Any]) -> Any:
    def make(part: Any, within: tuple[str, ...]) -> Any:
        if not isinstance(part, dict):
            return None
        for keyword in "const", "default":
            if keyword in part:
                return part[keyword]
        if given := part.get("examples") or part.get("enum"):
            return given[0]
        if reference := part.get("$ref"):
            target = schema.get("$defs", {}).get(reference.rpartition("/")[2])
            return None if reference in within else make(target, (*within, reference))
        if choices := part.get("anyOf") or part.get("oneOf"):
            return make(choices[0], within)
        match part.get("type"):
            case "object":
                fields, required = part.get("properties", {}), part.get("required", ())
                return {
                    name: make(field, within)
                    for name, field in fields.items()
                    if name in required or (isinstance(field, dict) and "default" in field)
                }
            case "array":
                items = part.get("prefixItems") or [part.get("items")] * part.get("minItems", 0)
                return [make(item, within) for item in items]
            case str(kind):
                plain = _OF_FORMAT.get(part.get("format", ""), _OF_TYPE.get(kind))
                return part.get("minimum", plain)
        return None

    return make(schema, ())
