"""A LangGraph thread: checkpoints and writes, whose values are trees of shared blobs.

A blob's key is a digest of its content, so each is stored once. Whatever is stored has all of
its blobs: a save that lacks one is rejected, and a removal frees only those that nothing uses.
"""

from collections.abc import Iterable, Iterator
from itertools import chain

import msgspec

import statekernel as sk
from statekernel.integrations.states import BUDGETS, RETENTION

Serialized = tuple[str, bytes]


class Blob(msgspec.Struct, array_like=True, gc=False):
    """A value from LangGraph's serializer, or a container of the blobs in `children`."""

    kind: str
    data: str
    """In base64. As `bytes` it would be decoded again at each step on its way to the reader."""
    children: list[str]


class Write(msgspec.Struct, array_like=True):
    task_path: str
    task_id: str
    index: int
    """Negative for an error, an interrupt and the like, which replace an earlier one."""
    channel: str
    value: str


class Checkpoint(msgspec.Struct, array_like=True):
    ns: str
    id: str
    parent: str | None
    run: str | None
    body: Serialized
    metadata: Serialized
    values: dict[str, str]
    replayed: list[str]
    """The channels that LangGraph rebuilds from the writes of this checkpoint's ancestors."""


class Thread(msgspec.Struct):
    id: str = ""
    """As JSON text, for when the instance's name cannot hold it."""
    checkpoints: sk.Table[Checkpoint] = msgspec.field(default_factory=sk.Table[Checkpoint])
    writes: sk.Table[list[Write]] = msgspec.field(default_factory=sk.Table[list[Write]])
    """Under their checkpoint's key. They may arrive before it does."""
    blobs: sk.Table[Blob] = msgspec.field(default_factory=sk.Table[Blob])


class Save(msgspec.Struct):
    id: str
    checkpoints: list[Checkpoint]
    writes: dict[str, list[Write]]
    blobs: dict[str, Blob]


class DeleteRuns(msgspec.Struct):
    """Remove the checkpoints of these runs, but for those that another is rebuilt from."""

    runs: list[str]


class KeepLatest(msgspec.Struct):
    """Keep each namespace's latest checkpoint, and the ancestors that it is rebuilt from."""


class Found(msgspec.Struct):
    checkpoint: Checkpoint
    writes: list[Write]


def key_of(ns: str, id: str) -> str:
    return f"{ns} {id}"


def reduce(state: Thread, event: Save | DeleteRuns | KeepLatest, ctx: sk.Context) -> None:
    if isinstance(event, Save):
        _save(state, event)
        return
    if isinstance(event, DeleteRuns):
        runs = set(event.runs)
        going = {key for key, each in state.checkpoints.items() if each.run in runs}
    else:
        newest = {each.ns: each.id for each in state.checkpoints.find(order_by="id").values()}
        places = (key.rpartition(" ") for key in {*state.checkpoints, *state.writes})
        going = {key_of(ns, id) for ns, _, id in places if id < newest.get(ns, "")}
    if going and (going := going - _needed(state, going)):
        _remove(state, going)
    else:
        ctx.skip()


def _needed(state: Thread, going: set[str]) -> set[str]:
    """The ancestors that the checkpoints which stay are rebuilt from."""
    return {
        key_of(ancestor.ns, ancestor.id)
        for each in map(state.checkpoints.__getitem__, state.checkpoints.keys() - going)
        if each.parent and key_of(each.ns, each.parent) in going
        for ancestor in _ancestors(state, each, each.replayed)
    }


def _save(state: Thread, event: Save) -> None:
    used = _roots(event.checkpoints, event.writes.values())
    used.update(child for blob in event.blobs.values() for child in blob.children)
    if missing(state, list(used - event.blobs.keys())):
        raise sk.Rejected("the save refers to a blob that the thread does not have")
    state.id = event.id
    state.blobs.update({key: blob for key, blob in event.blobs.items() if key not in state.blobs})
    state.checkpoints.update({key_of(each.ns, each.id): each for each in event.checkpoints})
    for key, writes in event.writes.items():
        slots = {(each.task_id, each.index): each for each in state.writes.get(key, ())}
        for write in writes:
            if write.index < 0 or (write.task_id, write.index) not in slots:
                slots[write.task_id, write.index] = write
        state.writes[key] = list(slots.values())


def _remove(state: Thread, keys: set[str]) -> None:
    for key in keys:
        state.checkpoints.pop(key, None)
        state.writes.pop(key, None)
    unused = set(state.blobs)
    reached = _roots(state.checkpoints.values(), state.writes.values())
    while reached:
        unused -= reached
        reached = unused & {child for key in reached for child in state.blobs[key].children}
    for key in unused:
        del state.blobs[key]


def _roots(checkpoints: Iterable[Checkpoint], writes: Iterable[list[Write]]) -> set[str]:
    values = {key for checkpoint in checkpoints for key in checkpoint.values.values()}
    return values | {write.value for write in chain.from_iterable(writes)}


def _ancestors(state: Thread, start: Checkpoint, channels: list[str]) -> Iterator[Checkpoint]:
    """Nearest first, until each of the channels has had a value."""
    wanted, parent, seen = set(channels), start.parent, {start.id}
    while wanted and parent and parent not in seen:
        if (ancestor := state.checkpoints.get(key_of(start.ns, parent))) is None:
            return
        yield ancestor
        seen.add(parent)
        wanted, parent = wanted - ancestor.values.keys(), ancestor.parent


def _found(state: Thread, checkpoint: Checkpoint) -> Found:
    """The writes are in the order in which LangGraph applies them."""
    writes = state.writes.get(key_of(checkpoint.ns, checkpoint.id), [])
    return Found(checkpoint, sorted(writes, key=lambda w: (w.task_path, w.task_id, w.index)))


def checkpoints(
    state: Thread,
    ns: str | None = None,
    id: str | None = None,
    before: str | None = None,
    limit: int | None = None,
) -> list[Found]:
    """The checkpoints that match, newest first, with their writes."""
    where: dict[str, object] = {} if ns is None else {"ns": ns}
    if id or before:
        where["id"] = id or sk.Between(None, before)
    # A range includes its end, so `before` itself may be among these.
    most = limit and limit + (
        state.checkpoints.count_where(where | {"id": before}) if before else 0
    )
    found = state.checkpoints.find(where, order_by="-id", limit=most).values()
    return [_found(state, each) for each in found if not before or each.id < before][:limit]


def ancestors(state: Thread, ns: str, id: str | None, channels: list[str]) -> list[Found]:
    """A checkpoint's ancestors, nearest first, until each of the channels has had a value."""
    return [
        _found(state, each)
        for start in checkpoints(state, ns, id, limit=1)
        for each in _ancestors(state, start.checkpoint, channels)
    ]


def blobs(state: Thread, keys: list[str], deep: bool = False) -> dict[str, Blob]:
    """Those of these blobs that the thread has. If `deep`, their descendants too."""
    found: dict[str, Blob] = {}
    while level := {k: blob for k in keys if k not in found and (blob := state.blobs.get(k))}:
        found |= level
        keys = [child for blob in level.values() for child in blob.children] if deep else []
    return found


def missing(state: Thread, keys: list[str]) -> list[str]:
    """Those of these blobs that the thread lacks."""
    return [key for key in keys if key not in state.blobs]


langgraph_threads = sk.define_state(
    "agents.langgraph",
    schema=Thread,
    initial=Thread(),
    events={"save": Save, "delete_runs": DeleteRuns, "keep_latest": KeepLatest},
    reduce=reduce,
    queries={
        "checkpoints": checkpoints,
        "ancestors": ancestors,
        "blobs": blobs,
        "missing": missing,
    },
    indexes={"checkpoints": [sk.Index("ns", "id")]},
    budgets=BUDGETS,
    retention=RETENTION,
)
"""The definition of `agents.langgraph`, in which `Checkpointer` keeps threads."""
