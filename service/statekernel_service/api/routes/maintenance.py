"""The owner's routes that maintain, export and import. Each runs on a thread, as it may take long.

An import is spooled to disk first, so a slow sender never holds the turn to write.
"""

import asyncio
import tempfile
from collections.abc import Iterator
from typing import IO, Annotated

from fastapi import APIRouter, Depends, Query
from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import Response

from statekernel import BudgetExceeded, InvalidInput, OutcomeUnknown, StateError, Unavailable
from statekernel.backends.requests import position
from statekernel.core.document import raw
from statekernel.core.journal.reports import Copied, Migrated, Progress, Pruned, Redacted, Verified
from statekernel.core.names import check_by, check_name
from statekernel.core.redaction.secret import Secret
from statekernel.engine.maintenance.transfer import addresses_in, import_lines, lines_of
from statekernel_client import wire
from statekernel_service.api.download import Download
from statekernel_service.api.openapi import documented, documented_text
from statekernel_service.api.requests import (
    backend_of,
    caller_of,
    catalog_of,
    header,
    no_query,
    read_arguments,
)
from statekernel_service.api.responses import json_response
from statekernel_service.auth.policy import Caller
from statekernel_service.catalog.catalog import Catalog, ServedBackend

router = APIRouter(
    prefix="/v1/states/{state}/{instance}",
    tags=["upkeep"],
    dependencies=[Depends(no_query)],
)
transfer_router = APIRouter(
    tags=["upkeep"],
)

LARGEST_IMPORT = 16 << 30


@router.post("/migrate", **documented(Migrated, body=wire.MigrateRequest))
async def migrate(request: Request) -> Response:
    """Commit the migration to the served version, if one is due."""
    backend, body = await read_arguments(request, wire.MigrateRequest)
    by = body.by and check_by(body.by)
    return json_response(await asyncio.to_thread(backend.migrate, dry_run=body.dry_run, by=by))


@router.post("/prune", **documented(Pruned, body=wire.PruneRequest))
async def prune(request: Request) -> Response:
    """Remove what the retention does not keep, the state's idle instances included.

    A stopping worker ends a prune after its current step.
    """
    backend, body = await read_arguments(request, wire.PruneRequest)
    report = await asyncio.to_thread(
        backend.prune,
        None if body.retention is None else body.retention.retention(),
        dry_run=body.dry_run,
        progress=_until_stopping(backend, OutcomeUnknown),
    )
    return json_response(report)


@router.post("/redact", **documented(Redacted, body=wire.RedactRequest))
async def redact(request: Request) -> Response:
    """Replace a text, such as a secret, in all that is stored of the instance."""
    backend, body = await read_arguments(request, wire.RedactRequest)

    def run() -> Redacted:
        secret = Secret(body.text, body.replacement)
        progress = _until_stopping(backend, Unavailable)
        return backend.redact(secret, dry_run=body.dry_run, more=body.more, progress=progress)

    return json_response(await asyncio.to_thread(run))


@router.get("/verify", **documented(Verified))
async def verify(request: Request) -> Response:
    """Check every commit, snapshot and key. A fault is `corrupt`."""
    backend = backend_of(request)
    progress = _until_stopping(backend, Unavailable)
    return json_response(await asyncio.to_thread(backend.verify, progress))


@router.post("/fork", **documented(Copied, body=wire.ForkRequest))
async def fork(request: Request) -> Response:
    """Copy the history and keys up to a revision into a new instance."""
    backend, body = await read_arguments(request, wire.ForkRequest)
    at = position(body.revision, "revision")
    return json_response(await asyncio.to_thread(backend.fork, body.to, at))


@router.delete("", **documented(wire.Deleted))
async def delete(request: Request) -> Response:
    """Remove the instance with its history and keys."""
    backend, _ = await read_arguments(request, wire.NoArguments)
    return json_response(wire.Deleted(await asyncio.to_thread(backend.delete)))


def _until_stopping(backend: ServedBackend, error: type[StateError]) -> Progress:
    """A worker cannot exit before its threads do."""

    def check(done: int, total: int) -> None:
        if backend.stopping:
            raise error(f"the worker began to stop, with {done} of {total} done")

    return check


class ImportQuery(BaseModel, extra="forbid"):
    instance: str | None = Field(None, description="A new name for the instance in the export.")
    replace: bool = Field(False, description="Drop an instance that exists with another head.")


@transfer_router.get(
    "/v1/states/{state}/{instance}/export",
    dependencies=[Depends(no_query)],
    **documented_text(wire.LINES),
)
async def export(request: Request) -> Response:
    """The instance as JSON Lines. It is whole only if its last line is the `end` line.

    A failure after the answer began ends it with a `problem` line.
    """
    chunks = backend_of(request).export()
    return Download(chunks, {"content-type": wire.LINES}, _problem_line)


def _problem_line(error: StateError) -> bytes:
    return raw.encode(wire.ProblemLine(wire.Problem.of(error))) + b"\n"


@transfer_router.post("/v1/import", **documented(wire.Imported, body=wire.LINES))
async def import_instances(request: Request, query: Annotated[ImportQuery, Query()]) -> Response:
    """Store every instance in an export, or none. The worker must serve their states.

    The body is at most 16 GiB. The worker keeps it in TMPDIR until all of it has arrived, and other
    writers wait only while it is stored. Its states must all use one storage.
    """
    if query.instance is not None:
        check_name(query.instance, "instance")
    _check_size(int(header(request, b"content-length") or 0))
    try:
        with tempfile.TemporaryFile(prefix="statekernel-import-") as spool:
            async for chunk in request.stream():
                _check_size(spool.tell() + len(chunk))
                await asyncio.to_thread(spool.write, chunk)
            copied = await asyncio.to_thread(
                _import, catalog_of(request), caller_of(request), spool, query
            )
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


def _import(catalog: Catalog, caller: Caller, spool: IO[bytes], query: ImportQuery) -> list[Copied]:
    states = sorted({address.state for address in addresses_in(_lines(catalog, spool))})
    engine, *others = {catalog.engine(state, caller) for state in states}
    if others:
        raise InvalidInput(
            "the export holds states that this worker keeps in different storage, so nothing was "
            "imported; import them one by one"
        )
    lines = _lines(catalog, spool)
    return import_lines(engine, lines, instance=query.instance, replace=query.replace)


def _lines(catalog: Catalog, spool: IO[bytes]) -> Iterator[bytes]:
    spool.seek(0)
    for line in lines_of(spool):
        if catalog.stopping:
            raise Unavailable("the worker is stopping; nothing was imported")
        yield line
