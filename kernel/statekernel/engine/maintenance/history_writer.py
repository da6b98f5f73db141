"""Writing a history into a new instance, in bounded memory: for fork, import, repair and redact.

A commit that the copy holds without its receipt gets a blocking key: using it again is a conflict.
"""

from collections.abc import Iterable

import msgspec

from statekernel import clock
from statekernel.core import keys
from statekernel.core.cursor import MARK_BYTES
from statekernel.core.journal import journal
from statekernel.core.journal.blobs import Manifest, chunk_name
from statekernel.core.journal.journal import Acked, Revision
from statekernel.core.journal.records import Append, CommitRecord, HeadRecord, KeyRecord, PartRecord
from statekernel.core.names import Address
from statekernel.drivers.base import Turn
from statekernel.engine.history import CHUNK_BYTES


class HistoryWriter:
    """Give it the commits after `base` in order, then keys and payloads. The caller commits."""

    adds_new_keys = False
    updated_at: int | None = None
    """The time that the head records, if not the present."""

    def __init__(self, turn: Turn | None, address: Address, base: Revision) -> None:
        """With no turn it checks everything and stores nothing."""
        self._turn, self._address, self._oldest = turn, address, base.number
        self._head = msgspec.structs.replace(base, backlog=0)
        self._number, self._digest = base.number, base.digest
        self._unapplied: list[CommitRecord] = []
        self._backlog = 0
        self._stored: HeadRecord | None = None
        self._commits = [CommitRecord(base.number, base.digest, b"")]
        self._snapshots = [journal.write_snapshot(address, base)]
        self._keys: list[KeyRecord] = []
        self._parts: list[PartRecord] = []
        self._buffered = 0
        self.key_count = self.payload_count = 0

    @property
    def given_digest(self) -> bytes:
        """Of the last commit that it was given."""
        return self._digest

    def current(self) -> Revision:
        """With every commit so far applied."""
        self._head = journal.advance(self._address, self._head, self._unapplied, self.adds_new_keys)
        self._commits += self._unapplied
        self._buffered += sum(journal.weight(each.body) for each in self._unapplied)
        self._unapplied = []
        return self._head

    def add_commit(self, record: CommitRecord) -> None:
        self._number += 1
        self._digest = journal.check_commit(self._address, self._number, self._digest, record)
        self._unapplied.append(record)
        self._backlog += journal.weight(record.body)
        if journal.snapshot_due(self._backlog, self._head.size):
            self.current()
            self._backlog = 0
            self._snapshots.append(journal.write_snapshot(self._address, self._head))
            self._buffer(self._head.size)

    def add_key(self, record: KeyRecord) -> None:
        keys.read_key(self._address, record)
        if record.revision > self._number:
            raise journal.damaged(self._address, f"a key is of commit {record.revision}, to come")
        self._keys.append(record)
        self.key_count += 1
        self._buffer(journal.weight(record.body) + len(record.key))

    def add_part(self, record: PartRecord) -> None:
        self._parts.append(record)
        self._buffer(len(record.body))

    def add_payload(self, manifest: Manifest, chunks: Iterable[bytes]) -> None:
        for index, chunk in enumerate(chunks):
            self.add_part(PartRecord(chunk_name(manifest.ref.locator, index), chunk))
        self.add_manifest(manifest)

    def add_manifest(self, manifest: Manifest) -> None:
        self.payload_count += manifest.whole
        self.add_part(manifest.record())

    def finish(
        self, consumers: dict[str, Acked] | None = None, held: int | None = None
    ) -> HeadRecord:
        """Unless `held` says otherwise, all pending work is held: the original may yet do it."""
        work_queue = self.current().work_queue.holding(self._number if held is None else held)
        self._head = msgspec.structs.replace(self._head, work_queue=work_queue)
        return self._flush(consumers)

    def _buffer(self, size: int) -> None:
        self._buffered += size
        if self._buffered >= CHUNK_BYTES:
            self._flush()

    def _flush(self, consumers: dict[str, Acked] | None = None) -> HeadRecord:
        head = msgspec.structs.replace(self._head, backlog=self._backlog)
        now = clock.now() if self.updated_at is None else self.updated_at
        summary = self._oldest, now, self.key_count, consumers or {}, self.payload_count
        record = journal.write_head(self._address, head, *summary)
        if self._turn is not None:
            records = self._commits, self._snapshots, self._keys
            append = Append(self._address, self._stored, record, *records, parts=self._parts)
            self._turn.append([append])
        self._stored, self._buffered = record, 0
        self._commits, self._snapshots, self._keys, self._parts = [], [], [], []
        return record


def first_revision(address: Address, record: KeyRecord) -> int:
    """Where the key's write began. A batch's key is stored with its last revision."""
    receipts = keys.read_key(address, record).replay()
    return min((each.revision for each in receipts if not each.skipped), default=record.revision)


def key_as_of(
    address: Address, record: KeyRecord, revision: int, digest: bytes
) -> KeyRecord | None:
    """What a history that ends at `revision` keeps of a key; None if its write came later."""
    if record.revision <= revision:
        return record
    # Sending a batch that is cut here again would repeat its first part.
    is_cut = first_revision(address, record) <= revision
    return blocking_key(record.key, revision, digest) if is_cut else None


def blocking_key(name: bytes, revision: int, digest: bytes) -> KeyRecord:
    """No input matches it, so it neither replays nor commits."""
    receipt = revision, digest[:MARK_BYTES], False, b"null"
    return keys.write_key(name, keys.Remembered(b"", b"", [receipt]), clock.now())
