"""The OpenAPI document of this worker: the generic one, with each state's events and queries."""

import re
from copy import deepcopy
from typing import Any

from fastapi import APIRouter
from starlette.requests import Request
from starlette.responses import Response

from statekernel import Definition
from statekernel.core.codec.json_schema import json_schema
from statekernel.core.queries.query import Query
from statekernel.core.queries.schemas import arguments_schema, result_schema
from statekernel_service.api.openapi import documented_object
from statekernel_service.api.query_string import takes_an_object
from statekernel_service.api.requests import caller_of, catalog_of
from statekernel_service.api.responses import json_response
from statekernel_service.workbench.site import prefix_of

router = APIRouter(tags=["worker"])

Schema = dict[str, Any]

_COMPONENTS, _LOCAL = "#/components/schemas/", "#/$defs/"
_OF_TYPE = {"string": "string", "integer": 0, "number": 0, "boolean": False}
_OF_FORMAT = {"date-time": "2030-01-01T00:00:00Z", "date": "2030-01-01", "decimal": "0"}


def _generic(request: Request) -> Schema:
    servers = {"servers": [{"url": prefix}]} if (prefix := prefix_of(request)) else {}
    return {**request.app.openapi(), **servers}


@router.get("/openapi.json", include_in_schema=False)
async def generic_openapi(request: Request) -> Response:
    return json_response(_generic(request))


@router.get("/v1/openapi.json", **documented_object())
async def served_openapi(request: Request) -> Response:
    """This document, with the events and queries of each state that the caller may read."""
    document, may_read = deepcopy(_generic(request)), caller_of(request).may_read
    served = [each for each, _ in catalog_of(request).served if may_read(each.name)]
    document["tags"] = [
        {"name": each.name, "description": f"version {each.version}"} for each in served
    ]
    for definition in served:
        _add_paths(document, definition)
        for query in definition.queries.values():
            _add_query(document, definition.name, query)
    return json_response(document)


def _add_paths(document: Schema, definition: Definition[Any, Any]) -> None:
    schemas, state = document["components"]["schemas"], definition.name
    payloads, examples = {}, {}
    for kind, event in definition.event_names.items():
        schema = json_schema(kind)
        payloads[event] = _hoist(schema, f"{state}.{event}", schemas)
        examples[event] = {"event": event, "payload": example_of(schema)}

    def one_of(envelope: str) -> Schema:
        return {"oneOf": [_bound(schemas[envelope], *each, schemas) for each in payloads.items()]}

    batch = deepcopy(schemas["BatchRequest"])
    batch["properties"]["events"]["items"] = one_of("BatchEvent")
    bodies = {
        "dispatch": (one_of("DispatchRequest"), examples),
        "preview": (one_of("PreviewRequest"), examples),
        "batch": (batch, {event: {"events": [each]} for event, each in examples.items()}),
    }
    for verb, (body, values) in bodies.items():
        operation = deepcopy(document["paths"][f"/v1/states/{{state}}/{{instance}}/{verb}"]["post"])
        operation["tags"], operation["operationId"] = [state], f"{verb}:{state}"
        operation["parameters"] = [p for p in operation["parameters"] if p["name"] != "state"]
        operation["requestBody"]["content"]["application/json"] = {
            "schema": body,
            "examples": {event: {"value": value} for event, value in values.items()},
        }
        document["paths"][f"/v1/states/{state}/{{instance}}/{verb}"] = {"post": operation}


def _add_query(document: Schema, state: str, query: Query) -> None:
    schemas, schema = document["components"]["schemas"], arguments_schema(query)
    args = _hoist(schema, f"{state}.{query.name}.args", schemas)
    result = _hoist(result_schema(query), f"{state}.{query.name}.result", schemas)

    def holding(envelope: str, member: str, component: str) -> Schema:
        made: Schema = deepcopy(schemas[envelope])
        made["properties"][member] = {"$ref": _COMPONENTS + component}
        return made

    given = schema["properties"]
    parameters = [
        {"name": name, "in": "query", "required": name in query.required}
        | (_as_json(part) if takes_an_object(given[name], schema) else {"schema": part})
        for name, part in schemas[args]["properties"].items()
    ]
    for method, suffix in ("get", ""), ("post", ""), ("get", "/stream"):
        generic = f"/v1/states/{{state}}/{{instance}}/query/{{name}}{suffix}"
        operation = deepcopy(document["paths"][generic][method])
        operation["tags"], operation["summary"] = [state], query.name + suffix
        operation["operationId"] += f":{state}/{query.name}"
        operation["description"] = f"{query.description}\n\n{operation['description']}".strip()
        kept = [p for p in operation["parameters"] if p["name"] not in ("state", "name")]
        operation["parameters"] = kept + parameters if method == "get" else kept
        if method == "post":
            body = _as_json(holding("QueryRequest", "args", args))
            body["content"]["application/json"]["example"] = {"args": example_of(schema)}
            operation["requestBody"] |= body
        if not suffix:
            operation["responses"]["200"] |= _as_json(holding("QueryAnswer", "value", result))
        path = generic.format(state=state, instance="{instance}", name=query.name)
        document["paths"].setdefault(path, {})[method] = operation


def _as_json(schema: Schema) -> Schema:
    return {"content": {"application/json": {"schema": schema}}}


def _bound(envelope: Schema, event: str, payload: str, schemas: Schema) -> Schema:
    """A request's schema, for one event alone."""
    fixed = {
        "event": {"type": "string", "const": event},
        "payload": {"$ref": _COMPONENTS + payload},
    }
    required = ["event", "payload"] if schemas[payload].get("required") else ["event"]
    return envelope | {
        "title": event,
        "properties": envelope["properties"] | fixed,
        "required": required,
    }


def _hoist(schema: Schema, wanted: str, schemas: Schema) -> str:
    """Make components of a schema and its `$defs`, under names that nothing else has."""

    def reserve(name: str) -> str:
        name = re.sub(r"[^A-Za-z0-9._-]", "_", name)
        while name in schemas:
            name += "_"
        schemas[name] = {}
        return name

    own, parts = reserve(wanted), schema.get("$defs", {})
    moved = {_LOCAL + part: reserve(f"{own}.{part}") for part in parts}

    def relinked(node: Any) -> Any:
        if isinstance(node, dict):
            return {key: relinked(value) for key, value in node.items()}
        if isinstance(node, list):
            return list(map(relinked, node))
        return _COMPONENTS + moved[node] if isinstance(node, str) and node in moved else node

    schemas[own] = relinked({key: value for key, value in schema.items() if key != "$defs"})
    schemas.update({moved[_LOCAL + part]: relinked(each) for part, each in parts.items()})
    return own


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
            exact = [each for each in choices if each.get("format") == "decimal"]
            return make((exact or choices)[0], within)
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
