"""Writes that share one turn and one sync.

One's refusal does not touch the others. A storage failure fails them all. Neither the cache nor a
subscriber learns of the group before it is synced. A turn is short: the timers and writes that it
has no time for are left to the next, and what it did is committed.

On a server, an instance's only busy writer first tries without a turn, to save a network trip.
"""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NoReturn, Self

import msgspec

from statekernel import clock
from statekernel.core.decide import Decision, decide
from statekernel.core.definition import Definition
from statekernel.core.journal import journal
from statekernel.core.journal.records import Append, KeyRecord
from statekernel.core.names import Address
from statekernel.core.retention import KEEP_ALL
from statekernel.core.writes import Outcome, Write
from statekernel.drivers.base import HeadMoved, Turn
from statekernel.engine import history, loop_guard
from statekernel.engine.engine import Engine
from statekernel.engine.head_cache import Head
from statekernel.errors import Corrupt, OutcomeUnknown, StateError, outcome_unknown

if TYPE_CHECKING:
    from statekernel.core.journal.blobs import ReadParts

STEP_SECONDS = 0.025
# After a longer pause the server may be out of reach, and a turn finds that out with no doubt.
_BUSY_MICROSECONDS = 1_000_000
_SMALLEST_ON_DISK, _SMALLEST_INDEXED = 256 << 10, 64 << 10
_PRUNED_PER_SECOND = 20 << 20  # bytes of state, on a slow machine
_write, _with_state = attrgetter("write"), attrgetter("write.with_state")
_cancelled = attrgetter("write.deadline.cancelled")

Staged = tuple[Append, Head]
"""What to store for an instance, and its head once that is synced."""


class Job(msgspec.Struct, eq=False):
    definition: Definition[Any, Any]
    address: Address
    write: Write
    result: list[Outcome] | StateError | None = None
    """None for as long as it needs another turn."""
    sweep_after: bool = False
    """Whether it falls to this job's caller to look for idle instances."""
    refresh_after: bool = False
    """Whether it falls to that caller to build the read model, or to take a snapshot."""

    def fail(self, error: StateError) -> None:
        """Fail with an error that the whole group shares."""
        if not isinstance(error, OutcomeUnknown):
            self.result = type(error)(error.message, **error.details)
        elif self.result is not None:  # One that was left to a later turn is not in doubt.
            self.result = outcome_unknown(error.message, self.write.key)

    def expire(self) -> None:
        behind = "" if self.write.arrived_at is None else " behind work that was due first"
        self.result = self.write.deadline.exceeded(f"waiting for its turn to write{behind}")

    def outcomes(self) -> list[Outcome]:
        if isinstance(self.result, StateError):
            try:
                raise self.result
            finally:  # Its traceback leads here, and that cycle would keep all that it was sent.
                self.result = None
        assert self.result is not None
        return self.result


def _is_late(job: Job) -> bool:
    return job.write.deadline.cancelled and isinstance(job.result, list)


class Group:
    """One try at some jobs: within `with`, `take_turn`, then `stage`, then `commit`.

    Each is called only if the one before gave True, and any of them may be called on another
    thread. Leaving the block ends the turn, and makes the jobs' results final.
    """

    __slots__ = ("_engine", "_jobs", "_by_instance", "_wanted", "_turn", "_moved", "_step_ends")

    def __init__(self, engine: Engine, jobs: list[Job]) -> None:
        self._engine = engine
        self._turn: Turn | None = None
        self._moved: list[tuple[Append, Head]] = []
        self._step_ends: float | None = None
        self.regroup(jobs)

    def regroup(self, jobs: list[Job]) -> None:
        """Take these jobs instead. Once there is a turn, they must be for its instances."""
        by_instance: dict[Address, list[Job]] = {}
        wanted: dict[Address, list[bytes]] = {}
        for job in jobs:
            address, key = job.address, job.write.key
            if address not in by_instance:
                by_instance[address], wanted[address] = [], []
            by_instance[address].append(job)
            if key is not None:
                wanted[address].append(key.encode())
        self._jobs, self._by_instance, self._wanted = jobs, by_instance, wanted

    def run(self, timeout: float) -> None:
        """All the steps on this thread. A job that is left without a result must try again."""
        with self:
            if not self._engine.driver.local and self._commit_optimistically():
                return
            if self.take_turn(timeout) and self.stage():
                self.commit()

    def _commit_optimistically(self) -> bool:
        """In place of the three steps: decide a lone event on the cached head, and offer that.

        Only a result that the driver stored is kept, since any other may rest on a stale head.
        """
        job, head = self._jobs[0], self._engine.heads.peek(self._jobs[0].address)
        if len(self._jobs) > 1 or head is None or not _is_likely_current(head, job):
            return False
        with suppress(HeadMoved):
            staged = self._decide_on(None, [job], head)
            if staged and not _is_late(job) and self._engine.driver.try_append(staged[0]):
                self._moved = [staged]
                return True
        job.result = None
        return False

    def take_turn(self, timeout: float) -> bool:
        self._turn = turn = self._engine.driver.group_turn(self._wanted, timeout)
        if turn is not None and turn.missed:
            self.regroup([job for job in self._jobs if job.address not in turn.missed])
        return turn is not None

    def __contains__(self, address: Address) -> bool:
        return address in self._by_instance

    def stage(self) -> bool:
        """Decide the jobs and append the result. Gives whether there is anything to commit."""
        assert self._turn is not None
        appends, self._moved, self._step_ends = [], [], None
        for jobs in self._by_instance.values():
            if self._step_ends is not None and not self.has_time():
                for job in jobs:
                    job.result = None
                continue
            try:
                if staged := self._decide(self._turn, jobs):
                    appends.append(staged[0])
                    self._moved.append(staged)
            except Corrupt as damage:
                for job in jobs:
                    job.fail(damage)
        # One may have been cancelled after it was decided, so decide the rest again without it.
        if any(map(_cancelled, self._jobs)) and (late := [*filter(_is_late, self._jobs)]):
            for job in late:
                job.result = job.write.deadline.exceeded("or was cancelled")
            self.regroup([job for job in self._jobs if job not in late])
            return self.stage()
        if appends:
            self._turn.append(appends)
        return bool(appends)

    def commit(self) -> None:
        assert self._turn is not None
        self._turn.commit()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if self._turn is not None:
            self._turn.close()
        if error is None:
            self._engine.publish(self._moved)
            return False
        for job in self._jobs:
            if isinstance(error, StateError):
                job.fail(error)
            else:
                job.result = None
        return isinstance(error, StateError | HeadMoved)

    def has_time(self) -> bool:
        # Counted from the first question, so that loading an instance does not use up the step.
        if self._step_ends is None:
            self._step_ends = time.monotonic() + STEP_SECONDS
            return True
        return time.monotonic() < self._step_ends

    def leases_in_use(self) -> list[tuple[str, str]]:
        from statekernel.engine import leases  # Most hooks never need it.

        return leases.in_use()

    def _decide(self, turn: Turn, jobs: list[Job]) -> Staged | None:
        """One instance's jobs, on its head from wherever that is quickest to get."""
        engine, definition, address = self._engine, jobs[0].definition, jobs[0].address
        codec, head, record = definition.state_codec, engine.heads.peek(address), turn.head(address)
        if head is not None and head.record == record and not codec.has_indexes:
            return self._decide_on(turn, jobs, head)
        if record is None:
            history.check_absent(turn, address)
            if codec.large:  # Another machine may have deleted the instance.
                engine.remove_read_models([address])
            return self._decide_on(turn, jobs, None)
        summary = journal.read_head(address, record)
        # A receipt's state is decoded after the call, and so cannot be on disk.
        if not may_have_read_model(definition, summary) or any(map(_with_state, jobs)):
            return self._decide_on(turn, jobs, engine.heads.at(turn, address, record))
        from statekernel.engine.large_writes import decide_large  # Most hooks never need it.

        on_head = partial(self._decide_on, turn, jobs)
        staged, needs_build = decide_large(
            engine, turn, address, definition, (record, summary), on_head
        )
        jobs[-1].refresh_after |= needs_build
        return staged

    def _decide_on(self, turn: Turn | None, jobs: list[Job], head: Head | None) -> Staged | None:
        """With no turn, it takes the keys to be new, and raises `HeadMoved` if it must read."""
        engine, definition, address = self._engine, jobs[0].definition, jobs[0].address
        known: Sequence[KeyRecord] = ()
        parts: ReadParts = _need_turn
        if turn is not None:
            known, parts = turn.keys(address, self._wanted[address]), turn.parts
        base = head.revision if head else genesis(definition)
        if migrates := base.version != definition.version:
            loop_guard.leave_loop()
        timed = engine.on_loop and not migrates  # A migration is slow only once.
        now, started = clock.now(), time.monotonic() if timed else 0
        decision = decide(definition, address, base, map(_write, jobs), known, now, parts, self)
        if timed:
            engine.slow.note(address.state, time.monotonic() - started)
        for job in reversed(jobs):  # Taken out, for a refusal's traceback leads to the decision.
            job.result = decision.outcomes.pop()
        if not decision.commits:
            return None
        append, moved = _append(address, head, base, decision, now)
        if moved.is_on_disk:  # Its snapshot, if one is due, was left for after the write.
            jobs[-1].refresh_after = journal.snapshot_due(decision.head.backlog, decision.head.size)
        if definition.retention is KEEP_ALL:
            return append, moved
        return self._pruned(turn, jobs, head or Head(append.head, base, now), append, moved)

    def _pruned(
        self, turn: Turn | None, jobs: list[Job], before: Head, append: Append, moved: Head
    ) -> Staged:
        """With the step of pruning that the state's retention asks of this write, if any."""
        retention, base, now = jobs[0].definition.retention, before.revision, moved.updated_at
        oldest = append.head.oldest
        due = retention.due(base, moved.revision, oldest, moved.keys, before.updated_at, now)
        jobs[-1].sweep_after = "idle" in due
        if due - {"idle"} and _has_time_to_prune(jobs, base):
            from statekernel.engine.retention import after_write  # Most hooks never need it.

            turn = turn or _need_turn()
            with suppress(Corrupt):  # Damage to old history must not stop new writes.
                append = after_write(turn, append, base, moved.revision.size, retention, due, now)
                keys = max(0, moved.keys - len(append.forget))
                if jobs[0].definition.state_codec.large and append.head.oldest > oldest:
                    self._engine.remove_read_models([append.address])
                moved = msgspec.structs.replace(moved, record=append.head, keys=keys)
        return append, moved


def may_have_read_model(
    definition: Definition[Any, Any], head: journal.Summary | journal.Revision
) -> bool:
    """A smaller state is as quickly loaded whole. One that must be migrated is, in memory."""
    codec = definition.state_codec
    smallest = _SMALLEST_INDEXED if codec.has_indexes else _SMALLEST_ON_DISK
    return head.size >= smallest and head.version == definition.version and bool(codec.large)


def _is_likely_current(head: Head, job: Job) -> bool:
    """And whether deciding on it is quick, so that little is lost if it is not."""
    now, due = clock.now(), head.record.due
    return (
        head.streak > 1
        and now - head.updated_at < _BUSY_MICROSECONDS
        and (due is None or due - now > _BUSY_MICROSECONDS)
        and len(job.write.events) == 1
        and head.revision.version == job.definition.version
        and not job.definition.state_codec.has_indexes
    )


def _need_turn(*read: object) -> NoReturn:
    raise HeadMoved


def _has_time_to_prune(jobs: list[Job], head: journal.Revision) -> bool:
    """A step is left to a later write if its snapshot might take one of these past its deadline."""
    return all(job.write.deadline.remaining() * _PRUNED_PER_SECOND > head.size for job in jobs)


def _append(
    address: Address, head: Head | None, base: journal.Revision, decision: Decision, now: int
) -> Staged:
    oldest = head.record.oldest if head else 0
    commits, snapshots = decision.commits, []
    if head is None:
        first = first_append(address, base, now)
        commits, snapshots = [*first.commits, *commits], [*first.snapshots]
    for revision in decision.snapshots:
        snapshots.append(journal.write_snapshot(address, revision))
    key_count = (head.keys if head else 0) + len(decision.keys)
    consumers, payloads = (head.consumers, head.payloads) if head else ({}, 0)
    record = journal.write_head(address, decision.head, oldest, now, key_count, consumers, payloads)
    expected = head.record if head else None
    append = Append(address, expected, record, commits, snapshots, decision.keys)
    is_on_disk, streak = (head.is_on_disk, head.streak + 1) if head else (False, 1)
    moved = Head(record, decision.head, now, key_count, consumers, payloads, is_on_disk, streak)
    return append, moved


def first_append(address: Address, start: journal.Revision, now: int) -> Append:
    """What stores revision 0."""
    commit, snapshot = journal.write_genesis(address, start)
    head = journal.write_head(address, start, 0, now, 0, {})
    return Append(address, None, head, [commit], [snapshot])


def genesis(definition: Definition[Any, Any]) -> journal.Revision:
    """Revision 0 of an instance that has no commit yet."""
    return journal.genesis(definition.version, definition.initial, os.urandom(32))
