"""A ledger's query: `stages(status, offset, limit)` gives a page of `StageSummary`."""

from collections import Counter
from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType

from statekernel.kits.ledger.board import Board, LastEvent, Stage, Status


class StageSummary(Struct, frozen=True, rename="camel"):
    """A stage without its items and gate report."""

    name: str
    status: Status
    item_counts: dict[Status, int]
    """How many of its items have each status."""
    last_event: LastEvent | UnsetType = UNSET

    def __repr__(self) -> str:
        return f"<StageSummary, {self.status}>"


def stages(
    board: Board,
    status: Status | None = None,
    offset: Annotated[int, Meta(ge=0, le=2**53)] = 0,
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100,
) -> list[StageSummary]:
    """The stages, or those with one status, oldest first, each with its items counted by status."""
    found = board.stages.find({"status": status} if status else None, offset=offset, limit=limit)
    return [_summary(name, stage) for name, stage in found.items()]


def _summary(name: str, stage: Stage) -> StageSummary:
    counts = Counter(item.status for item in (stage.items or {}).values())
    return StageSummary(name, stage.status, dict(counts), stage.last_event)
