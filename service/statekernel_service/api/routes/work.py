"""The routes of effects and timers."""

import asyncio
from contextlib import suppress
from typing import Annotated, TypeVar

import msgspec
from fastapi import APIRouter, Depends, Query
from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import Response

from statekernel import clock
from statekernel.backends.requests import work_write
from statekernel.clock import Deadline
from statekernel.core.journal.changes import MAX_LIMIT
from statekernel.core.work import actions
from statekernel.core.work.pending import Pending
from statekernel_client import wire
from statekernel_service.api.openapi import documented
from statekernel_service.api.requests import backend_of, no_query, while_connected
from statekernel_service.api.responses import json_response
from statekernel_service.api.routes import writes
from statekernel_service.catalog.catalog import ServedBackend

router = APIRouter(prefix="/v1/states/{state}/{instance}/work", tags=["work"])

_NO_QUERY = [Depends(no_query)]
_Wait = Annotated[
    float,
    msgspec.Meta(ge=0, le=wire.LONGEST_WAIT, description="Seconds to wait if no effect is due."),
]


class ClaimRequest(actions.ClaimEffect):
    """Without `names`, an effect of any name."""

    wait: _Wait = 0
    key: wire.Key = None
    timeout: wire.Timeout = None
    by: wire.By = None


class ExtendRequest(actions.ExtendLease):
    key: wire.Key = None
    timeout: wire.Timeout = None
    by: wire.By = None


class ResolveRequest(actions.ResolveEffect):
    """A `result` or an `error`. The lease is the key."""

    timeout: wire.Timeout = None
    by: wire.By = None


class FireRequest(actions.FireTimers):
    key: wire.Key = None
    timeout: wire.Timeout = None
    by: wire.By = None


class ReleaseRequest(actions.ReleaseWork):
    key: wire.Key = None
    timeout: wire.Timeout = None
    by: wire.By = None


class DiscardRequest(actions.DiscardWork):
    key: wire.Key = None
    timeout: wire.Timeout = None
    by: wire.By = None


_Body = (
    ClaimRequest | ExtendRequest | ResolveRequest | FireRequest | ReleaseRequest | DiscardRequest
)
B = TypeVar("B", bound=_Body)


class ClaimReceipt(msgspec.Struct):
    """If no effect was due, it is `skipped` and `reply` is null."""

    revision: int
    cursor: str
    replayed: bool
    skipped: bool
    reply: actions.Claim | None


class PendingQuery(BaseModel, extra="forbid"):
    limit: int = Field(100, ge=1, le=MAX_LIMIT, description="Of effects, and of timers.")


@router.get("", **documented(Pending))
async def pending(request: Request, query: Annotated[PendingQuery, Query()]) -> Response:
    """The effects and timers that have not ended, earliest first. No lease is shown."""
    backend = backend_of(request)
    return json_response(await backend.call(backend.pending, query.limit))


@router.post("/claim", dependencies=_NO_QUERY, **documented(ClaimReceipt, body=ClaimRequest))
async def claim(request: Request) -> Response:
    """Lease the effect that has been due longest.

    A claim that is sent again under its key gives the same lease. Without a key, a claim whose
    answer is lost uses up an attempt, and the effect waits for that lease to end.
    """
    backend, body = await _read(request, ClaimRequest)
    waiting = Deadline(body.wait)
    while (receipt := await _commit(request, backend, body)).skipped and waiting.remaining():
        if not await while_connected(request, _comes_due(backend, body.names, waiting)):
            break
    return json_response(receipt)


@router.post("/extend", dependencies=_NO_QUERY, **documented(wire.Receipt, body=ExtendRequest))
async def extend(request: Request) -> Response:
    """Have a lease end `lease_seconds` from now."""
    return await _act(request, ExtendRequest)


@router.post("/resolve", dependencies=_NO_QUERY, **documented(wire.Receipt, body=ResolveRequest))
async def resolve(request: Request) -> Response:
    """End an attempt. The same outcome again replays, and another one conflicts.

    After an `error` the effect is tried again, if `retry` and its attempts allow. A lease that has
    run out still counts until the effect is claimed again, settled or discarded. After that,
    `extend` and `resolve` are `lease-lost`.
    """
    return await _act(request, ResolveRequest)


@router.post("/fire", dependencies=_NO_QUERY, **documented(wire.Receipt, body=FireRequest))
async def fire(request: Request) -> Response:
    """Commit the timers that are due, as any write would.

    The receipt is `skipped`, and names the head after those commits.
    """
    return await _act(request, FireRequest)


@router.post("/release", dependencies=_NO_QUERY, **documented(wire.Receipt, body=ReleaseRequest))
async def release(request: Request) -> Response:
    """Let held work run, and deliver again what the reducer failed on. `reply` is how many."""
    return await _act(request, ReleaseRequest)


@router.post("/discard", dependencies=_NO_QUERY, **documented(wire.Receipt, body=DiscardRequest))
async def discard(request: Request) -> Response:
    """Remove an effect or a timer. The reducer is not told."""
    return await _act(request, DiscardRequest)


async def _act(request: Request, kind: type[_Body]) -> Response:
    return json_response(await _commit(request, *await _read(request, kind)))


async def _read(request: Request, kind: type[B]) -> tuple[ServedBackend, B]:
    backend = backend_of(request)
    budgets, decoder = backend.defined().budgets, msgspec.json.Decoder(kind)
    return backend, await writes.read_event_body(request, budgets, decoder)


async def _commit(request: Request, backend: ServedBackend, body: _Body) -> wire.Receipt:
    # The action alone is what a key remembers, so a retry may have another timeout or wait.
    bare: actions.Action = msgspec.convert(body, type(body).__mro__[1], from_attributes=True)
    key = None if isinstance(body, ResolveRequest) else writes.key_of(request, body.key)
    write = work_write(backend.defined().budgets, bare, key, body.timeout, body.by)
    return (await writes.commit(request, backend, write))[0]


async def _comes_due(backend: ServedBackend, names: list[str] | None, waiting: Deadline) -> bool:
    """It only reads, so idle runners take no turn from writers."""
    with backend.subscription() as (changed, _):
        while waiting.remaining() and not backend.stopping:
            changed.clear()
            kinds = (await backend.call(backend.read, None)).work_queue.kinds()
            pauses = [
                (due - clock.now()) / 1e6
                for (claimed, name), due in kinds.items()
                if claimed and (names is None or name in names)
            ]
            if pauses and min(pauses) <= 0:
                return True
            with suppress(TimeoutError):
                async with asyncio.timeout(min([waiting.remaining(), *pauses])):
                    await changed.wait()
    return False
