"""The JSON bodies of the HTTP API, shared by the client, the worker and the OpenAPI document."""

from datetime import datetime, timedelta
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, Raw, UnsetType

from statekernel.core.cursor import MAX_REVISION, parse_position
from statekernel.core.document.document import Document
from statekernel.core.document.raw import NULL
from statekernel.core.journal.journal import Revision
from statekernel.core.journal.reports import ConsumerStatus, Copied, InstanceSummary
from statekernel.core.names import LONGEST_BY
from statekernel.core.retention import Retention
from statekernel.core.writes import Outcome
from statekernel.errors import BY_CODE, StateError

VERSION_HEADER = "statekernel-version"
ROLE_HEADER = "statekernel-role"
PROBLEM = "application/problem+json"
LINES = "application/jsonl"
EVENTS = "text/event-stream"
BYTES = "application/octet-stream"
MOST_INSTANCES = 1000
LONGEST_WAIT = 60.0
_LONGEST_AGE = 1e12

At = Annotated[int, Meta(ge=0)] | str
Seconds = Annotated[float, Meta(ge=0)]
Count = Annotated[int, Meta(ge=1, le=MAX_REVISION)]
Age = Annotated[float, Meta(gt=0, le=_LONGEST_AGE)]
Key = Annotated[str | None, Meta(description="Makes a retry return the first receipt.")]
Timeout = Annotated[Seconds | None, Meta(description="Overrides the time budget.")]
By = Annotated[
    Annotated[str, Meta(min_length=1, max_length=LONGEST_BY)] | None,
    Meta(description="Who says that they made the commit: a label of printable characters."),
]


class Request(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    key: Key = None
    expected_revision: Annotated[
        At | None, Meta(description="A revision or a cursor that must still be the head.")
    ] = None
    timeout: Timeout = None
    by: By = None


class DispatchRequest(Request):
    """One event."""

    event: str
    payload: Raw = msgspec.field(default_factory=lambda: Raw(b"{}"))
    with_state: bool = False


class BatchEvent(msgspec.Struct, forbid_unknown_fields=True):
    event: str
    payload: Raw = msgspec.field(default_factory=lambda: Raw(b"{}"))


class BatchRequest(Request):
    """Events that are committed all or not at all."""

    events: list[BatchEvent]


class ResetRequest(Request):
    """Without `state`, the initial state."""

    state: Raw = msgspec.field(default_factory=lambda: NULL)


class PreviewRequest(BatchEvent, omit_defaults=True):
    """One event to try."""

    timeout: Timeout = None
    by: By = None


class QueryRequest(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """`args` has the query's arguments by name. Without `revision`, it sees the head."""

    args: Raw = msgspec.field(default_factory=lambda: Raw(b"{}"))
    revision: At | None = None


class Followed(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """An instance, and either the revision or cursor to resume after, or a query to watch.

    With `head`, only the head's position is sent, and neither the state nor the commits.
    """

    state: str
    instance: str
    after: At | None = None
    query: str | None = None
    args: Raw = msgspec.field(default_factory=lambda: NULL)
    head: bool = False

    def __post_init__(self) -> None:
        if self.query is not None and self.after is not None:
            raise ValueError("give `after` or `query`, not both")
        if self.query is not None and self.head:
            raise ValueError("give `head` or `query`, not both")
        if self.query is None and self.args != NULL:
            raise ValueError("`args` goes with `query`")


class StreamRequest(msgspec.Struct, forbid_unknown_fields=True):
    """With `once`, the stream ends when it has sent what there is now."""

    instances: Annotated[list[Followed], Meta(min_length=1, max_length=MOST_INSTANCES)]
    once: bool = False


class ConsumerRequest(msgspec.Struct, forbid_unknown_fields=True):
    """A new consumer starts after `after`, or else after the oldest revision."""

    after: At | None = None


class AckRequest(msgspec.Struct, forbid_unknown_fields=True):
    """`through` is the revision or cursor of the last commit that was dealt with."""

    through: At


class Consumers(msgspec.Struct):
    consumers: list[ConsumerStatus]


class DueInstance(msgspec.Struct):
    state: str
    instance: str
    due_at: datetime


class Due(msgspec.Struct):
    """The instances with an effect to claim or a timer to fire, the longest due first."""

    instances: list[DueInstance]


class NoArguments(msgspec.Struct, forbid_unknown_fields=True):
    pass


class MigrateRequest(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    dry_run: bool = False
    by: By = None


class Bounds(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A retention. Ages are seconds. Keys are bounded by `keys` or by `key_age`, not by both."""

    revisions: Count | None = None
    age: Age | None = None
    keys: Count | None = None
    key_age: Age | None = None
    idle: Age | None = None

    def __post_init__(self) -> None:
        if self.keys is not None and self.key_age is not None:
            raise ValueError("give `keys` or `key_age`, not both")

    @classmethod
    def of(cls, retention: Retention) -> "Bounds":
        keys = retention.keys
        count, age = (None, keys) if isinstance(keys, timedelta) else (keys, None)
        return cls(
            revisions=retention.revisions and min(retention.revisions, MAX_REVISION),
            age=_seconds(retention.age),
            keys=count and min(count, MAX_REVISION),
            key_age=_seconds(age),
            idle=_seconds(retention.idle),
        )

    def retention(self) -> Retention:
        keys: int | timedelta | None = self.keys
        if self.key_age is not None:
            keys = max(timedelta(seconds=self.key_age), timedelta.resolution)
        return Retention(revisions=self.revisions, age=self.age, keys=keys, idle=self.idle)


def _seconds(age: timedelta | float | None) -> float | None:
    seconds = age.total_seconds() if isinstance(age, timedelta) else age
    return seconds and min(seconds, _LONGEST_AGE)


class PruneRequest(msgspec.Struct, forbid_unknown_fields=True):
    """Without `retention`, that of the worker's definition."""

    retention: Bounds | None = None
    dry_run: bool = False


class RedactRequest(msgspec.Struct, forbid_unknown_fields=True):
    """`text` has at least 8 characters. With `more`, erasing is left to a later request."""

    text: str
    replacement: str = "[removed]"
    dry_run: bool = False
    more: bool = False

    def __repr__(self) -> str:
        return "<RedactRequest>"


class ForkRequest(msgspec.Struct, forbid_unknown_fields=True):
    """`to` names the new instance. Without `revision`, the fork is of the head."""

    to: str
    revision: At | None = None


class Deleted(msgspec.Struct):
    """False if nothing was stored."""

    deleted: bool


class Imported(msgspec.Struct):
    instances: list[Copied]


class Receipt(msgspec.Struct, omit_defaults=True):
    """`state` and its `version` are there if `with_state` asked and the revision is retained."""

    revision: int
    cursor: str
    replayed: bool
    skipped: bool
    reply: Raw
    version: int | UnsetType = UNSET
    state: Raw | UnsetType = UNSET

    @classmethod
    def of(cls, outcome: Outcome) -> "Receipt":
        reply = Raw(outcome.reply) if outcome.reply else NULL
        receipt = cls(outcome.revision, outcome.cursor, outcome.replayed, outcome.skipped, reply)
        if outcome.state is not None:
            receipt.version = outcome.state.version
            receipt.state = Raw(outcome.state.document.json())
        return receipt

    def outcome(self) -> Outcome:
        state = None
        if self.version is not UNSET and self.state is not UNSET:
            state = Snapshot(self.revision, self.version, self.cursor, self.state).to_revision()
        mark = parse_position(self.cursor, "cursor").mark
        return Outcome(self.revision, mark, bytes(self.reply), self.skipped, self.replayed, state)


class Receipts(msgspec.Struct):
    receipts: list[Receipt]


class Snapshot(msgspec.Struct):
    """A state as it was committed, or the part of it that `pointer` picks."""

    revision: int
    version: int
    cursor: str
    state: Raw

    @classmethod
    def of(cls, revision: Revision, pointer: str = "") -> "Snapshot":
        state = revision.document.pick(pointer)
        return cls(revision.number, revision.version, revision.cursor, state)

    def to_revision(self) -> Revision:
        mark = parse_position(self.cursor, "cursor").mark
        return Revision(self.revision, mark, self.version, Document.parse(self.state))


class Excerpt(msgspec.Struct, omit_defaults=True):
    """A snapshot, which lacks `state` if `optional` was asked and nothing is at `pointer`."""

    revision: int
    version: int
    cursor: str
    state: Raw | UnsetType = UNSET


class Resync(Snapshot):
    """Sent on a stream in place of commits that cannot be delivered."""

    reason: str


class Instances(msgspec.Struct):
    """Pass `next` as `after` for the following page; it is null on the last."""

    instances: list[InstanceSummary]
    next: str | None


class Problem(msgspec.Struct, omit_defaults=True):
    """An RFC 9457 problem document. `code` says what happened; some codes add members."""

    type: str
    title: str
    status: int
    detail: str
    code: str
    head: int | UnsetType = UNSET
    cursor: str | UnsetType = UNSET
    oldest: int | UnsetType = UNSET
    key: str | UnsetType | None = UNSET
    path: str | UnsetType = UNSET
    budget: str | UnsetType = UNSET
    limit: int | UnsetType = UNSET
    data: Any = UNSET

    @classmethod
    def of(cls, error: StateError) -> "Problem":
        title = error.code.replace("-", " ").capitalize()
        kind = f"urn:statekernel:{error.code}"
        detail = error.message.encode(errors="replace").decode()
        return cls(kind, title, error.status, detail, error.code, **error.details)

    def error(self) -> StateError:
        members = {name: getattr(self, name) for name in self.__struct_fields__[5:]}
        details = {name: value for name, value in members.items() if value is not UNSET}
        return BY_CODE.get(self.code, StateError)(self.detail, **details)


class ProblemLine(msgspec.Struct, tag_field="line", tag="problem"):
    """Ends an export that failed after its answer began."""

    problem: Problem
