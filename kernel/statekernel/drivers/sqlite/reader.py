"""The driver's reader: one SQLite transaction on one connection, with the tail over the tables."""

import sys
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from operator import attrgetter
from typing import Any, Self, TypeVar

import apsw

from statekernel.core.journal.records import CommitRecord, HeadRecord, KeyRecord, SnapshotRecord
from statekernel.core.names import Address
from statekernel.drivers.base import within
from statekernel.drivers.sql import SqlReader, record_of, stream_of
from statekernel.drivers.sqlite.failures import FAILURES, translate
from statekernel.drivers.sqlite.packing import ends_append, unpack
from statekernel.drivers.sqlite.pool import Pool
from statekernel.drivers.sqlite.read_only import check_unchanged

R = TypeVar("R")
Listed = list[tuple[Address, HeadRecord]]


class SqliteReader(SqlReader):
    _open = _writing = False

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._connection = connection = pool.take(self._writing)
        self._open = True
        self._execute, self._tail = connection.execute, connection.tail

    def _when_collected(self) -> None:
        """A KeyboardInterrupt can strike as `with` is entered or left, and so skip `close`."""
        self._finish()

    # Python code in a finalizer swallows interrupts, so `close` swaps in a builtin no-op.
    __del__ = property(attrgetter("_when_collected"))
    _sql = property(attrgetter("_tail.sql"))

    def begin_reading(self) -> Self:
        try:
            self._execute("BEGIN")
            self._tail.refresh()
        except BaseException:
            self._finish()
            raise
        return self

    def _all(self, statement: str, parameters: tuple[Any, ...], kind: type[R]) -> list[R]:
        try:
            return [record_of(row, kind) for row in self._execute(statement, parameters)]
        except FAILURES as error:
            raise translate(error, self._pool.path) from None

    def head(self, address: Address) -> HeadRecord | None:
        if recent := self._tail.instances.get(address):
            return recent.head
        found = self._all(self._sql.HEAD, (stream_of(address),), HeadRecord)
        return found[0] if found else None

    def snapshot(self, address: Address, revision: int) -> SnapshotRecord | None:
        if recent := self._tail.instances.get(address):
            for snapshot in reversed(recent.snapshots):
                if snapshot.revision <= revision:
                    return snapshot
        return super().snapshot(address, revision)

    def commits(
        self,
        address: Address,
        first: int,
        last: int,
        *,
        max_bytes: int = sys.maxsize,
        reverse: bool = False,
    ) -> list[CommitRecord]:
        recent = self._tail.instances.get(address)
        newer = [*chain.from_iterable(recent.commits)] if recent else []
        older = self._commits_in_table(stream_of(address), first, last, reverse)
        found = chain(reversed(newer), older) if reverse else chain(older, newer)
        try:
            return within(max_bytes, (each for each in found if first <= each.revision <= last))
        except FAILURES as error:
            raise translate(error, self._pool.path) from None

    def ends_append(self, address: Address, revision: int) -> bool:
        """For repair."""
        try:
            row = [*self._commits_in_table(stream_of(address), revision, revision, reverse=False)]
        except FAILURES as error:
            raise translate(error, self._pool.path) from None
        return ends_append(row) and row[-1].revision == revision

    def _commits_in_table(
        self, stream: int, first: int, last: int, reverse: bool
    ) -> Iterator[CommitRecord]:
        """The first and the last row may also give commits outside the range."""
        statement = self._sql.COMMITS_REVERSED if reverse else self._sql.COMMITS
        for row in self._execute(statement, (stream, first, stream, last, last)):
            yield from reversed(unpack(row)) if reverse else unpack(row)

    def keys(self, address: Address, keys: Collection[bytes]) -> list[KeyRecord]:
        tail, stream, records = self._tail, stream_of(address), []
        recent = tail.instances.get(address)
        try:
            for key in keys:
                if recent and key in recent.keys:
                    records.append(recent.keys[key])
                elif rows := self._execute(tail.sql.KEY, (stream, key)).fetchall():
                    records.append(record_of(rows[0], KeyRecord))
        except FAILURES as error:
            raise translate(error, self._pool.path) from None
        return records

    def _keys_elsewhere(self, address: Address) -> Collection[KeyRecord]:
        recent = self._tail.instances.get(address)
        return recent.keys.values() if recent else ()

    def list_keys(self, address: Address, after: bytes, limit: int) -> list[KeyRecord]:
        found = super().list_keys(address, after, limit)
        found += [each for each in self._keys_elsewhere(address) if each.key > after]
        return sorted(found, key=attrgetter("key"))[:limit]

    def due(self, until: int) -> Listed:
        heads = self._with_tail(super().due(until))
        return [(at, head) for at, head in heads if head.due is not None and head.due <= until]

    def instances(self, after: Address, limit: int) -> Listed:
        heads = self._with_tail(super().instances(after, limit))
        return sorted(pair for pair in heads if pair[0] > after)[:limit]

    def _with_tail(self, listed: Listed) -> Iterable[tuple[Address, HeadRecord]]:
        newer = {address: recent.head for address, recent in self._tail.instances.items()}
        return (dict(listed) | newer).items()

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
