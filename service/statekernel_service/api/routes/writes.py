"""The routes that run the reducer."""

from collections.abc import Awaitable
from functools import partial
from typing import TypeVar

import msgspec
from fastapi import APIRouter
from starlette.requests import Request
from starlette.responses import Response

from statekernel import Budgets, InvalidInput
from statekernel.backends.requests import At, events_write, reset_write
from statekernel.core.document.raw import NULL
from statekernel.core.events import SPELLING_ALLOWANCE
from statekernel.core.work.pending import Preview
from statekernel.core.writes import Write
from statekernel_client import wire
from statekernel_service.api import preconditions
from statekernel_service.api.openapi import documented
from statekernel_service.api.requests import backend_of, header, read_body
from statekernel_service.api.responses import json_response
from statekernel_service.catalog.catalog import ServedBackend

B = TypeVar("B")

router = APIRouter(prefix="/v1/states/{state}/{instance}", tags=["write"])

_DISPATCH = msgspec.json.Decoder(wire.DispatchRequest)
_BATCH = msgspec.json.Decoder(wire.BatchRequest)
_PREVIEW = msgspec.json.Decoder(wire.PreviewRequest)
_RESET = msgspec.json.Decoder(wire.ResetRequest)


@router.post("/dispatch", **documented(wire.Receipt, body=wire.DispatchRequest))
async def dispatch(request: Request) -> Response:
    """Run the reducer on one event and commit what it leaves.

    The body may be about 6 times the `event_bytes` budget, as budgets measure compact JSON. Writes
    that arrive together share one transaction and one sync.
    """
    backend = backend_of(request)
    budgets = backend.defined().budgets
    body = await read_event_body(request, budgets, _DISPATCH)
    events, terms = [(body.event, bytes(body.payload))], _terms(request, body)
    write = events_write(budgets, events, *terms, body.with_state)
    return json_response((await commit(request, backend, write))[0])


@router.post("/batch", **documented(wire.Receipts, body=wire.BatchRequest))
async def batch(request: Request) -> Response:
    """Commit several events, all or none.

    The body may be 4 times the `state_bytes` budget.
    """
    backend = backend_of(request)
    budgets = backend.defined().budgets
    body = await read_body(request, _BATCH, budgets, "state_bytes", _large_body(budgets))
    events = [(event.event, bytes(event.payload)) for event in body.events]
    write = events_write(budgets, events, *_terms(request, body))
    return json_response(wire.Receipts(await commit(request, backend, write)))


@router.post("/reset", **documented(wire.Receipt, body=wire.ResetRequest))
async def reset(request: Request) -> Response:
    """Commit a new revision that holds the initial state, or the one given.

    Pending effects and timers are dropped. The body may be 4 times the `state_bytes` budget.
    """
    backend = backend_of(request)
    budgets = backend.defined().budgets
    body = await read_body(request, _RESET, budgets, "state_bytes", _large_body(budgets))
    state = None if body.state == NULL else bytes(body.state)
    write = reset_write(budgets, state, *_terms(request, body))
    return json_response((await commit(request, backend, write))[0])


@router.post("/preview", **documented(Preview, body=wire.PreviewRequest))
async def preview(request: Request) -> Response:
    """What one event would do. To commit it, dispatch it with `cursor` as `expected_revision`.

    Nothing is committed or kept, and timers that are due do not fire.
    """
    backend = backend_of(request)
    budgets = backend.defined().budgets
    body = await read_event_body(request, budgets, _PREVIEW)
    events = [(body.event, bytes(body.payload))]
    write = events_write(budgets, events, timeout=body.timeout, by=body.by)
    return json_response(await backend.call(backend.preview, write))


def read_event_body(
    request: Request, budgets: Budgets, decoder: "msgspec.json.Decoder[B]"
) -> Awaitable[B]:
    """A body that holds one event, or one value of an event's size."""
    limit = SPELLING_ALLOWANCE * budgets.replayable("event_bytes")
    return read_body(request, decoder, budgets, "event_bytes", limit)


def _large_body(budgets: Budgets) -> int:
    return 4 * max(budgets.replayable("state_bytes"), budgets.event_bytes)


def _terms(
    request: Request, body: wire.Request
) -> tuple[str | None, At | None, float | None, str | None]:
    return key_of(request, body.key), body.expected_revision, body.timeout, body.by


def key_of(request: Request, in_body: str | None) -> str | None:
    in_header = header(request, b"idempotency-key")
    if in_header is None:
        return in_body
    key = in_header.decode(errors="surrogateescape")  # The kernel refuses what is not UTF-8.
    if len(key) > 2 and key[0] == key[-1] == '"':
        key = key[1:-1]  # The header's specification writes the key as a quoted string.
    if in_body is not None and in_body != key:
        raise InvalidInput("the Idempotency-Key header and the body's key differ; send one of them")
    return key


async def commit(request: Request, backend: ServedBackend, write: Write) -> list[wire.Receipt]:
    """If `If-Match` holds, in a group with other writes."""
    attempt = partial(backend.write_async, write, request.is_disconnected)
    outcomes = await preconditions.if_match(request.scope, write, attempt)
    return [*map(wire.Receipt.of, outcomes)]
