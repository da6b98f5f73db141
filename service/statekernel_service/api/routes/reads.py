"""The routes that read one instance."""

import asyncio
from typing import Annotated

import msgspec
from fastapi import APIRouter, Query
from msgspec import UNSET, Raw
from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import Response

from statekernel import Info, InvalidInput, Page
from statekernel.backends.base import Part
from statekernel.backends.requests import page_query, position
from statekernel.core.cursor import parse_position
from statekernel.core.document.document import nothing_at
from statekernel.core.journal.changes import MAX_LIMIT, PageQuery
from statekernel.kits.ledger import is_ledger
from statekernel.kits.ledger.events import Kind
from statekernel.kits.ledger.listing import MOST_PER_PAGE, Filter, LinePage, read_page
from statekernel_client import wire
from statekernel_service.api import preconditions
from statekernel_service.api.openapi import documented
from statekernel_service.api.requests import backend_of, header, while_connected
from statekernel_service.api.responses import json_response
from statekernel_service.catalog.catalog import ServedBackend
from statekernel_service.workbench.outline import clipped

router = APIRouter(prefix="/v1/states/{state}/{instance}", tags=["read"])


class ReadQuery(BaseModel, extra="forbid"):
    revision: str | None = Field(None, description="A revision or a cursor; by default the head.")
    pointer: str = Field("", description="An RFC 6901 pointer to the part of the state wanted.")
    optional: bool = Field(False, description="If nothing is there, answer without `state`.")


class ChangesQuery(BaseModel, extra="forbid"):
    after: str | None = Field(None, description="A revision, a cursor or `head`; by default 0.")
    before: str | None = Field(None, description="A revision or a cursor to stop short of.")
    limit: int = Field(100, ge=1, le=MAX_LIMIT)
    newest_first: bool = False
    path: str | None = Field(
        None, description="Only commits that changed something at, under or above this pointer."
    )
    clip: int | None = Field(
        None, ge=0, description="Leave out longer payloads and patches, as in a ClippedChange."
    )
    wait: float = Field(
        0, ge=0, le=wire.LONGEST_WAIT, description="Seconds to wait if the page would be empty."
    )


@router.get("", **documented(wire.Excerpt))
async def read(request: Request, query: Annotated[ReadQuery, Query()]) -> Response:
    """The state as it was committed. Its cursor is the ETag, for `If-Match` and `If-None-Match`."""
    backend = backend_of(request)
    at, pointer = position(query.revision, "revision"), query.pointer
    found = await (
        backend.call(backend.part, at, pointer) if pointer else backend.call(backend.read, at)
    )
    number, cursor = (
        (found.at.revision, str(found.at))
        if isinstance(found, Part)
        else (found.number, found.cursor)
    )
    preconditions.check_read(request.scope, number, cursor)
    headers = {"etag": f'"{cursor}"', "cache-control": "private, no-cache"}
    held = header(request, b"if-none-match") or b""
    if held == b"*" or headers["etag"].encode() in held:
        return Response(status_code=304, headers=headers)
    state = found.json if isinstance(found, Part) else found.document.find(pointer)
    if state is None and not query.optional:
        raise nothing_at(pointer)
    shown = UNSET if state is None else Raw(state)
    return json_response(wire.Excerpt(number, found.version, cursor, shown), headers)


@router.get("/changes", **documented(Page))
async def changes(request: Request, query: Annotated[ChangesQuery, Query()]) -> Response:
    """A page of history."""
    backend = backend_of(request)
    page = page_query(
        None if query.after == "head" else query.after,
        query.before,
        query.limit,
        query.newest_first,
        query.path,
    )
    if query.after == "head":
        page = msgspec.structs.replace(page, after=None)
    if query.clip is None:
        answer = backend.changes_async(page, query.wait)
    else:
        answer = _clipped_page(backend, page, query.wait, query.clip)
    return json_response(await (while_connected(request, answer) if query.wait else answer))


async def _clipped_page(backend: ServedBackend, query: PageQuery, wait: float, clip: int) -> Page:
    query = msgspec.structs.replace(query, parsed=False)
    # A commit may be as large as the state, and checking it would stall the loop.
    read = backend.changes_async(query, wait) if wait else asyncio.to_thread(backend.changes, query)
    page = await read
    return Page([clipped(each, clip) for each in page.changes], page.head, page.cursor)


@router.get("/info", **documented(Info))
async def info(request: Request) -> Response:
    """Where the instance lives, and how it stands."""
    backend = backend_of(request)
    return json_response(await backend.call(backend.info))


class LinesQuery(BaseModel, extra="forbid"):
    stage: str | None = None
    item: str | None = None
    kind: list[Kind] = Field([], description="Repeat it for several kinds; by default all.")
    since: str | None = Field(None, description="The earliest `ts`, as a time with its zone.")
    after: str | None = Field(None, description="The `cursor` of the page before.")
    limit: int = Field(100, ge=1, le=MOST_PER_PAGE)


@router.get("/ledger", **documented(LinePage))
async def ledger_lines(request: Request, query: Annotated[LinesQuery, Query()]) -> Response:
    """A page of a ledger's lines, oldest first. Page on while `more` is true."""
    backend = backend_of(request)
    if not is_ledger(backend.defined()):
        raise InvalidInput(f"{backend.address.state} is not a ledger; /changes lists its history")

    def read(after: int | str, limit: int) -> Page:
        return backend.changes(PageQuery(parse_position(after, "after"), limit))

    wanted = Filter(query.stage, query.item, query.kind or None, query.since)
    page = await backend.call(read_page, read, wanted, query.after, query.limit)
    return json_response(page)
