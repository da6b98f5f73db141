"""The routes that run one of a definition's queries."""

from fastapi import APIRouter, Depends
from starlette.requests import Request
from starlette.responses import Response

from statekernel.backends.base import QueryAnswer
from statekernel.backends.requests import position
from statekernel_client import wire
from statekernel_service.api import query_string
from statekernel_service.api.event_stream import EventStream
from statekernel_service.api.openapi import documented, documented_stream
from statekernel_service.api.requests import backend_of, no_query, read_arguments, while_connected
from statekernel_service.api.responses import json_response
from statekernel_service.api.routes.streams import answer_events

router = APIRouter(prefix="/v1/states/{state}/{instance}/query/{name}", tags=["query"])


@router.get("", **documented(QueryAnswer))
async def query(request: Request) -> Response:
    """Run a query, with its arguments in the query string. Repeat a parameter for a list.

    A parameter's type decides how its text is read:

    - A string, a date or a decimal is the text itself, so `text=12` is the string "12".
    - A number or a boolean is written as `limit=5` or `done=true`.
    - A list is `label=a&label=b`, or a JSON array. A record or a dict is JSON.
    - `limit=null` and `limit=` are None. If the type also allows a string, use POST to send None.
    """
    backend, name = backend_of(request), request.path_params["name"]
    given = query_string.parse(request.scope["query_string"])
    revision = query_string.only("revision", given.pop("revision")) if "revision" in given else None
    args = query_string.arguments(backend.defined().query(name), given)
    asking = backend.query_async(name, args, position(revision, "revision"))
    return json_response(
        await while_connected(request, asking), {"cache-control": "private, no-cache"}
    )


@router.post(
    "", dependencies=[Depends(no_query)], **documented(QueryAnswer, body=wire.QueryRequest)
)
async def query_with_body(request: Request) -> Response:
    """Run a query, with its arguments in JSON. This only reads."""
    backend, body = await read_arguments(request, wire.QueryRequest)
    name, at = request.path_params["name"], position(body.revision, "revision")
    asking = backend.query_async(name, bytes(body.args), at)
    return json_response(await while_connected(request, asking))


@router.get("/stream", **documented_stream({"answer": QueryAnswer}))
async def query_stream(request: Request) -> Response:
    """Watch a query: an `answer` event at once, and another whenever the value changes.

    A failure ends the stream with a `problem` event.

    There is nothing to resume: a new stream starts with the current answer.
    """
    backend, name = backend_of(request), request.path_params["name"]
    given = query_string.parse(request.scope["query_string"])
    args = query_string.arguments(backend.defined().query(name), given)
    return EventStream(answer_events(backend.answers_async(name, args)))
