"""Hook handlers over HTTP: off the event loop, on the worker's engines, with the caller's rights.

A handler's failure is answered with status 200, as its `on_error` says: a host would take any
other status for leave to go ahead.
"""

import asyncio
import logging
import threading
from collections.abc import Callable
from typing import Any

import msgspec
from fastapi import APIRouter
from starlette.requests import Request
from starlette.responses import Response

from statekernel import Definition, Forbidden, InvalidInput, StateError, Unavailable, UnknownState
from statekernel.backends.base import Backend, rights_in_force
from statekernel.backends.local_database import SharedDatabase
from statekernel.clock import hook_time
from statekernel.core.names import OWNER, Address, address_of, check_name
from statekernel.handle import Handle, Wrap
from statekernel.hooks.delivery import Delivery, describe
from statekernel.hooks.stores import open_configured
from statekernel.threads import run_on_daemon
from statekernel_service.api.openapi import documented
from statekernel_service.api.requests import caller_of, catalog_of, header
from statekernel_service.api.responses import json_response
from statekernel_service.auth.backend import AuthorizedBackend
from statekernel_service.auth.policy import Caller
from statekernel_service.catalog.catalog import Catalog
from statekernel_service.logs import report

router = APIRouter(tags=["hooks"])

ERROR_HEADER = "statekernel-hook-error"
_MOST_THREADS = 256
_threads = threading.BoundedSemaphore(_MOST_THREADS)

Answer = dict[str, Any]


class HookInput(msgspec.Struct):
    """The JSON that a coding agent gives a hook, unchanged. Other members reach the handler too."""

    hook_event_name: str
    session_id: str = ""
    cwd: str = ""
    tool_name: str = ""
    tool_input: dict[str, Any] = {}
    tool_use_id: str = ""


class HookOutput(msgspec.Struct, rename="camel"):
    """The reply in the calling host's format. These are Claude Code's members."""

    hook_specific_output: dict[str, Any] = {}
    decision: str = ""
    reason: str = ""
    system_message: str = ""


@router.post("/v1/hooks/{name}", **documented(HookOutput, body=HookInput))
async def run_hook(request: Request) -> Response:
    """Run a hook handler.

    If it fails, the answer follows its `on_error` and has a `Statekernel-Hook-Error` header.
    """
    name = check_name(request.path_params["name"], "hook handler")
    if (handler := catalog_of(request).handlers.get(name)) is None:
        raise UnknownState(f"this worker has no hook handler named {name}")
    media_type = (header(request, b"content-type") or b"").partition(b";")[0]
    if media_type.strip().lower() != b"application/json":
        raise InvalidInput("send a hook's input with the header `Content-Type: application/json`")
    delivery = Delivery(hook_time(), with_worker=True, environment={})
    delivery.assign(handler)
    call = _CallersRights(caller_of(request), catalog_of(request))

    def answer() -> Answer:
        rights_in_force.set(call)  # The thread, and so its context, ends with the call.
        return delivery.answer(handler, delivery.read(), call.open)

    try:
        async with asyncio.timeout(delivery.time_left()):
            async for chunk in request.stream():
                delivery.receive(chunk)
        running = _on_thread(answer)
        while not running.done() and (left := delivery.time_left()) > 0:
            await asyncio.wait([running], timeout=left)  # A migration gives it more time.
        outcome = running.result() if running.done() else delivery.overdue()
    except TimeoutError:
        outcome = delivery.overdue()
    if not isinstance(outcome, BaseException):
        return json_response(outcome)
    code = outcome.code if isinstance(outcome, StateError) else "handler-failure"
    reason = describe(outcome)
    return failure_response(name, code, reason, delivery.refusal(reason))


class _CallersRights:
    """What one call's handler reaches: any store or folder, with its caller's rights only."""

    def __init__(self, caller: Caller, catalog: Catalog) -> None:
        self._caller, self._catalog = caller, catalog
        self._loop = asyncio.get_running_loop()

    def open(self, definition: Definition[Any, Any], instance: str, wrap: Wrap) -> Handle[Any, Any]:
        """Behind `hook.open`. Like any handle, it calls `authorize` for each use."""
        if definition.lifetime == "request":
            return open_configured(definition, instance, wrap)
        address, catalog = address_of(definition.name, instance), self._catalog
        engine = catalog.engine(definition.name, self._caller)
        database = SharedDatabase(engine, catalog.definitions[definition.name], self._loop)
        return Handle(definition, address, lambda: database, catalog, wrap)

    def authorize(self, backend: Backend, address: Address, *, is_worker: bool) -> Backend:
        self.check_state(address.state, is_worker=is_worker)
        meter = None if is_worker else self._catalog.meters.get(address.state)
        return AuthorizedBackend(backend, address, self._caller, meter)

    def check_state(self, state: str, *, is_worker: bool) -> None:
        if is_worker and self._caller.role != OWNER:
            raise Forbidden(
                "a store behind a worker's URL has a token of its own, so only the owner's calls "
                "may use it in a handler; use hook.open"
            )
        self._caller.check_state(state)

    def check_folder(self, app: str, area: str) -> None:
        self._caller.check_folder(app, area, writes=True)


def failure_response(handler: str, code: str, reason: str, answer: Answer) -> Response:
    report(logging.WARNING, "hook_failed", reason, handler=handler, code=code)
    return json_response(answer, {ERROR_HEADER: code})


def _on_thread(call: Callable[[], Answer]) -> asyncio.Future[Answer | BaseException]:
    """A hung handler cannot be stopped. In a pool, it would hold up others and the exit."""

    def run() -> Answer | BaseException:
        try:
            return call()
        except BaseException as error:
            return error
        finally:
            _threads.release()

    if _threads.acquire(blocking=False):
        return asyncio.wrap_future(run_on_daemon(run, "statekernel-hook"))
    refused: asyncio.Future[Answer | BaseException] = asyncio.Future()
    refused.set_result(Unavailable(f"{_MOST_THREADS} hook calls are running or hung"))
    return refused
