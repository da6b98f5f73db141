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
from typing import Literal
from zlib import crc32

import msgspec
from msgspec import Raw

from statekernel.core.cursor import MARK_BYTES, cursor_of
from statekernel.core.document import Document
from statekernel.core.names import Address
from statekernel.core.patch import apply_patch, parse_patch
from statekernel.core.stored import CommitRecord, HeadRecord, SnapshotRecord
from statekernel.errors import Corrupt, InvalidInput

Kind = Literal["event", "reset", "migrate"]

# A snapshot is due once the commits since the last one weigh as much as the state. A commit weighs
# what applying it costs, in bytes of snapshot loaded. So reading any revision costs a bounded
# multiple of its size, and snapshots take about as much disk as commits do.
_COMMIT_WEIGHT, _OP_WEIGHT = 200, 100
_LIGHTEST_BACKLOG = 16 << 10

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SNAPSHOT_HEADER = struct.Struct("!32s32sI")  # checksum, the revision's digest, version
_SUMMARY = struct.Struct("!IqQQQ")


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


class Summary(msgspec.Struct, gc=False):
    """A head record's body."""

    version: int
    updated_at: int
    size: int
    backlog: int
    keys: int


class Revision(msgspec.Struct, frozen=True, gc=False):
    """An instance as of one commit."""

    number: int
    digest: bytes
    version: int
    document: Document
    backlog: int = 0  # of a head: the weight of the commits since the last snapshot

    @property
    def cursor(self) -> str:
        return cursor_of(self.number, self.digest)


_encode = msgspec.json.Encoder().encode
_parse_commit = msgspec.json.Decoder(Commit).decode


def to_datetime(microseconds: int) -> datetime:
    return _EPOCH + timedelta(0, 0, microseconds)


def to_microseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1)


def weight(body: bytes) -> int:
    return _COMMIT_WEIGHT + _OP_WEIGHT * body.count(b'{"op":') + len(body) // 4


def snapshot_due(backlog: int, size: int) -> bool:
    return backlog >= _LIGHTEST_BACKLOG and backlog >= size


def damaged(address: Address, fault: str) -> Corrupt:
    advice = "Nothing was changed; `statekernel doctor` says more"
    return Corrupt(f"{address} is damaged: {fault}. {advice}", fault=fault)


def genesis(version: int, initial: Document, random: bytes) -> Revision:
    mark = sha256(b"%d\n%b" % (version, initial.json())).digest()[:MARK_BYTES]
    return Revision(0, mark + random[: 32 - MARK_BYTES], version, initial)


def chain_digest(previous: bytes, number: int, body: bytes) -> bytes:
    return sha256(b"%b%d%b" % (previous, number, body)).digest()


def write_commit(head: Revision, commit: Commit, after: Document) -> tuple[Revision, CommitRecord]:
    number, body = head.number + 1, _encode(commit)
    digest = chain_digest(head.digest, number, body)
    revision = Revision(number, digest, commit.version, after, head.backlog + weight(body))
    return revision, CommitRecord(number, digest, body)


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


def advance(address: Address, base: Revision, records: list[CommitRecord]) -> Revision:
    """Apply the commits that follow `base`."""
    if not records:
        return base
    commits = [commit for _, commit in read_commits(address, base.number, base.digest, records)]
    last = records[-1]
    try:
        patches = (parse_patch(commit.patch) for commit in commits)
        document = apply_patch(base.document, chain.from_iterable(patches))
    except (InvalidInput, LookupError, TypeError, ValueError, msgspec.DecodeError):
        raise damaged(address, f"a patch up to commit {last.revision} does not apply") from None
    return Revision(last.revision, last.digest, commits[-1].version, document)


def write_head(address: Address, head: Revision, oldest: int, now: int, keys: int) -> HeadRecord:
    summary = _SUMMARY.pack(head.version, now, head.document.size, head.backlog, keys)
    return _sealed_head(address, head.number, head.digest, oldest, summary)


def trim_head(address: Address, record: HeadRecord, oldest: int, forgotten: int) -> HeadRecord:
    """The same head after pruning."""
    *unchanged, keys = msgspec.structs.astuple(read_head(address, record))
    summary = _SUMMARY.pack(*unchanged, max(0, keys - forgotten))
    return _sealed_head(address, record.revision, record.digest, oldest, summary)


def _sealed_head(
    address: Address, number: int, digest: bytes, oldest: int, rest: bytes
) -> HeadRecord:
    checksum = _head_checksum(address, number, digest, oldest, rest)
    return HeadRecord(number, digest, oldest, rest + checksum)


def read_head(address: Address, record: HeadRecord) -> Summary:
    summary, checksum = record.body[:-4], record.body[-4:]
    if checksum != _head_checksum(address, record.revision, record.digest, record.oldest, summary):
        raise damaged(address, "its head fails its checksum")
    return Summary(*_SUMMARY.unpack(summary))


def _head_checksum(address: Address, number: int, digest: bytes, oldest: int, rest: bytes) -> bytes:
    names = f"{address.state} {address.instance} {number} {oldest} ".encode()
    return crc32(names + digest + rest).to_bytes(4)


def _snapshot_checksum(
    address: Address, number: int, digest: bytes, version: int, state: bytes
) -> bytes:
    checksum = sha256(f"{address} {number} {version} ".encode() + digest)
    checksum.update(state)
    return checksum.digest()


def write_snapshot(address: Address, revision: Revision) -> SnapshotRecord:
    state = revision.document.json()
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
            return Revision(record.revision, digest, version, Document.parse(state))
    raise damaged(address, f"the snapshot at revision {record.revision} fails its checksum")
