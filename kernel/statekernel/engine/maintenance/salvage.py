"""Reading what is left of a damaged instance. Where other reads raise `Corrupt`, these go round."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

from statekernel.core import keys
from statekernel.core.cursor import MAX_REVISION
from statekernel.core.journal import blobs, journal
from statekernel.core.journal.records import (
    CommitRecord,
    HeadRecord,
    KeyRecord,
    PartRecord,
    SnapshotRecord,
)
from statekernel.core.names import Address
from statekernel.drivers.base import Reader
from statekernel.engine.history import CHUNK_BYTES, CHUNK_KEYS
from statekernel.errors import Corrupt


class SalvageReader:
    def __init__(self, reader: Reader, address: Address) -> None:
        self.reader, self.address = reader, address

    def stored_head(self) -> HeadRecord | None:
        with suppress(Corrupt):
            return self.reader.head(self.address)
        return None

    def head(self) -> HeadRecord | None:
        """The head, if it is there and passes its checksum."""
        with suppress(Corrupt):
            if record := self.stored_head():
                journal.read_head(self.address, record)
                return record
        return None

    def snapshots(self) -> Iterator[SnapshotRecord]:
        """Those that can be read, newest first and unchecked."""
        last = MAX_REVISION
        while last >= 0:
            try:
                record = self.reader.snapshot(self.address, last)
            except Corrupt:
                last = self._below_unreadable_snapshot(last)
                continue
            if record is None:
                return
            yield record
            last = min(last, record.revision) - 1

    def _below_unreadable_snapshot(self, fails: int) -> int:
        works = -1
        while fails - works > 1:
            middle = (works + fails) // 2
            try:
                self.reader.snapshot(self.address, middle)
                works = middle
            except Corrupt:
                fails = middle
        return works

    def commits(self, first: int) -> Iterator[CommitRecord]:
        """From `first` up to the first that cannot be read, unchecked."""
        span = MAX_REVISION
        while span:
            last = min(first + span - 1, MAX_REVISION)
            try:
                records = self.reader.commits(self.address, first, last, max_bytes=CHUNK_BYTES)
            except Corrupt:
                span //= 2
                continue
            yield from records
            if not records or records[-1].revision < first:
                return
            first = records[-1].revision + 1

    def commit(self, revision: int) -> CommitRecord | None:
        """Unchecked."""
        with suppress(Corrupt):
            for record in self.reader.commits(self.address, revision, revision):
                return record
        return None

    def last_commit(self) -> int:
        with suppress(Corrupt):
            for record in self.reader.commits(
                self.address, 0, MAX_REVISION, max_bytes=0, reverse=True
            ):
                return record.revision
        return -1

    def keys(self) -> Iterator[KeyRecord]:
        """Up to the first that cannot be read, unchecked."""
        after, limit = b"", CHUNK_KEYS
        while limit:
            try:
                records = self.reader.list_keys(self.address, after, limit)
            except Corrupt:
                limit //= 2
                continue
            yield from records
            if not records or records[-1].key <= after:
                return
            after = records[-1].key

    def parts(self, first: bytes = b"", last: bytes = b"\xff") -> Iterator[PartRecord]:
        """Up to the first that cannot be read, unchecked."""
        with suppress(Corrupt):
            while (found := self.reader.parts(self.address, first, last, 1)) and (
                found[0].name >= first
            ):
                yield found[0]
                first = found[0].name + b"\0"

    def locators(self) -> list[str]:
        """Of every payload of which a manifest or a chunk is left."""
        found = {each for part in self.parts() for each in blobs.mentioned_in(part.name)}
        return sorted(found)

    def references(self) -> set[str]:
        """The locators that are strings in what is left of the history."""
        bodies = chain(
            (each.body for each in self.commits(0)),
            (each.body for each in self.snapshots()),
            (each.body for each in self.keys()),
        )
        return {locator for body in bodies for locator in blobs.required_by(body)}

    def key(self, name: bytes) -> KeyRecord | None:
        with suppress(Corrupt):
            for record in self.reader.keys(self.address, [name]):
                return record if self.is_whole(record) else None
        return None

    def is_whole(self, record: KeyRecord) -> bool:
        try:
            keys.read_key(self.address, record)
        except Corrupt:
            return False
        return True
