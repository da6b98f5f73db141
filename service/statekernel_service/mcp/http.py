"""MCP over HTTP on a worker's own engines. Each request is judged by its own token.

A session answers only to the token that opened it, as its subscriptions have that token's rights.
"""

import asyncio
from functools import partial
from hashlib import sha256

from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from statekernel import Budgets
from statekernel.core.events import SPELLING_ALLOWANCE
from statekernel_service.catalog.catalog import Catalog
from statekernel_service.mcp.arguments import readable
from statekernel_service.mcp.endpoint import CLIENT_SCOPE
from statekernel_service.mcp.folders import FolderTools
from statekernel_service.mcp.scope import ClientScope
from statekernel_service.mcp.server import Context, create_server
from statekernel_service.mcp.stores import LocalStores
from statekernel_service.mcp.tools import INSTRUCTIONS, Tools


async def run(catalog: Catalog, started: asyncio.Future[ASGIApp]) -> None:
    """Give `started` the application, and keep its sessions until cancelled."""
    definitions = list(catalog.definitions.values())
    largest = max(Budgets().event_bytes, *(each.budgets.event_bytes for each in definitions))
    limit = SPELLING_ALLOWANCE * largest
    folders = FolderTools(catalog.definitions)
    effects = [handler for each in catalog.effects.values() for handler in each.values()]
    tools = Tools(definitions, LocalStores(catalog), folders, effects)
    # Every token gets the same instructions, so they name no state.
    server = create_server(tools, _client_of, INSTRUCTIONS)
    # The SDK's own checks of Host and Origin stay off, as `AuthMiddleware` has made them.
    manager = StreamableHTTPSessionManager(server, max_request_body_size=limit)

    async def handle(scope: Scope, receive: Receive, send: Send) -> None:
        scope["user"] = _holder(scope)
        await manager.handle_request(scope, partial(_receive_readable, receive, limit), send)

    async with manager.run():
        started.set_result(handle)
        await asyncio.Event().wait()


async def _receive_readable(receive: Receive, limit: int) -> Message:
    """The whole body as one message. One past the limit is left for the SDK to refuse."""
    body = bytearray()
    while (message := await receive())["type"] == "http.request":
        body += message.get("body", b"")
        if len(body) > limit:
            return {**message, "body": bytes(body)}
        if not message.get("more_body"):
            return {**message, "body": readable(bytes(body))}
    return message


def _holder(scope: Scope) -> AuthenticatedUser:
    """What the SDK compares with a session's opener."""
    credential = scope["statekernel.headers"].get(b"authorization", b"")
    if "statekernel.authorize" in scope:  # Whatever that judged by, it gave this role.
        credential = b"%b %b" % (scope["statekernel.caller"].role.encode(), credential)
    digest = sha256(credential).hexdigest()
    return AuthenticatedUser(AccessToken(token="", client_id=digest, scopes=[]))


def _client_of(context: Context) -> ClientScope:
    assert isinstance(context.request, Request)
    client: ClientScope = context.request.scope[CLIENT_SCOPE]
    return client
