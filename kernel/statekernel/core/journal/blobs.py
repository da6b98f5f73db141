"""How a payload is stored: a manifest and chunks, as parts of its instance.

The manifest is written with the first chunks and again with every later ones, so no chunk is ever
without it. It has a checksum of its own and one for each chunk.
"""

import re
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from hashlib import sha256
from zlib import crc32

import msgspec

from statekernel.core.journal.journal import damaged
from statekernel.core.journal.payload_ref import LOCATOR, PayloadRef, preview_of
from statekernel.core.journal.records import PartRecord
from statekernel.core.names import Address
from statekernel.errors import BudgetExceeded, NotFound, Unavailable

GRACE = 24 * 3600 * 1_000_000
"""How long, in microseconds, a payload may wait for the write that refers to it."""
CHUNK_BYTES = 1 << 20
LARGEST = 256 << 20
MANIFESTS, CHUNKS = b"m", b"c"
"""What the names of each kind of part start with."""

ReadParts = Callable[[Address, bytes, bytes, int], list[PartRecord]]

_mentions = re.compile(LOCATOR.encode()).findall
# Text that only quotes a locator, as a log or a preview may, asks nothing of this instance.
_references = re.compile(b'(?<!"preview":)(?<!\\\\)"(%b)"' % LOCATOR.encode()).findall


class Manifest(msgspec.Struct, frozen=True, array_like=True):
    ref: PayloadRef
    checksums: list[int]
    written_at: int
    whole: bool
    """False while it is uploaded, and for good if the upload was killed."""

    def record(self) -> PartRecord:
        name, body = manifest_name(self.ref.locator), msgspec.msgpack.encode(self)
        return PartRecord(name, body + crc32(name + body).to_bytes(4))


_unpack = msgspec.msgpack.Decoder(Manifest).decode


def manifest_name(locator: str) -> bytes:
    return MANIFESTS + locator.encode()


def chunk_name(locator: str, index: int) -> bytes:
    return CHUNKS + locator.encode() + index.to_bytes(4)


def names_of(locator: str) -> list[tuple[bytes, bytes]]:
    """The range of a payload's manifest, and that of its chunks."""
    name = manifest_name(locator)
    return [(name, name), (chunk_name(locator, 0), chunk_name(locator, 2**32 - 1))]


def read_manifest(address: Address, record: PartRecord) -> Manifest:
    body = record.body[:-4]
    if record.body[-4:] == crc32(record.name + body).to_bytes(4):
        with suppress(msgspec.DecodeError):
            return _unpack(body)
    raise damaged(address, "a payload's manifest fails its checksum")


def find_manifest(parts: ReadParts, address: Address, locator: str) -> Manifest | None:
    found = parts(address, manifest_name(locator), manifest_name(locator), 1)
    return read_manifest(address, found[0]) if found else None


def held_manifest(parts: ReadParts, address: Address, locator: str) -> Manifest:
    manifest = find_manifest(parts, address, locator)
    if manifest is None or not manifest.whole:
        raise NotFound(
            f"{address} has no payload {locator}. A payload belongs to the instance that it was "
            "put in, and is removed if nothing there refers to it; put it again"
        )
    return manifest


def read_chunk(parts: ReadParts, address: Address, manifest: Manifest, index: int) -> bytes:
    locator = manifest.ref.locator
    found = parts(address, chunk_name(locator, index), chunk_name(locator, index), 1)
    if found and crc32(found[0].body) == manifest.checksums[index]:
        return found[0].body
    # It may have been removed or redacted since it was opened.
    _check_same(manifest.ref, held_manifest(parts, address, locator).ref)
    fault = "fails its checksum" if found else "is missing"
    raise damaged(address, f"chunk {index} of the payload {locator} {fault}")


def mentioned_in(data: bytes) -> set[str]:
    """Every locator in these bytes, even within other text."""
    return {found.decode() for found in _mentions(data)}


def required_by(json: bytes) -> list[str]:
    """The strings in it that are locators."""
    return [found.decode() for found in dict.fromkeys(_references(json))]


def check_held(parts: ReadParts, address: Address, json: bytes) -> None:
    """Refuse JSON in which a string is the locator of a payload that the instance lacks."""
    for locator in required_by(json):
        held_manifest(parts, address, locator)


def check_size(size: int) -> None:
    if size > LARGEST:
        message = f"a payload may be at most {LARGEST} bytes; split it, and put each part"
        raise BudgetExceeded(message, budget="payload_bytes", limit=LARGEST)


def verified(
    address: Address,
    ref: PayloadRef,
    chunks: Iterable[bytes],
    describe: Callable[[str], PayloadRef] | None = None,
) -> Generator[bytes, None, None]:
    """The chunks. The last comes only if the whole has the reference's size and SHA-256.

    `describe` gives a locator's reference as it is now, where that can change between chunks.
    """
    digest, size, last = sha256(), 0, b""
    for chunk in chunks:
        digest.update(chunk)
        size += len(chunk)
        if size < ref.size:
            yield chunk
        elif size == ref.size:
            last += chunk
        else:
            break
    if (size, digest.hexdigest()) != (ref.size, ref.sha256):
        if describe:
            _check_same(ref, describe(ref.locator))
        raise damaged(address, f"the payload {ref.locator} does not match its SHA-256")
    if last:
        yield last


def _check_same(opened: PayloadRef, stored: PayloadRef) -> None:
    if stored != opened:
        raise Unavailable(
            f"the payload {opened.locator} was redacted or replaced while it was being read; "
            "load it again, by its locator"
        )


class Packer:
    """Makes a payload's parts. Each chunk that it is given, but for the last, is of full size."""

    def __init__(self, locator: str) -> None:
        self.locator, self.size = locator, 0
        self._digest, self._preview = sha256(), ""
        self._checksums: list[int] = []

    def chunk(self, data: bytes) -> PartRecord:
        check_size(self.size + len(data))
        if not self.size:
            self._preview = preview_of(data)
        self.size += len(data)
        self._digest.update(data)
        self._checksums.append(crc32(data))
        return PartRecord(chunk_name(self.locator, len(self._checksums) - 1), data)

    def manifest(self, now: int, *, whole: bool) -> Manifest:
        ref = PayloadRef(self.locator, self._digest.hexdigest(), self.size, self._preview)
        return Manifest(ref, self._checksums.copy(), now, whole)
