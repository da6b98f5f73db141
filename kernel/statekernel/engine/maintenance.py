"""Pruning on request, and deleting idle instances. Other writers get their turns between steps."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, islice

from statekernel import clock
from statekernel.core import journal
from statekernel.core.names import Address
from statekernel.core.reports import Progress, Pruned
from statekernel.core.retention import Retention
from statekernel.core.stored import Append, HeadRecord
from statekernel.engine import history, pruning
from statekernel.engine.engine import Engine
from statekernel.errors import Corrupt, StateError

_STEP = 10_000
_IDLE_STEP = 100


def prune(
    engine: Engine,
    address: Address,
    retention: Retention,
    *,
    dry_run: bool = False,
    progress: Progress | None = None,
) -> Pruned:
    """Prune one instance to its bounds, and delete its state's idle instances."""
    now = clock.now()
    with engine.driver.reader() as reader:
        idle = []
        if retention.idle is not None:
            idle = _idle(pruning.heads_of(reader, Address(address.state, "")), retention, now)
        head = history.read_head(reader, address)
        start = oldest = head.oldest if head else 0
        keys = 0
        if head is not None:
            oldest = pruning.oldest_to_keep(reader, address, head, retention, now, sys.maxsize)
        if head is not None and dry_run and retention.keys is not None:
            keys = len(reader.old_keys(address, *retention.key_bounds(now), sys.maxsize))
    if not dry_run:
        total, oldest = oldest - start, start
        while step := prune_step(engine, address, retention, now):
            oldest, keys = step.oldest, keys + len(step.forget)
            if progress is not None:
                progress(min(oldest - start, total), total)
            if oldest - start >= total and len(step.forget) < _STEP:
                break  # What was written since this began is left to later steps.
        steps = [idle[first : first + _IDLE_STEP] for first in range(0, len(idle), _IDLE_STEP)]
        idle = [each for some in steps for each in _delete_idle(engine, some, retention, now)]
        engine.driver.reclaim()
    return Pruned(oldest - start, keys, oldest, [each.instance for each in idle], dry_run)


def prune_step(
    engine: Engine, address: Address, retention: Retention, now: int
) -> pruning.Step | None:
    """One bounded step; None if there was nothing to remove."""
    with engine.turn([address]) as turn:
        head = history.read_head(turn, address)
        if head is None:
            return None
        step = pruning.plan(turn, address, head, retention, now, _STEP)
        if step.oldest == head.oldest and not step.forget:
            return None
        record = journal.trim_head(address, head, step.oldest, len(step.forget))
        turn.append([Append(address, head, record, [], step.snapshots, [], step.forget)])
    return step


def sweep(engine: Engine, state: str, retention: Retention) -> None:
    """Apply a retention to every instance of a state, as the worker does from time to time."""
    now, after, changed = clock.now(), Address(state, ""), False
    while not engine.feed.closed:
        with engine.driver.reader() as reader:
            heads = list(islice(pruning.heads_of(reader, after), _IDLE_STEP))
            due = []
            for address, head in heads:
                with suppress(Corrupt):  # One damaged instance must not stop the others' pruning.
                    step = pruning.plan(reader, address, head, retention, now, 1)
                    due += [address] if step.oldest > head.oldest or step.forget else []
        if not heads:
            break
        deleted = _delete_idle(engine, _idle(heads, retention, now), retention, now)
        for address in due:
            with suppress(Corrupt):
                prune_step(engine, address, retention, now)
        after, changed = heads[-1][0], changed or bool(due or deleted)
    if changed:
        engine.driver.reclaim()


def sweep_idle_near(engine: Engine, address: Address, retention: Retention) -> None:
    """After a write: delete the idle among the next few instances. It never fails or waits."""
    now = clock.now()
    with suppress(StateError):
        with engine.driver.reader() as reader:
            starts = (address, Address(address.state, ""))
            around = chain.from_iterable(pruning.heads_of(reader, start) for start in starts)
            idle = _idle(dict(islice(around, _IDLE_STEP)).items(), retention, now)
        _delete_idle(engine, idle, retention, now, timeout=0)


def _idle(
    heads: Iterable[tuple[Address, HeadRecord]], retention: Retention, now: int
) -> list[Address]:
    idle = []
    for address, head in heads:
        with suppress(Corrupt):  # A damaged head proves nothing about when it was last used.
            idle += [address] if pruning.is_idle(address, head, retention, now) else []
    return idle


def _delete_idle(
    engine: Engine, addresses: list[Address], retention: Retention, now: int, **wait: float
) -> list[Address]:
    if not addresses:
        return []
    with engine.turn(addresses, **wait) as turn:
        # Looked at again inside the turn, as one may have been written to since it was listed.
        heads = [(address, head) for address in addresses if (head := turn.head(address))]
        for address in (idle := _idle(heads, retention, now)):
            turn.drop(address)
    return idle
