"""What a backend is asked, built from a caller's arguments in one way for every interface."""

from collections.abc import AsyncIterator, Callable, Iterator
from math import inf
from typing import TYPE_CHECKING

from statekernel.backends.base import Backend
from statekernel.clock import Deadline
from statekernel.core.budgets import Budgets
from statekernel.core.cursor import Position, parse_position
from statekernel.core.journal.changes import Change, Page, PageQuery
from statekernel.core.names import check_by
from statekernel.core.writes import Write

if TYPE_CHECKING:
    from statekernel.core.work.actions import Action

At = int | str
"""A revision or a cursor."""


def position(at: At | None, what: str) -> Position | None:
    return None if at is None else parse_position(at, what)


def events_write(
    budgets: Budgets,
    events: list[tuple[str, bytes]],
    key: str | None = None,
    expected: At | None = None,
    timeout: float | None = None,
    by: str | None = None,
    with_state: bool = False,
) -> Write:
    deadline = Deadline(budgets.seconds if timeout is None else timeout)
    at = None if expected is None else parse_position(expected, "expected_revision")
    write = Write("events", deadline, events, None, key, at, with_state)
    if by is not None:
        write.by = check_by(by)
    return write


def reset_write(
    budgets: Budgets,
    state: bytes | None,
    key: str | None = None,
    expected: At | None = None,
    timeout: float | None = None,
    by: str | None = None,
) -> Write:
    """Without `state`, to the initial state."""
    write = events_write(budgets, [], key, expected, timeout, by)
    write.kind, write.state = "reset", state
    return write


def work_write(
    budgets: Budgets,
    action: "Action",
    key: str | None = None,
    timeout: float | None = None,
    by: str | None = None,
) -> Write:
    write = action.write(Deadline(budgets.seconds if timeout is None else timeout), key)
    write.by = None if by is None else check_by(by)
    return write


def page_query(
    after: At | None, before: At | None, limit: int, newest_first: bool, path: str | None
) -> PageQuery:
    """From revision 0 on, or with `newest_first` from the head back."""
    start = 0 if after is None and not newest_first else after
    return PageQuery(
        position(start, "after"), limit, newest_first, position(before, "before"), path
    )


class Follower:
    """Every commit from a place on, once each and in order, a page at a time.

    It ends when `seconds` are up. If `quiet`, they are counted anew after each commit. No one
    request waits for longer than `poll`.
    """

    def __init__(
        self, query: PageQuery, seconds: float | None, *, quiet: bool = True, poll: float = inf
    ) -> None:
        self._query: PageQuery | None = query
        self._limit = Deadline(inf if seconds is None else seconds)
        self._quiet, self._poll = quiet, poll

    def pages(self, backend: Callable[[], Backend]) -> Iterator[list[Change]]:
        self._limit.resume(self._limit.seconds)
        while query := self._query:
            page = backend().changes(query, min(self._limit.remaining(), self._poll))
            if page.changes:
                yield page.changes
            self._advance(query, page)

    async def changes_async(self, backend: Callable[[], Backend]) -> AsyncIterator[Change]:
        self._limit.resume(self._limit.seconds)
        while query := self._query:
            page = await backend().changes_async(query, min(self._limit.remaining(), self._poll))
            for change in page.changes:
                yield change
            self._advance(query, page)

    def _advance(self, query: PageQuery, page: Page) -> None:
        self._query = query.following(page)
        if page.changes and self._quiet:
            self._limit.resume(self._limit.seconds)
        elif not self._limit.remaining():
            self._query = None
