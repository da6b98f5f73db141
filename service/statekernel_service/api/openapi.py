"""The OpenAPI document, from the same types that the routes decode and encode."""

import re
from collections import defaultdict
from typing import Any

import msgspec
from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from starlette.responses import Response

from statekernel.core.names import NAME_PATTERN
from statekernel.errors import BY_CODE
from statekernel_client import wire
from statekernel_service.api.preconditions import CHECKS_IF_MATCH
from statekernel_service.auth.policy import PUBLIC_PATHS

_REFERENCE = "#/components/schemas/{name}"
_LOCAL_ONLY = ("invalid-definition", "store-closed")
_KEYED = ("/dispatch", "/batch", "/reset", "/claim", "/extend", "/fire", "/release", "/discard")
_IF_MATCH = (
    "ETags of reads. Refuse unless one is current. `*` always matches, and a weak tag never does. "
    "A write whose key is known replays regardless. With `expected_revision` too, both must hold."
)
_WRITES_ONLY = (413, 422, 504)
_OF_A_CONNECTION = (408, 431, 503)
# These are statuses of HTTP itself, so no code has one as its own.
_BORROWED = {
    408: ["`deadline-exceeded`"],
    412: ["`revision-conflict` if `If-Match` fails", "`invalid-input` if a header is not checked"],
    431: ["`budget-exceeded`"],
}

_types: list[Any] = [wire.Problem]


def _content(kind: Any, media_type: str = "application/json") -> dict[str, Any]:
    _types.append(kind)
    return {media_type: {"schema": {"$ref": _REFERENCE.format(name=kind.__name__)}}}


def _text(media_type: str) -> dict[str, Any]:
    return {media_type: {"schema": {"type": "string"}}}


def documented(answer: Any, *, body: Any = None) -> dict[str, Any]:
    """A route decorator's arguments, for msgspec types that FastAPI cannot read by itself.

    A `body` that is not JSON is given as its media type.
    """
    extra: dict[str, Any] = {
        "responses": {"200": {"description": "OK", "content": _content(answer)}}
    }
    if isinstance(body, str):
        extra["requestBody"] = {"required": True, "content": _text(body)}
    elif body is not None:
        extra["requestBody"] = {"required": True, "content": _content(body)}
    return {"openapi_extra": extra}


def documented_text(media_type: str, description: str = "OK") -> dict[str, Any]:
    answer = {"description": description, "content": _text(media_type)}
    return {"response_class": Response, "openapi_extra": {"responses": {"200": answer}}}


def documented_object() -> dict[str, Any]:
    answer = {"description": "OK", "content": {"application/json": {"schema": {"type": "object"}}}}
    return {"openapi_extra": {"responses": {"200": answer}}}


def documented_stream(events: dict[str, type]) -> dict[str, Any]:
    _types.extend(events.values())
    listed = ", ".join(f"`{name}` is a {kind.__name__}" for name, kind in events.items())
    return documented_text("text/event-stream", f"The data of {listed}.")


def build(app: FastAPI) -> dict[str, Any]:
    document = get_openapi(
        title=app.title, version=app.version, summary=app.summary, routes=app.routes
    )
    problems = _problems()
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            _complete(path, method, operation, problems)
    schemas = msgspec.json.schema_components(dict.fromkeys(_types), ref_template=_REFERENCE)[1]
    document["security"] = [{"token": []}]
    document["components"] = {
        "schemas": dict(sorted(schemas.items())),
        "responses": {f"Problem{status}": answer for status, answer in problems.items()},
        "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
    }
    return document


def _problems() -> dict[int, Any]:
    codes = defaultdict(list, _BORROWED)
    for code, kind in BY_CODE.items():
        if code not in _LOCAL_ONLY:
            codes[kind.status].append(f"`{code}`")
    content = _content(wire.Problem, wire.PROBLEM)
    return {s: {"description": ", ".join(codes[s]), "content": content} for s in sorted(codes)}


def _complete(path: str, method: str, operation: dict[str, Any], problems: dict[int, Any]) -> None:
    name = {"type": "string", "pattern": f"^{NAME_PATTERN}$"}
    parameters = [
        {"name": parameter, "in": "path", "required": True, "schema": name}
        for parameter in re.findall(r"{(\w+)}", path)
    ]
    parameters += operation.pop("parameters", [])
    answers = operation["responses"] = {"200": operation["responses"]["200"]}
    if path.endswith(_KEYED):
        parameters.append(_header("Idempotency-Key", "The key, if the body has none."))
    if path.endswith("/query/{name}") and method == "get":
        about = {"description": "A revision or a cursor; by default the head."}
        parameters.append({"name": "revision", "in": "query", "schema": {"type": "string"}} | about)
    if path.endswith("{instance}/stream"):
        parameters.append(_header("Last-Event-ID", "The cursor to resume from."))
    is_read = path.endswith("{instance}") and method == "get"
    if is_read or CHECKS_IF_MATCH.fullmatch(path):
        parameters.append(_header("If-Match", _IF_MATCH))
    if is_read:
        parameters.append(_header("If-None-Match", "An ETag from an earlier read."))
        answers["304"] = {"description": "The revision is the one that `If-None-Match` names."}
        etag = {"description": "The cursor, in quotes.", "schema": {"type": "string"}}
        answers["200"]["headers"] = answers["304"]["headers"] = {"ETag": etag}
    if "{instance}" in path:
        parameters.append(_header("Statekernel-Version", "Refuse unless this version is served."))
    if path not in PUBLIC_PATHS:
        parameters.append(_header("Statekernel-Role", "A lesser role for the owner to act as."))
    if parameters:
        operation["parameters"] = parameters
    if path in PUBLIC_PATHS:
        operation["security"] = []
    for status in problems:
        of_a_state = "{state}" in path or path.startswith(("/v1/due", "/v1/folders"))
        possible = method != "get" or (of_a_state and status not in _WRITES_ONLY)
        possible |= "/query/" in path
        if status == 412:
            possible = method != "get" or is_read
        possible |= status == 403 or status in _OF_A_CONNECTION
        if possible or (status in (400, 401) and path not in PUBLIC_PATHS):
            answers[str(status)] = {"$ref": f"#/components/responses/Problem{status}"}


def _header(name: str, description: str) -> dict[str, Any]:
    return {"name": name, "in": "header", "description": description, "schema": {"type": "string"}}
