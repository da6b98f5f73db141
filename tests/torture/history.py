"""What each process sent and was told.

A record is one atomic write to a shared pipe, so it survives its sender's death, and a full disk
does not touch it. A call is recorded before it starts and its answer after it ends, so an answer
that precedes a call in the history preceded it in time.
"""

import msgspec


class Write(msgspec.Struct, frozen=True):
    key: str
    entries: tuple[str, ...]
    expected: int | None = None
    refuse: bool = False
    """The reducer is to reject the last event."""
    misuse: bool = False
    """The key was acknowledged before, for other input."""


class Record(msgspec.Struct, frozen=True, tag=True):
    who: str


class Called(Record):
    call: str
    code_version: int
    write: Write | None = None
    revision: int | None = None


class Acknowledged(Record):
    revisions: list[int]
    cursors: list[str]
    replies: list[int]
    replayed: bool


class Failed(Record):
    code: str
    message: str
    head: int | None = None
    oldest: int | None = None


class Read(Record):
    revision: int
    cursor: str
    version: int
    checksum: int


class Migrated(Record):
    revision: int
    committed: bool


class Pruned(Record):
    removed: int
    oldest: int


class Verified(Record):
    revision: int
    cursor: str


class Delivered(Record):
    revision: int
    cursor: str
    entry: str


class Resynced(Read):
    reason: str


class Struck(Record):
    fault: str
    write_in_flight: bool = False


class Final(Record):
    """The store as a new process finds it after the last write."""

    entries: list[str]
    checksum: int
    oldest: int
    keys: int


Answer = Acknowledged | Failed | Read | Migrated | Pruned | Verified
_decoder = msgspec.json.Decoder(Called | Answer | Delivered | Resynced | Struck | Final)
encode = msgspec.json.Encoder().encode_lines
decode = _decoder.decode_lines

VERDICTS = {"rejected", "revision-conflict", "idempotency-conflict"}
"""Refusals that come after the key is looked up, so they speak for earlier attempts too."""
SETBACKS = {"unavailable", "deadline-exceeded", "version-mismatch"}
"""Refusals that speak for one attempt."""
