"""The driver's reader and turn: each is one SQLite transaction on one connection."""

import sys
from collections.abc import Collection, Sequence
from operator import attrgetter
from typing import Any, TypeVar

import apsw
import msgspec

from statekernel.core.names import Address
from statekernel.core.stored import Append, CommitRecord, HeadRecord, KeyRecord
from statekernel.drivers.base import HeadMoved, Turn, within
from statekernel.drivers.sql import DROPS, SqlReader, commit_of, record_of, removals, shrink
from statekernel.drivers.sql import stream_of as stream_of
from statekernel.drivers.sqlite import generated as sql
from statekernel.drivers.sqlite.database import BUSY_MILLISECONDS
from statekernel.drivers.sqlite.failures import FAILURES, translate, translate_commit
from statekernel.drivers.sqlite.pool import Pool
from statekernel.drivers.sqlite.turnstile import Turnstile
from statekernel.errors import OutcomeUnknown

R = TypeVar("R")


class SqliteReader(SqlReader):
    _sql = sql
    _open = False

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._connection = pool.take()
        self._open = True
        self._execute = self._connection.cursor.execute

    def _when_collected(self) -> None:
        """A KeyboardInterrupt can strike as `with` is entered or left, and so skip `close`."""
        self._finish()

    # Python code in a finalizer swallows interrupts, so `close` swaps in a builtin no-op.
    __del__ = property(attrgetter("_when_collected"))

    def begin_reading(self) -> None:
        self._execute("BEGIN")

    def _all(self, statement: str, parameters: tuple[Any, ...], kind: type[R]) -> list[R]:
        try:
            return [record_of(row, kind) for row in self._execute(statement, parameters)]
        except FAILURES as error:
            raise translate(error, self._pool.path) from None

    def _first(self, statement: str, parameters: tuple[Any, ...], kind: type[R]) -> R | None:
        try:
            rows = self._execute(statement, parameters).fetchall()
            return record_of(rows[0], kind) if rows else None
        except FAILURES as error:
            raise translate(error, self._pool.path) from None

    def head(self, address: Address) -> HeadRecord | None:
        return self._first(sql.HEAD, (stream_of(address),), HeadRecord)

    def commits(
        self,
        address: Address,
        first: int,
        last: int,
        *,
        max_bytes: int = sys.maxsize,
        reverse: bool = False,
    ) -> list[CommitRecord]:
        statement = sql.COMMITS_REVERSED if reverse else sql.COMMITS
        try:
            rows = self._execute(statement, (stream_of(address), first, last))
            return within(max_bytes, map(commit_of, rows))
        except FAILURES as error:
            raise translate(error, self._pool.path) from None

    def keys(self, address: Address, keys: Collection[bytes]) -> list[KeyRecord]:
        stream, records = stream_of(address), []
        for key in keys:
            if record := self._first(sql.KEY, (stream, key), KeyRecord):
                records.append(record)
        return records

    def close(self) -> None:
        self._finish()
        self._when_collected = tuple  # type: ignore[assignment,method-assign]

    def _finish(self) -> None:
        if not self._open:
            return
        self._open = False
        try:
            if self._connection.sqlite.in_transaction:
                self._execute("ROLLBACK")
        except apsw.Error:
            self._connection.retire()
        finally:
            self._pool.give(self._connection)


class SqliteTurn(SqliteReader, Turn):
    _held: tuple[Turnstile, object] | None = None

    def __init__(self, pool: Pool, turnstile: Turnstile, ticket: object) -> None:
        self._held = turnstile, ticket
        super().__init__(pool)

    def begin(self, timeout: float) -> None:
        """The turn is ours, but another program may hold SQLite's own lock."""
        sqlite = self._connection.sqlite
        try:
            sqlite.set_busy_timeout(min(int(timeout * 1000), 2**31 - 1))
            self._execute("BEGIN IMMEDIATE")
        finally:
            sqlite.set_busy_timeout(BUSY_MILLISECONDS)

    def append(self, appends: Sequence[Append]) -> None:
        try:
            for append in appends:
                self._append(stream_of(append.address), append)
        except FAILURES as error:
            raise translate(error, self._pool.path) from None

    def _append(self, stream: int, append: Append) -> None:
        self._move_head(stream, append)
        for step in removals(sql, stream, append):
            self._execute(*step)
        rows = [(stream, each.revision, each.digest, shrink(each.body)) for each in append.commits]
        self._connection.cursor.executemany(sql.ADD_COMMIT, rows)
        for key in append.keys:
            self._execute(sql.ADD_KEY, (stream, key.key, key.revision, key.used_at, key.body))
        for snapshot in append.snapshots:
            self._execute(sql.ADD_SNAPSHOT, (stream, snapshot.revision, shrink(snapshot.body)))
        for part in append.parts:
            self._execute(sql.ADD_PART, (stream, part.name, part.body))

    def drop(self, address: Address) -> None:
        for name in DROPS:
            self._all(getattr(sql, name), (stream_of(address),), tuple)

    def shrink(self, pages: int) -> bool:
        """Stage cutting some free pages off the file. Gives whether any would be left."""
        self._all(f"PRAGMA incremental_vacuum({pages})", (), tuple)
        return self._first("PRAGMA freelist_count", (), list[int]) != [0]

    def empty_log(self) -> None:
        """After `commit`. If a reader is in the way, the next checkpoint will do it."""
        sqlite = self._connection.sqlite
        try:
            sqlite.set_busy_timeout(50)
            self._all("PRAGMA wal_checkpoint(TRUNCATE)", (), tuple)
        finally:
            sqlite.set_busy_timeout(BUSY_MILLISECONDS)

    def _move_head(self, stream: int, append: Append) -> None:
        address, was, head = append.address, append.expected, msgspec.structs.astuple(append.head)
        if was is not None:
            self._execute(sql.MOVE_HEAD, (*head, stream, was.digest, was.body))
            if not self._connection.sqlite.changes():
                raise HeadMoved
        elif self.head(address) is None:
            self._execute(sql.ADD_HEAD, (stream, address.state, address.instance, *head))
        else:
            raise HeadMoved

    def commit(self) -> None:
        path, connection = self._pool.path, self._connection
        try:
            self._execute("COMMIT")
        except FAILURES as error:
            raise translate_commit(error, path) from None
        if not connection.is_in_place():
            raise OutcomeUnknown(f"{path} or its log was deleted or replaced during the commit")

    def _finish(self) -> None:
        try:
            super()._finish()
        finally:
            if self._held is not None:
                self._held[0].release(self._held[1])
