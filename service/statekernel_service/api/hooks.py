"""Hook handlers over HTTP: off the event loop, on the worker's engines, with the caller's rights.

A handler's failure is answered with status 200, as its `on_error` says: a host would take any
other status for leave to go ahead.
"""

import asyncio
import logging
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from functools import partial
from time import monotonic
from typing import Any

import msgspec
from fastapi import APIRouter
from starlette.requests import Request
from starlette.responses import Response

from statekernel import Definition, Forbidden, InvalidInput, StateError, Unavailable, UnknownState
from statekernel.backend import Consumers, Payloads, Upkeep
from statekernel.core.names import OWNER, Address, address_of, check_name
from statekernel.core.payload_ref import PayloadRef
from statekernel.core.pending import Preview
from statekernel.core.writes import Outcome, Write
from statekernel.engine.instance import Instance
from statekernel.engine.payloads import LocalPayloads
from statekernel.handle import Handle
from statekernel.hooks.delivery import Delivery, describe
from statekernel.hooks.stores import open_configured
from statekernel_service.api.consumers import CallersConsumers
from statekernel_service.api.openapi import documented
from statekernel_service.api.requests import caller_of, catalog_of, header, metrics_of
from statekernel_service.api.responses import json_response
from statekernel_service.callers import Caller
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
    delivery = Delivery(monotonic(), with_worker=True, environment={})
    delivery.assign(handler)
    opener = partial(_open, request)
    try:
        async with asyncio.timeout(delivery.time_left()):
            async for chunk in request.stream():
                delivery.receive(chunk)
            outcome = await _on_thread(lambda: delivery.answer(handler, delivery.read(), opener))
    except TimeoutError:
        outcome = delivery.overdue()
    if not isinstance(outcome, BaseException):
        return json_response(outcome)
    code = outcome.code if isinstance(outcome, StateError) else "handler-failure"
    report(logging.WARNING, "hook_failed", describe(outcome), handler=name, code=code)
    return json_response(delivery.refusal(outcome), {ERROR_HEADER: code})


async def _on_thread(call: Callable[[], Answer]) -> Answer | BaseException:
    """A hung handler cannot be stopped. In a pool, it would hold up others and the exit."""
    if not _threads.acquire(blocking=False):
        return Unavailable(f"{_MOST_THREADS} hook calls are running or hung")
    done: Future[Answer | BaseException] = Future()
    done.set_running_or_notify_cancel()

    def run() -> None:
        try:
            done.set_result(call())
        except BaseException as error:
            done.set_result(error)
        finally:
            _threads.release()

    threading.Thread(target=run, name="statekernel-hook", daemon=True).start()
    return await asyncio.wrap_future(done)


def _open(request: Request, definition: Definition[Any, Any], instance: str) -> Handle[Any, Any]:
    if definition.lifetime == "request":
        return open_configured(definition, instance)
    address = address_of(definition.name, instance)
    return Handle(definition, address, partial(_Lent, request), catalog_of(request))


class _CallersPayloads(LocalPayloads):
    def __init__(self, instance: Instance, caller: Caller) -> None:
        super().__init__(instance)
        self._caller = caller

    def put(self, pieces: Iterable[bytes]) -> PayloadRef:
        self._caller.check_write(self._address.state)
        return super().put(pieces)


class _Lent(Instance):
    """One of the worker's instances, as far as the request's caller may use it."""

    def __init__(self, request: Request, address: Address) -> None:
        self._caller = caller_of(request)
        self._caller.check_read(address.state)
        served = catalog_of(request).instance(address.state, address.instance)
        super().__init__(served.engine, address, served.definition)
        self._meter = metrics_of(request).meters[address.state]

    def write(self, write: Write) -> list[Outcome]:
        self._caller.check_write(self.address.state)
        write.actor = self._caller.role
        with self._meter.measuring() as outcomes:
            outcomes += super().write(write)
        return outcomes

    def preview(self, write: Write) -> Preview:
        self._caller.check_write(self.address.state)
        write.actor = self._caller.role
        return super().preview(write)

    def consumers(self) -> Consumers:
        return CallersConsumers(self, self._caller)

    def payloads(self) -> Payloads:
        return _CallersPayloads(self, self._caller)

    def upkeep(self) -> Upkeep:
        self._check_owner()
        return super().upkeep()

    def close(self) -> None:
        """The engine is the worker's, and stays open."""

    def _check_owner(self) -> None:
        if self._caller.role != OWNER:
            raise Forbidden("only the owner's token may maintain a state")
