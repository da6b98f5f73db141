"""The driver's turn: one SQLite transaction that writes."""

from collections.abc import Sequence
from contextlib import suppress

import apsw
import msgspec

from statekernel.core.journal.records import Append, CommitRecord
from statekernel.core.names import Address
from statekernel.drivers.base import HeadMoved, Turn
from statekernel.drivers.sql import DROPS, removals, shrink, stream_of
from statekernel.drivers.sqlite import disk, formats, packing, space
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
from statekernel.drivers.sqlite.reader import SqliteReader
from statekernel.errors import OutcomeUnknown, Unavailable


class SqliteTurn(SqliteReader, Turn):
    """One that only removes is committed even on a full disk, by way of the reserve."""

    may_upgrade = uses_tail = False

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
        self._tail.refresh()

    def upgrade(self) -> bool:
        """Stage the change to the latest format. Gives whether there is any."""
        if is_old := self._tail.format < formats.LATEST:
            with translated(self._pool.path):
                self._tail.upgrade()
        return is_old

    def append(self, appends: Sequence[Append]) -> None:
        try:
            if self.may_upgrade and self._tail.format < formats.LATEST:
                self._tail.upgrade()
            if self.uses_tail and not self._out_of_room:
                self.uses_tail = False  # A turn of several appends is a copy, and so a large one.
                if self._tail.offer(appends, self.head):
                    self._adds = True
                    return
        except FAILURES as error:
            raise translate(error, self._pool.path) from None
        for append in appends:
            if removes := removals(self._sql, 0, append):
                self._trimmed.append(append)
            if not removes or append.commits or append.keys or append.parts:
                self._adds = True
            try:
                if not self._out_of_room:
                    self._append(append)
            except FAILURES as error:
                self._postpone(error)
        if self._out_of_room and self._adds:
            raise Unavailable(f"{full_disk(self._pool.path)}. Nothing was committed")

    def _postpone(self, error: BaseException) -> None:
        """SQLite has undone all that was staged. If that only removed, `commit` makes room."""
        if self._adds or not may_be_full(error):
            raise translate(error, self._pool.path) from None
        self._out_of_room = True

    def empty_tail(self) -> bool:
        """Stage the move of the tail's records to their tables. Gives whether there are any."""
        if not self._tail.instances:
            return False
        # These writes are acknowledged, so a stray row in their place must not hold up the store.
        inserts = self._sql.REPLACE_COMMIT, self._sql.REPLACE_SNAPSHOT, self._sql.REPLACE_KEY
        for address, recent in self._tail.take().items():
            keys = sorted(recent.keys.values(), key=lambda each: each.key)
            rest = Append(address, None, recent.head, (), recent.snapshots, keys)
            self._store(rest, recent.commits, *inserts)
        return True

    def _append(self, append: Append, *, with_history: bool = True) -> None:
        self.empty_tail()
        if self.head(append.address) != append.expected:
            raise HeadMoved
        sql, stream = self._sql, stream_of(append.address)
        for statement, values in removals(sql, stream, append):
            if statement == sql.TRIM_COMMITS:
                self._trim_row(stream, append.head.oldest)
            if with_history or statement not in (sql.TRIM_COMMITS, sql.TRIM_SNAPSHOTS):
                self._execute(statement, values)
        self._store(append, [append.commits], sql.ADD_COMMIT, sql.ADD_SNAPSHOT, sql.ADD_KEY)

    def _trim_row(self, stream: int, oldest: int) -> None:
        """The row that holds the oldest commit to keep may hold earlier ones."""
        held = [*self._commits_in_table(stream, oldest, oldest, reverse=False)]
        if held and held[0].revision < oldest:
            kept = packing.row_of([each for each in held if each.revision >= oldest])
            self._execute(self._sql.REPLACE_COMMIT, (stream, *kept))

    def _store(
        self, append: Append, commits: Sequence[Sequence[CommitRecord]], *inserts: str
    ) -> None:
        """The append's head and what it adds, but with these runs of commits."""
        add_commit, add_snapshot, add_key = inserts
        execute, sql, address = self._execute, self._sql, append.address
        stream, head = stream_of(address), msgspec.structs.astuple(append.head)
        execute(sql.MOVE_HEAD, (*head, stream))
        if not self._connection.sqlite.changes():
            execute(sql.ADD_HEAD, (stream, address.state, address.instance, *head))
        for held in packing.pack(commits) if self._tail.format > 1 else zip(append.commits):
            execute(add_commit, (stream, *packing.row_of(held)))
        for key in append.keys:
            execute(add_key, (stream, key.key, key.revision, key.used_at, key.body))
        for snapshot in append.snapshots:
            self._may_be_large = True
            execute(add_snapshot, (stream, snapshot.revision, shrink(snapshot.body)))
        for part in append.parts:
            execute(sql.ADD_PART, (stream, part.name, part.body))

    def drop(self, address: Address) -> None:
        self.uses_tail = False
        self._dropped.append(stream_of(address))
        try:
            if not self._out_of_room:
                self._drop(stream_of(address), DROPS)
        except FAILURES as error:
            self._postpone(error)

    def _drop(self, stream: int, statements: Sequence[str]) -> None:
        self.empty_tail()
        for name in statements:
            self._execute(getattr(self._sql, name), (stream,))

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
                self._tail.is_staged = False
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
            self._tail.refresh()
            for append in self._trimmed:
                self._append(append, with_history=with_history)
            for stream in self._dropped:
                self._drop(stream, DROPS if with_history else ["DROP_HEAD"])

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
