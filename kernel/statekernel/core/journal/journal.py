"""The journal's format: what a commit and a snapshot hold, and the checks that read them back.

    digest(0) = SHA-256(version, initial state)[:8] + 24 random bytes
    digest(n) = SHA-256(digest(n - 1), n, body(n))

Revision 0's cursor thus depends on the initial state alone, and is the same before and after the
first commit stores it. Nothing leaves this module unless its digest or checksum matches.
"""

import struct
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from itertools import chain
from typing import Annotated, Any, Literal
from zlib import crc32

import msgspec
from msgspec import Meta, Raw

from statekernel.core.cursor import MARK_BYTES, cursor_of
from statekernel.core.document.document import Document
from statekernel.core.document.patch import apply_patch, parse_patch
from statekernel.core.journal.records import CommitRecord, HeadRecord, SnapshotRecord
from statekernel.core.names import Address
from statekernel.core.work.queue import (
    NO_EDITS,
    NO_WORK,
    Count,
    Edits,
    Moment,
    WorkQueue,
    parse_edits,
)
from statekernel.errors import Corrupt, InvalidInput, Unavailable

Kind = Literal["event", "reset", "migrate", "work"]

# A snapshot is due once the commits since the last one weigh as much as the state. A commit weighs
# what applying it costs, in bytes of snapshot loaded. So reading any revision costs a bounded
# multiple of its size, and snapshots take about as much disk as commits do.
_COMMIT_WEIGHT, _OP_WEIGHT = 200, 100
_LIGHTEST_BACKLOG = 16 << 10

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SNAPSHOT_HEADER = struct.Struct("!32s32sI")  # checksum, the revision's digest, version
_SUMMARY = struct.Struct("!IqQQQQQ?")  # Any consumers follow, as JSON.


class Commit(msgspec.Struct, array_like=True, gc=False):
    """A commit record's body, stored as a JSON array."""

    kind: Kind
    version: int
    committed_at: int
    event: str | None
    payload: Raw
    patch: Raw
    key: str | None
    actor: str
    """The role and, after a newline, any `by`. So a reader that knows no `by` still copies it."""
    work: Raw


class Acked(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """How far a consumer has come, and when."""

    revision: Count
    mark: Annotated[str, Meta(pattern=rf"\A[0-9a-f]{{{2 * MARK_BYTES}}}\Z")]
    at: Moment


class Summary(msgspec.Struct, gc=False):
    """A head record's body."""

    version: int
    updated_at: int
    size: int
    backlog: int
    keys: int
    payloads: int  # the whole ones
    held: int
    has_work: bool  # also what is held or set aside, and so has no due time
    consumers: dict[str, Acked] = {}


class Revision(msgspec.Struct, frozen=True, gc=False):
    """An instance as of one commit."""

    number: int
    digest: bytes
    version: int
    document: Document
    backlog: int = 0  # of a head: the weight of the commits since the last snapshot
    work_queue: WorkQueue = NO_WORK

    @property
    def size(self) -> int:
        return self.document.size + self.work_queue.size

    def contents(self) -> bytes:
        """The state and, on a line of its own, any work queue."""
        state = self.document.json()
        return state + b"\n" + self.work_queue.json() if self.work_queue.items else state

    @classmethod
    def of(cls, number: int, digest: bytes, version: int, contents: bytes) -> "Revision":
        state, _, work = contents.partition(b"\n")
        work_queue = NO_WORK.edited(parse_edits(work, number)) if work else NO_WORK
        return cls(number, digest, version, Document.parse(state), 0, work_queue)

    @property
    def cursor(self) -> str:
        return cursor_of(self.number, self.digest)


_encode = msgspec.json.Encoder().encode
_parse_commit = msgspec.json.Decoder(Commit).decode
_parse_consumers = msgspec.json.Decoder(dict[str, Acked]).decode


def to_datetime(microseconds: int) -> datetime:
    return _EPOCH + timedelta(0, 0, microseconds)


def to_microseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1)


def weight(body: bytes) -> int:
    return _COMMIT_WEIGHT + _OP_WEIGHT * body.count(b'{"op":') + len(body) // 4


def snapshot_due(backlog: int, size: int) -> bool:
    return backlog >= _LIGHTEST_BACKLOG and backlog >= size


RESERVED = HeadRecord(0, bytes(32), 0, b"reserved by statekernel move")
"""Holds an instance's name on a server until its history arrives, so that no other starts."""


class Reserved(Unavailable, Corrupt):
    """`unavailable` to a caller. Listings, sweeps and deletion take it as any unreadable head."""


def damaged(address: Address, fault: str) -> Corrupt:
    advice = "Nothing was changed; `statekernel doctor` says more"
    return Corrupt(f"{address} is damaged: {fault}. {advice}", fault=fault)


def genesis(version: int, initial: Document, random: bytes) -> Revision:
    mark = sha256(b"%d\n%b" % (version, initial.json())).digest()[:MARK_BYTES]
    return Revision(0, mark + random[: 32 - MARK_BYTES], version, initial)


def write_genesis(address: Address, start: Revision) -> tuple[CommitRecord, SnapshotRecord]:
    """Revision 0 is a snapshot. Its commit has no body, and only starts the chain."""
    return CommitRecord(0, start.digest, b""), write_snapshot(address, start)


def chain_digest(previous: bytes, number: int, body: bytes) -> bytes:
    return sha256(b"%b%d%b" % (previous, number, body)).digest()


def check_commit(address: Address, number: int, previous: bytes, record: CommitRecord) -> bytes:
    if record.revision != number:
        raise damaged(address, f"commit {number} is missing")
    if chain_digest(previous, number, record.body) != record.digest:
        raise damaged(address, f"commit {number} does not match its digest")
    return record.digest


def read_commits(
    address: Address, number: int, digest: bytes, records: Iterable[CommitRecord]
) -> Iterator[tuple[CommitRecord, Commit]]:
    """The commits that follow revision `number`, each proved against the one before."""
    for record in records:
        number += 1
        digest = check_commit(address, number, digest, record)
        try:
            commit = _parse_commit(record.body)
        except msgspec.DecodeError:
            raise damaged(address, f"commit {number} is malformed") from None
        yield record, commit


def advance(
    address: Address, base: Revision, records: list[CommitRecord], adds_new_keys: bool = False
) -> Revision:
    """Apply the commits that follow `base`, as `apply_patch` does."""
    if not records:
        return base
    commits = [commit for _, commit in read_commits(address, base.number, base.digest, records)]
    last = records[-1]
    edits: Edits = {}
    try:
        for number, commit in enumerate(commits, base.number + 1):
            if commit.work != NO_EDITS:
                edits |= parse_edits(commit.work, number)
        patches = (parse_patch(commit.patch) for commit in commits)
        document = apply_patch(base.document, chain.from_iterable(patches), adds_new_keys)
    except (InvalidInput, LookupError, TypeError, ValueError, msgspec.DecodeError):
        raise damaged(address, f"a patch up to commit {last.revision} does not apply") from None
    work_queue = base.work_queue.edited(edits) if edits else base.work_queue
    return Revision(last.revision, last.digest, commits[-1].version, document, 0, work_queue)


def write_head(
    address: Address,
    head: Revision,
    oldest: int,
    now: int,
    keys: int,
    consumers: dict[str, Acked],
    payloads: int = 0,
) -> HeadRecord:
    work_queue, size = head.work_queue, head.document.size
    summary = _SUMMARY.pack(
        head.version,
        now,
        size,
        head.backlog,
        keys,
        payloads,
        work_queue.held,
        bool(work_queue.items),
    )
    if consumers:
        summary += _encode(consumers)
    return _sealed_head(address, head.number, head.digest, oldest, summary, work_queue.due)


def amend_head(
    address: Address, record: HeadRecord, oldest: int | None = None, **changes: Any
) -> HeadRecord:
    """The same revision with another `oldest`, or with changes to its summary."""
    summary = msgspec.structs.replace(read_head(address, record), **changes)
    *figures, consumers = msgspec.structs.astuple(summary)
    body = _SUMMARY.pack(*figures) + (_encode(consumers) if consumers else b"")
    oldest = record.oldest if oldest is None else oldest
    return _sealed_head(address, record.revision, record.digest, oldest, body, record.due)


def _sealed_head(
    address: Address, number: int, digest: bytes, oldest: int, summary: bytes, due: int | None
) -> HeadRecord:
    names = f"{address.state} {address.instance} {number} {oldest} {due} ".encode()
    checksum = crc32(names + digest + summary).to_bytes(4)
    return HeadRecord(number, digest, oldest, summary + checksum, due)


def read_head(address: Address, record: HeadRecord) -> Summary:
    body, place = record.body[:-4], (record.revision, record.digest, record.oldest)
    if record != _sealed_head(address, *place, body, record.due) or len(body) < _SUMMARY.size:
        if record == RESERVED:
            raise Reserved(
                f"{address} is being moved here from SQLite; unless `statekernel move` is still "
                "running, run it again. If the move was given up, `statekernel rm` frees the name"
            )
        raise damaged(address, "its head fails its checksum")
    summary = Summary(*_SUMMARY.unpack_from(body))
    if consumers := body[_SUMMARY.size :]:
        summary.consumers = _parse_consumers(consumers)
    return summary


def _snapshot_checksum(
    address: Address, number: int, digest: bytes, version: int, state: bytes
) -> bytes:
    checksum = sha256(f"{address} {number} {version} ".encode() + digest)
    checksum.update(state)
    return checksum.digest()


def write_snapshot(address: Address, revision: Revision) -> SnapshotRecord:
    state = revision.contents()
    checksum = _snapshot_checksum(
        address, revision.number, revision.digest, revision.version, state
    )
    header = _SNAPSHOT_HEADER.pack(checksum, revision.digest, revision.version)
    return SnapshotRecord(revision.number, header + state)


def read_snapshot(address: Address, record: SnapshotRecord) -> Revision:
    if len(record.body) > _SNAPSHOT_HEADER.size:
        checksum, digest, version = _SNAPSHOT_HEADER.unpack_from(record.body)
        state = record.body[_SNAPSHOT_HEADER.size :]
        if checksum == _snapshot_checksum(address, record.revision, digest, version, state):
            return Revision.of(record.revision, digest, version, state)
    raise damaged(address, f"the snapshot at revision {record.revision} fails its checksum")
