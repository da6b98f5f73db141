"""What the calls that describe or maintain an instance answer."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, Literal

import msgspec

from statekernel.core.definition import Lifetime

Progress = Callable[[int, int], None]
"""Told how much of how much is done."""


class Migrated(msgspec.Struct, frozen=True):
    """The report of `migrate`. If the two versions are equal, there was nothing to do."""

    from_version: int
    to_version: int
    revision: int
    """The head afterwards."""
    patch: list[dict[str, Any]]
    dry_run: bool

    def __repr__(self) -> str:
        versions = f"{self.from_version} to {self.to_version}"
        return f"<Migrated {versions}, {len(self.patch)} operations, dry_run={self.dry_run}>"


class Pruned(msgspec.Struct, frozen=True):
    """The report of `prune`: what was removed, or would be in a dry run."""

    revisions: int
    """How many revisions of this instance were removed."""
    keys: int
    """How many idempotency keys were forgotten."""
    oldest: int
    """This instance's oldest revision afterwards."""
    instances: list[str]
    """The state's idle instances that were deleted."""
    dry_run: bool
    payloads: int = 0
    """How many of this instance's payloads and abandoned uploads were removed."""


class Redacted(msgspec.Struct, frozen=True, kw_only=True):
    """The report of `redact`: where a text was replaced, or would be. It never holds the text."""

    state: str
    instance: str
    occurrences: int = 0
    commits: int = 0
    """How many commits changed. `replies` and `payloads` count likewise."""
    replies: int = 0
    payloads: int = 0
    staged: int = 0
    """How many writes in the outbox changed."""
    paths: list[str] = []
    """The first 100 places: pointers into the state, and the names of other places."""
    first_changed: int | None
    """The first revision that has a new cursor."""
    cursor: str | None
    """The head's cursor afterwards, or `None` if the instance has no commit."""
    forks: list[str]
    """The instances that share history with this one, and keep the text."""
    unreached: list[str] = []
    """Where else the text may still be."""
    dry_run: bool


class Verified(msgspec.Struct, frozen=True):
    """The report of `verify`: the range of revisions, and how many records were checked."""

    oldest: int
    revision: int
    cursor: str
    commits: int
    snapshots: int
    keys: int
    payloads: int = 0


class Copied(msgspec.Struct, frozen=True):
    """An instance that a fork or an import made."""

    state: str
    instance: str
    revision: int
    cursor: str
    already_there: bool = False
    """The instance had this very head, so nothing was written."""
    work_held: bool = False
    """It has effects or timers, which wait to be released."""


class ConsumerStatus(msgspec.Struct, frozen=True):
    """How far a consumer has read."""

    name: str
    revision: int
    """The last revision that it acknowledged."""
    cursor: str
    lag: int
    """How many commits follow that revision."""
    acked_at: datetime


class Opening(msgspec.Struct, frozen=True):
    """How much a new process must read to reach the head."""

    snapshot: int
    """The revision of the snapshot that it starts from."""
    commits: int
    bytes: int


class Info(msgspec.Struct, frozen=True, kw_only=True):
    """The report of `info`: where an instance is stored, and its condition."""

    state: str
    instance: str
    lifetime: Lifetime
    """The lifetime in effect. Under the test fixtures it can be shorter than the definition's."""
    durable: bool
    location: str
    rule: str
    """What chose the location: `url`, a variable's name, `app` or `lifetime`."""
    runtime_id: str
    """The id of the process that runs the reducer. A new id means that `process` state was lost."""
    worker: str | None = None
    """The worker's URL, if the store reaches its storage through one."""
    revision: int
    cursor: str
    oldest: int
    """The oldest revision that is kept."""
    version: int
    size: int
    """The state's size as JSON, in bytes."""
    opening: Opening
    timers: Literal["worker", "next-write"]
    """Whether a worker fires timers when they are due, or only the next write does."""
    degraded: list[str]
    """A sentence for each problem that needs you, such as stuck work."""


class InstanceSummary(msgspec.Struct):
    """If the instance's head is damaged, `damage` says how and the figures are null."""

    instance: str
    revision: int | None
    version: int | None
    size: int | None
    updated_at: datetime | None
    damage: str | None
