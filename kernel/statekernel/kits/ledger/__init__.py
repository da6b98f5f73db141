"""A stage board whose history is the lines of agentproto's `events.jsonl`.

Unlike in agentproto, a refused approval changes no status, and a passing gate clears
`gated-failed`. An import is also stricter: an unknown member, an incomplete payload or a time
without a zone makes a line bad.
"""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any

import statekernel as sk
from statekernel.kits.ledger import queries
from statekernel.kits.ledger.board import Board, Item, Stage, Status, reduce
from statekernel.kits.ledger.events import (
    EVENTS,
    Approval,
    Blocked,
    Event,
    GateReport,
    Note,
    StageDone,
    StageStarted,
)
from statekernel.kits.ledger.lines import ROLES, Line
from statekernel.kits.ledger.listing import Filter, LinePage, read_page
from statekernel.kits.ledger.queries import StageSummary
from statekernel.kits.ledger.transfer import Contents, Imported, import_lines

__all__ = [
    "EVENTS",
    "Approval",
    "Blocked",
    "Board",
    "Contents",
    "Event",
    "GateReport",
    "Imported",
    "Item",
    "Ledger",
    "Line",
    "LinePage",
    "Note",
    "Stage",
    "StageDone",
    "StageStarted",
    "StageSummary",
    "define",
    "is_ledger",
    "queries",
]


def define(
    name: str,
    *,
    lifetime: sk.Lifetime = "workspace-durable",
    budgets: sk.Budgets | None = None,
    retention: sk.Retention | None = None,
    writers: Mapping[str, Collection[str]] | None = None,
) -> sk.Definition[Board, Event]:
    """Define a ledger. `writers` narrows which of the four ledger roles may send an event."""
    definition = sk.define_state(
        name,
        schema=Board,
        initial=Board(sk.Table()),
        events=EVENTS,
        reduce=reduce,
        queries={"stages": queries.stages},
        lifetime=lifetime,
        budgets=budgets,
        retention=retention,
        writers={**dict.fromkeys(EVENTS, ROLES), **(writers or {})},
    )
    if not all(roles <= {*ROLES} for roles in definition.writers.values()):
        raise sk.InvalidDefinition(f"a ledger's writers are among {', '.join(ROLES)}")
    return definition


def is_ledger(definition: sk.Definition[Any, Any]) -> bool:
    """Whether the definition was made by `ledger.define`."""
    return definition.reduce is reduce


class Ledger:
    """Typed calls on a store that was opened on `ledger.define(name)`."""

    def __init__(self, store: sk.Store[Board, Event]) -> None:
        self.store = store

    def append(self, event: Event, *, key: str | None = None) -> Line:
        """Commit the event, and return its line. The same `key` again returns the same line."""
        stamp = self.store.dispatch(event, key=key).reply
        return Line(
            app_run_id=event.app_run_id,
            stage=event.stage,
            item=event.item,
            kind=event.kind,
            payload=event.payload,
            **stamp,
        )

    def board(self) -> Board:
        """Read the whole board."""
        return self.store.read().state

    def stages(
        self, status: Status | None = None, *, offset: int = 0, limit: int = 100
    ) -> list[StageSummary]:
        """A page of the stages, or of those with one status, without their items and reports."""
        return self.store.query(queries.stages, status, offset, limit).value

    def stage(self, name: str) -> Stage | None:
        """Read one stage, or `None` if no line has named it."""
        return self.store.part("stages", name, kind=Stage)

    def item(self, stage: str, name: str) -> Item | None:
        """Read one item of a stage, or `None` if no line has named it."""
        return self.store.part("stages", stage, "items", name, kind=Item)

    def list(
        self,
        *,
        stage: str | None = None,
        item: str | None = None,
        kinds: Collection[str] | None = None,
        since: datetime | str | None = None,
        after: int | str | None = None,
        limit: int = 100,
    ) -> LinePage:
        """A page of the lines that match every filter, oldest first.

        `since` is the earliest `ts`, and `after` is the `cursor` of the page before. A page looks
        at 1,000 commits at most.
        """
        return read_page(self._changes, Filter(stage, item, kinds, since), after, limit)

    def export(self, *, partial: bool = False) -> Contents:
        """The lines since the last reset.

        If some were pruned, it raises `RevisionPruned`. With `partial`, it returns the rest.
        """
        contents = Contents(self._changes)
        contents.catch_up()
        if not partial:
            contents.check_whole("only a partial export can be made")
        return contents

    def import_lines(self, data: bytes, *, skip_bad: bool = False) -> Imported:
        """Add the lines of an `events.jsonl` that the ledger lacks, with their ids and times.

        One bad line stops the import before anything is added, unless `skip_bad` is set. If an
        import is cut short, run it again. A pruned ledger refuses imports, as it has lost the ids.
        """
        return import_lines(self.store, self.export(partial=True), data, skip_bad)

    def _changes(self, after: int | str, limit: int) -> sk.Page:
        return self.store.changes(after=after, limit=limit)
