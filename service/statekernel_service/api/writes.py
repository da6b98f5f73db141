"""The routes that commit."""

from time import perf_counter

import msgspec
from fastapi import APIRouter, Depends
from starlette.requests import Request
from starlette.responses import Response

from statekernel import Budgets, InvalidInput, StateError
from statekernel.clock import Deadline
from statekernel.core.cursor import parse_position
from statekernel.core.events import SPELLING_ALLOWANCE
from statekernel.core.raw import NULL
from statekernel.core.writes import Write
from statekernel.engine.instance import Instance
from statekernel_client import wire
from statekernel_service.api.openapi import documented
from statekernel_service.api.requests import (
    caller_of,
    header,
    instance_of,
    metrics_of,
    owner_only,
    read_body,
)
from statekernel_service.api.responses import json_response

router = APIRouter(prefix="/v1/states/{state}/{instance}", tags=["write"])

_DISPATCH = msgspec.json.Decoder(wire.DispatchRequest)
_BATCH = msgspec.json.Decoder(wire.BatchRequest)
_RESET = msgspec.json.Decoder(wire.ResetRequest)


@router.post("/dispatch", **documented(wire.Receipt, body=wire.DispatchRequest))
async def dispatch(request: Request) -> Response:
    """Run the reducer on one event and commit what it leaves."""
    instance = instance_of(request)
    budgets = instance.defined().budgets
    limit = SPELLING_ALLOWANCE * budgets.replayable("event_bytes")
    body = await read_body(request, _DISPATCH, budgets, "event_bytes", limit)
    write = _write(request, instance, body)
    write.events, write.with_state = [(body.event, bytes(body.payload))], body.with_state
    return json_response((await _commit(request, instance, write))[0])


@router.post("/batch", **documented(wire.Receipts, body=wire.BatchRequest))
async def batch(request: Request) -> Response:
    """Commit several events, all or none."""
    instance = instance_of(request)
    budgets = instance.defined().budgets
    body = await read_body(request, _BATCH, budgets, "state_bytes", _large_body(budgets))
    write = _write(request, instance, body)
    write.events = [(event.event, bytes(event.payload)) for event in body.events]
    return json_response(wire.Receipts(await _commit(request, instance, write)))


@router.post(
    "/reset", dependencies=[Depends(owner_only)], **documented(wire.Receipt, body=wire.ResetRequest)
)
async def reset(request: Request) -> Response:
    """Commit a new revision that holds the initial state, or the one given."""
    instance = instance_of(request)
    budgets = instance.defined().budgets
    body = await read_body(request, _RESET, budgets, "state_bytes", _large_body(budgets))
    write = _write(request, instance, body)
    write.kind, write.state = "reset", None if body.state == NULL else bytes(body.state)
    return json_response((await _commit(request, instance, write))[0])


def _large_body(budgets: Budgets) -> int:
    return 4 * max(budgets.replayable("state_bytes"), budgets.event_bytes)


def _write(request: Request, instance: Instance, body: wire.Request) -> Write:
    seconds = instance.defined().budgets.seconds if body.timeout is None else body.timeout
    write = Write("events", Deadline(seconds), actor=caller_of(request).role)
    write.key = _key(header(request, b"idempotency-key"), body.key)
    if body.expected_revision is not None:
        write.expected = parse_position(body.expected_revision, "expected_revision")
    return write


def _key(in_header: bytes | None, in_body: str | None) -> str | None:
    if in_header is None:
        return in_body
    key = in_header.decode(errors="surrogateescape")  # The kernel refuses what is not UTF-8.
    if len(key) > 2 and key[0] == key[-1] == '"':
        key = key[1:-1]  # The header's specification writes the key as a quoted string.
    if in_body is not None and in_body != key:
        raise InvalidInput("the Idempotency-Key header and the body's key differ; send one of them")
    return key


async def _commit(request: Request, instance: Instance, write: Write) -> list[wire.Receipt]:
    meter, started = metrics_of(request).meters[instance.address.state], perf_counter()
    try:
        outcomes = await instance.write_async(write, request.is_disconnected)
    except StateError as error:
        meter.count(error.code, perf_counter() - started)
        raise
    meter.answered(outcomes, perf_counter() - started)
    return [wire.Receipt.of(outcome) for outcome in outcomes]
