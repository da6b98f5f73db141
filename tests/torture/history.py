"""What each process sent and was told.

A record is one atomic write to a shared pipe, so it survives its sender's death, and a full disk
does not touch it. A call is recorded before it starts and its answer after it ends, so an answer
that precedes a call in the history preceded it in time.
"""

from typing import Literal

import msgspec


class Write(msgspec.Struct, frozen=True):
    key: str
    entries: tuple[str, ...]
    expected: int | None = None
    refuse: bool = False
    """The reducer is to reject the last event."""
    misuse: bool = False
    """The key was acknowledged before, for other input."""


class Order(msgspec.Struct, frozen=True):
    """An event for the errands. Its name is also its key."""

    kind: Literal["ask", "schedule", "cancel", "post"]
    name: str
    refuse: bool = False
    effect: str = ""
    attempts: int = 0
    timer: str = ""
    after: float = 0
    count: int = 0
    """For a backlog: how many timers, each of them slow."""

    @property
    def timers(self):
        return [f"{self.timer}.{number}" for number in range(self.count)] or [self.timer]


class Report(msgspec.Struct, frozen=True):
    """What a runner says of one attempt. `text` is the result or the error."""

    id: str
    attempt: int
    text: str
    ok: bool
    retry: bool
    final: bool
    """Whether it ends the effect."""


class Fact(msgspec.Struct, frozen=True, omit_defaults=True):
    """What the errands' reducer was given, and when."""

    kind: Literal["ask", "schedule", "cancel", "post", "outcome", "ring"]
    name: str
    at: int
    """Microseconds since the epoch."""
    id: str = ""
    attempt: int = 0
    text: str = ""
    ok: bool = False


class Record(msgspec.Struct, frozen=True, tag=True):
    who: str


class Called(Record):
    call: str
    code_version: int
    write: Write | None = None
    revision: int | None = None
    order: Order | None = None
    report: Report | None = None
    copy: str | None = None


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


class Taken(Record):
    """A call that has no answer of its own kind succeeded, or a claim found nothing."""

    displaced: bool = False
    """The order cancelled or replaced a pending timer."""


class Copied(Record):
    """What was found under a fork's name."""

    revision: int
    checksum: int


class Moved(Record):
    """A step of the board was committed, and this is what its reducer found."""

    revision: int
    top: list[str]
    indexed: bool


class Found(Record):
    """A query's answer. `indexed` is whether a read model's indexes gave it."""

    revision: int
    word: int
    top: list[str]
    count: int
    matches: list[str]
    indexed: bool


class Replayed(Found):
    """The same query's answer from a snapshot."""


class Searched(Record):
    """Where a secret still was after its redaction, which may have been cut short."""

    planted: str
    in_payloads: list[bool]
    in_commit: bool


class Ran(Record):
    """A handler has started."""

    id: str
    name: str
    attempt: int
    plan: str

    @property
    def text(self):
        """Its result or its error."""
        return f"attempt {self.attempt}"


class Stored(Record):
    """One fact of the errands' final state. They come in the order of their commits."""

    fact: Fact


class Kept(Record):
    """A write that is in the outbox at the end."""

    key: str | None
    status: str


class Closed(Record):
    """Every `Stored` and `Kept` has been recorded, and this much work is still pending."""

    effects: int
    timers: int


Answer = Acknowledged | Failed | Read | Migrated | Pruned | Verified | Taken | Ran | Copied
Answer |= Moved | Found | Replayed | Searched
_Ending = Final | Stored | Kept | Closed
_decoder = msgspec.json.Decoder(Called | Answer | Delivered | Resynced | Struck | _Ending)
encode = msgspec.json.Encoder().encode_lines
decode = _decoder.decode_lines

VERDICTS = {"rejected", "revision-conflict", "idempotency-conflict"}
"""Refusals that come after the key is looked up, so they speak for earlier attempts too."""
SETBACKS = {"unavailable", "deadline-exceeded", "version-mismatch"}
"""Refusals that speak for one attempt."""
UNANSWERED = SETBACKS | {"outcome-unknown"}
