"""What the SQL drivers share: how records lie in rows, and the reads of one statement."""

import sys
from abc import abstractmethod
from collections.abc import Callable, Collection
from functools import lru_cache, partial
from hashlib import sha256
from typing import Any, TypeVar

import msgspec
from lz4.block import LZ4BlockError, compress, decompress  # type: ignore[import-untyped]

from statekernel.core.journal.records import (
    Append,
    CommitRecord,
    HeadRecord,
    KeyRecord,
    PartRecord,
    SnapshotRecord,
)
from statekernel.core.names import Address
from statekernel.drivers.base import Reader

R = TypeVar("R")
Row = tuple[Any, ...]

DROPS = "DROP_HEAD", "DROP_COMMITS", "DROP_SNAPSHOTS", "DROP_KEYS", "DROP_PARTS"

# SQLite's columns are not typed, so a damaged row can hold anything.
record_of: Callable[[Any, type[R]], R] = partial(msgspec.convert, builtin_types=(bytes,))
# A patch repeats much of its payload, and LZ4 takes a third off a commit in a microsecond.
shrink: Callable[[bytes], bytes] = compress


@lru_cache(maxsize=4096)
def stream_of(address: Address) -> int:
    return int.from_bytes(sha256(str(address).encode()).digest()[:8], signed=True)


def commit_of(row: Any) -> CommitRecord:
    stored = record_of(row, CommitRecord)
    return CommitRecord(stored.revision, stored.digest, expand(stored.body))


def expand(body: bytes) -> bytes:
    try:
        expanded: bytes = decompress(body)
    except (LZ4BlockError, ValueError):
        return b""  # It will fail its digest, and the engine will name the record.
    return expanded


def removals(sql: Any, stream: int, append: Append) -> list[tuple[str, Row]]:
    """The statements that come before an append's new rows."""
    steps: list[tuple[str, Row]] = []
    if append.expected is not None and append.head.oldest > append.expected.oldest:
        steps.append((sql.TRIM_COMMITS, (stream, append.head.oldest)))
        steps.append((sql.TRIM_SNAPSHOTS, (stream, append.head.oldest)))
    for key in append.forget:
        steps.append((sql.FORGET_KEY, (stream, key)))
    for names in append.forget_parts:
        steps.append((sql.FORGET_PARTS, (stream, *names)))
    return steps


class _Listed(msgspec.Struct, array_like=True):
    state: str
    instance: str
    revision: int
    digest: bytes
    oldest: int
    body: bytes
    due: int | None

    def pair(self) -> tuple[Address, HeadRecord]:
        state, instance, *head = msgspec.structs.astuple(self)
        return Address(state, instance), HeadRecord(*head)


class SqlReader(Reader):
    _sql: Any
    """Has each of `STATEMENTS`, in the driver's dialect, as an attribute."""

    @abstractmethod
    def _all(self, statement: str, parameters: Row, kind: type[R]) -> list[R]: ...

    def snapshot(self, address: Address, revision: int) -> SnapshotRecord | None:
        found = self._all(self._sql.SNAPSHOT, (stream_of(address), revision), SnapshotRecord)
        return SnapshotRecord(found[0].revision, expand(found[0].body)) if found else None

    def list_keys(self, address: Address, after: bytes, limit: int) -> list[KeyRecord]:
        return self._all(self._sql.KEYS, (stream_of(address), after, limit), KeyRecord)

    def old_keys(
        self, address: Address, keep: int | None, before: int | None, limit: int
    ) -> list[bytes]:
        stream, others, found = stream_of(address), self._keys_elsewhere(address), set()
        if keep is not None:
            among = min(keep + limit, sys.maxsize)
            [[count]] = self._all(self._sql.COUNT_KEYS, (stream, among), list[int])
            if (excess := count + len(others) - keep) > 0:
                rows = self._all(self._sql.OLDEST_KEYS, (stream, among, excess), tuple[int, bytes])
                rows += [(each.revision, each.key) for each in others]
                found = {key for _, key in sorted(rows)[:excess]}
        if before is not None:
            aged = self._all(self._sql.KEYS_PAST_AGE, (stream, before, limit), list[bytes])
            found.update(*aged, [each.key for each in others if each.used_at < before])
        return list(found)[:limit]

    def _keys_elsewhere(self, address: Address) -> Collection[KeyRecord]:
        """Those that are stored, but not yet in the table of keys."""
        return ()

    def parts(self, address: Address, first: bytes, last: bytes, limit: int) -> list[PartRecord]:
        return self._all(self._sql.PARTS, (stream_of(address), first, last, limit), PartRecord)

    def due(self, until: int) -> list[tuple[Address, HeadRecord]]:
        return [row.pair() for row in self._all(self._sql.DUE, (until,), _Listed)]

    def instances(self, after: Address, limit: int) -> list[tuple[Address, HeadRecord]]:
        rows = self._all(self._sql.INSTANCES, (after.state, after.instance, limit), _Listed)
        return [row.pair() for row in rows]
