"""Writing a history into a new instance, in bounded memory: for fork, import and repair.

Every commit is checked against its digest and applied, and snapshots are made afresh.
"""

from collections.abc import Iterable

import msgspec

from statekernel import clock
from statekernel.core import journal, keys
from statekernel.core.journal import Acked, Revision
from statekernel.core.names import Address
from statekernel.core.payloads import MANIFESTS, Manifest, chunk_name
from statekernel.core.stored import Append, CommitRecord, HeadRecord, KeyRecord, PartRecord
from statekernel.drivers.base import Turn
from statekernel.engine.audit import CHUNK_BYTES


class Loader:
    """Give it the commits after `base` in order, then keys and payloads. The caller commits."""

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

    def add_commit(self, record: CommitRecord) -> None:
        self._number += 1
        self._digest = journal.check_commit(self._address, self._number, self._digest, record)
        self._unapplied.append(record)
        self._backlog += journal.weight(record.body)
        if journal.snapshot_due(self._backlog, self._head.size):
            self._apply()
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
        if record.name.startswith(MANIFESTS):
            self.payload_count += 1
        self._parts.append(record)
        self._buffer(len(record.body))

    def add_payload(self, manifest: Manifest, chunks: Iterable[bytes]) -> None:
        for index, chunk in enumerate(chunks):
            self.add_part(PartRecord(chunk_name(manifest.ref.locator, index), chunk))
        self.add_part(manifest.record())

    def finish(
        self, consumers: dict[str, Acked] | None = None, held: int | None = None
    ) -> HeadRecord:
        """Unless `held` says otherwise, all pending work is held: the original may yet do it."""
        self._apply()
        agenda = self._head.agenda.holding(self._number if held is None else held)
        self._head = msgspec.structs.replace(self._head, agenda=agenda)
        return self._flush(consumers)

    def _apply(self) -> None:
        self._head = journal.advance(self._address, self._head, self._unapplied)
        self._commits += self._unapplied
        self._buffered += self._backlog
        self._unapplied = []

    def _buffer(self, size: int) -> None:
        self._buffered += size
        if self._buffered >= CHUNK_BYTES:
            self._flush()

    def _flush(self, consumers: dict[str, Acked] | None = None) -> HeadRecord:
        head = msgspec.structs.replace(self._head, backlog=self._backlog)
        summary = self._oldest, clock.now(), self.key_count, consumers or {}, self.payload_count
        record = journal.write_head(self._address, head, *summary)
        if self._turn is not None:
            records = self._commits, self._snapshots, self._keys
            append = Append(self._address, self._stored, record, *records, parts=self._parts)
            self._turn.append([append])
        self._stored, self._buffered = record, 0
        self._commits, self._snapshots, self._keys, self._parts = [], [], [], []
        return record
