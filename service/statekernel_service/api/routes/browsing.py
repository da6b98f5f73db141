"""The routes that show a state of any size, or two compared, a page at a time."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Annotated, get_args

import msgspec
from fastapi import APIRouter, Depends, Query
from msgspec import Meta
from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import Response

from statekernel import RevisionPruned
from statekernel.backends.requests import position
from statekernel.core.cursor import Position
from statekernel.core.journal.changes import MAX_LIMIT, PageQuery
from statekernel.core.journal.journal import Revision
from statekernel_client import wire
from statekernel_service.api.openapi import documented
from statekernel_service.api.requests import backend_of, no_query, read_arguments, while_connected
from statekernel_service.api.responses import json_response
from statekernel_service.catalog.catalog import ServedBackend
from statekernel_service.workbench.difference import Difference, Kind, differences
from statekernel_service.workbench.outline import ClippedChange, OutlineNode, clipped, outline_of

router = APIRouter(prefix="/v1/states/{state}/{instance}", tags=["read"])

_MOST_POINTERS = 50
_COMMIT_BYTES, _DIFF_BYTES = 100_000, 500_000
# Each read may load a whole state, and a dragged slider asks for many and then gives them up.
_THREADS = ThreadPoolExecutor(2, "statekernel-browsing")


async def _in_turn(request: Request, read: Callable[[], Response]) -> Response:
    return await while_connected(request, asyncio.wrap_future(_THREADS.submit(read)))


class OutlineRequest(msgspec.Struct, forbid_unknown_fields=True):
    """`pages` maps the pointer of each large value to open to an offset. `reveal` is a pointer."""

    revision: wire.At | None = None
    pages: Annotated[dict[str, Annotated[int, Meta(ge=0)]], Meta(max_length=_MOST_POINTERS)] = {}
    reveal: str = ""


class Outline(msgspec.Struct):
    """`change` is the commit that made the revision, if it is kept. What it wrote is revealed."""

    revision: int
    cursor: str
    outline: OutlineNode
    change: ClippedChange | None


@router.post(
    "/outline", dependencies=[Depends(no_query)], **documented(Outline, body=OutlineRequest)
)
async def outline(request: Request) -> Response:
    """A revision with its small values whole and its large ones by the page. This only reads.

    A state of up to 100 kB comes whole. A large string has its first 200 characters, or 200,000 if
    `pages` names it.
    """
    backend, body = await read_arguments(request, OutlineRequest)

    def outlined(revision: Revision) -> Response:
        change = _change_at(backend, revision)
        written = [op["path"] for op in change.patch[:_MOST_POINTERS]] if change else []
        node = outline_of(revision.document, body.pages, [body.reveal, *written])
        return json_response(Outline(revision.number, revision.cursor, node, change))

    at = position(body.revision, "revision")
    return await _in_turn(request, lambda: backend.use_revision(at, outlined))


def _change_at(backend: ServedBackend, revision: Revision) -> ClippedChange | None:
    with suppress(RevisionPruned):
        query = PageQuery(Position(max(0, revision.number - 1)), 1, parsed=False)
        for change in backend.changes(query).changes:
            if change.cursor == revision.cursor:
                return clipped(change, _COMMIT_BYTES)
    return None


class DiffQuery(BaseModel, extra="forbid"):
    start: str = Field("0", alias="from", description="A revision or a cursor.")
    to: str | None = Field(None, description="A revision or a cursor; by default the head.")
    offset: int = Field(0, ge=0)
    limit: int = Field(100, ge=1, le=MAX_LIMIT)


class DiffPage(msgspec.Struct):
    """A page stops early at about 500 kB. `counts` are of all the pages."""

    start: int = msgspec.field(name="from")
    to: int
    counts: dict[Kind, int]
    differences: list[Difference]


@router.get("/diff", **documented(DiffPage))
async def diff(request: Request, query: Annotated[DiffQuery, Query()]) -> Response:
    """What differs between any two revisions, with the values at both.

    JSON is compared as bytes, and lists are aligned first. An added or removed object or array of
    more than 100 kB is listed member by member.
    """
    return await _in_turn(request, lambda: _diff(backend_of(request), query))


def _diff(backend: ServedBackend, query: DiffQuery) -> Response:
    old, new = backend.read(position(query.start, "from")), backend.read(position(query.to, "to"))
    page, room = DiffPage(old.number, new.number, dict.fromkeys(get_args(Kind), 0), []), _DIFF_BYTES
    for index, found in enumerate(differences(old.document, new.document)):
        page.counts[found.kind] += 1
        if query.offset <= index < query.offset + query.limit and room > 0:
            page.differences.append(found)
            room -= len(found.before or b"") + len(found.after or b"")
    return json_response(page)
