"""The limits on a connection, which uvicorn leaves open: bytes of headers, time, and their number.

They hold before any token is looked at. Time is counted by one periodic check of all connections,
so a request sets no timer, and a caller is not blamed for a time in which the loop was blocked.

At the limit on their number, a new connection replaces the oldest that has shown no credential. TCP
reports a reader's progress in steps, of about 128 KB on loopback, so a reader of less than about 5
KB a second may count as stalled. Trailers and pipelined requests are counted in blocks, so they may
reach 64 KiB before they are refused.

A connection is closed when it passes one of these:

    The request line and headers   32 KiB and 200 headers, sent within 10 s
    A body                         no pause over 30 s, and about 100 bytes a second or more
    Time between requests          75 s
    A reader that accepts nothing  30 s, or 5 minutes for an export, a payload or a file
    Pipelined requests             128
    Open connections               16,384, or fewer if the system allows few open files
"""

import asyncio
import fcntl
import socket
import struct
import sys
import termios
from http import HTTPStatus
from typing import Any, Literal

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from statekernel import BudgetExceeded, DeadlineExceeded, InvalidInput, StateError, Unavailable
from statekernel.core.document import raw
from statekernel_client import wire

HEAD_BYTES, MOST_HEADERS, MOST_PIPELINED = 32 << 10, 200, 128
HEAD_SECONDS, STALLED_SECONDS, KEEP_ALIVE_SECONDS, CHECK_SECONDS = 10.0, 30.0, 75, 1.0
BODY_BYTES_A_SECOND = 100
MOST_CONNECTIONS = 16384
STALLED_SCOPE_KEY = "statekernel.stalled_seconds"
"""Where a response says that its reader may pause for longer than `STALLED_SECONDS`."""

_CALLER = "statekernel.caller"
_OWN_DESCRIPTORS = 64
_SO_NWRITE = 0x1024  # From macOS's <sys/socket.h>; Python has no name for it.
# Closing a socket that has unread input resets it, and the caller may lose the refusal.
_LINGER_CHECKS, _LINGER_BYTES, _MOST_LINGERING = 2, 1 << 20, 16


class Connections:
    """Those of one worker. A quarter of its descriptors is left for the files of requests."""

    def __init__(self, descriptors: int) -> None:
        self.most = max(4, min(MOST_CONNECTIONS, (descriptors - _OWN_DESCRIPTORS) * 3 // 4))
        self.open: set[Connection] = set()
        self.lingering: set[Connection] = set()
        self.strangers: dict[Connection, None] = {}
        """Those that may not have shown a credential yet, oldest first."""

    def admit(self, connection: "Connection") -> None:
        self.open.add(connection)
        self.strangers[connection] = None
        if len(self.open) > self.most:
            message = f"the worker has {self.most} connections, which is its limit; try again"
            # The new one is the last stranger, so it is refused if no other can be.
            next(each for each in self.strangers if each.expendable).refuse(Unavailable(message))

    def forget(self, connection: "Connection") -> None:
        self.open.discard(connection)
        self.lingering.discard(connection)
        self.strangers.pop(connection, None)

    async def check_forever(self) -> None:
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            for connection in [*self.lingering, *self.open]:
                connection.check()


class _Output:
    """The transport of one answer. A head that promises a body goes out in one write with it.

    Two writes would cost two system calls, and wake the caller twice.
    """

    __slots__ = ("_transport", "_answer", "_head")

    def __init__(self, answer: RequestResponseCycle) -> None:
        self._transport, self._head = answer.transport, b""
        self._answer = None if answer.scope["method"] == "HEAD" else answer
        """None once there is no head to hold."""

    def write(self, data: bytes) -> None:
        if self._head:
            self._transport.writelines((self._head, data))
            self._head = b""
        elif self._answer and self._answer.expected_content_length:
            self._answer, self._head = None, data
        else:
            self._transport.write(data)

    def close(self) -> None:
        if self._head and not self.is_closing():
            self.write(b"")
        self._transport.close()

    def is_closing(self) -> bool:
        return self._transport.is_closing()


class Connection(HttpToolsProtocol):
    def __init__(self, others: Connections, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._others = others
        self._awaited: Literal["request", "head", "body", "close"] = "head"
        self._running: RequestResponseCycle | None = None
        """The request that is being answered, or was last. `cycle` is the last to have arrived."""
        self._room = HEAD_BYTES
        self._waited = self._stalled = 0.0
        self._unsent = self._queued = 0
        self._excess: StateError | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._others.admit(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._others.forget(self)
        self._end_request()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        # The parser keeps an unfinished line, so it is given no more than there is room for.
        start = 0
        while start < len(data) and self._awaited != "close":
            piece = data[start : start + self._room]
            start += len(piece)
            self._room -= len(piece)
            super().data_received(piece)
            if self._awaited in ("head", "body") and len(self.headers or ()) > MOST_HEADERS:
                self.refuse(_too_many_headers(), 431)
            elif not self._room:
                self.refuse(_too_large("header_bytes", HEAD_BYTES, "bytes of headers"), 431)
        if start < len(data):
            self._room -= len(data) - start
            if self._room < 0:
                self.transport.abort()

    def on_message_begin(self) -> None:
        if self._awaited == "request":
            self._awaited, self._waited = "head", 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        if len(self.headers) > MOST_HEADERS:
            self._excess = _too_many_headers()
        elif len(self.pipeline) >= MOST_PIPELINED:
            self._excess = _too_large("pipelined", MOST_PIPELINED, "requests before it")
        if self._excess:
            raise self._excess  # It stops the parser, and uvicorn calls `send_400_response`.
        super().on_headers_complete()
        self._awaited, self._room, self._waited = "body", HEAD_BYTES, 0
        self.headers = []  # Or trailers would be added to the request's headers.

    def on_body(self, body: bytes) -> None:
        self._room = HEAD_BYTES
        if self._waited and not self.cycle.response_complete:
            self._waited = max(0, self._waited - len(body) / BODY_BYTES_A_SECOND)
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._awaited, self._room, self._waited = "request", HEAD_BYTES, 0
        super().on_message_complete()

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._running, cycle.transport = cycle, _Output(cycle)  # type: ignore[assignment]
        super()._start_asgi_task(cycle, app)

    def on_response_complete(self) -> None:
        """Unlike uvicorn's, this sets no timer: `check` closes an idle connection."""
        self._note_credential()
        if not self.transport.is_closing():
            self.flow.resume_reading()
            if self.pipeline:
                self._start_asgi_task(*self.pipeline.pop())

    def _note_credential(self) -> None:
        if self._running and _CALLER in self._running.scope:
            self._others.strangers.pop(self, None)

    def resume_writing(self) -> None:
        self._stalled = 0
        super().resume_writing()

    def send_400_response(self, msg: str) -> None:
        if self._excess:
            self.refuse(self._excess, 431)
        else:
            self.refuse(InvalidInput("the request is not valid HTTP/1.1"))

    @property
    def expendable(self) -> bool:
        """A request that has no answer yet may be about to show its credential."""
        running = self._running
        if running is None:
            return True
        return _CALLER not in running.scope and (running.response_started or self.flow.write_paused)

    def check(self) -> None:
        self._note_credential()
        unsent, before = self.transport.get_write_buffer_size(), self._unsent
        queued = _queued_bytes(self.transport) if unsent else 0
        is_stalled = 0 < before <= unsent and queued == self._queued
        self._unsent, self._queued = unsent, queued
        self._stalled = self._stalled + CHECK_SECONDS if is_stalled else 0
        scope: Any = self._running.scope if self._running else {}
        if self._stalled >= scope.get(STALLED_SCOPE_KEY, STALLED_SECONDS):
            self.transport.abort()  # `close` would wait for the reader.
        elif not unsent and (allowed := self._time_allowed()):
            self._waited += CHECK_SECONDS
            if self._waited <= allowed:
                return
            if self._awaited in ("request", "close"):
                self.transport.close()
            else:
                message = f"the request's {self._awaited} did not arrive within {allowed:g} s"
                self.refuse(DeadlineExceeded(f"{message}; send it again, without pauses"), 408)

    def _time_allowed(self) -> float | None:
        """For what the caller owes. None while it is the caller who waits."""
        if self._awaited == "close":
            return _LINGER_CHECKS * CHECK_SECONDS
        running = self._running
        if running is None or running.response_complete:
            return KEEP_ALIVE_SECONDS if self._awaited == "request" else HEAD_SECONDS
        held_back = self.flow.read_paused or running.waiting_for_100_continue
        return STALLED_SECONDS if running.more_body and not held_back else None

    def refuse(self, error: StateError, status: int | None = None) -> None:
        """End the connection, with a problem unless that would be taken for another answer."""
        running, others = self._running, self._others
        if self._awaited == "body":
            answerable = running is self.cycle and not self.cycle.response_started
        else:
            answerable = self._awaited == "head" and (not running or running.response_complete)
        self._end_request()
        others.forget(self)
        self._awaited, self._room, self._waited = "close", _LINGER_BYTES, 0
        if not answerable or self.transport.is_closing() or self.flow.write_paused:
            self.transport.abort()
            return
        self.transport.write(_answer(error, HTTPStatus(status or error.status)))
        others.lingering.add(self)
        # A write to a caller that has left closes the transport.
        if len(others.lingering) > _MOST_LINGERING or self.transport.is_closing():
            self.transport.close()
        else:
            self.transport.write_eof()
            self.flow.resume_reading()

    def _end_request(self) -> None:
        if self._running and not self._running.response_complete:
            self._running.disconnected = True
            self._running.waiting_for_100_continue = False
            self._running.message_event.set()


def _queued_bytes(transport: asyncio.Transport) -> int:
    """What the system holds for the reader, which may read megabytes before we can write again."""
    if (ours := transport.get_extra_info("socket")) is None:
        return 0
    try:
        if sys.platform == "darwin":
            return int(ours.getsockopt(socket.SOL_SOCKET, _SO_NWRITE))
        return int(struct.unpack("i", fcntl.ioctl(ours.fileno(), termios.TIOCOUTQ, bytes(4)))[0])
    except (OSError, ValueError):
        return 0


def _too_many_headers() -> BudgetExceeded:
    return _too_large("headers", MOST_HEADERS, "headers")


def _too_large(budget: str, limit: int, what: str) -> BudgetExceeded:
    message = f"the request has more than {limit} {what}; send fewer"
    return BudgetExceeded(message, budget=budget, limit=limit)


def _answer(error: StateError, status: HTTPStatus) -> bytes:
    problem = wire.Problem.of(error)
    problem.status = status.value
    body = raw.encode(problem)
    head = (
        f"HTTP/1.1 {status.value} {status.phrase}\r\ncontent-type: {wire.PROBLEM}\r\n"
        f"content-length: {len(body)}\r\nconnection: close\r\n\r\n"
    )
    return head.encode() + body
