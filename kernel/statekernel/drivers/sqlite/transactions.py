"""The driver's reader and turn: each is one SQLite transaction on one connection."""

import sys
from collections.abc import Collection, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any, TypeVar

import apsw
import msgspec

from statekernel.core.journal.records import Append, CommitRecord, HeadRecord, KeyRecord
from statekernel.core.names import Address
from statekernel.drivers.base import HeadMoved, Turn, within
from statekernel.drivers.sql import DROPS, Row, SqlReader, commit_of, record_of, removals, shrink
from statekernel.drivers.sql import stream_of as stream_of
from statekernel.drivers.sqlite import disk, space
from statekernel.drivers.sqlite import generated as sql
from statekernel.drivers.sqlite.database import BUSY_MILLISECONDS
from statekernel.drivers.sqlite.erasing import Eraser
from statekernel.drivers.sqlite.failures import (
    FAILURES,
    full_disk,
    may_be_full,
    translate,
    translate_commit,
    translated,
)
from statekernel.drivers.sqlite.file_lock import FairFileLock, set_mark
from statekernel.drivers.sqlite.pool import Pool
from statekernel.drivers.sqlite.read_only import check_unchanged
from statekernel.errors import OutcomeUnknown, Unavailable

R = TypeVar("R")


class SqliteReader(SqlReader):
    _sql = sql
    _open = _writing = False

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._connection = pool.take(self._writing)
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

    def head(self, address: Address) -> HeadRecord | None:
        try:
            rows = self._execute(sql.HEAD, (stream_of(address),)).fetchall()
            return record_of(rows[0], HeadRecord) if rows else None
        except FAILURES as error:
            raise translate(error, self._pool.path) from None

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
        try:
            for key in keys:
                if rows := self._execute(sql.KEY, (stream, key)).fetchall():
                    records.append(record_of(rows[0], KeyRecord))
        except FAILURES as error:
            raise translate(error, self._pool.path) from None
        return records

    def close(self) -> None:
        self._finish()
        self._when_collected = tuple  # type: ignore[assignment,method-assign]
        if self._connection.read_only:
            check_unchanged(self._connection.sqlite)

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
    """One that only removes is committed even on a full disk, by way of the reserve."""

    _held: tuple[FairFileLock, object] | None = None
    _writing = True
    _adds = _may_be_large = _out_of_room = False

    def __init__(self, pool: Pool, file_lock: FairFileLock, ticket: object, eraser: Eraser) -> None:
        self._held = file_lock, ticket
        self._eraser = eraser
        self._dropped: list[int] = []
        self._trimmed: list[Append] = []
        SqliteReader.__init__(self, pool)

    def begin(self, timeout: float) -> None:
        """The turn is ours, but another program may hold SQLite's own lock."""
        sqlite = self._connection.sqlite
        try:
            sqlite.set_busy_timeout(min(int(timeout * 1000), 2**31 - 1))
            self._execute("BEGIN IMMEDIATE")
        finally:
            sqlite.set_busy_timeout(BUSY_MILLISECONDS)

    def append(self, appends: Sequence[Append]) -> None:
        for append in appends:
            stream = stream_of(append.address)
            if steps := removals(sql, stream, append):
                self._trimmed.append(append)
            if not steps or append.commits or append.keys or append.parts:
                self._adds = True
            try:
                if not self._out_of_room:
                    self._append(stream, append, steps)
            except FAILURES as error:
                self._postpone(error)
        if self._out_of_room and self._adds:
            raise Unavailable(f"{full_disk(self._pool.path)}. Nothing was committed")

    def _postpone(self, error: BaseException) -> None:
        """SQLite has undone all that was staged. If that only removed, `commit` makes room."""
        if self._adds or not may_be_full(error):
            raise translate(error, self._pool.path) from None
        self._out_of_room = True

    def _append(self, stream: int, append: Append, steps: Sequence[tuple[str, Row]]) -> None:
        execute, address, was = self._execute, append.address, append.expected
        head = msgspec.structs.astuple(append.head)
        if was is not None:
            execute(sql.MOVE_HEAD, (*head, stream, was.digest, was.body))
            if not self._connection.sqlite.changes():
                raise HeadMoved
        elif self.head(address) is None:
            execute(sql.ADD_HEAD, (stream, address.state, address.instance, *head))
        else:
            raise HeadMoved
        for step in steps:
            execute(*step)
        for each in append.commits:
            execute(sql.ADD_COMMIT, (stream, each.revision, each.digest, shrink(each.body)))
        for key in append.keys:
            execute(sql.ADD_KEY, (stream, key.key, key.revision, key.used_at, key.body))
        for snapshot in append.snapshots:
            self._may_be_large = True
            execute(sql.ADD_SNAPSHOT, (stream, snapshot.revision, shrink(snapshot.body)))
        for part in append.parts:
            execute(sql.ADD_PART, (stream, part.name, part.body))

    def drop(self, address: Address) -> None:
        self._dropped.append(stream := stream_of(address))
        try:
            for name in () if self._out_of_room else DROPS:
                self._execute(getattr(sql, name), (stream,))
        except FAILURES as error:
            self._postpone(error)

    def shrink(self) -> bool:
        """In place of `commit`: cut some free pages off the file. Gives whether any are left."""
        with translated(self._pool.path):
            set_mark(self._pool.path, True)
            if more := space.shrink(self._connection.sqlite, self._pool.path):
                return more
            space.rewrite_if_small(self._connection.sqlite)
        self._eraser.erase(self, urgent=True)
        return False

    def rewrite(self) -> bool:
        """In place of `commit`: write each page anew, as its unused parts can hold old rows."""
        with suppress(*FAILURES):  # As on a full disk.
            set_mark(self._pool.path, True)
            self._execute("ROLLBACK; VACUUM")
            return True
        return False

    def empty_log(self, milliseconds: int) -> bool:
        """After `commit`, or in its place. It fails if a reader stays for that long."""
        with suppress(*FAILURES):  # The commit stands, and a later attempt will do this.
            if space.empty_log(self._connection.sqlite, milliseconds):
                set_mark(self._pool.path, False)
                return True
        return False

    def commit(self) -> None:
        path, connection = self._pool.path, self._connection
        if removes := self._dropped or self._trimmed:
            set_mark(path, True)
        try:
            if not self._out_of_room:
                if self._may_be_large and self._adds:
                    self._check_room()
                self._execute("COMMIT")
        except FAILURES as error:
            if not (removes and may_be_full(error)):
                raise translate_commit(error, path) from None
            self._postpone(error)
        try:
            if self._out_of_room:
                self._remove_on_full_disk()
            if not connection.is_in_place():
                raise OutcomeUnknown(f"{path} or its log was deleted or replaced during the commit")
        finally:
            if self._out_of_room:
                connection.retire()  # Its settings were changed.
        if self._held and self._held[0].is_marked():
            self._eraser.erase(self, urgent=bool(self._dropped))

    def _check_room(self) -> None:
        """A copy that fitted only in the log would stay there, and leave no room to remove it."""
        path, sqlite = self._pool.path, self._connection.sqlite
        sqlite.cache_flush()
        if space.shortfall(sqlite, path) > disk.reserve_bytes(path) // 2:
            raise apsw.FullError

    def _remove_on_full_disk(self) -> None:
        def stage(with_history: bool) -> None:
            for append in self._trimmed:
                stream = stream_of(append.address)
                self._append(stream, append, ())
                for statement, values in removals(sql, stream, append):
                    if with_history or statement not in (sql.TRIM_COMMITS, sql.TRIM_SNAPSHOTS):
                        self._execute(statement, values)
            for stream in self._dropped:
                for name in DROPS if with_history else ["DROP_HEAD"]:
                    self._execute(getattr(sql, name), (stream,))

        oldest = {stream_of(append.address): append.head.oldest for append in self._trimmed}
        try:
            space.remove(self._connection.sqlite, self._pool.path, stage, oldest, self._dropped)
        except FAILURES as error:
            raise translate_commit(error, self._pool.path) from None

    def _finish(self) -> None:
        try:
            SqliteReader._finish(self)
        finally:
            if self._held is not None:
                self._held[0].release(self._held[1])
