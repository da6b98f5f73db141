"""Putting, getting and deleting payloads. A slow peer holds no turn, reader or thread."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Depends, Query
from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import Response

from statekernel import InvalidInput, Unavailable
from statekernel.core.journal.blobs import CHUNK_BYTES, check_size, verified
from statekernel.core.journal.payload_ref import PayloadRef
from statekernel_client.wire import BYTES, Deleted
from statekernel_service.api.download import INERT, Download
from statekernel_service.api.openapi import documented, documented_text
from statekernel_service.api.requests import backend_of, catalog_of, header, no_query
from statekernel_service.api.responses import json_response

router = APIRouter(prefix="/v1/states/{state}/{instance}/payloads", tags=["payloads"])


class PayloadQuery(BaseModel, extra="forbid"):
    offset: int = Field(0, ge=0, description="Leave out this many bytes, to resume a download.")


class PutQuery(BaseModel, extra="forbid"):
    locator: str | None = Field(None, description="Put a removed payload back under its locator.")


@router.post("", **documented(PayloadRef, body=BYTES))
async def put_payload(request: Request, query: Annotated[PutQuery, Query()]) -> Response:
    """Store the body, of any type and at most 256 MiB. The answer goes into events as it is."""
    upload = backend_of(request).upload(query.locator)
    check_size(int(header(request, b"content-length") or 0))
    if header(request, b"content-encoding") not in (None, b"identity"):
        raise InvalidInput("a payload is stored as it is sent; send it with no Content-Encoding")
    received, size = bytearray(), 0
    try:
        async for piece in request.stream():
            check_size(size := size + len(piece))
            if catalog_of(request).stopping:
                raise Unavailable("the worker is stopping; put the payload again")
            received += piece
            if len(received) >= CHUNK_BYTES or not piece:  # The stream ends with an empty piece.
                await asyncio.to_thread(upload.add, bytes(received))
                received.clear()
        return json_response(await asyncio.to_thread(upload.finish))
    except Exception:
        await asyncio.to_thread(upload.abandon)
        raise


@router.get("/{locator}", **documented_text(BYTES))
async def get_payload(request: Request, query: Annotated[PayloadQuery, Query()]) -> Response:
    """The bytes. At damage the body stops short, and asking from that offset gives the problem."""
    backend, ref = backend_of(request), await _describe(request)
    if query.offset > ref.size:
        raise InvalidInput(f"the offset is beyond the payload's {ref.size} bytes")
    chunks = backend.payload_chunks(ref.locator, query.offset)
    if not query.offset:
        chunks = verified(backend.address, ref, chunks, backend.describe_payload)
    headers = {"content-length": str(ref.size - query.offset), "etag": f'"{ref.sha256}"'}
    return Download(chunks, INERT | headers)


@router.get("/{locator}/info", dependencies=[Depends(no_query)], **documented(PayloadRef))
async def describe_payload(request: Request) -> Response:
    """The reference that this locator belongs to."""
    return json_response(await _describe(request))


@router.delete("/{locator}", dependencies=[Depends(no_query)], **documented(Deleted))
async def delete_payload(request: Request) -> Response:
    """Remove the bytes now. References to them stay in the history."""
    delete = backend_of(request).delete_payload
    return json_response(Deleted(await asyncio.to_thread(delete, request.path_params["locator"])))


async def _describe(request: Request) -> PayloadRef:
    describe = backend_of(request).describe_payload
    return await asyncio.to_thread(describe, request.path_params["locator"])
