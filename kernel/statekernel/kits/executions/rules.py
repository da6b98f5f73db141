"""The state and reducer of executions. A run holds a slot exactly until it ends, and ends once."""

from datetime import datetime, timedelta
from typing import Any, Literal

import msgspec

import statekernel as sk
from statekernel.kits.executions.messages import (
    TRANSITIONS,
    Advance,
    ExecutionsEvent,
    Get,
    Heartbeat,
    ListActive,
    Release,
    Run,
    Start,
    end_without_holder,
)

DETAIL_BYTES = 4 << 10


class Slot(msgspec.Struct):
    session: str
    expires_at: datetime


class ExecutionsState(msgspec.Struct):
    """The stored runs. An expired slot shows here only after the next commit."""

    slots: dict[str, Slot] = {}
    runs: sk.Table[Run] = msgspec.field(default_factory=sk.Table[Run])
    finished: sk.Log[str] = msgspec.field(default_factory=sk.Log[str])


class Rules(msgspec.Struct, frozen=True):
    per_session: int
    max_active: int
    keep_finished: int

    def reduce(self, state: ExecutionsState, event: ExecutionsEvent, ctx: sk.Context) -> None:
        now = ctx.now
        # A skip or a refusal drops these ends, and the next call comes to the same ones.
        lapsed = [(s.expires_at, id) for id, s in state.slots.items() if s.expires_at <= now]
        for expired_at, id in sorted(lapsed):
            self._retire(state, abandon(state.runs[id], "expired", expired_at))
        match event:
            case Start():
                # The time tells it from a run of a deleted or restored history.
                id = f"{ctx.revision}-{round(now.timestamp() * 1e6):x}"
                ctx.reply(self._start(state, id, event, now))
            case Advance():
                ctx.reply(self._advance(state, event, now))
            case Heartbeat():
                run = _known(state, event.id)
                if run.id not in state.slots:
                    raise _refusal("the run has ended", "ended", id=run.id, status=run.status)
                _renew(state, run, now)
                ctx.reply(run)
            case Release() if event.id in state.slots:
                self._retire(state, abandon(state.runs[event.id], "released", now))
                ctx.reply({"released": True})
            case Release():
                ctx.reply({"released": False})
                ctx.skip()
            case Get():
                ctx.reply(state.runs.get(event.id))
                ctx.skip()
            case ListActive():
                ctx.reply(active_runs(state, now, event.session))
                ctx.skip()

    def _start(self, state: ExecutionsState, id: str, event: Start, now: datetime) -> Run:
        detail = _bounded(event.detail)
        if sum(slot.session == event.session for slot in state.slots.values()) >= self.per_session:
            raise _refusal("the session has no free slot", "session-full", limit=self.per_session)
        if len(state.slots) >= self.max_active:
            raise _refusal("every slot is taken", "full", limit=self.max_active)
        state.runs[id] = run = Run(
            id, event.session, "validating", event.lease_seconds, now, detail
        )
        _renew(state, run, now)
        return run

    def _advance(self, state: ExecutionsState, event: Advance, now: datetime) -> Run:
        run = _known(state, event.id)
        allowed = TRANSITIONS[run.status]
        if event.to not in allowed:
            message = "the run cannot take that step"
            raise _refusal(message, "illegal-step", id=run.id, status=run.status, allowed=allowed)
        if event.detail is not None:
            run.detail = _bounded(event.detail)
        # A step does not renew the slot: someone other than a dead holder may be cancelling.
        run.status = event.to
        if not TRANSITIONS[event.to]:
            run.ended_at = now
            self._retire(state, run)
        return run

    def _retire(self, state: ExecutionsState, run: Run) -> None:
        del state.slots[run.id]
        state.finished.append(run.id)
        while len(state.finished) > self.keep_finished:
            del state.runs[state.finished.pop(0)]


def abandon(run: Run, how: Literal["released", "expired"], at: datetime) -> Run:
    run.status, run.abandoned, run.ended_at = end_without_holder(run.status), how, at
    return run


def active_runs(state: ExecutionsState, now: datetime, session: str | None) -> list[Run]:
    return [
        state.runs[id]
        for id, slot in state.slots.items()
        if now < slot.expires_at and session in (None, slot.session)
    ]


def _refusal(message: str, reason: str, **data: Any) -> sk.Rejected:
    return sk.Rejected(message, data={"reason": reason, **data})


def _known(state: ExecutionsState, id: str) -> Run:
    if id not in state.runs:
        raise _refusal("there is no such run, or it is no longer kept", "unknown", id=id)
    return state.runs[id]


def _renew(state: ExecutionsState, run: Run, now: datetime) -> None:
    state.slots[run.id] = Slot(run.session, now + timedelta(seconds=run.lease_seconds))


def _bounded(detail: Any) -> Any:
    if (size := len(sk.to_json(detail))) > DETAIL_BYTES:
        message = f"the detail, at {size} bytes, is past the limit of {DETAIL_BYTES}"
        raise sk.BudgetExceeded(message, budget="detail_bytes", limit=DETAIL_BYTES)
    return detail
