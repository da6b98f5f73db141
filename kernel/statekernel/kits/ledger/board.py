"""The stage board: what the lines, in their order, add up to. `UNSET` is absent in JSON."""

from typing import Any, Literal

import msgspec
from msgspec import UNSET, UnsetType

import statekernel as sk
from statekernel.kits.ledger.events import Event, Kind
from statekernel.kits.ledger.lines import Line, check, line_for

Status = Literal["pending", "running", "gated-failed", "blocked", "done", "approved"]


class _Record(msgspec.Struct, rename="camel"):
    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


class LastEvent(_Record, gc=False):
    """The newest line about a stage or an item."""

    id: str
    ts: str
    kind: Kind
    item: str | UnsetType = UNSET


class LastGate(_Record, kw_only=True):
    """A stage's newest gate report."""

    ok: bool
    exit_code: int | float
    report: Any = UNSET
    ts: str


class Item(_Record, gc=False):
    """The status of one item in a stage."""

    status: Status
    last_event: LastEvent


class Stage(_Record):
    """One stage, with its items. A member that is absent in JSON is `msgspec.UNSET`."""

    status: Status
    items: dict[str, Item] | UnsetType = UNSET
    last_gate: LastGate | UnsetType = UNSET
    last_event: LastEvent | UnsetType = UNSET


class Board(_Record):
    """Every stage, by name."""

    stages: sk.Table[Stage]
    updated_at: str | UnsetType = UNSET


def reduce(board: Board, event: Event, ctx: sk.Context) -> None:
    check(event, ctx.actor)
    line = line_for(event, ctx.actor, ctx.revision, ctx.now)
    stage = board.stages.setdefault(line.stage, Stage("pending"))
    if line.item is not None:
        items = stage.items = stage.items or {}
        before = items[line.item].status if line.item in items else "pending"
        items[line.item] = Item(_moved(before, line), LastEvent(line.id, line.ts, line.kind))
    else:
        stage.status = _moved(stage.status, line)
        if line.kind == "gate-report":
            stage.last_gate = LastGate(
                ok=line.payload["ok"],
                exit_code=line.payload["exitCode"],
                report=line.payload.get("report", UNSET),
                ts=line.ts,
            )
    stage.last_event = LastEvent(line.id, line.ts, line.kind, line.item or UNSET)
    board.updated_at = line.ts
    ctx.reply({"id": line.id, "ts": line.ts, "by": line.by})


def _moved(status: Status, line: Line) -> Status:
    match line.kind:
        case "stage-started":
            return "running"
        case "gate-report" if not line.payload["ok"]:
            return "gated-failed"
        case "gate-report" if status in ("pending", "gated-failed"):
            return "running"
        case "approval" if line.payload["approved"]:
            return "approved"
        case "stage-done":
            return "done"
        case "blocked":
            return "blocked"
        case _:
            return status
