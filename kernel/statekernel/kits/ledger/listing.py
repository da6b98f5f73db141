"""Pages of lines, read from the history. A page's work is bounded, and it tells of any gap."""

from collections.abc import Callable, Collection
from datetime import datetime

import msgspec

import statekernel as sk
from statekernel.kits.ledger.events import EVENTS
from statekernel.kits.ledger.lines import Line, line_of, parse_time

MOST_PER_PAGE = 1000
"""The most commits that one page looks at, and so the most lines that it holds."""

ReadChanges = Callable[[int | str, int], sk.Page]
"""Gives at most this many changes after a revision or a cursor."""


class LinePage(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    """Some lines, oldest first. A filtered page can be empty although there is `more`."""

    lines: list[Line]
    cursor: str
    """Pass it as `after` for the next page."""
    more: bool
    pruned_through: int | None = None
    """The lines up to this revision are gone, so the listing starts after it."""
    reset_at: int | None = None
    """The board was reset at this revision, with which the page ends."""


class Filter:
    def __init__(
        self,
        stage: str | None = None,
        item: str | None = None,
        kinds: Collection[str] | None = None,
        since: datetime | str | None = None,
    ) -> None:
        if kinds is not None and not all(kind in EVENTS for kind in kinds):
            raise sk.InvalidInput(f"kinds is a list of any of {', '.join(EVENTS)}")
        self._stage, self._item, self._kinds = stage, item, kinds
        self._since = None if since is None else parse_time(str(since))
        if since is not None and self._since is None:
            raise sk.InvalidInput("since is a time with its zone, such as 2026-01-31T09:30:00Z")
        self.narrows = any(given is not None for given in (stage, item, kinds, since))

    def admits(self, line: Line) -> bool:
        return (
            self._stage in (None, line.stage)
            and self._item in (None, line.item)
            and (self._kinds is None or line.kind in self._kinds)
            and (self._since is None or datetime.fromisoformat(line.ts) >= self._since)
        )


def read_page(read: ReadChanges, wanted: Filter, after: int | str | None, limit: int) -> LinePage:
    """Without `after`, from the oldest line that is kept. A pruned `after` is refused."""
    if type(limit) is not int or not 1 <= limit <= MOST_PER_PAGE:
        raise sk.InvalidInput(f"limit is a whole number from 1 to {MOST_PER_PAGE}")
    span = MOST_PER_PAGE if wanted.narrows else limit
    page, pruned = _oldest(read, span) if after is None else (read(after, span), None)
    lines: list[Line] = []
    cursor, more, reset = page.cursor, False, None
    for change in page.changes:
        cursor, more = change.cursor, change.revision < page.head
        if change.kind == "reset":
            reset = change.revision
        elif (line := line_of(change)) and wanted.admits(line):
            lines.append(line)
        if reset or len(lines) == limit:
            break
    return LinePage(lines, cursor, more, pruned, reset)


def _oldest(read: ReadChanges, span: int) -> tuple[sk.Page, int | None]:
    oldest = 0
    while True:  # Pruning may move on between two reads.
        try:
            return read(oldest, span), oldest or None
        except sk.RevisionPruned as pruned:
            oldest = pruned.oldest
