"""The driver's reader and turn: each is one SQLite transaction on one connection."""

import sys
from collections.abc import Collection, Sequence
from functools import lru_cache
from hashlib import sha256
from operator import attrgetter
from typing import Any, TypeVar

import apsw
import msgspec

from statekernel.core.names import Address
from statekernel.core.stored import Append, CommitRecord, HeadRecord, KeyRecord, SnapshotRecord
from statekernel.drivers.base import HeadMoved, Reader, Turn, within
from statekernel.drivers.sqlite import generated as sql
from statekernel.drivers.sqlite.database import BUSY_MILLISECONDS, identity
from statekernel.drivers.sqlite.failures import FAILURES, translate, translate_commit
from statekernel.drivers.sqlite.pool import Pool
from statekernel.drivers.sqlite.turnstile import Turnstile
from statekernel.errors import OutcomeUnknown

R = TypeVar("R")


@lru_cache(maxsize=4096)
def stream_of(address: Address) -> int:
    return int.from_bytes(sha256(str(address).encode()).digest()[:8], signed=True)


def _record(row: Any, kind: type[R]) -> R:
    # SQLite's columns are not typed, so a damaged row can hold anything.
    return msgspec.convert(row, kind, builtin_types=(bytes,))


class SqliteReader(Reader):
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

    def _first(self, statement: str, parameters: tuple[Any, ...], kind: type[R]) -> R | None:
        try:
            rows = self._execute(statement, parameters).fetchall()
            return _record(rows[0], kind) if rows else None
        except FAILURES as error:
            raise translate(error, self._pool.path) from None

    def head(self, address: Address) -> HeadRecord | None:
        return self._first(sql.HEAD, (stream_of(address),), HeadRecord)

    def snapshot(self, address: Address, revision: int) -> SnapshotRecord | None:
        return self._first(sql.SNAPSHOT, (stream_of(address), revision), SnapshotRecord)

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
            if max_bytes == sys.maxsize:
                return _record(rows.fetchall(), list[CommitRecord])
            return within(max_bytes, (_record(row, CommitRecord) for row in rows))
        except FAILURES as error:
            raise translate(error, self._pool.path) from None

    def keys(self, address: Address, keys: Collection[bytes]) -> list[KeyRecord]:
        stream = stream_of(address)
        return [
            record for key in keys if (record := self._first(sql.KEY, (stream, key), KeyRecord))
        ]

    def instances(self, after: Address, limit: int) -> list[tuple[Address, HeadRecord]]:
        try:
            rows = self._execute(sql.INSTANCES, (after.state, after.instance, limit))
            return [(Address(*_record(r[:2], list[str])), _record(r[2:], HeadRecord)) for r in rows]
        except FAILURES as error:
            raise translate(error, self._pool.path) from None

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
        add = self._connection.cursor.executemany
        try:
            for append in appends:
                stream = stream_of(append.address)
                self._move_head(stream, append)
                add(
                    sql.ADD_COMMIT, [(stream, c.revision, c.digest, c.body) for c in append.commits]
                )
                if append.keys:
                    add(sql.ADD_KEY, [(stream, k.key, k.revision, k.body) for k in append.keys])
                for snapshot in append.snapshots:
                    self._execute(sql.ADD_SNAPSHOT, (stream, snapshot.revision, snapshot.body))
        except FAILURES as error:
            raise translate(error, self._pool.path) from None

    def _move_head(self, stream: int, append: Append) -> None:
        address, was, head = append.address, append.expected, msgspec.structs.astuple(append.head)
        if was is not None:
            self._execute(sql.MOVE_HEAD, (*head, stream, was.digest, was.oldest))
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
        # SQLite goes on accepting commits to files that have been deleted.
        try:
            in_place = identity(path) == connection.file
            if identity(path + "-wal") != connection.log:
                in_place = False
                connection.retire()
        except OSError:
            in_place = False
        if not in_place:
            raise OutcomeUnknown(f"{path} or its log was deleted or replaced during the commit")

    def _finish(self) -> None:
        try:
            super()._finish()
        finally:
            if self._held is not None:
                self._held[0].release(self._held[1])
