"""MCP over HTTP on a worker's own engines. Each request is judged by its own token."""

import asyncio

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.requests import Request
from starlette.types import ASGIApp

from statekernel import Budgets
from statekernel.core.reduce import SPELLING_ALLOWANCE
from statekernel_service.catalog import Catalog
from statekernel_service.mcp.endpoint import SEAT
from statekernel_service.mcp.seat import Seat
from statekernel_service.mcp.server import Context, create_server
from statekernel_service.mcp.stores import LocalStores
from statekernel_service.mcp.tools import Tools


async def run(catalog: Catalog, started: asyncio.Future[ASGIApp]) -> None:
    """Give `started` the application, and keep its sessions until cancelled."""
    definitions = list(catalog.definitions.values())
    largest = max(Budgets().event_bytes, *(each.budgets.event_bytes for each in definitions))
    # The SDK's own checks of Host and Origin stay off, as `Guard` has made them.
    manager = StreamableHTTPSessionManager(
        create_server(Tools(definitions, LocalStores(catalog)), _seat_of),
        max_request_body_size=SPELLING_ALLOWANCE * largest,
    )
    async with manager.run():
        started.set_result(manager.handle_request)
        await asyncio.Event().wait()


def _seat_of(context: Context) -> Seat:
    assert isinstance(context.request, Request)
    seat: Seat = context.request.scope[SEAT]
    return seat
