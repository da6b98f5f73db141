"""Carries one request from the program's event loop to the worker's, and its answer back.

The worker sees the path without its prefix. It reads and sends one message at a time, so a slow
caller holds no queue. However the worker's part ends, the caller gets a whole answer if it can.
"""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextvars import Context, copy_context
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from statekernel import OutcomeUnknown, Unavailable
from statekernel_client import wire
from statekernel_service.api.responses import problem_response
from statekernel_service.auth.policy import Caller

R = TypeVar("R")

MARK = "statekernel.relayed"
"""In the program's scope of each request that came here."""
in_flight: set["Relay"] = set()


def _inner_scope(scope: Scope) -> Scope:
    """It has nothing of the program's routing, and no peer, which may be a proxy."""
    path, prefix = scope["path"], scope.get("root_path", "").rstrip("/")
    # `FastAPI(root_path=)` names a proxy's part of the prefix, which the path then lacks.
    own = prefix.removeprefix(scope.get("app_root_path", "").rstrip("/"))
    within = next((each for each in (prefix, own) if path.startswith(f"{each}/")), "")
    return {
        **{name: scope[name] for name in ("type", "method", "query_string")},
        "headers": list(scope["headers"]),
        "path": path.removeprefix(within),
        "raw_path": scope.get("raw_path") or b"",
        "statekernel.prefix": quote(prefix),
    }


class Relay:
    """Made on the program's loop."""

    def __init__(
        self,
        scope: Scope,
        receive: Receive,
        send: Send,
        authorize: Callable[[], Coroutine[Any, Any, Caller]] | None,
    ) -> None:
        scope[MARK] = True
        self._scope, self._receive, self._send = _inner_scope(scope), receive, send
        if authorize is not None:
            self._scope["statekernel.authorize"] = lambda: self._in_program(authorize())
        self.loop, self._context = asyncio.get_running_loop(), copy_context()
        self._hung_up = self.loop.create_future()
        self._next: asyncio.Future[Message] | None = None
        self._has_body = self._started = self._streaming = False

    # On the program's loop.

    def start(self, app: ASGIApp, loop: asyncio.AbstractEventLoop) -> Future[None]:
        # In an empty context, as the program's request scope must not pin what the worker reads.
        return Context().run(asyncio.run_coroutine_threadsafe, self._run(app), loop)

    async def finish(self, handling: Future[None]) -> None:
        in_flight.add(self)
        handled = asyncio.wrap_future(handling)
        try:
            await asyncio.wait([handled])
        finally:
            in_flight.remove(self)
            handled.cancel()
        if not handled.cancelled():
            handled.result()
        if self._streaming:
            await self._send({"type": "http.response.body"})
        elif not self._started:
            kind = Unavailable if self._scope["method"] == "GET" else OutcomeUnknown
            answer = problem_response(kind("the worker is stopping"))
            await answer(self._scope, self._receive, self._send)

    def hang_up(self) -> None:
        """Tell the worker that the caller has left, which ends a stream or a wait."""
        if not self._hung_up.done():
            self._hung_up.set_result(None)

    async def _read(self) -> Message:
        if not self._has_body:
            message = await self._receive()
            self._has_body = not message.get("more_body")
            return message
        departed = asyncio.ensure_future(self._receive())
        try:
            await asyncio.wait([departed, self._hung_up], return_when=asyncio.FIRST_COMPLETED)
        finally:
            departed.cancel()
        return {"type": "http.disconnect"}

    async def _write(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            media_type = dict(message.get("headers", ())).get(b"content-type", b"")
            self._started, self._streaming = True, media_type.startswith(wire.EVENTS.encode())
        elif not message.get("more_body"):
            self._streaming = False
        await self._send(message)

    # On the worker's loop.

    async def _run(self, app: ASGIApp) -> None:
        try:
            await app(self._scope, self._pull, lambda each: self._in_program(self._write(each)))
        finally:
            if self._next is not None:
                self._next.cancel()

    async def _pull(self) -> Message:
        """A read that is given up, as by `is_disconnected`, leaves its message for the next."""
        reading = self._next = self._next or self._in_program(self._read())
        message = await asyncio.shield(reading)
        if message["type"] != "http.disconnect":
            self._next = None
        return message

    def _in_program(self, call: Coroutine[Any, Any, R]) -> asyncio.Future[R]:
        submit = partial(asyncio.run_coroutine_threadsafe, call, self.loop)
        return asyncio.wrap_future(self._context.run(submit))
