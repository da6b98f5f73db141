"""The owner's export and import routes, in bounded memory and off the event loop.

An import is spooled to disk first, so a slow sender never holds the turn to write.
"""

import asyncio
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Annotated

import msgspec
from fastapi import APIRouter, Depends, Query
from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import Response

from statekernel import BudgetExceeded, InvalidInput, StateError, Unavailable
from statekernel.core import archive, raw
from statekernel.core.names import check_name
from statekernel.core.reports import Copied
from statekernel.engine.engine import Engine
from statekernel.engine.transfer import import_lines
from statekernel_client import wire
from statekernel_service.api.download import Download
from statekernel_service.api.openapi import documented, documented_text
from statekernel_service.api.requests import (
    catalog_of,
    header,
    instance_of,
    no_query,
    owner_only,
)
from statekernel_service.api.responses import json_response
from statekernel_service.catalog import Catalog

router = APIRouter(tags=["upkeep"], dependencies=[Depends(owner_only)])

LARGEST_IMPORT = 16 << 30


class ImportQuery(BaseModel, extra="forbid"):
    instance: str | None = Field(None, description="A new name for the instance in the export.")
    replace: bool = Field(False, description="Drop an instance that exists with another head.")


@router.get(
    "/v1/states/{state}/{instance}/export",
    dependencies=[Depends(no_query)],
    **documented_text(wire.LINES),
)
async def export(request: Request) -> Response:
    """The instance as JSON Lines. It is whole only if its last line is the `end` line."""
    chunks = instance_of(request).upkeep().export()
    return Download(chunks, {"content-type": wire.LINES}, _problem_line)


def _problem_line(error: StateError) -> bytes:
    return raw.encode(wire.ProblemLine(wire.Problem.of(error))) + b"\n"


@router.post("/v1/import", **documented(wire.Imported, body=wire.LINES))
async def import_instances(request: Request, query: Annotated[ImportQuery, Query()]) -> Response:
    """Store every instance in an export, or none. The worker must serve their states."""
    if query.instance is not None:
        check_name(query.instance, "instance")
    _check_size(int(header(request, b"content-length") or 0))
    try:
        with tempfile.TemporaryFile(prefix="statekernel-import-") as spool:
            async for chunk in request.stream():
                _check_size(spool.tell() + len(chunk))
                await asyncio.to_thread(spool.write, chunk)
            copied = await asyncio.to_thread(_import, catalog_of(request), spool, query)
    except OSError as error:
        raise Unavailable(
            f"the worker cannot hold the export in its temporary folder ({error.strerror}); "
            "nothing was imported. Make room there, or start it with another TMPDIR"
        ) from None
    return json_response(wire.Imported(copied))


def _check_size(size: int) -> None:
    if size > LARGEST_IMPORT:
        raise BudgetExceeded(
            f"a worker imports at most {LARGEST_IMPORT} bytes; import this straight into the store",
            budget="import_bytes",
            limit=LARGEST_IMPORT,
        )


def _import(catalog: Catalog, spool: IO[bytes], query: ImportQuery) -> list[Copied]:
    engine = _engine_for(catalog, _lines(catalog, spool))
    lines = _lines(catalog, spool)
    return import_lines(engine, lines, instance=query.instance, replace=query.replace)


def _lines(catalog: Catalog, spool: IO[bytes]) -> Iterator[bytes]:
    spool.seek(0)
    while line := spool.readline(archive.LONGEST_LINE + 1):
        if catalog.stopping:
            raise Unavailable("the worker is stopping; nothing was imported")
        yield line


def _engine_for(catalog: Catalog, lines: Iterator[bytes]) -> Engine:
    states = set()
    for text in lines:
        if b'"start"' in text or b"\\u" in text:  # No other line can be a `start` line.
            # The import itself reports a faulty line, with its number.
            with suppress(InvalidInput, RecursionError, msgspec.DecodeError):
                if isinstance(line := archive.read_line(text), archive.Start):
                    states.add(line.state)
    engines = {catalog.engine(state) for state in sorted(states)}
    if len(engines) > 1:
        raise InvalidInput(
            "the export holds states that this worker keeps in different storage, so nothing was "
            "imported; import them one by one"
        )
    for engine in engines or catalog.engines.values():
        return engine
    raise InvalidInput("this worker keeps no state; nothing was imported")
