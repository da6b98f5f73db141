"""Fork, export and import. A copy keeps cursors, keys and payloads, and is whole or absent."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import IO

import msgspec

from statekernel import clock
from statekernel.core.cursor import Position, cursor_of
from statekernel.core.journal import export_format, journal
from statekernel.core.journal.blobs import CHUNK_BYTES, LARGEST, Packer
from statekernel.core.journal.journal import Revision
from statekernel.core.journal.records import HeadRecord
from statekernel.core.journal.reports import Copied
from statekernel.core.names import Address, address_of, is_name
from statekernel.drivers.base import Reader, Turn
from statekernel.engine import history
from statekernel.engine.blobs import cleanup, manifests
from statekernel.engine.consumers import MOST_CONSUMERS
from statekernel.engine.engine import Engine
from statekernel.engine.maintenance.history_writer import HistoryWriter, key_as_of
from statekernel.errors import Corrupt, InvalidInput, RevisionConflict

_ANOTHER_NAME = "choose another name, or delete it first"
_CUT_SHORT = "the export is empty or cut short; nothing was imported"
_START_FIRST = "a `start` line must come first"
_BULK = (b'{"line":"commit"', b'{"line":"key"', b'{"line":"chunk"')
_UNREADABLE = (InvalidInput, RecursionError, UnicodeDecodeError, msgspec.DecodeError)


def fork(turn: Turn, source: Address, head: HeadRecord, at: Position, target: Address) -> Copied:
    history.check_retained(source, at, head.oldest, head.revision)
    digest = history.load(turn, source, at.revision).digest
    history.check_mark(source, at, digest)
    if existing := history.read_head(turn, target):
        return _already_there(target, existing, digest, _ANOTHER_NAME)
    return _copied(target, copy_instance(turn, source, head, turn, (target, at.revision, digest)))


def copy_instance(
    reader: Reader,
    source: Address,
    head: HeadRecord,
    turn: Turn | None,
    as_fork: tuple[Address, int, bytes] | None = None,
    *,
    new_writer: Callable[[Turn | None, Address, Revision], HistoryWriter] = HistoryWriter,
) -> HeadRecord:
    """Stage a copy that replaces the instance of the same name, with its consumers and its work.

    `as_fork` gives a new name, and the revision and digest to stop at. A fork has no consumers
    and only the payloads that it refers to, and its work is held. With no turn, nothing is staged.
    """
    target, last, digest = as_fork or (source, head.revision, head.digest)
    if turn is not None and not as_fork:
        turn.drop(target)
    writer = new_writer(turn, target, history.snapshot_at(reader, source, head.oldest, head.oldest))
    for commit in chain.from_iterable(history.commit_chunks(reader, source, head.oldest + 1, last)):
        writer.add_commit(commit)
    for key in chain.from_iterable(history.key_chunks(reader, source, head)):
        if kept := (key_as_of(source, key, last, digest) if as_fork else key):
            writer.add_key(kept)
    held = list(manifests.manifests(reader, source)) if as_fork else []
    locators, span = [each.ref.locator for each in held], (head.oldest, last)
    unused = cleanup.unreferred(reader, source, head, locators, span)
    unused = cleanup.unmentioned(reader, source, held, unused)
    for manifest in manifests.whole_manifests(reader, source, head):
        if manifest.ref.locator not in unused:
            writer.add_payload(manifest, manifests.contents(reader, source, manifest))
    summary = journal.read_head(source, head)
    writer.updated_at = None if as_fork else summary.updated_at
    copy = writer.finish() if as_fork else writer.finish(summary.consumers, summary.held)
    if writer.given_digest != digest:
        raise journal.damaged(source, "its head does not match its last commit")
    return copy


def fork_untouched(
    turn: Turn, source: Address, start: HeadRecord, at: Position, target: Address
) -> Copied:
    """An instance with no commit has nothing to copy: any other such instance is its fork."""
    history.check_retained(source, at, 0, 0)
    history.check_mark(source, at, start.digest)
    if existing := history.read_head(turn, target):
        return _already_there(target, existing, start.digest, _ANOTHER_NAME)
    return _copied(target, start)


def export(reader: Reader, address: Address, head: HeadRecord) -> Iterator[bytes]:
    """Chunks of whole lines. Damage raises before the `end` line, so the result will not import."""
    base = history.snapshot_at(reader, address, head.oldest, head.oldest)
    yield export_format.write_lines([export_format.Start.of(address, base)])
    number, digest, key_count = base.number, base.digest, 0
    for records in history.commit_chunks(reader, address, number + 1, head.revision):
        commits = journal.read_commits(address, number, digest, records)
        yield export_format.write_lines([export_format.CommitLine.of(*pair) for pair in commits])
        number, digest = records[-1].revision, records[-1].digest
    if digest != head.digest:
        raise journal.damaged(address, "its head does not match its last commit")
    for keys in history.key_chunks(reader, address, head):
        yield export_format.write_lines(map(export_format.KeyLine.of, keys))
        key_count += len(keys)
    payloads = 0
    for manifest in manifests.whole_manifests(reader, address, head):
        yield export_format.write_lines([export_format.PayloadLine.of(manifest.ref)])
        for chunk in manifests.contents(reader, address, manifest):
            yield export_format.write_lines([export_format.ChunkLine(chunk)])
        payloads += 1
    consumers = journal.read_head(address, head).consumers
    yield export_format.write_lines(
        [export_format.End(number, digest.hex(), key_count, consumers, payloads)]
    )


def lines_of(file: IO[bytes]) -> Iterator[bytes]:
    """An overlong line is cut, and so refused, before it is all in memory."""
    return iter(lambda: file.readline(export_format.LONGEST_LINE + 1), b"")


def import_lines(
    engine: Engine, lines: Iterable[bytes], *, instance: str | None = None, replace: bool = False
) -> list[Copied]:
    """Store every instance in an export, or none. Other writers wait until it ends.

    `instance` renames what is imported. An instance that exists with another head is a conflict,
    unless `replace` is set. All pending work is held.
    """
    with engine.turn(()) as turn:
        importer = _Importer(turn, instance, replace)
        for number, text in enumerate(lines, 1):
            try:
                if (line := export_format.read_line(text)) is not None:
                    importer.take(line)
            except _UNREADABLE as error:
                raise _refusal(number, error) from None
        if importer.writer is not None or not importer.copied:
            raise InvalidInput(_CUT_SHORT)
    engine.remove_read_models(importer.copied if replace else ())
    return list(importer.copied.values())


def addresses_in(lines: Iterable[bytes], instance: str | None = None) -> list[Address]:
    """What importing these lines would store. It skims them; only the import checks them all."""
    found: list[Address] = []
    for number, text in enumerate(lines, 1):
        if found and text.startswith(_BULK):
            continue
        try:
            if isinstance(line := export_format.read_line(text), export_format.Start):
                found.append(address_of(line.state, instance or line.instance))
            elif line is not None and not found:
                raise InvalidInput(_START_FIRST)
        except _UNREADABLE as error:
            raise _refusal(number, error) from None
    if not found:
        raise InvalidInput(_CUT_SHORT)
    return found


def _refusal(number: int, error: Exception) -> InvalidInput:
    reason = error.message if isinstance(error, InvalidInput) else "it is not valid JSON"
    return InvalidInput(f"line {number}: {reason}; nothing was imported")


class _Unpacker:
    """Checks the `payload` and `chunk` lines of one instance, and gives the loader their parts."""

    def __init__(self) -> None:
        self._last: export_format.PayloadLine | None = None
        self._packer: Packer | None = None

    def check_between_payloads(self) -> None:
        if self._packer is not None:
            raise InvalidInput("a payload's chunks before this line are missing")

    def take(
        self, writer: HistoryWriter, line: export_format.PayloadLine | export_format.ChunkLine
    ) -> None:
        last, packer = self._last, self._packer
        if isinstance(line, export_format.PayloadLine):
            self.check_between_payloads()
            if line.size > LARGEST or (last and line.locator <= last.locator):
                raise InvalidInput("the payload is too large, repeated or out of order")
            last, packer = self._last, self._packer = line, Packer(line.locator)
        elif last and packer and len(line.data) == min(CHUNK_BYTES, last.size - packer.size):
            writer.add_part(packer.chunk(line.data))
        else:
            raise InvalidInput("the chunk is out of place, or of the wrong size")
        if packer.size == last.size:
            manifest = packer.manifest(clock.now(), whole=True)
            if export_format.PayloadLine.of(manifest.ref) != last:
                raise InvalidInput("the payload was edited or damaged, so its checksum fails")
            writer.add_manifest(manifest)
            self._packer = None


class _Importer:
    def __init__(self, turn: Turn, instance: str | None, replace: bool) -> None:
        self._turn, self._instance, self._replace = turn, instance, replace
        self._address = Address("", "")
        self._existing: HeadRecord | None = None
        self._last_key, self._payloads = b"", _Unpacker()
        self.writer: HistoryWriter | None = None
        self.copied: dict[Address, Copied] = {}

    def take(self, line: export_format.Line) -> None:
        if isinstance(line, export_format.Start):
            self._start(line)
        elif self.writer is None:
            raise InvalidInput(_START_FIRST)
        else:
            try:
                self._add(self.writer, line)
            except Corrupt as error:
                if not hasattr(error, "fault"):
                    raise  # The damage is in the store, not in the export.
                raise InvalidInput(f"the export was edited or damaged: {error.fault}") from None

    def _start(self, line: export_format.Start) -> None:
        if self.writer is not None:
            raise InvalidInput("the instance before this line has no `end` line")
        address = self._address = address_of(line.state, self._instance or line.instance)
        if address in self.copied:
            raise InvalidInput(f"{address} would be imported twice")
        if self._replace:
            self._turn.drop(address)
        self._existing = None if self._replace else history.read_head(self._turn, address)
        self.writer = HistoryWriter(None if self._existing else self._turn, address, line.base())
        self._last_key, self._payloads = b"", _Unpacker()

    def _add(self, writer: HistoryWriter, line: export_format.Content) -> None:
        if isinstance(line, export_format.CommitLine):
            writer.add_commit(line.record())
        elif isinstance(line, export_format.KeyLine):
            if (record := line.record()).key <= self._last_key:
                raise InvalidInput("the keys are repeated or out of order")
            writer.add_key(record)
            self._last_key = record.key
        elif not isinstance(line, export_format.End):
            self._payloads.take(writer, line)
        else:
            self._payloads.check_between_payloads()
            if len(line.consumers) > MOST_CONSUMERS or not all(map(is_name, line.consumers)):
                raise InvalidInput(
                    "the consumers are too many, or one has a name that is not valid"
                )
            head = writer.finish(line.consumers)
            found = head.revision, head.digest.hex(), writer.key_count
            if found != (line.revision, line.digest, line.keys):
                raise InvalidInput("commits or keys before this `end` line are missing")
            if writer.payload_count != line.payloads:
                raise InvalidInput("payloads before this `end` line are missing")
            self.writer = None
            self.copied[self._address] = (
                _already_there(self._address, self._existing, head.digest, "use replace to drop it")
                if self._existing
                else _copied(self._address, head)
            )


def _copied(address: Address, head: HeadRecord, *, already_there: bool = False) -> Copied:
    cursor = cursor_of(head.revision, head.digest)
    summary = journal.read_head(address, head) if head.body else None
    held = bool(summary and summary.has_work and summary.held)
    return Copied(address.state, address.instance, head.revision, cursor, already_there, held)


def _already_there(address: Address, existing: HeadRecord, digest: bytes, advice: str) -> Copied:
    """The same head again is a retry, and succeeds."""
    copied = _copied(address, existing, already_there=True)
    if existing.digest != digest:
        message = f"{address} already exists, at revision {existing.revision}; {advice}"
        raise RevisionConflict(message, head=existing.revision, cursor=copied.cursor)
    return copied
