"""A `HistoryWriter` that writes what it is given without a secret.

Digests change from the first changed commit on. Receipts and consumers are moved to the new ones.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import IO, Any

from msgspec.structs import replace

from statekernel.core.cursor import MARK_BYTES
from statekernel.core.definition import Definition
from statekernel.core.document import raw
from statekernel.core.document.patch import KeyTaken, parse_patch
from statekernel.core.journal import journal
from statekernel.core.journal.blobs import Manifest, Packer
from statekernel.core.journal.journal import Acked, Commit, Revision
from statekernel.core.journal.records import CommitRecord, HeadRecord, KeyRecord
from statekernel.core.names import Address
from statekernel.core.redaction.records import RecordRedactor
from statekernel.core.redaction.schema import check_state
from statekernel.core.redaction.secret import refusal
from statekernel.core.redaction.values import Redactor
from statekernel.drivers.base import Reader, Turn
from statekernel.engine import history
from statekernel.engine.maintenance.history_writer import HistoryWriter

_PULSE_EVERY = 1000


class RedactingWriter(HistoryWriter):
    adds_new_keys = True

    def __init__(
        self,
        turn: Turn | None,
        address: Address,
        base: Revision,
        *,
        reader: Reader,
        values: Redactor,
        definition: Definition[Any, Any] | None,
        marks: IO[bytes],
        pulse: Callable[[int], None],
    ) -> None:
        """`reader` has the old history. `marks` is an empty file, for the old and new marks."""
        self._values, self._definition, self._marks, self._pulse = values, definition, marks, pulse
        self._load_old = partial(history.load, reader, address)
        self._records = RecordRedactor(values, definition)
        self._old_digest = base.digest
        super().__init__(turn, address, new := self._records.base(base))
        self.first_changed: int | None = None
        self._note_marks()
        if new is not base:
            self._check(lambda: base)

    @property
    def given_digest(self) -> bytes:
        return self._old_digest

    def add_commit(self, record: CommitRecord) -> None:
        address, number, body = self._address, self._number + 1, record.body
        if number % _PULSE_EVERY == 0:
            self._pulse(number)
        changed: tuple[Commit, Commit] | None = None
        if self._records.may_change(body):
            [(_, old)] = journal.read_commits(address, number - 1, self._old_digest, [record])
            new = self._records.commit(old, number, lambda: self.current().document)
            if new != old:
                body, changed = raw.encode(new), (old, new)
                self._values.counts["commits"] += 1
        else:
            journal.check_commit(address, number, self._old_digest, record)
        self._old_digest = record.digest
        digest = journal.chain_digest(self._digest, number, body)
        super().add_commit(CommitRecord(number, digest, body))
        self._note_marks()
        if changed and changed[0].patch != changed[1].patch:
            paths = ([op.path for op in parse_patch(each.patch)] for each in changed)
            self._check(partial(self._load_old, number), *paths)

    def current(self) -> Revision:
        try:
            return super().current()
        except KeyTaken as taken:
            raise self._values.equal_keys(taken.path) from None

    def add_key(self, record: KeyRecord) -> None:
        if self.key_count % _PULSE_EVERY == 0:
            self._pulse(self._number)
        super().add_key(self._records.key(self._address, record, self._mark_of))

    def add_payload(self, manifest: Manifest, chunks: Iterable[bytes]) -> None:
        self._pulse(self._number)
        if self._values.old_refs.get(manifest.ref.locator) != manifest.ref:
            super().add_payload(manifest, chunks)
            return
        packer = Packer(manifest.ref.locator)
        for chunk in self._values.chunks(chunks):
            self.add_part(packer.chunk(chunk))
        self.add_manifest(packer.manifest(manifest.written_at, whole=True))

    def finish(
        self, consumers: dict[str, Acked] | None = None, held: int | None = None
    ) -> HeadRecord:
        if self.first_changed is not None and self._definition is not None:
            check_state(self._definition, partial(self._load_old, self._number), self.current())
        moved = {}
        for name, acked in (consumers or {}).items():
            if self._values.secret.is_in(name.encode()):
                raise refusal("the text is in a consumer's name, so delete that consumer first")
            mark = self._mark_of(acked.revision, bytes.fromhex(acked.mark))
            moved[name] = replace(acked, mark=mark.hex())
        return super().finish(moved, held)

    def _check(self, old: Callable[[], Revision], *pointers: list[str]) -> None:
        """A revision of an older version is checked only as the head, as it must be migrated."""
        definition = self._definition
        if definition is not None and (new := self.current()).version == definition.version:
            check_state(definition, old, new, *pointers)

    def _note_marks(self) -> None:
        if self._digest != self._old_digest:
            if self.first_changed is None:
                self.first_changed = self._number
            self._marks.write(self._old_digest[:MARK_BYTES] + self._digest[:MARK_BYTES])

    def _mark_of(self, revision: int, mark: bytes) -> bytes:
        """A mark that was not of the old history stays as it is."""
        if self.first_changed is None or not self.first_changed <= revision <= self._number:
            return mark
        self._marks.seek((revision - self.first_changed) * 2 * MARK_BYTES)
        return self._marks.read(MARK_BYTES) if self._marks.read(MARK_BYTES) == mark else mark
