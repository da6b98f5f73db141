"""Putting, loading and deleting payloads in constant memory.

A turn or a reader lasts for a few chunks at most, and never while a source or a caller is awaited.
"""

import os
from collections.abc import Generator, Iterable
from contextlib import suppress

from statekernel import clock
from statekernel.core.journal import blobs
from statekernel.core.journal.blobs import CHUNK_BYTES, Manifest, Packer
from statekernel.core.journal.payload_ref import PayloadRef, check_locator
from statekernel.core.journal.records import LOCATOR_PREFIX, PartRecord
from statekernel.engine import history
from statekernel.engine.blobs.cleanup import unreferred
from statekernel.engine.blobs.manifests import change_parts
from statekernel.engine.instance import Instance
from statekernel.errors import InvalidInput, StateError, Unavailable

_CHUNKS_PER_TURN = 4


def manifest_of(instance: Instance, locator: str) -> Manifest:
    with instance.engine.driver.reader() as reader:
        return blobs.held_manifest(reader.parts, instance.address, check_locator(locator))


def chunks_of(instance: Instance, locator: str, offset: int) -> Generator[bytes, None, None]:
    manifest, (first, skip) = manifest_of(instance, locator), divmod(offset, CHUNK_BYTES)
    for index in range(first, len(manifest.checksums)):
        with instance.engine.driver.reader() as reader:
            chunk = blobs.read_chunk(reader.parts, instance.address, manifest, index)
        yield chunk[skip:] if index == first else chunk


def delete_payload(instance: Instance, locator: str) -> bool:
    engine, address = instance.engine, instance.address
    check_locator(locator)
    with engine.turn([address]) as turn:
        head = history.read_head(turn, address)
        if head is None or (found := blobs.find_manifest(turn.parts, address, locator)) is None:
            return False
        change_parts(turn, address, head, forget=blobs.names_of(locator), gained=-found.whole)
    engine.driver.reclaim()
    return True


class Upload:
    """Nothing can refer to it before `finish`. If it never gets there, clean-up removes it."""

    def __init__(self, instance: Instance, locator: str | None = None) -> None:
        """With `locator`, it puts back a payload that was removed. It replaces no whole one."""
        self._instance, self._address = instance, instance.address
        new = LOCATOR_PREFIX.decode() + os.urandom(16).hex()
        self._packer = Packer(new if locator is None else check_locator(locator))
        self._puts_back = locator is not None
        self._loose = bytearray()
        self._unstored: list[PartRecord] = []
        self._stored: Manifest | None = None

    def put(self, pieces: Iterable[bytes]) -> PayloadRef:
        try:
            for piece in pieces:
                self.add(piece)
            return self.finish()
        except Exception:
            self.abandon()
            raise

    def add(self, piece: bytes) -> None:
        self._loose += piece
        while len(self._loose) >= CHUNK_BYTES:
            self._cut()
            if len(self._unstored) == _CHUNKS_PER_TURN:
                self._store(whole=False)

    def finish(self) -> PayloadRef:
        if self._loose:
            self._cut()
        return self._store(whole=True).ref

    def abandon(self) -> None:
        """Remove what was stored, if that can be done."""
        if self._stored is not None:
            with suppress(StateError), self._instance.engine.turn([self._address]) as turn:
                found = blobs.find_manifest(turn.parts, self._address, self._packer.locator)
                if found == self._stored and (head := history.read_head(turn, self._address)):
                    names = blobs.names_of(self._packer.locator)
                    change_parts(turn, self._address, head, forget=names)

    def _cut(self) -> None:
        self._unstored.append(self._packer.chunk(bytes(self._loose[:CHUNK_BYTES])))
        del self._loose[:CHUNK_BYTES]

    def _check_unused(self) -> None:
        """Or other bytes could stand in for a payload that the history has lost."""
        address, locator = self._address, self._packer.locator
        with self._instance.engine.driver.reader() as reader:
            if head := history.read_head(reader, address):
                span, find = (head.oldest, head.revision), blobs.required_by
                if not unreferred(reader, address, head, [locator], span, find=find):
                    raise InvalidInput(f"{address} already has a reference to {locator}")

    def _store(self, *, whole: bool) -> Manifest:
        address, locator = self._address, self._packer.locator
        if self._puts_back and not self._stored:
            self._check_unused()
        with self._instance.engine.turn([address]) as turn:
            found = blobs.find_manifest(turn.parts, address, locator)
            if found and found.whole:
                raise InvalidInput(f"{address} already has a payload {locator}")
            if self._stored and found != self._stored:
                raise Unavailable(
                    f"the start of this upload is gone: {address} was deleted, restored or "
                    "cleaned up meanwhile. Put the payload again"
                )
            head, fresh = self._instance.stored_head(turn)
            turn.append(fresh)
            manifest = self._packer.manifest(clock.now(), whole=whole)
            record = manifest.record()
            added, replaced = [*self._unstored, record], [(record.name, record.name)]
            if self._puts_back and not self._stored:  # An earlier attempt may have been killed.
                replaced = blobs.names_of(locator)
            change_parts(
                turn,
                address,
                head,
                add=added,
                forget=replaced,
                gained=int(whole),
                now=manifest.written_at,
            )
        self._stored, self._unstored = manifest, []
        return manifest
