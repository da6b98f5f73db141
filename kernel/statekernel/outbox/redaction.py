"""Removing a secret from one instance's staged writes, and from the copies of their payloads.

Each file is replaced whole, and a write keeps its key, its status and its place in line.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from hashlib import sha256
from tempfile import NamedTemporaryFile
from typing import IO, Any

import msgspec
from msgspec.structs import replace

from statekernel.backends.base import Backend
from statekernel.clock import Deadline
from statekernel.core.definition import Definition
from statekernel.core.journal.blobs import CHUNK_BYTES, Packer, mentioned_in
from statekernel.core.names import Address
from statekernel.core.redaction.records import redacted_by
from statekernel.core.redaction.schema import check_event
from statekernel.core.redaction.secret import refusal
from statekernel.core.redaction.values import Redactor
from statekernel.errors import NotFound
from statekernel.outbox.entry import Entry
from statekernel.outbox.folder import Folder, Slot
from statekernel.outbox.payloads import pieces_of
from statekernel.paths.files import rename, sync

_WAIT_SECONDS = 60  # For a sender, which may itself be waiting for its turn to write.


class StagedRedaction:
    def __init__(
        self,
        folder: Folder,
        backend: Backend,
        address: Address,
        definition: Definition[Any, Any] | None,
        is_committed: Callable[[Entry], bool] = lambda entry: False,
    ) -> None:
        self._folder, self._backend, self._address = folder, backend, address
        self._definition, self._is_committed = definition, is_committed

    def run(self, values: Redactor, *, dry_run: bool) -> list[str]:
        """Gives the files that hold the text, and are not known to be this instance's."""
        mentioned, unknown = set[str](), []
        for slot in self._folder.slots():
            if (entry := self._folder.read(slot)) is None:
                unknown.append(os.path.join(self._folder.path, slot.name))
            elif entry.address == self._address:
                mentioned |= mentioned_in(entry.pack())
        for locator in mentioned - values.refs.keys():
            with suppress(NotFound):
                values.refs[locator] = self._backend.describe_payload(locator)
        for path in self._copies():
            locator = os.path.basename(path).partition("-")[2]
            if locator in mentioned or (_holds(path, values) and self._is_stored(locator)):
                with suppress(FileNotFoundError):
                    _redact_copy(path, locator, values, dry_run)
            else:
                unknown.append(path)
        done = set[str]()
        # A sender may rename a file meanwhile, which is then listed again.
        for _ in range(2):
            for slot in self._folder.slots():
                if slot.id not in done and self._redact_slot(slot, values, dry_run):
                    done.add(slot.id)
        if not dry_run:
            self._folder.remove_draft(Deadline(_WAIT_SECONDS))
        return [path for path in unknown if _holds(path, values)]

    def _copies(self) -> list[str]:
        folder = self._folder.copies
        names = os.listdir(folder) if os.path.isdir(folder) else []
        return [os.path.join(folder, name) for name in names]

    def _is_stored(self, locator: str) -> bool:
        with suppress(NotFound):
            return bool(mentioned_in(locator.encode()) and self._backend.describe_payload(locator))
        return False

    def _redact_slot(self, slot: Slot, values: Redactor, dry_run: bool) -> bool:
        """Gives whether the slot was found."""
        entry = self._folder.read(slot)
        if entry is None or entry.address != self._address:
            return entry is not None
        if (new := self._redacted(entry, values, f"staged write {slot.id}: ")) == entry:
            return True
        if not dry_run:
            with self._folder.hold(slot, deadline := Deadline(_WAIT_SECONDS)) as there:
                if not there:
                    return False
                # As it was, it would only replay. Changed, its key would refuse it.
                if self._is_committed(entry):
                    self._folder.remove(slot, committed=False)
                else:
                    self._folder.put_back(slot, new.pack(), deadline)
        values.counts["staged"] += 1
        return True

    def _redacted(self, entry: Entry, values: Redactor, path: str) -> Entry:
        if values.secret.is_in(entry.key.encode()):
            raise refusal(
                "the text is in the idempotency key of a staged write, which would then stop no "
                "retry. Remove that write with `statekernel outbox drop`"
            )
        events = []
        for name, old in entry.events:
            check_event(self._definition, name, old, new := _json(old, values, path))
            events.append((values.text(name, "an event's name"), new))
        state = entry.state and _json(entry.state, values, path)
        by = entry.by and (redacted_by(values, entry.by) or None)
        return replace(entry, events=events, state=state, by=by)


def _json(sent: bytes, values: Redactor, path: str) -> bytes:
    """It is as its caller spelt it, and nothing has checked it yet."""
    with suppress(msgspec.DecodeError, RecursionError, UnicodeDecodeError):
        new = bytes(values.json(trimmed := sent.strip(), path))
        sent = sent if new == trimmed else new
    return b"".join(values.chunks([sent], path))


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(file.read, CHUNK_BYTES), b"")


def _holds(path: str, values: Redactor) -> bool:
    with suppress(FileNotFoundError), open(path, "rb") as file:
        return any(count for _, count in values.secret.replace_across(_chunks(file)))
    return False


def _redact_copy(path: str, locator: str, values: Redactor, dry_run: bool) -> None:
    """References to a payload that the store has removed follow its copy."""
    packer, digest = Packer(locator), sha256()
    with open(path, "rb") as old:
        for chunk in values.chunks(pieces_of(old), f"staged payload {locator}"):
            packer.chunk(chunk)
            digest.update(chunk)
        values.refs.setdefault(locator, packer.manifest(0, whole=True).ref)
        if dry_run or not _holds(path, values):
            return
        with NamedTemporaryFile(dir=os.path.dirname(path), delete=False) as new:
            new.write(digest.digest())
            new.writelines(values.chunks(pieces_of(old)))
            new.flush()
            sync(new)
    rename(new.name, path)
