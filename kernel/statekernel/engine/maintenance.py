"""Pruning on request, and deleting idle instances and unused payloads, in short turns."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from itertools import chain, islice

from statekernel import clock
from statekernel.core import journal
from statekernel.core.names import Address
from statekernel.core.reports import Progress, Pruned
from statekernel.core.retention import Retention, microseconds
from statekernel.core.stored import Append, HeadRecord
from statekernel.drivers.base import Reader
from statekernel.engine import history, payload_cleanup, pruning
from statekernel.engine.engine import Engine
from statekernel.errors import Corrupt, StateError, StoreClosed

_STEP = 10_000
_IDLE_STEP = 100

Listed = Iterable[tuple[Address, HeadRecord]]


class Pruner:
    """One retention, as of one moment.

    It leaves alone what is stored at a version above `version`: newer code may keep more.
    """

    def __init__(self, engine: Engine, retention: Retention, version: int | None) -> None:
        self._engine, self._retention, self._now = engine, retention, clock.now()
        self._version = sys.maxsize if version is None else version

    def prune(self, address: Address, *, dry_run: bool, progress: Progress | None) -> Pruned:
        """Prune one instance to its bounds, and delete its state's idle instances."""
        retention, now = self._retention, self._now
        with self._engine.driver.reader() as reader:
            idle = self._idle(pruning.heads_of(reader, Address(address.state, "")))
            start = oldest = keys = payloads = 0
            if head := history.read_head(reader, address):
                start = head.oldest
                oldest = pruning.oldest_to_keep(reader, address, head, retention, now, sys.maxsize)
            if head and dry_run:
                old: set[bytes] = set()
                if retention.keys is not None:
                    old.update(reader.old_keys(address, *retention.key_bounds(now), sys.maxsize))
                keys = len(old)
                payloads = len(payload_cleanup.garbage(reader, address, head, now, oldest, old))
        if not dry_run:
            oldest, keys = self._prune_to(address, start, oldest, progress)
            payloads = self._remove_payloads(address)
            steps = [idle[first : first + _IDLE_STEP] for first in range(0, len(idle), _IDLE_STEP)]
            idle = [each for some in steps for each in self._delete_idle(some)]
            self._engine.driver.reclaim()
        instances = [each.instance for each in idle]
        return Pruned(oldest - start, keys, oldest, instances, dry_run, payloads)

    def sweep(self, state: str) -> None:
        """Prune every instance of a state, as the worker does from time to time."""
        after, changed = Address(state, ""), False
        while not self._engine.feed.closed:
            with self._engine.driver.reader() as reader:
                heads = list(islice(pruning.heads_of(reader, after), _IDLE_STEP))
                due = [(at, head) for at, head in heads if self._is_due(reader, at, head)]
            if not heads:
                break
            deleted = self._delete_idle(self._idle(heads))
            for address, head in due:
                # One damaged instance must not stop the others' pruning.
                with suppress(Corrupt, StoreClosed):
                    self._prune_to(address, head.oldest, head.revision, self._check_open)
            after, changed = heads[-1][0], changed or bool(due or deleted)
        if changed:
            self._engine.driver.reclaim()

    def sweep_payloads(self, state: str) -> None:
        """Remove the unused payloads of every instance of a state, whatever its retention."""
        after, removed = Address(state, ""), 0
        while not self._engine.feed.closed:
            with self._engine.driver.reader() as reader:
                heads = list(islice(pruning.heads_of(reader, after), _IDLE_STEP))
            if not heads:
                break
            for after, _ in heads:
                with suppress(Corrupt, StoreClosed):
                    removed += self._remove_payloads(after)
        if removed:
            self._engine.driver.reclaim()

    def _remove_payloads(self, address: Address) -> int:
        pulse = partial(self._check_open, 0, 0)
        with self._engine.driver.reader() as reader:
            head = history.read_head(reader, address)
            if head is None or journal.read_head(address, head).version > self._version:
                return 0
            doomed = payload_cleanup.garbage(
                reader, address, head, self._now, head.oldest, (), pulse
            )
        return len(payload_cleanup.remove(self._engine, address, head, doomed))

    def sweep_idle_near(self, address: Address) -> None:
        """After a write: delete the idle among the next few instances. It never fails or waits."""
        with suppress(StateError):
            with self._engine.driver.reader() as reader:
                starts = (address, Address(address.state, ""))
                around = chain.from_iterable(pruning.heads_of(reader, start) for start in starts)
                idle = self._idle(dict(islice(around, _IDLE_STEP)).items())
            self._delete_idle(idle, timeout=0)

    def _check_open(self, done: int, total: int) -> None:
        if self._engine.feed.closed:
            raise StoreClosed("the store was closed during a sweep")

    def _prune_to(
        self, address: Address, start: int, goal: int, progress: Progress | None
    ) -> tuple[int, int]:
        """Gives the oldest revision and the number of keys removed."""
        oldest, keys = start, 0
        while step := self._step(address):
            oldest, keys = step.oldest, keys + len(step.forget)
            if progress is not None:
                progress(min(oldest, goal) - start, goal - start)
            if oldest >= goal and len(step.forget) < _STEP:
                break  # What was written since this began is left to later steps.
        return oldest, keys

    def _step(self, address: Address) -> pruning.Step | None:
        with self._engine.turn([address]) as turn:
            head = history.read_head(turn, address)
            if head is None or not (step := self._plan(turn, address, head, _STEP)):
                return None
            keys = max(0, journal.read_head(address, head).keys - len(step.forget))
            record = journal.amend_head(address, head, step.oldest, keys=keys)
            turn.append([Append(address, head, record, [], step.snapshots, [], step.forget)])
        return step

    def _plan(
        self, reader: Reader, address: Address, head: HeadRecord, most: int
    ) -> pruning.Step | None:
        if journal.read_head(address, head).version > self._version:
            return None
        step = pruning.plan(reader, address, head, self._retention, self._now, most)
        return step if step.oldest > head.oldest or step.forget else None

    def _is_due(self, reader: Reader, address: Address, head: HeadRecord) -> bool:
        try:
            return self._plan(reader, address, head, 1) is not None
        except Corrupt:
            return False

    def _idle(self, heads: Listed) -> list[Address]:
        if self._retention.idle is None:
            return []
        idle, cutoff = [], self._now - microseconds(self._retention.idle)
        for address, head in heads:
            with suppress(Corrupt):  # A damaged head proves nothing about when it was last used.
                summary = journal.read_head(address, head)
                unused = summary.updated_at < cutoff and summary.version <= self._version
                if (
                    unused
                    and not summary.has_work
                    and pruning.consumed(summary, head) == head.revision
                ):
                    idle.append(address)
        return idle

    def _delete_idle(self, addresses: list[Address], **wait: float) -> list[Address]:
        if not addresses:
            return []
        with self._engine.turn(addresses, **wait) as turn:
            # Looked at again inside the turn, as one may have been written to since it was listed.
            idle = self._idle((at, head) for at in addresses if (head := turn.head(at)))
            for address in idle:
                turn.drop(address)
        return idle
