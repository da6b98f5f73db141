"""Keys for commits that a history holds without their receipts. Using one again is a conflict."""

from statekernel import clock
from statekernel.core import keys
from statekernel.core.cursor import MARK_BYTES
from statekernel.core.names import Address
from statekernel.core.stored import KeyRecord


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
