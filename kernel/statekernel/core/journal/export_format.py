"""The export format: JSON Lines that carry an instance's history, keys, payloads and digests.

For each instance: a `start` line, its `commit` lines in order, its `key` lines, a `payload` line
and `chunk` lines for each payload, and an `end` line.
Whatever a line holds is covered by a digest or a checksum, and `end` shows that none is missing.

A line's `line` member gives its kind. `start` has `format` (1), the instance's name and its oldest
kept revision. `chunk` has a payload's bytes in base64. `end` has the head, the consumers and the
counts. An import refuses an edited or reformatted line, or one over 256 MiB.
"""

from codecs import BOM_UTF8
from datetime import datetime
from hashlib import sha256
from typing import Annotated

import msgspec
from msgspec import Meta, Raw

from statekernel.core.codec.errors import explain
from statekernel.core.cursor import MAX_REVISION
from statekernel.core.document import raw
from statekernel.core.journal import journal
from statekernel.core.journal.journal import Acked, Commit, Kind, Revision
from statekernel.core.journal.payload_ref import Locator, PayloadRef
from statekernel.core.journal.records import CommitRecord, KeyRecord
from statekernel.core.names import Address
from statekernel.core.work.queue import NO_EDITS
from statekernel.errors import InvalidInput, VersionMismatch

FORMAT = 1
LONGEST_LINE = 256 << 20

_Number = Annotated[int, Meta(ge=0, le=MAX_REVISION)]
_Version = Annotated[int, Meta(ge=1, lt=2**31)]
_Digest = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
_Time = Annotated[datetime, Meta(tz=True)]


class _Line(
    msgspec.Struct, tag_field="line", forbid_unknown_fields=True, omit_defaults=True, gc=False
):
    pass


class Start(_Line, tag="start"):
    """The oldest retained revision."""

    format: int
    state: str
    instance: str
    revision: _Number
    digest: _Digest
    version: _Version
    checksum: _Digest
    snapshot: Raw
    work: Raw = NO_EDITS

    @classmethod
    def of(cls, address: Address, base: Revision) -> "Start":
        state, _, work = (contents := base.contents()).partition(b"\n")
        names = FORMAT, address.state, address.instance
        place = base.number, base.digest.hex(), base.version
        checksum = _checksum(*place, contents)
        return cls(*names, *place, checksum, Raw(state), Raw(work) if work else NO_EDITS)

    def base(self) -> Revision:
        contents = state = bytes(self.snapshot)
        if self.work != NO_EDITS:
            contents += b"\n" + bytes(self.work)
        if self.checksum != _checksum(self.revision, self.digest, self.version, contents):
            raise InvalidInput("the snapshot was edited or reformatted, so its checksum fails")
        if not isinstance(raw.parse(state), dict):
            raise InvalidInput("the snapshot is not a JSON object")
        return Revision.of(self.revision, bytes.fromhex(self.digest), self.version, contents)


class CommitLine(_Line, tag="commit"):
    revision: _Number
    digest: _Digest
    kind: Kind
    version: _Version
    committed_at: _Time
    event: str | None
    payload: Raw
    patch: Raw
    key: str | None
    actor: str
    work: Raw

    @classmethod
    def of(cls, record: CommitRecord, commit: Commit) -> "CommitLine":
        kind, version, committed_at, *rest = msgspec.structs.astuple(commit)
        at = journal.to_datetime(committed_at)
        return cls(record.revision, record.digest.hex(), kind, version, at, *rest)

    def record(self) -> CommitRecord:
        revision, digest, kind, version, at, *rest = msgspec.structs.astuple(self)
        body = raw.encode(Commit(kind, version, journal.to_microseconds(at), *rest))
        raw.parse(body)  # A `Raw` is only skimmed, and readers of the history will parse it whole.
        return CommitRecord(revision, bytes.fromhex(digest), body)


class KeyLine(_Line, tag="key"):
    """`receipts` is the key's stored record, in base64."""

    key: str
    revision: _Number
    used_at: _Time
    receipts: bytes

    @classmethod
    def of(cls, record: KeyRecord) -> "KeyLine":
        used_at = journal.to_datetime(record.used_at)
        return cls(record.key.decode(), record.revision, used_at, record.body)

    def record(self) -> KeyRecord:
        used_at = journal.to_microseconds(self.used_at)
        return KeyRecord(self.key.encode(), self.revision, used_at, self.receipts)


class PayloadLine(_Line, tag="payload"):
    """Its bytes follow, in `chunk` lines."""

    locator: Locator
    sha256: _Digest
    size: _Number
    checksum: _Digest

    @classmethod
    def of(cls, ref: PayloadRef) -> "PayloadLine":
        checksum = sha256(f"{ref.locator} {ref.sha256} {ref.size}".encode()).hexdigest()
        return cls(ref.locator, ref.sha256, ref.size, checksum)


class ChunkLine(_Line, tag="chunk"):
    data: bytes


class End(_Line, tag="end"):
    revision: _Number
    digest: _Digest
    keys: _Number
    consumers: dict[str, Acked] = {}
    payloads: _Number = 0


Content = CommitLine | KeyLine | PayloadLine | ChunkLine | End
Line = Start | Content

write_lines = msgspec.json.Encoder().encode_lines
_decode = msgspec.json.Decoder(Line).decode


class _Header(msgspec.Struct):
    format: int = FORMAT


def read_line(text: bytes) -> Line | None:
    """None for a blank line."""
    if len(text) > LONGEST_LINE:
        raise InvalidInput(f"it is longer than the limit of {LONGEST_LINE} bytes")
    if not (text := text.removeprefix(BOM_UTF8)) or text.isspace():
        return None
    try:
        line: Line = _decode(text)
    except msgspec.ValidationError as error:
        _check_format(text)
        raise InvalidInput(f"it is not a line of an export: {explain(error)}") from None
    except msgspec.DecodeError:
        cause = (
            "it is UTF-16; save it as UTF-8" if b"\0" in text[:8] else "it is not one JSON value"
        )
        raise InvalidInput(cause) from None
    if isinstance(line, Start) and line.format != FORMAT:
        _check_format(text)
    return line


def _check_format(text: bytes) -> None:
    try:
        found = msgspec.json.decode(text, type=_Header).format
    except msgspec.DecodeError:
        return
    if found != FORMAT:
        raise VersionMismatch(f"the export has format {found}, not {FORMAT}; upgrade statekernel")


def _checksum(revision: int, digest: str, version: int, state: bytes) -> str:
    return sha256(f"{revision} {digest} {version} ".encode() + state).hexdigest()
