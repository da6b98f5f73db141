"""Tools and resources on the SDK's server, for either transport and either protocol generation."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import mcp_types as types
import msgspec
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ResourceUpdated
from mcp.shared.exceptions import MCPError

from statekernel import (
    Definition,
    OutcomeUnknown,
    StateError,
    Unavailable,
    UnknownState,
    __version__,
)
from statekernel.backends.base import Backend
from statekernel.core.cursor import parse_position
from statekernel.core.document import raw
from statekernel.core.journal.changes import PageQuery
from statekernel.errors import origin_of
from statekernel_client import wire
from statekernel_service.logs import report
from statekernel_service.mcp import excerpts
from statekernel_service.mcp.arguments import Read
from statekernel_service.mcp.excerpts import Json
from statekernel_service.mcp.handshake import SERVER_NAME
from statekernel_service.mcp.scope import ClientScope
from statekernel_service.mcp.tools import Tools

BackendOf = Callable[[], Awaitable[Backend]]

_WAIT_SECONDS = 5  # A wait on a worker that has since moved must run out before we look again.
_GATHER_SECONDS, _RETRY_SECONDS = 0.05, 0.5
Context = ServerRequestContext[Any, Any]

_PREFIX = "statekernel://states/"
_JSON = "application/json"


async def follow(
    backend_of: BackendOf, announce: Callable[[], Awaitable[None]]
) -> asyncio.Task[None]:
    """Once this returns, each commit is followed by an `announce`; a burst may share one."""
    return asyncio.create_task(_follow(backend_of, announce, await _head(backend_of)))


async def _head(backend_of: BackendOf) -> str:
    backend = await backend_of()
    return (await backend.changes_async(PageQuery(None, 1))).cursor


async def _follow(
    backend_of: BackendOf, announce: Callable[[], Awaitable[None]], seen: str
) -> None:
    while True:
        # A cursor is refused after a delete or a restart, and then the head has changed too.
        with suppress(StateError):
            backend = await backend_of()
            await backend.changes_async(PageQuery(parse_position(seen, "cursor"), 1), _WAIT_SECONDS)
        await asyncio.sleep(_GATHER_SECONDS)
        try:
            if seen != (seen := await _head(backend_of)):
                await announce()
        except StateError:
            await asyncio.sleep(_RETRY_SECONDS)


def create_server(
    tools: Tools, client_of: Callable[[Context], ClientScope], instructions: str
) -> Server[Any]:
    handlers = _Handlers(tools, client_of)
    server: Server[Any] = Server(
        SERVER_NAME,
        version=__version__,
        instructions=instructions,
        get_tool_input_schema=lambda _: None,  # No argument is mirrored in a header.
        on_list_tools=handlers.list_tools,
        on_call_tool=handlers.call_tool,
        on_list_resources=handlers.list_resources,
        on_list_resource_templates=handlers.list_templates,
        on_read_resource=handlers.read_resource,
        on_subscribe_resource=handlers.subscribe,
        on_unsubscribe_resource=handlers.unsubscribe,
        on_subscriptions_listen=handlers.listen,
    )
    server.middleware.clear()  # Its spans would go to wherever the environment points them.
    return server


class _Handlers:
    def __init__(self, tools: Tools, client_of: Callable[[Context], ClientScope]) -> None:
        self._tools, self._client_of = tools, client_of

    async def list_tools(self, context: Context, _: object) -> types.ListToolsResult:
        with _as_protocol_error():
            listed = await self._tools.listed(self._client_of(context))
        return types.ListToolsResult(tools=[types.Tool.model_validate(tool) for tool in listed])

    async def call_tool(
        self, context: Context, call: types.CallToolRequestParams
    ) -> types.CallToolResult:
        """A refusal is a result, not a protocol error, so that the model sees it."""
        try:
            with _typed_faults(OutcomeUnknown if self._tools.writes(call.name) else Unavailable):
                client = self._client_of(context)
                if introduced := context.session.client_params:
                    client = msgspec.structs.replace(client, name=introduced.client_info.name)
                result = await self._tools.call(client, call.name, call.arguments or {})
            failed = False
        except StateError as error:
            result, failed = _problem(error), True
        if notice := self._tools.stores.take_notice():
            result = {"notice": notice, **result}
        encoded = raw.encode(result)
        return types.CallToolResult(
            content=[types.TextContent(text=encoded.decode())],
            structured_content=raw.parse(encoded),
            is_error=failed,
        )

    async def list_resources(self, context: Context, _: object) -> types.ListResourcesResult:
        with _as_protocol_error():
            client = self._client_of(context)
            caller = await self._tools.stores.narrowed(client.caller)
            resources = [
                types.Resource(name=name, uri=f"{_PREFIX}{client.address(each)}", mime_type=_JSON)
                for name, each in self._tools.definitions.items()
                if caller.may_read(name)
            ]
        return types.ListResourcesResult(resources=resources)

    async def list_templates(
        self, context: Context, _: object
    ) -> types.ListResourceTemplatesResult:
        """A client that is held to one instance has all its resources in the list."""
        uri = _PREFIX + "{state}/{instance}"
        template = types.ResourceTemplate(name="instance", uri_template=uri, mime_type=_JSON)
        roams = self._client_of(context).roams
        return types.ListResourceTemplatesResult(resource_templates=[template] if roams else [])

    async def read_resource(
        self, context: Context, wanted: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        with _as_protocol_error():
            definition, instance = self._named_by(wanted.uri)
            client = self._client_of(context)
            text = raw.encode(await self._tools.read(client, definition, Read(instance=instance)))
        contents = types.TextResourceContents(uri=wanted.uri, mime_type=_JSON, text=text.decode())
        return types.ReadResourceResult(contents=[contents])

    async def listen(
        self, context: Context, wanted: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        bus = InMemorySubscriptionBus()
        with ExitStack() as stack:
            with _as_protocol_error():
                for uri in set(wanted.notifications.resource_subscriptions or ()):
                    announce = partial(bus.publish, ResourceUpdated(uri))
                    task = await follow(self._backend_of(context, uri), announce)
                    stack.callback(task.cancel)
            return await ListenHandler(bus)(context, wanted)

    async def subscribe(
        self, context: Context, wanted: types.SubscribeRequestParams
    ) -> types.EmptyResult:
        """For the protocol before 2026-07-28, where a subscription outlives its request."""
        announce = partial(context.session.send_resource_updated, wanted.uri)
        with _as_protocol_error():
            task = await follow(self._backend_of(context, wanted.uri), announce)
        _subscriptions(context).replace(wanted.uri, task.cancel)
        return types.EmptyResult()

    async def unsubscribe(
        self, context: Context, wanted: types.UnsubscribeRequestParams
    ) -> types.EmptyResult:
        _subscriptions(context).end(wanted.uri)
        return types.EmptyResult()

    def _backend_of(self, context: Context, uri: str) -> BackendOf:
        client = self._client_of(context)
        return partial(self._tools.stores.open, client.caller, client.address(*self._named_by(uri)))

    def _named_by(self, uri: str) -> tuple[Definition[Any, Any], str]:
        state, _, instance = uri.removeprefix(_PREFIX).partition("/")
        if not uri.startswith(_PREFIX) or state not in self._tools.definitions:
            raise UnknownState(f"no such resource; one looks like {_PREFIX}STATE/INSTANCE")
        return self._tools.definitions[state], instance


class _Subscriptions:
    """Those of one connection."""

    def __init__(self) -> None:
        self._cancels: dict[str, Callable[[], object]] = {}

    def replace(self, uri: str, cancel: Callable[[], object]) -> None:
        self.end(uri)
        self._cancels[uri] = cancel

    def end(self, uri: str) -> None:
        if uri in self._cancels:
            self._cancels.pop(uri)()

    def end_all(self) -> None:
        for uri in list(self._cancels):
            self.end(uri)


def _subscriptions(context: Context) -> _Subscriptions:
    connection = context.session._connection  # The SDK has no public way to learn that it closed.
    if __name__ not in connection.state:
        connection.state[__name__] = _Subscriptions()
        connection.exit_stack.callback(connection.state[__name__].end_all)
    held: _Subscriptions = connection.state[__name__]
    return held


def _problem(error: StateError) -> Json:
    members = msgspec.to_builtins(wire.Problem.of(error))
    wanted = ("code", "detail", *error.details)
    return {name: excerpts.clipped(members[name]) for name in wanted}


@contextmanager
def _typed_faults(kind: type[StateError]) -> Iterator[None]:
    """An exception's own message can quote a value, so only its origin is passed on."""
    try:
        yield
    except StateError:
        raise
    except Exception as fault:
        report(logging.ERROR, "request_failed", f"an MCP request failed: {origin_of(fault)}")
        raise kind(f"the server failed with {origin_of(fault)}") from None


@contextmanager
def _as_protocol_error() -> Iterator[None]:
    try:
        with _typed_faults(Unavailable):
            yield
    except StateError as error:
        number = types.INVALID_PARAMS if error.status < 500 else types.INTERNAL_ERROR
        raise MCPError(number, f"{error.code}: {error.message}", _problem(error)) from None
