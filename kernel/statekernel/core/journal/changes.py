"""Commits as readers of the history see them, and the question that picks a page of them."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Raw

from statekernel.core.cursor import Position, cursor_of, parse_position
from statekernel.core.document import raw
from statekernel.core.journal.journal import Commit, Kind, to_datetime
from statekernel.core.journal.records import CommitRecord
from statekernel.errors import InvalidInput

MAX_LIMIT = 10_000
PAGE_BYTES = 4 << 20
_LONGEST_PATH = 4000  # It must fit in a URL.


def check_limit(limit: int) -> None:
    if type(limit) is not int or not 1 <= limit <= MAX_LIMIT:
        raise InvalidInput(f"limit is a whole number from 1 to {MAX_LIMIT}")


def _check_path(path: str) -> None:
    with suppress(UnicodeEncodeError):
        if isinstance(path, str) and len(path.encode()) <= _LONGEST_PATH:
            raw.pointer_tokens(path)
            return
    raise InvalidInput(f"path is a JSON pointer of at most {_LONGEST_PATH} bytes of UTF-8")


class Change(msgspec.Struct, frozen=True):
    """One commit: its event, its patch, and who made it."""

    revision: int
    cursor: str
    version: int
    """The definition's version at this commit."""
    kind: Kind
    event: str | None
    """The event's name, if the commit has an event."""
    payload: Any
    """The event's fields, in their JSON form."""
    patch: list[dict[str, Any]]
    """The JSON Patch (RFC 6902) from the revision before."""
    key: str | None
    actor: str
    """The caller's role, from its credential."""
    committed_at: datetime
    by: str | None = None
    """The label that the caller gave, if any."""

    def __repr__(self) -> str:
        what = self.event or self.kind
        return f"<Change {self.revision}: {what}, {len(self.patch)} operations>"


class Page(msgspec.Struct, frozen=True):
    """A page of changes. It stops early at about 4 MiB, so a short page may not be the last."""

    changes: list[Change]
    head: int
    """The instance's newest revision."""
    cursor: str
    """Pass it as `after` to get the next page, or as `before` with `newest_first`."""

    def __repr__(self) -> str:
        return f"<Page of {len(self.changes)} changes, head {self.head}>"


class PageQuery(msgspec.Struct, frozen=True, gc=False):
    """The changes between `after` and `before`, both left out."""

    after: Position | None  # None is the head, or with `newest_first` the oldest revision.
    limit: int = 100
    newest_first: bool = False
    before: Position | None = None
    path: str | None = None
    """Only the commits that touched this JSON pointer."""
    parsed: bool = True
    """If not, a local backend leaves each payload and patch as `Raw` JSON."""

    def __post_init__(self) -> None:
        check_limit(self.limit)
        if self.path is not None:
            _check_path(self.path)

    def following(self, page: Page) -> "PageQuery":
        """The same question about what came after `page`."""
        return msgspec.structs.replace(self, after=parse_position(page.cursor, "cursor"))


def to_change(record: CommitRecord, commit: Commit, *, parsed: bool = True) -> Change:
    decode: Callable[[Raw], Any] = raw.parse if parsed else lambda json: json
    actor, _, by = commit.actor.partition("\n")
    return Change(
        record.revision,
        cursor_of(record.revision, record.digest),
        commit.version,
        commit.kind,
        commit.event,
        decode(commit.payload),
        decode(commit.patch),
        commit.key,
        actor,
        to_datetime(commit.committed_at),
        by or None,
    )
