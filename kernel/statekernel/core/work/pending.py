"""A work queue as people see it, and what an event would do to one. No lease is ever shown."""

from collections import Counter
from datetime import datetime
from operator import attrgetter
from typing import Any, Literal

import msgspec

from statekernel.core.decide import WriteCheck
from statekernel.core.definition import Definition
from statekernel.core.document import raw
from statekernel.core.journal import journal
from statekernel.core.journal.changes import check_limit
from statekernel.core.journal.journal import Revision, to_datetime
from statekernel.core.names import Address
from statekernel.core.work.queue import Effect, Timer, WorkQueue, parse_edits
from statekernel.core.work.rules import fires
from statekernel.core.writes import Write

_UNATTENDED = 10_000_000  # Microseconds that an effect may be ready before it is reported.
_in_order = attrgetter("due", "revision", "place")


class PendingEffect(msgspec.Struct, frozen=True):
    """An effect that has not ended."""

    id: str
    name: str
    payload: Any
    status: Literal["ready", "running", "waiting", "held"]
    """`waiting` means for its next attempt. `held` means copied by a fork or an import."""
    due_at: datetime
    """When it can next be claimed. If it is running, this is the end of its lease."""
    attempt: int
    attempts: int
    error: str | None
    revision: int

    def __repr__(self) -> str:
        return f"<PendingEffect {self.name} {self.id}, {self.status}>"


class PendingTimer(msgspec.Struct, frozen=True):
    """A timer that has not fired."""

    id: str
    event: str
    payload: Any
    status: Literal["waiting", "due", "held", "failed"]
    """`failed` means that the reducer failed on the event. `error` then has the error's code."""
    due_at: datetime
    error: str | None
    revision: int

    def __repr__(self) -> str:
        return f"<PendingTimer for {self.event}, {self.status}>"


class Pending(msgspec.Struct, frozen=True):
    """The earliest effects and timers, and how many there are in all."""

    effects: list[PendingEffect]
    timers: list[PendingTimer]
    effect_count: int
    timer_count: int
    releasable_count: int = 0
    """How many are `held` or `failed`, and so wait to be released."""


class Preview(msgspec.Struct, frozen=True):
    """What an event would do to the revision at `cursor`."""

    cursor: str
    skipped: bool
    reply: Any
    patch: list[dict[str, Any]]
    effects: list[PendingEffect]
    timers: list[PendingTimer]
    cancelled: list[str]
    """The ids of the timers that it would cancel."""

    def __repr__(self) -> str:
        return f"<Preview at {self.cursor}, {len(self.patch)} operations>"


def pending(work_queue: WorkQueue, now: int, limit: int) -> Pending:
    check_limit(limit)
    return _earliest(work_queue, now, limit)


def _earliest(work_queue: WorkQueue, now: int, limit: int) -> Pending:
    effects = [item for item in work_queue.items.values() if type(item) is Effect]
    timers = [item for item in work_queue.items.values() if type(item) is Timer]
    # Items are held nearly in order, which makes a sort quicker than a heap.
    return Pending(
        [_effect(work_queue, each, now) for each in sorted(effects, key=_in_order)[:limit]],
        [_timer(work_queue, each, now) for each in sorted(timers, key=_in_order)[:limit]],
        len(effects),
        len(timers),
        sum(map(work_queue.is_held, effects))
        + sum(bool(each.failure) or work_queue.is_held(each) for each in timers),
    )


def preview(
    definition: Definition[Any, Any], address: Address, head: Revision, write: Write, now: int
) -> Preview:
    """`write` holds one event. A pending migration is not part of the patch."""
    draft = WriteCheck(definition, address, write, now, head)
    [outcome] = draft.decide({})
    reply = raw.parse(outcome.reply or b"null")
    if outcome.skipped:
        return Preview(head.cursor, True, reply, [], [], [], [])
    *_, (_, commit) = journal.read_commits(address, head.number, head.digest, draft.commits)
    edits = parse_edits(commit.work, outcome.revision)
    asked = _earliest(WorkQueue().edited(edits), now, len(edits))
    cancelled = [head.work_queue.items[key].id for key, item in edits.items() if item is None]
    patch = raw.parse(commit.patch)
    return Preview(head.cursor, False, reply, patch, asked.effects, asked.timers, cancelled)


def stuck(definition: Definition[Any, Any] | None, work_queue: WorkQueue, now: int) -> list[str]:
    """The work that will not move unless someone acts."""
    faults, release = [], "`statekernel work release`"
    if held := sum(map(work_queue.is_held, work_queue.items.values())):
        faults.append(f"{held} effects or timers came with a copy, and are held until {release}")
    timers = (item for item in work_queue.items.values() if isinstance(item, Timer))
    for name, count in Counter(timer.name for timer in timers if timer.failure).items():
        faults.append(
            f"the reducer failed on {count} deliveries of {name}; mend it, then {release}"
        )
    for (claimed, name), due in work_queue.kinds().items():
        if claimed and now - due >= _UNATTENDED:
            waited = (now - due) // 1_000_000
            faults.append(f"no runner has claimed the effect {name} for {waited} s")
        elif not claimed and definition and not fires(definition, (claimed, name)):
            faults.append(f"a timer waits for the event {name}, which this definition lacks")
    return faults


def _effect(work_queue: WorkQueue, effect: Effect, now: int) -> PendingEffect:
    busy: Literal["running", "waiting"] = "running" if effect.lease else "waiting"
    return PendingEffect(
        id=effect.id,
        name=effect.name,
        payload=raw.parse(effect.payload),
        status="held" if work_queue.is_held(effect) else busy if effect.due > now else "ready",
        due_at=to_datetime(effect.due),
        attempt=effect.attempt,
        attempts=effect.attempts,
        error=effect.error,
        revision=effect.revision,
    )


def _timer(work_queue: WorkQueue, timer: Timer, now: int) -> PendingTimer:
    live: Literal["waiting", "due"] = "waiting" if timer.due > now else "due"
    return PendingTimer(
        id=timer.id,
        event=timer.name,
        payload=raw.parse(timer.payload),
        status="failed" if timer.failure else "held" if work_queue.is_held(timer) else live,
        due_at=to_datetime(timer.due),
        error=timer.failure,
        revision=timer.revision,
    )
