"""Connections to one server. Every failure leaves here typed, and none repeats a command's data.

Each new connection looks at the server afresh, since it may have restarted with other settings.
"""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from redis import Connection, SSLConnection, exceptions
from redis.backoff import NoBackoff
from redis.retry import Retry

from statekernel.drivers.redis import scripts, server_checks
from statekernel.drivers.redis.scripts import Script
from statekernel.drivers.redis.url import Url
from statekernel.errors import Corrupt, StateError, StoreClosed, Unavailable

FORMAT = 1
Argument = bytes | str | int
_MOST_IDLE = 32
_DENIED_IN_SCRIPT = re.compile("ACL failure|user executing the script")
_FAILURES = (exceptions.RedisError, OSError)


class ReplyLost(Unavailable):
    """The command was sent, and may have run."""


class _Demoted(Unavailable):
    """The server has become a replica, and so refused the command."""


class Server:
    def __init__(self, url: Url) -> None:
        self.url = url
        self.why_not_durable: str | None = None
        self._idle: list[Connection] = []
        self._process = os.getpid()
        self._closed = False
        self._idle.append(self._connect())

    def run(self, script: Script, *arguments: Argument) -> Any:
        """Run a script that is harmless to repeat."""
        return self.call(script, arguments)

    def call(self, what: Script | str, arguments: Sequence[Argument], blocks: float = 0) -> Any:
        """Send again, on a new connection, if the first one turns out to be dead."""
        try:
            return self.call_once(what, arguments, blocks)
        except ReplyLost:
            try:
                return self.call_once(what, arguments, blocks)
            except ReplyLost as lost:
                raise Unavailable(lost.message) from None

    def call_once(
        self, what: Script | str, arguments: Sequence[Argument], blocks: float = 0
    ) -> Any:
        try:
            return self._send(what, arguments, blocks)
        except _Demoted:
            self._disconnect_idle()  # Only a new connection can reach the new primary.
        try:
            return self._send(what, arguments, blocks)
        except _Demoted as refusal:
            raise Unavailable(refusal.message) from None

    def _send(self, what: Script | str, arguments: Sequence[Argument], blocks: float) -> Any:
        connection, in_step = self._take(), False
        try:
            reply = self._exchange(connection, what, arguments, blocks)
            in_step = True
        except (exceptions.ResponseError, exceptions.BusyLoadingError) as error:
            if _is_from_a_replica(error):
                raise _Demoted(self._refusal(error).message) from None
            # At LOADING, redis-py has hung up, and would connect again to an unexamined server.
            in_step = not isinstance(error, exceptions.BusyLoadingError)
            raise self._refusal(error) from None
        except _FAILURES:
            self._disconnect_idle()  # What ended this one has most likely ended them all.
            raise ReplyLost(
                f"{self.url.location} hung up, or gave no answer in {self.url.timeout:g} s; "
                "check the server and try again"
            ) from None
        finally:
            if in_step and len(self._idle) < _MOST_IDLE:
                self._idle.append(connection)
            else:
                _disconnect(connection)
            if self._closed:
                self._disconnect_idle()
        return reply

    def is_live(self) -> bool:
        """Whether the next command has a connection, on which the server has not hung up."""
        if not self._idle or self._process != os.getpid():
            return False
        connection = self._take()
        try:
            is_live = not connection.can_read()
        except _FAILURES:
            is_live = False
        if is_live:
            self._idle.append(connection)
        else:
            _disconnect(connection)
        return is_live

    def await_entry(self, stream: Argument, after: bytes, seconds: float) -> bytes | None:
        """The id of the stream's last entry, once there is one after `after`."""
        milliseconds = max(1, int(seconds * 1000))  # 0 would mean for ever.
        found = self.call("XREAD", ("BLOCK", milliseconds, "STREAMS", stream, after), seconds)
        return found[0][1][-1][0] if found else None

    def close(self) -> None:
        self._closed = True
        self._disconnect_idle()

    def _exchange(
        self,
        connection: Connection,
        what: Script | str,
        arguments: Sequence[Argument],
        blocks: float = 0,
    ) -> Any:
        if isinstance(what, Script):
            arguments = (0, self.url.prefix, *arguments)
            try:
                return self._exchange(connection, "EVALSHA", (what.sha, *arguments))
            except exceptions.NoScriptError:
                return self._exchange(connection, "EVAL", (what.source, *arguments))
        packed = [_packed((what, *arguments))]
        connection.send_packed_command(packed, check_health=False)  # type: ignore[no-untyped-call]
        if blocks:
            return connection.read_response(timeout=self.url.timeout + blocks)
        return connection.read_response()

    def _take(self) -> Connection:
        if self._closed:
            raise StoreClosed(f"the store at {self.url.location} is closed")
        if self._process != os.getpid():
            self._disconnect_idle()  # In a child, redis-py closes its copy and no more.
            self._process = os.getpid()
        try:
            return self._idle.pop()
        except IndexError:
            return self._connect()

    def _disconnect_idle(self) -> None:
        with suppress(IndexError):
            while True:
                _disconnect(self._idle.pop())

    def _connect(self) -> Connection:
        url = self.url
        connection: Connection = (SSLConnection if url.tls else Connection)(
            **url.connection,
            socket_timeout=url.timeout,
            socket_connect_timeout=url.timeout,
            retry=Retry(NoBackoff(), 0),
            protocol=2,
            driver_info=None,
        )
        try:
            connection.connect()  # type: ignore[no-untyped-call]
            self._examine(connection)
        except BaseException as error:
            _disconnect(connection)
            if isinstance(error, _FAILURES):
                raise self._refusal(error) from None
            raise
        return connection

    def _examine(self, connection: Connection) -> None:
        info, config, location = {}, {}, self.url.location
        with suppress(exceptions.ResponseError):
            lines = self._exchange(connection, "INFO", ()).decode(errors="replace").splitlines()
            info = dict(line.split(":", 1) for line in lines if ":" in line)
        server_checks.check_kind(self.url, info)
        with suppress(exceptions.ResponseError):
            told = self._exchange(connection, "CONFIG", ("GET", *server_checks.DURABLE_SETTINGS))
            config = {k.decode(): v.decode() for k, v in zip(told[::2], told[1::2], strict=True)}
        reason = server_checks.why_not_durable(self.url, info, config)
        if self.why_not_durable is None:
            self.why_not_durable = reason
        elif reason and not self.why_not_durable:
            raise Unavailable(f"{location} is no longer durable: {reason}")
        # Read first, as a server that cannot write to its disk refuses any script that may write.
        stored = self._exchange(connection, "GET", (f"{self.url.prefix}format",))
        if (stored or self._exchange(connection, scripts.OPEN, (FORMAT,))) != b"%d" % FORMAT:
            raise Unavailable(
                f"{location} is not in storage format {FORMAT}, the one that this statekernel "
                "reads; upgrade statekernel, or choose another prefix"
            )

    def _refusal(self, error: Exception) -> StateError:
        location, text = self.url.location, str(error)
        if "WRONGTYPE" in text:
            return Corrupt(f"{location}: another program has overwritten a key under the prefix")
        if isinstance(error, exceptions.AuthenticationError) or "AUTH" in text:
            problem = "refused the login; check the user name and password in the URL"
        elif isinstance(error, exceptions.OutOfMemoryError):
            problem = "is out of memory; raise its maxmemory, or prune or delete instances"
        elif isinstance(error, exceptions.BusyLoadingError) or text.startswith("BUSY"):
            problem = "is loading its data or running a long script; try again"
        elif _is_from_a_replica(error):
            problem = "is a replica; give the address of the primary"
        elif isinstance(error, exceptions.NoPermissionError) or _DENIED_IN_SCRIPT.search(text):
            problem = f"denies this user a command or a key; grant +@all ~{self.url.prefix}*"
        elif isinstance(error, exceptions.ClusterError | exceptions.AskError) or "cluster" in text:
            problem = "is a Redis Cluster node, and Cluster is not supported; use a single primary"
        elif text.startswith("MISCONF"):
            problem = "cannot write to its disk; see the server's log"
        elif "DB index" in text:
            problem = "does not exist; check the database number in the URL"
        elif isinstance(error, exceptions.ResponseError):
            # The rest of the server's text may quote arguments.
            problem = f"refused a command: {text.partition(chr(39))[0][:120]}"
        else:
            problem = (
                f"cannot be reached ({type(error).__name__}); check that the server is running, "
                "and the URL's host, port and TLS settings"
            )
        return Unavailable(f"{location} {problem}")


def _is_from_a_replica(error: Exception) -> bool:
    ended_a_wait = str(error).startswith("UNBLOCKED")
    return ended_a_wait or isinstance(error, exceptions.ReadOnlyError | exceptions.MasterDownError)


def _packed(arguments: Sequence[Argument]) -> bytes:
    """Several times quicker than redis-py's own, and it goes out in one piece."""
    pieces = [b"*%d\r\n" % len(arguments)]
    for each in arguments:
        data = each if isinstance(each, bytes) else str(each).encode()
        pieces.append(b"$%d\r\n%b\r\n" % (len(data), data))
    return b"".join(pieces)


def _disconnect(connection: Connection) -> None:
    connection.disconnect()  # type: ignore[no-untyped-call]
