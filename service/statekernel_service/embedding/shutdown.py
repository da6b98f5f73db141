"""Stops the embedded workers with their program.

ASGI has no notice that a server has begun to stop. uvicorn sends the lifespan's only after every
response has ended, which a stream never does, so importing this wraps its `Server.shutdown`.
"""

import asyncio
import signal
import threading
from collections.abc import Callable
from functools import wraps
from typing import Any

from uvicorn import Server

from statekernel.clock import Deadline
from statekernel_service.embedding import relay
from statekernel_service.worker.core import PARTING_SECONDS

_LOOK_SECONDS = 0.05
_closers: list[Callable[[], None]] = []
_shutdown = Server.shutdown


def close_at_exit(close: Callable[[], None]) -> None:
    _closers.append(close)


def _close_all() -> None:
    while _closers:
        _closers.pop()()


@wraps(_shutdown)
async def _shutdown_with_streams(server: Server, *arguments: Any, **options: Any) -> None:
    ending = asyncio.create_task(_end_requests(server))
    try:
        await _shutdown(server, *arguments, **options)
    finally:
        ending.cancel()
    if signal.SIGTERM in server._captured_signals:  # It raises that again, so no exit handler runs.
        await asyncio.to_thread(_close_all)


async def _end_requests(server: Server) -> None:
    """Only ours: the program's own requests are left to its server."""
    while any(listener.is_serving() for listener in server.servers):
        await asyncio.sleep(_LOOK_SECONDS)
    loop, parting = asyncio.get_running_loop(), Deadline(PARTING_SECONDS)
    while True:
        for request in relay.in_flight.copy():
            if request.loop is loop:
                request.hang_up()
        if not parting.remaining():  # A caller that has stopped reading would hold it for ever.
            for connection in list(server.server_state.connections):
                if relay.MARK in (getattr(connection, "scope", None) or ()):
                    connection.transport.abort()
        await asyncio.sleep(_LOOK_SECONDS)


Server.shutdown = _shutdown_with_streams  # type: ignore[method-assign, assignment]
# Not `atexit`, which comes after the thread pools that a worker uses have been shut down.
threading._register_atexit(_close_all)  # type: ignore[attr-defined]
