"""The kv kit's reducer. A key never has the same revision above 0 twice, and state is bounded."""

from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

import msgspec
from msgspec import UNSET, UnsetType

import statekernel as sk
from statekernel.kits.kv import queries
from statekernel.kits.kv.schema import Commit, Delete, DeleteOp, Entry, Event, Set, SetOp, State
from statekernel.kits.settings import check_counts

VALUE_BYTES = 64 << 10
MOST_LIVE_BYTES = 8 << 20
MOST_TOMBSTONES = 100_000

Op = Set | Delete | SetOp | DeleteOp


def define(
    name: str,
    *,
    live_bytes: int = 512 << 10,
    tombstones: int = 1000,
    lifetime: sk.Lifetime = "workspace-durable",
    retention: sk.Retention | None = None,
    writers: Mapping[str, Collection[str]] | None = None,
) -> sk.Definition[State, Event]:
    """Define a kv.

    `live_bytes` limits the size of all keys and values as JSON, and can be up to 8 MiB.
    `tombstones` is how many deleted keys keep their revision, up to 100,000.
    """
    check_counts(MOST_LIVE_BYTES, live_bytes=live_bytes)
    check_counts(MOST_TOMBSTONES, tombstones=tombstones)
    # A delete can enlarge the state, so it has room for the longest tombstones, and for the most
    # keys that any earlier `live_bytes` let in.
    state_bytes = (1 << 20) + 16 * MOST_LIVE_BYTES + 2816 * tombstones
    return sk.define_state(
        name,
        schema=State,
        initial=State(),
        events={"set": Set, "delete": Delete, "commit": Commit},
        reduce=partial(_reduce, live_bytes, tombstones),
        queries={"entry": queries.entry, "items": queries.items},
        lifetime=lifetime,
        budgets=sk.Budgets(event_bytes=live_bytes + (2 << 20), state_bytes=state_bytes),
        retention=retention,
        writers=writers,
    )


def conflict(key: str) -> sk.RevisionConflict:
    return sk.RevisionConflict(
        f"the key {key!r} has changed since it was seen; read it again and retry", key=key
    )


def _reduce(live_bytes: int, tombstones: int, state: State, event: Event, ctx: sk.Context) -> None:
    if not state.written:
        # After a reset, start above every revision that a key had before it.
        state.floor = state.untraced = ctx.revision - 1
        state.complete_since = ctx.revision
    ops: Mapping[str, Op]
    if isinstance(event, Commit):
        for key, revision in event.seen.items():
            if not _is_as_seen(state, key, revision, event.since, ctx.revision - 1):
                raise conflict(key)
        ops = {op.key: op for op in event.ops}
    else:
        ops = {event.key: event}
    held = state.live_bytes
    changed = [key for key, op in ops.items() if _apply(state, op, ctx.revision)]
    has_grown = state.live_bytes > held
    if has_grown and state.live_bytes > live_bytes:  # A redaction may have made values smaller.
        state.live_bytes = sum(
            _size(k) + _size(e.value) for k, e in state.entries.items() if e.live
        )
    if has_grown and state.live_bytes > live_bytes:
        raise sk.BudgetExceeded(
            f"the live keys and values would take {state.live_bytes} bytes, past the limit of "
            f"{live_bytes}; delete some, or raise live_bytes=",
            budget="live_bytes",
            limit=live_bytes,
        )
    _forget_tombstones(state, tombstones, ctx.revision)
    state.written = ctx.revision
    revisions = {key: state.entries.get(key, Entry()).revision for key in ops}
    match event:
        case Commit():
            ctx.reply({"revisions": revisions})
        case Set():
            ctx.reply({"revision": revisions[event.key]})
        case Delete():
            ctx.reply({"revision": revisions[event.key], "deleted": bool(changed)})
    if not changed:
        ctx.skip()


def _is_as_seen(state: State, key: str, revision: int, since: int | UnsetType, head: int) -> bool:
    """Revision 0 comes back when a tombstone is forgotten, so for such a key `since` decides."""
    if entry := state.entries.get(key):
        return revision == entry.revision
    faded = state.fading.get(key)
    if since is UNSET:
        return revision in (0, faded and faded.revision)
    if revision > state.floor:
        return False  # No key without an entry ever had it.
    # A state given to `reset` may count the revisions of a longer history than this one.
    return min(faded.written if faded else state.untraced, head) <= since


def _apply(state: State, op: Op, written: int) -> bool:
    """Whether anything was written."""
    old = state.entries.get(op.key) or Entry(state.floor)
    revision = old.revision + 1
    if isinstance(op, Set | SetOp):
        if (size := _size(op.value)) > VALUE_BYTES:
            raise sk.BudgetExceeded(
                f"a value of {size} bytes is past the limit of {VALUE_BYTES}",
                budget="value_bytes",
                limit=VALUE_BYTES,
            )
        state.entries[op.key] = Entry(revision, op.value, True, written)
        state.live_bytes += _size(op.key) + size
        state.tombstones.pop(op.key, None)
        state.fading.pop(op.key, None)
    elif old.live:
        state.entries[op.key] = Entry(revision, written=written)
        state.tombstones[op.key] = revision
    else:
        return False
    if old.live:
        state.live_bytes -= _size(op.key) + _size(old.value)
    return True


def _forget_tombstones(state: State, kept: int, written: int) -> None:
    while len(state.tombstones) > kept:
        key = next(iter(state.tombstones))
        revision = state.tombstones.pop(key)
        state.fading[key] = state.entries.pop(key)
        state.floor, state.complete_since = max(state.floor, revision), written
    while len(state.fading) > kept:
        state.untraced = state.fading.pop(next(iter(state.fading))).written


def _size(value: Any) -> int:
    return len(msgspec.json.encode(value))
