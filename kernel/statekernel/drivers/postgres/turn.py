"""A turn is two round trips: one to lock and read, and one to append and commit."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from msgspec.structs import astuple

from statekernel.core.journal.records import Append, HeadRecord, KeyRecord
from statekernel.core.names import Address
from statekernel.drivers.base import HeadMoved, Turn, Wanted
from statekernel.drivers.postgres import locks
from statekernel.drivers.postgres.connection import BYTEA, INT8, TEXT, WRITABLE, Step, array
from statekernel.drivers.postgres.failures import (
    FUTURE_TRANSACTION,
    STALE_HEAD,
    Failure,
    Lost,
    Refused,
    translate,
)
from statekernel.drivers.postgres.pool import Pool
from statekernel.drivers.postgres.reader import PostgresReader
from statekernel.drivers.sql import DROPS, Row, removals, shrink, stream_of
from statekernel.errors import OutcomeUnknown, StateError, StoreClosed, Unavailable

_HEAD = INT8, INT8, BYTEA, INT8, BYTEA, INT8
_COLUMNS = {
    "ADD_HEADS": (*_HEAD, TEXT, TEXT),
    "MOVE_HEADS": (*_HEAD, BYTEA, BYTEA),
    "ADD_COMMITS": (INT8, INT8, BYTEA, BYTEA),
    "ADD_KEYS": (INT8, BYTEA, INT8, INT8, BYTEA),
    "ADD_SNAPSHOTS": (INT8, INT8, BYTEA),
    "ADD_PARTS": (INT8, BYTEA, BYTEA),
}
_GRACE_SECONDS = 5.0
_PATIENCE_SECONDS = 5.0
_PAUSE_SECONDS = 0.02
# A standby may not yet have heard of the transaction, so its word is worth nothing.
_STATUS = f"SELECT CASE WHEN {WRITABLE} THEN pg_xact_status($1::xid8) END"


class PostgresTurn(PostgresReader, Turn):
    syncs = False
    """Whether the server had `fsync` on as the turn began."""
    starts_over = True
    """Whether its caller writes again after `HeadMoved`. Maintenance would blame another writer."""
    after_close: Callable[[], object] = tuple
    _transaction = ""
    _unsent: Sequence[Step] = ()
    _last: Append | None = None

    def begin(self, locking: Step, wanted: Wanted, timeout: float) -> None:
        """Take the locks and read what is `wanted`."""
        streams = list(map(stream_of, wanted))
        pairs = [(stream_of(at), key) for at, keys in wanted.items() for key in keys]
        lone = len(streams) == len(pairs) == 1
        steps = [locks.BEGIN, locking]
        if lone:
            steps.append((self._sql.HEAD_AND_KEY, pairs[0]))
        elif streams:
            steps.append(self._heads_step(streams))
            steps += [self._keys_step(pairs)] if pairs else []
        patience = timeout + min(self._pool.settings.stall_timeout, _GRACE_SECONDS)
        self._connection, (_, (opened,), *read) = self._pool.begin(steps, patience)
        self._transaction, self.syncs = opened[:2]
        if opened[-1]:
            missed = set(map(int, opened[-1].split()))
            self.missed = {address for address in wanted if stream_of(address) in missed}
        if lone:
            self._note_lone(pairs[0], read[0])
        elif streams:
            self._note_heads(streams, read[0])
            self._note_keys(pairs, read[1] if pairs else [])

    def _note_lone(self, pair: tuple[int, bytes], rows: list[Row]) -> None:
        self._heads[pair[0]] = HeadRecord(*rows[0][:5]) if rows else None
        if rows:
            self._keys[pair] = None if rows[0][5] is None else KeyRecord(*rows[0][5:])

    def append(self, appends: Sequence[Append]) -> None:
        if len({append.address for append in appends}) < len(appends):
            for append in appends:  # One statement cannot move a head twice.
                self.append([append])
        elif appends:
            self._stage(_steps(self._sql, appends))
            self._last = appends[-1]

    def drop(self, address: Address) -> None:
        self._stage([(getattr(self._sql, name), (stream_of(address),)) for name in DROPS])

    def _stage(self, steps: list[Step]) -> None:
        """Only the latest steps wait for the commit, so a long import takes bounded memory."""
        if self._unsent:
            try:
                self._write(self._unsent)
            except Lost as loss:
                raise translate(loss, self._pool.settings.location) from None
        self._unsent = steps

    def _write(self, steps: Sequence[Step]) -> None:
        location = self._pool.settings.location
        if self._connection is None:
            raise StoreClosed(f"this turn at {location} has ended")
        try:
            self._connection.trip(steps)
        except Refused as refusal:
            self.close()  # COMMIT would now roll back, and call that success.
            if refusal.code == STALE_HEAD:
                raise HeadMoved from None
            raise translate(refusal, location) from None

    def commit(self) -> None:
        steps, self._unsent = self._unsent, ()
        try:
            # After a read that was refused, only a statement before COMMIT reports the failure.
            self._write([*(steps or [("SELECT", ())]), ("COMMIT", ())])
        except Lost:
            if was_committed(self._pool, self._sql, self._transaction, self._last):
                return
            if self.starts_over:
                raise HeadMoved from None
            raise Unavailable(
                f"the connection to {self._pool.settings.location} was lost during a commit; "
                "nothing was changed. Try again"
            ) from None

    def close(self) -> None:
        after, self.after_close = self.after_close, tuple
        try:
            super().close()
        finally:
            after()

    def __del__(self) -> None:
        """A KeyboardInterrupt can strike as `with` is entered or left, and so skip `close`."""
        self.after_close()


def lone_row(append: Append) -> Row | None:
    """The parameters of APPEND, if this is the usual write: one commit, and at most one key."""
    was, keys = append.expected, append.keys
    if was is None or append.head.oldest != was.oldest or len(append.commits) != 1 or len(keys) > 1:
        return None
    if append.snapshots or append.parts or append.forget or append.forget_parts:
        return None
    [commit], key = append.commits, astuple(keys[0]) if keys else (b"", None, None, b"")
    head = *astuple(append.head), stream_of(append.address), was.digest, was.body
    return *head, commit.revision, commit.digest, shrink(commit.body), *key


def _steps(sql: Any, appends: Sequence[Append]) -> list[Step]:
    """One statement a table, however many instances and rows there are."""
    if len(appends) == 1 and (row := lone_row(appends[0])):
        return [(sql.APPEND, row)]  # Plain parameters cost both sides less than arrays do.
    steps: list[Step] = []
    rows: dict[str, list[Row]] = {name: [] for name in _COLUMNS}
    added, moved, commits, keys, snapshots, parts = rows.values()
    for append in appends:
        address, was, stream = append.address, append.expected, stream_of(append.address)
        steps += removals(sql, stream, append)
        if was is None:
            added.append((stream, *astuple(append.head), address.state, address.instance))
        else:
            moved.append((stream, *astuple(append.head), was.digest, was.body))
        for commit in append.commits:
            commits.append((stream, commit.revision, commit.digest, shrink(commit.body)))
        for key in append.keys:
            keys.append((stream, *astuple(key)))
        for snapshot in append.snapshots:
            snapshots.append((stream, snapshot.revision, shrink(snapshot.body)))
        for part in append.parts:
            parts.append((stream, part.name, part.body))
    for name, found in rows.items():
        if found:
            columns = zip(*found, strict=True)
            steps.append((getattr(sql, name), tuple(map(array, _COLUMNS[name], columns))))
    return steps


def settle(pool: Pool, ask: Callable[[float], bool | None]) -> bool:
    """What became of a commit whose reply was lost, never guessed.

    `ask` is given the longest silence to bear, and gives None while it cannot tell.
    """
    patience = min(pool.settings.stall_timeout, _PATIENCE_SECONDS)
    ends = time.monotonic() + patience
    while time.monotonic() < ends:
        with suppress(Failure, StateError):  # The server may be starting again.
            if (is_stored := ask(patience)) is not None:
                return is_stored
        time.sleep(_PAUSE_SECONDS)
    raise OutcomeUnknown(
        f"the connection to {pool.settings.location} was lost during a commit, and the server "
        "cannot say what became of it"
    )


def was_committed(pool: Pool, sql: Any, transaction: str, last: Append | None) -> bool:
    """`last` is the transaction's last append."""

    def ask(patience: float) -> bool | None:
        status = _status(pool, transaction, patience)
        # After a crash, a number that never reached the log is given out again.
        if status == "committed" and last is not None and _is_stored(pool, sql, last):
            return True
        return False if status == "aborted" else None

    return settle(pool, ask)


def _status(pool: Pool, transaction: str, patience: float) -> object:
    try:
        return pool.ask((_STATUS, (transaction,)), patience=patience)[0][0]
    except Refused as refusal:
        if refusal.code == FUTURE_TRANSACTION:
            return "aborted"
        raise


def _is_stored(pool: Pool, sql: Any, append: Append) -> bool:
    with PostgresReader(pool, sql) as reader:
        if append.commits:
            commit = append.commits[-1]
            return reader.commits(append.address, commit.revision, commit.revision) == [commit]
        if append.parts:
            part = append.parts[-1]
            return reader.parts(append.address, part.name, part.name, 1) == [part]
        return append.head != append.expected and reader.head(append.address) == append.head
