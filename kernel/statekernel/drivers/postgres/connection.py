"""One connection, on which any number of statements make one round trip.

Parameters and rows are in Postgres's binary format, for the few types that the tables use.
"""

import os
import select
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from operator import attrgetter
from struct import Struct
from typing import Any, NamedTuple

import psycopg
from psycopg.conninfo import conninfo_attempts, conninfo_to_dict, make_conninfo
from psycopg.pq import DiagnosticField, ExecStatus, TransactionStatus
from psycopg.pq.abc import PGconn, PGresult

from statekernel.drivers.postgres.failures import (
    Failure,
    Lost,
    ReadOnly,
    Refused,
    Silent,
    cannot_connect,
)
from statekernel.drivers.postgres.url import Settings
from statekernel.drivers.sql import Row

BYTEA, INT8, TEXT = 17, 20, 25
_BOOL, _INT4 = 16, 23
_ARRAY_OF = {BYTEA: 1001, INT8: 1016, TEXT: 1009}
_TYPE_OF = {bytes: BYTEA, int: INT8, str: TEXT, type(None): INT8}
_header, _sized_int, _size = Struct("!5i").pack, Struct("!iq").pack, Struct("!i").pack
_NULL = _size(-1)
_integer = partial(int.from_bytes, signed=True)
_DECODERS: dict[int, Callable[[bytes], Any]] = {
    BYTEA: bytes,
    INT8: _integer,
    _INT4: _integer,
    _BOOL: any,
    TEXT: bytes.decode,
}
Step = tuple[str, Row]

_NOT_WRITABLE = "statekernel_needs_a_writable_server"
# Plain SQL cannot raise an error of its own, so this asks for a setting that does not exist.
WRITABLE = f"""CASE
    WHEN pg_is_in_recovery() OR current_setting('default_transaction_read_only')::bool
    THEN current_setting('{_NOT_WRITABLE}') IS NULL ELSE true END"""
"""True, or its trip raises `ReadOnly`. The first trip of every transaction holds it."""

_BINARY = 1
_LONGEST_POLL = 2**31 - 1
_SYNC, _ERROR = int(ExecStatus.PIPELINE_SYNC), int(ExecStatus.FATAL_ERROR)
_SKIPPED = int(ExecStatus.PIPELINE_ABORTED)


class Array(NamedTuple):
    oid: int
    data: bytes


def array(element: int, items: Sequence[Any]) -> Array:
    """Only an array of integers may hold None."""
    pieces = [_header(1, 0, element, len(items), 1)]
    if element == INT8:
        pieces += [_NULL if item is None else _sized_int(8, item) for item in items]
    else:
        for item in map(str.encode, items) if element == TEXT else items:
            pieces += _size(len(item)), item
    return Array(_ARRAY_OF[element], b"".join(pieces))


def types_of(parameters: Row) -> list[int]:
    return [each.oid if type(each) is Array else _TYPE_OF[type(each)] for each in parameters]


_ENCODERS: dict[type, Callable[[Any], bytes | None]] = {
    bytes: bytes.__bytes__,
    int: Struct("!q").pack,
    str: str.encode,
    Array: attrgetter("data"),
    type(None): lambda _: None,
}


def encode(parameters: Row) -> list[bytes | None]:
    return [_ENCODERS[type(each)](each) for each in parameters]


def rows_of(result: PGresult) -> list[Row]:
    if not result.ntuples:
        return []
    get = result.get_value
    # A column of any other type, such as `void`, stays as it came.
    columns = [(at, _DECODERS.get(result.ftype(at), bytes)) for at in range(result.nfields)]
    return [
        tuple([None if (raw := get(row, at)) is None else decode(raw) for at, decode in columns])
        for row in range(result.ntuples)
    ]


class _Session(psycopg.Connection[Row]):
    def __del__(self, *_: object) -> None:
        """libpq's handle closes itself when collected, and only in the process that made it."""


def connect(settings: Settings) -> "Connection":
    """To the first writable server among the URL's hosts and their addresses.

    libpq's `target_session_attrs` would trust a greeting, which a pooler repeats from memory.
    """
    errors: list[Exception] = []
    try:
        attempts = conninfo_attempts(conninfo_to_dict(settings.conninfo))
    except (psycopg.Error, UnicodeError) as error:
        raise cannot_connect([error], settings.location) from None
    for attempt in attempts:
        try:
            return Connection(make_conninfo("", **attempt), settings)
        except (psycopg.Error, UnicodeError, Failure) as error:
            errors.append(error)
    raise cannot_connect(errors, settings.location)


class Connection:
    def __init__(self, conninfo: str, settings: Settings) -> None:
        self._session = _Session.connect(conninfo, autocommit=True)
        self._pq: PGconn = self._session.pgconn
        self._socket = self._pq.socket
        self._patience = settings.stall_timeout
        self._poll = select.poll()
        self._poll.register(self._socket, select.POLLIN)
        self._names: dict[str, bytes] | None = None
        self._owes_reply = False
        self.open = True
        self.idle_since = 0.0
        _connections.add(self)
        self._pq.enter_pipeline_mode()
        [[(process, _)]] = self.trip([(f"SELECT pg_backend_pid(), {WRITABLE}", ())])
        # A pooler greets a client with a process number of its own invention.
        if settings.prepare and process == self._pq.backend_pid:
            self._names = {}

    def trip(self, steps: Sequence[Step], patience: float | None = None) -> list[list[Row]]:
        """The rows of each step. `patience` is the longest silence to bear, in seconds."""
        if not self.open:
            raise Lost("it was closed, or belongs to the process that this one was forked from")
        patience = patience or self._patience
        try:
            if self._owes_reply:
                self._receive(patience)
                self._owes_reply = False
            preparing = self._send(steps, patience)
            results = self._receive(patience)
            refusal = self._note_outcomes(results, preparing)
        except BaseException as error:
            self.close()
            if isinstance(error, psycopg.Error):
                raise Lost(str(error).partition("\n")[0]) from None
            raise
        if refusal:
            raise refusal
        return [rows_of(each) for at, each in enumerate(results) if at not in preparing]

    def is_live(self) -> bool:
        """Between trips, a server only speaks to hang up."""
        return self.open and not self._owes_reply and not self._poll.poll(0)

    def roll_back(self) -> None:
        """End any transaction. The reply is left for the next trip to collect."""
        if not self.open or self._owes_reply:
            return
        if self._pq.transaction_status != TransactionStatus.IDLE:
            try:
                self._owes_reply = True
                self._pq.send_query_params(b"ROLLBACK", None)
                self._flush(self._patience)
            except (psycopg.Error, Lost):
                self.close()

    def _send(self, steps: Sequence[Step], patience: float) -> dict[int, str]:
        """Gives the statements that are being prepared, by the places of their results."""
        pq, names, preparing = self._pq, self._names, dict[int, str]()
        for at, (text, parameters) in enumerate(steps):
            data, formats = encode(parameters), [_BINARY] * len(parameters)
            if names is None:
                types = types_of(parameters)
                pq.send_query_params(text.encode(), data, types, formats, _BINARY)
                continue
            if text not in names:
                names[text] = b"sk_" + os.urandom(8).hex().encode()
                pq.send_prepare(names[text], text.encode(), types_of(parameters))
                preparing[at + len(preparing)] = text
            pq.send_query_prepared(names[text], data, formats, _BINARY)
        self._flush(patience)
        return preparing

    def _flush(self, patience: float) -> None:
        self._pq.pipeline_sync()
        while self._pq.flush():
            self._poll.modify(self._socket, select.POLLIN | select.POLLOUT)
            self._await_socket(patience)
            self._poll.modify(self._socket, select.POLLIN)

    def _receive(self, patience: float) -> list[PGresult]:
        pq, results, gaps = self._pq, list[PGresult](), 0
        while gaps < 2:
            while pq.is_busy():
                self._await_socket(patience)
            result = pq.get_result()
            if result is None:  # One follows each statement's result.
                gaps += 1
            elif result.status == _SYNC:
                return results
            else:
                results.append(result)
                gaps = 0
        raise Lost("the server closed it")

    def _await_socket(self, patience: float) -> None:
        if not self._poll.poll(min(patience * 1000, _LONGEST_POLL)):
            raise Silent(f"it did not answer in {patience:.3g} s")
        self._pq.consume_input()

    def _note_outcomes(self, results: list[PGresult], preparing: dict[int, str]) -> Refused | None:
        for at, text in preparing.items():
            if self._names and results[at].status in (_ERROR, _SKIPPED):
                del self._names[text]
        for result in results:
            if result.status == _ERROR:
                code = (result.error_field(DiagnosticField.SQLSTATE) or b"08").decode()
                said = result.error_field(DiagnosticField.MESSAGE_PRIMARY) or b"it broke"
                if _NOT_WRITABLE.encode() in said:
                    raise ReadOnly
                if code.startswith(("08", "57P")):
                    raise Lost(said.decode(errors="replace"))
                return Refused(code, said.decode(errors="replace"))
        return None

    def close(self) -> None:
        if self.open:
            self.open = False
            self._session.close()

    def disown(self) -> None:
        """Let go without a word to the server, as the parent process is still talking to it."""
        if self.open:
            self.open = False
            with suppress(OSError):
                os.close(self._socket)


_connections: "weakref.WeakSet[Connection]" = weakref.WeakSet()


def _disown_inherited() -> None:
    # A child's copy of a socket would keep a turn alive after its parent died holding it.
    for connection in list(_connections):
        connection.disown()


os.register_at_fork(after_in_child=_disown_inherited)
