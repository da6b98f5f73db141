"""Writes that share one turn and one sync.

One's refusal does not touch the others. A storage failure fails them all. Neither the cache nor a
subscriber learns of the group before it is synced.
"""

import os
from contextlib import suppress
from typing import Any

import msgspec

from statekernel import clock
from statekernel.core import journal
from statekernel.core.decide import Decision, decide
from statekernel.core.definition import Definition
from statekernel.core.names import Address
from statekernel.core.retention import KEEP_ALL
from statekernel.core.stored import Append, CommitRecord, SnapshotRecord
from statekernel.core.writes import Outcome, Write
from statekernel.drivers.base import Turn
from statekernel.engine.heads import Head, Heads
from statekernel.errors import Corrupt, OutcomeUnknown, StateError, outcome_unknown


class Job(msgspec.Struct, eq=False):
    definition: Definition[Any, Any]
    address: Address
    write: Write
    result: list[Outcome] | StateError = []
    sweep_after: bool = False
    """Whether it falls to this job's caller to look for idle instances."""

    def fail(self, error: StateError) -> None:
        """Fail with an error that the whole group shares."""
        if isinstance(error, OutcomeUnknown):
            self.result = outcome_unknown(error.message, self.write.key)
        else:
            self.result = type(error)(error.message, **error.details)

    def outcomes(self) -> list[Outcome]:
        if isinstance(self.result, StateError):
            raise self.result
        return self.result


def stage(turn: Turn, heads: Heads, jobs: list[Job]) -> list[tuple[Address, Head]]:
    """Decide every job and append the result, uncommitted. Gives the heads that would follow."""
    by_instance: dict[Address, list[Job]] = {}
    for job in jobs:
        by_instance.setdefault(job.address, []).append(job)
    appends, moved = [], []
    for address, group in by_instance.items():
        if staged := _decide(turn, heads, group):
            appends.append(staged[0])
            moved.append((address, staged[1]))
    wanted = []
    for job in jobs:
        if job.write.deadline.cancelled:
            job.result = job.write.deadline.exceeded("or was cancelled")
        else:
            wanted.append(job)
    if len(wanted) < len(jobs):
        # One may have been cancelled after it was decided, so decide the rest again without it.
        return stage(turn, heads, wanted)
    if appends:
        turn.append(appends)
    return moved


def _decide(turn: Turn, heads: Heads, jobs: list[Job]) -> tuple[Append, Head] | None:
    definition, address = jobs[0].definition, jobs[0].address
    writes, wanted = [], []
    for job in jobs:
        writes.append(job.write)
        if job.write.key is not None:
            wanted.append(job.write.key.encode())
    try:
        head = heads.current(turn, address)
        known = turn.keys(address, wanted)
    except Corrupt as damage:
        for job in jobs:
            job.fail(damage)
        return None
    base = head.revision if head else genesis(definition)
    now = clock.now()
    decision = decide(definition, address, base, writes, known, now, turn.parts)
    for job, result in zip(jobs, decision.outcomes, strict=True):
        job.result = result
    if not decision.commits:
        return None
    append, moved = _append(turn, definition, address, head, base, decision, now)
    if definition.retention.idle is not None:
        jobs[-1].sweep_after = head is None or _step_is_due(definition, head, decision, now)
    return append, moved


def _append(
    turn: Turn,
    definition: Definition[Any, Any],
    address: Address,
    head: Head | None,
    base: journal.Revision,
    decision: Decision,
    now: int,
) -> tuple[Append, Head]:
    oldest = head.record.oldest if head else 0
    snapshots: list[SnapshotRecord] = []
    forget: list[bytes] = []
    if head is None:
        decision.commits.insert(0, CommitRecord(0, base.digest, b""))
        decision.snapshots.insert(0, base)
    elif definition.retention is not KEEP_ALL and _step_is_due(definition, head, decision, now):
        from statekernel.engine import pruning  # Most hooks never need it.

        most = 1000 + 2 * len(decision.commits) + head.revision.size // 500
        with suppress(Corrupt):  # Damage to old history must not stop new writes.
            step = pruning.plan(turn, address, head.record, definition.retention, now, most)
            oldest, snapshots, forget = step.oldest, step.snapshots, step.forget
    for revision in decision.snapshots:
        snapshots.append(journal.write_snapshot(address, revision))
    key_count = max(0, (head.keys if head else 0) - len(forget)) + len(decision.keys)
    consumers = head.consumers if head else {}
    record = journal.write_head(address, decision.head, oldest, now, key_count, consumers)
    expected = head.record if head else None
    append = Append(address, expected, record, decision.commits, snapshots, decision.keys, forget)
    return append, Head(record, decision.head, now, key_count, consumers)


def _step_is_due(
    definition: Definition[Any, Any], head: Head, decision: Decision, now: int
) -> bool:
    before, after = head.revision, decision.head
    quiet = now - head.updated_at
    return definition.retention.step_is_due(before.number, after.number, before.size, quiet)


def genesis(definition: Definition[Any, Any]) -> journal.Revision:
    """Revision 0 of an instance that has no commit yet."""
    return journal.genesis(definition.version, definition.initial, os.urandom(32))
