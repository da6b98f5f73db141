"""Redacting one instance's history: a copy of it takes its place, in one turn.

The searches, which read every payload, run in a reader. Only a history that holds the text keeps
writers waiting, and only for the copy.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from tempfile import SpooledTemporaryFile

from statekernel.core.cursor import cursor_of
from statekernel.core.journal import journal
from statekernel.core.journal.blobs import Manifest, Packer
from statekernel.core.journal.journal import Revision
from statekernel.core.journal.records import HeadRecord
from statekernel.core.journal.reports import Progress
from statekernel.core.migrate import check_not_newer
from statekernel.core.names import Address
from statekernel.core.redaction.secret import Secret, refusal
from statekernel.core.redaction.values import Redactor
from statekernel.drivers.base import Reader, Turn
from statekernel.engine import history
from statekernel.engine.blobs import manifests
from statekernel.engine.instance import Instance
from statekernel.engine.maintenance.redacting_writer import RedactingWriter
from statekernel.engine.maintenance.transfer import copy_instance
from statekernel.errors import Corrupt


class HistoryRedaction:
    def __init__(self, instance: Instance, values: Redactor, progress: Progress | None) -> None:
        self._engine, self._address = instance.engine, instance.address
        self._definition, self._values = instance.definition, values
        self._progress: Progress = progress or (lambda done, total: None)
        self._searched: dict[tuple[str, str], bool] = {}
        """Whether a payload holds the text, by its locator and its SHA-256."""
        self._old_hashes: list[bytes] = []
        self._head: HeadRecord | None = None
        self.first_changed: int | None = None

    @property
    def cursor(self) -> str | None:
        """Of the head as the last run left it, or would have."""
        return cursor_of(self._head.revision, self._head.digest) if self._head else None

    def run(self, *, dry_run: bool) -> None:
        """Run again, it searches only what was written since, unless that holds the text."""
        engine, address = self._engine, self._address
        with engine.driver.reader() as reader:
            last, self._head = self._head, history.read_head(reader, address)
            if self._head is None:
                return
            in_payloads = self._search_payloads(reader)
            if not (in_payloads or _holds(reader, address, self._head, self._is_outdated, last)):
                return
            if dry_run:
                self._copy(reader, None)
                return
        # The reader is opened in the turn and closed before the commit, which then erases.
        with engine.turn([address]) as turn, engine.driver.reader() as reader:
            self._copy(reader, turn)
            engine.remove_read_models([address])  # A kill after the commit would leave them.
        engine.notifier.announce(address, self._head)
        self._old_hashes += (ref.sha256.encode() for ref in self._values.old_refs.values())
        self._values.old_refs.clear()

    def _is_outdated(self, data: bytes) -> bool:
        """A write that waited for the copy may refer to a payload as it was before."""
        if self._values.secret.is_in(data):
            return True
        return self._values.touches(data) and any(each in data for each in self._old_hashes)

    def holds_base64(self) -> bool:
        """It is left, as the bytes around it may be in a form that a new length would break."""
        address, is_in = self._address, self._values.secret.is_encoded_in
        with self._engine.driver.reader() as reader:
            head = history.read_head(reader, address)
            return head is not None and _holds(reader, address, head, is_in)

    def forks(self) -> list[str]:
        """The other instances that share a commit with this one, and hold the text."""
        secret, found = self._values.secret, []
        with self._engine.driver.reader() as reader:
            own = history.read_head(reader, self._address)
            for address, head in history.heads(reader, self._address.state) if own else ():
                with suppress(Corrupt):
                    if own and self._is_fork(reader, own, address, head):
                        stored = manifests.manifests(reader, address)
                        if _holds(reader, address, head, secret.is_in) or any(
                            _is_in_payload(reader, address, each, secret) for each in stored
                        ):
                            found.append(self._values.masked(address.instance))
        return found

    def _is_fork(self, reader: Reader, own: HeadRecord, other: Address, head: HeadRecord) -> bool:
        first = max(own.oldest, head.oldest)
        if other == self._address or first > min(own.revision, head.revision):
            return False
        commits = (reader.commits(at, first, first) for at in (self._address, other))
        ours, theirs = ([each.digest for each in found] for found in commits)
        return ours == theirs

    def _copy(self, reader: Reader, turn: Turn | None) -> None:
        address, values = self._address, self._values
        if (head := history.read_head(reader, address)) is None:
            return
        summary = journal.read_head(address, head)
        if self._definition is not None:
            check_not_newer(self._definition, summary.version)
        self._search_payloads(reader)
        # No read shows the commit that the history starts at, and the copy leaves out its body.
        for pruned in reader.commits(address, head.oldest, head.oldest):
            values.note("a pruned commit", values.secret.replace(pruned.body)[1])

        def pulse(revision: int) -> None:
            self._progress(revision - head.oldest, head.revision - head.oldest)

        def new_writer(turn: Turn | None, address: Address, base: Revision) -> RedactingWriter:
            writer = RedactingWriter(
                turn,
                address,
                base,
                reader=reader,
                values=values,
                definition=self._definition,
                marks=marks,
                pulse=pulse,
            )
            writers.append(writer)
            # An upload that is under way can then go on. One that holds the text is dropped.
            for manifest in manifests.manifests(reader, address):
                if not manifest.whole and not self._searched[_identity(manifest)]:
                    writer.add_payload(manifest, manifests.contents(reader, address, manifest))
            return writer

        writers: list[RedactingWriter] = []
        with SpooledTemporaryFile(history.CHUNK_BYTES) as marks:
            self._head = copy_instance(reader, address, head, turn, new_writer=new_writer)
        if self.first_changed is None:
            self.first_changed = writers[0].first_changed

    def _search_payloads(self, reader: Reader) -> bool:
        """Gives whether any holds the text, and works out the new reference to each that does."""
        values, address, any_holds = self._values, self._address, False
        for manifest in manifests.manifests(reader, address):
            locator, identity = manifest.ref.locator, _identity(manifest)
            if values.secret.is_in(locator.encode()):
                raise refusal("the text is in a payload's locator, and a locator never changes")
            if identity not in self._searched:
                self._progress(0, 0)
                self._searched[identity] = _is_in_payload(reader, address, manifest, values.secret)
                if self._searched[identity]:
                    values.counts["payloads"] += 1
                    packer, chunks = Packer(locator), manifests.contents(reader, address, manifest)
                    for chunk in values.chunks(chunks, f"payload {locator}"):
                        packer.chunk(chunk)
                    if manifest.whole:
                        values.old_refs[locator] = manifest.ref
                        values.refs[locator] = packer.manifest(0, whole=True).ref
            any_holds |= self._searched[identity]
        return any_holds


def _identity(manifest: Manifest) -> tuple[str, str]:
    return manifest.ref.locator, f"{manifest.ref.sha256} {manifest.whole}"


def _is_in_payload(reader: Reader, address: Address, manifest: Manifest, secret: Secret) -> bool:
    chunks = manifests.contents(reader, address, manifest)
    return any(count for _, count in secret.replace_across(chunks))


def _holds(
    reader: Reader,
    address: Address,
    head: HeadRecord,
    is_in: Callable[[bytes], bool],
    clean: HeadRecord | None = None,
) -> bool:
    """Payloads apart. `clean` is an earlier head, at which the instance did not hold the text."""

    def texts() -> Iterator[bytes]:
        first = head.oldest
        if clean is not None and head.oldest <= clean.revision <= head.revision:
            first = clean.revision
        else:
            yield head.body
            yield history.snapshot_at(reader, address, first, first).contents()
            for keys in history.key_chunks(reader, address, head):
                yield b"\0".join(key.key + b"\0" + key.body for key in keys)
        for commits in history.commit_chunks(reader, address, first, head.revision):
            yield b"\0".join(commit.body for commit in commits)

    return any(map(is_in, texts()))
