"""Walking a whole history in bounded memory, with every record checked on the way."""

from collections.abc import Iterator

from statekernel.core import journal, keys
from statekernel.core.cursor import MAX_REVISION, cursor_of
from statekernel.core.journal import Revision, damaged
from statekernel.core.names import Address
from statekernel.core.reports import Progress, Verified
from statekernel.core.stored import CommitRecord, HeadRecord, KeyRecord
from statekernel.drivers.base import Reader
from statekernel.engine import parts
from statekernel.engine.history import check_nothing_beyond

CHUNK_BYTES = 1 << 20
CHUNK_KEYS = 1000


def commit_chunks(
    reader: Reader, address: Address, first: int, last: int
) -> Iterator[list[CommitRecord]]:
    """The commits from `first` to `last`, none missing. The caller checks their digests."""
    while first <= last:
        records = reader.commits(address, first, last, max_bytes=CHUNK_BYTES)
        if not records or records[0].revision != first:
            raise damaged(address, f"commit {first} is missing")
        yield records
        first += len(records)


def key_chunks(reader: Reader, address: Address, head: HeadRecord) -> Iterator[list[KeyRecord]]:
    """Every key, checked; and at the end, that as many are stored as the head counts."""
    after, count = b"", 0
    while records := reader.list_keys(address, after, CHUNK_KEYS):
        for record in records:
            keys.read_key(address, record)
            if record.key <= after or record.revision > head.revision:
                raise damaged(address, f"the key of commit {record.revision} is out of place")
            after = record.key
        count += len(records)
        yield records
    if count != (expected := journal.read_head(address, head).keys):
        raise damaged(address, f"{count} of its {expected} keys are stored")


def snapshot_at(reader: Reader, address: Address, oldest: int, last: int) -> Revision:
    """The newest snapshot from `oldest` to `last`."""
    record = reader.snapshot(address, last)
    if record is None or not oldest <= record.revision <= last:
        raise damaged(address, f"no snapshot leads to revision {last}")
    return journal.read_snapshot(address, record)


def replay(reader: Reader, address: Address, base: Revision, last: int) -> Revision:
    for records in commit_chunks(reader, address, base.number + 1, last):
        base = journal.advance(address, base, records)
    return base


def verify(
    reader: Reader, address: Address, head: HeadRecord, progress: Progress | None = None
) -> Verified:
    """From the head back, check that each snapshot and its commits lead to the snapshot after."""
    check_nothing_beyond(reader, address, head.revision)
    start = snapshot_at(reader, address, head.oldest, MAX_REVISION)
    if replay(reader, address, start, head.revision).digest != head.digest:
        raise damaged(address, "its head does not match its last commit")
    snapshots, commits = 1, head.revision - head.oldest
    while start.number > head.oldest:
        end, start = start, snapshot_at(reader, address, head.oldest, start.number - 1)
        reached = replay(reader, address, start, end.number)
        same = reached.digest == end.digest and reached.agenda.items == end.agenda.items
        if not same or reached.document.json() != end.document.json():
            raise damaged(address, f"the snapshot at {end.number} does not match its commits")
        snapshots += 1
        if progress is not None:
            progress(head.revision - start.number, commits)
    if next(commit_chunks(reader, address, start.number, start.number))[0].digest != start.digest:
        raise damaged(address, f"commit {start.number} does not match its snapshot")
    key_count = 0
    for records in key_chunks(reader, address, head):
        # By name too, as that is how a write finds them, and an index can be damaged by itself.
        if len(reader.keys(address, [record.key for record in records])) != len(records):
            raise damaged(address, "a stored key cannot be looked up")
        key_count += len(records)
    payloads = 0
    for manifest in parts.whole_manifests(reader, address, head):
        parts.check(reader, address, manifest)
        payloads += 1
        if progress is not None:
            progress(commits, commits)
    cursor = cursor_of(head.revision, head.digest)
    return Verified(head.oldest, head.revision, cursor, commits, snapshots, key_count, payloads)
