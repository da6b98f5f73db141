"""The queries of the kit, to pass to `store.query`. `now` is a time with its zone.

`run(id, now)` gives one run. `active(now, session)` gives the active runs.
"""

from statekernel.kits.executions.messages import Id, Run, Session
from statekernel.kits.executions.rules import ExecutionsState, abandon, active_runs
from statekernel.kits.settings import Now


def run(state: ExecutionsState, id: Id, now: Now) -> Run | None:
    """One run, or null if it is unknown."""
    if (slot := state.slots.get(id)) and slot.expires_at <= now:
        abandon(state.runs[id], "expired", slot.expires_at)
    return state.runs.get(id)


def active(state: ExecutionsState, now: Now, session: Session | None = None) -> list[Run]:
    """The runs that hold a slot, oldest first."""
    return active_runs(state, now, session)
