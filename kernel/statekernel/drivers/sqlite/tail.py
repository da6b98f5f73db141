"""The tail: a busy writer's newest appends, kept in one table until they are moved to the others.

Stored in their own tables, a head, a commit, its index entry and its key change a page each. As a
row at the end of the tail they change one, and so do several instances' in one turn. Each
connection keeps the tail in memory, and its reads lay that over the tables.

Rows are numbered from 1, and an empty one marks the end, so that the loss of any is noticed.
Each holds the checksum of the one before, so a copy whose last row is still there is still right.
"""

import sys
from collections.abc import Callable, Sequence
from itertools import chain
from operator import attrgetter
from typing import Any
from zlib import crc32

import apsw
import msgspec

from statekernel.core.journal.records import (
    Append,
    CommitRecord,
    HeadRecord,
    KeyRecord,
    SnapshotRecord,
)
from statekernel.core.names import Address
from statekernel.drivers.sqlite import disk, formats
from statekernel.drivers.sqlite.failures import damaged_file

_LARGEST_APPEND = 16 << 10  # A larger one fills pages of its own, so it would gain nothing.
_BYTES_PER_RECORD = 512


class Entry(msgspec.Struct, array_like=True, gc=False):
    """An append that only adds. A row holds those of one turn."""

    address: Address
    head: HeadRecord
    commits: Sequence[CommitRecord]
    snapshots: Sequence[SnapshotRecord]
    keys: Sequence[KeyRecord]


class Recent(msgspec.Struct, gc=False):
    """All that the tail has of one instance."""

    head: HeadRecord
    commits: list[Sequence[CommitRecord]] = []
    """Those of each append."""
    snapshots: list[SnapshotRecord] = []
    keys: dict[bytes, KeyRecord] = {}


_body = attrgetter("body")
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(tuple[int, list[Entry]]).decode


def end_after(position: int) -> tuple[int, int, bytes]:
    return position + 1, 0, b""


def entries_of(position: object, checksum: object, body: object) -> list[Entry] | None:
    """What a row holds, or None if it is damaged."""
    if not (isinstance(position, int) and isinstance(body, bytes) and body):
        return None
    return _decode(body)[1] if crc32(body, position) == checksum else None


class Tail:
    """One connection's copy. Call `refresh` first in each transaction."""

    def __init__(self, path: str, execute: Callable[..., apsw.Cursor]) -> None:
        self._path, self._execute = path, execute
        # Even on a full disk it can be moved: each record may change four pages of the reserve.
        self._most_records = disk.reserve_pages(path) // 4
        self._version: int | None = None
        self.format, self.sql = formats.LATEST, formats.STATEMENTS[formats.LATEST]
        self.is_staged = False
        """Whether this copy has changes that the file may lack."""
        self._clear()

    def _clear(self) -> None:
        self.instances: dict[Address, Recent] = {}
        self._position = self._checksum = self._records = self._bytes = 0

    def refresh(self) -> None:
        """Take in what other connections did, and forget what this one did not commit."""
        version = self._execute("PRAGMA data_version").get
        if version == self._version and not self.is_staged:
            return
        was_staged, self.is_staged = self.is_staged, True  # In case this is interrupted.
        self.format = formats.check(self._execute("PRAGMA user_version").get, self._path)
        self.sql = formats.STATEMENTS[self.format]
        rows = self._rows_from(self._position)
        if not was_staged and rows and rows[0][:2] == (self._position, self._checksum):
            del rows[0]
        elif self._position or was_staged:
            self._clear()
            rows = self._rows_from(0)
        for position, checksum, body in rows[:-1]:
            entries = entries_of(position, checksum, body)
            if entries is None or position != self._position + 1:
                break
            self._take_in(entries, checksum, len(body))
        if rows[-1:] != [end_after(self._position)]:
            raise damaged_file(self._path, f"row {self._position + 1} of its tail is unsound")
        self._version, self.is_staged = version, False

    def _rows_from(self, position: int) -> list[Any]:
        if self.format == 1:
            return [end_after(0)]
        return self._execute(self.sql.TAIL, (position,)).fetchall()

    def upgrade(self) -> None:
        self.is_staged = True
        formats.upgrade(self._execute)
        self.format, self.sql = formats.LATEST, formats.STATEMENTS[formats.LATEST]

    def offer(
        self, appends: Sequence[Append], head_of: Callable[[Address], HeadRecord | None]
    ) -> bool:
        """Stage these here, if they follow the stored heads, only add at the end, and fit."""
        entries: dict[Address, Entry] = {}
        records = self._records
        for each in appends:
            address, was, head = each.address, each.expected, each.head
            if address in entries or head_of(address) != was:
                return False
            if each.parts or each.forget or each.forget_parts or (was and head.oldest > was.oldest):
                return False
            if was and each.snapshots and each.snapshots[0].revision <= was.revision:
                return False
            if sum(map(len, map(_body, chain(each.commits, each.snapshots)))) > _LARGEST_APPEND:
                return False
            entries[address] = Entry(address, head, each.commits, each.snapshots, each.keys)
            records += 1 + len(each.keys)
        if self.format == 1 or not entries or records > self._most_records:
            return False
        return self.add([*entries.values()], self._most_records * _BYTES_PER_RECORD)

    def add(self, entries: list[Entry], most_bytes: int = sys.maxsize) -> bool:
        """Stage a row, unless the tail would then be larger than that."""
        position, body = self._position + 1, _encode((self._checksum, entries))
        if self._bytes + len(body) > most_bytes:
            return False
        self.is_staged, checksum = True, crc32(body, position)
        self._execute(self.sql.ADD_TO_TAIL, (position, checksum, body, position + 1))
        self._take_in(entries, checksum, len(body))
        return True

    def take(self) -> dict[Address, Recent]:
        """Stage its emptying. The caller stores what it held."""
        instances, self.is_staged = self.instances, True
        self._execute(self.sql.EMPTY_TAIL)
        self._execute(self.sql.START_TAIL)
        self._clear()
        return instances

    def _take_in(self, entries: list[Entry], checksum: int, size: int) -> None:
        for entry in entries:
            recent = self.instances.get(entry.address)
            if recent is None:
                recent = self.instances[entry.address] = Recent(entry.head)
            recent.head = entry.head
            recent.commits.append(entry.commits)
            recent.snapshots += entry.snapshots
            for key in entry.keys:
                recent.keys[key.key] = key
            self._records += 1 + len(entry.keys)
        self._position += 1
        self._checksum = checksum
        self._bytes += size
