"""Runs that follow a table of steps, under slots that limit how many are active."""

from collections.abc import Collection, Mapping

import statekernel as sk
from statekernel.kits.executions import queries
from statekernel.kits.executions.client import Executions
from statekernel.kits.executions.messages import (
    EVENTS,
    TRANSITIONS,
    Advance,
    ExecutionsEvent,
    Get,
    Heartbeat,
    ListActive,
    Release,
    Run,
    Start,
    Status,
)
from statekernel.kits.executions.rules import ExecutionsState, Rules
from statekernel.kits.settings import check_counts

__all__ = [
    "TRANSITIONS",
    "Advance",
    "Executions",
    "ExecutionsEvent",
    "ExecutionsState",
    "Get",
    "Heartbeat",
    "ListActive",
    "Release",
    "Run",
    "Start",
    "Status",
    "define",
    "queries",
]

# With the largest details, all active runs fit in one reply, and all kept runs in the budget.
_MOST_ACTIVE, _MOST_FINISHED = 128, 10_000
_BUDGETS = sk.Budgets(state_bytes=64 << 20)


def define(
    name: str,
    *,
    per_session: int = 1,
    max_active: int = 4,
    keep_finished: int = 500,
    lifetime: sk.Lifetime = "workspace-durable",
    retention: sk.Retention | None = None,
    writers: Mapping[str, Collection[str]] | None = None,
) -> sk.Definition[ExecutionsState, ExecutionsEvent]:
    """Define a state that tracks runs.

    `per_session` and `max_active` limit the active runs, and can be up to 128. `keep_finished` is
    how many finished runs are kept, up to 10,000.
    """
    check_counts(_MOST_ACTIVE, per_session=per_session, max_active=max_active)
    check_counts(_MOST_FINISHED, keep_finished=keep_finished)
    return sk.define_state(
        name,
        schema=ExecutionsState,
        initial=ExecutionsState(),
        events=EVENTS,
        reduce=Rules(per_session, max_active, keep_finished).reduce,
        queries={"run": queries.run, "active": queries.active},
        lifetime=lifetime,
        budgets=_BUDGETS,
        retention=retention,
        writers=writers,
    )
