"""LangGraph's calls, as events and queries. Each thread is an instance."""

from __future__ import annotations

import json
from asyncio import to_thread
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    get_checkpoint_id,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

import statekernel as sk
from statekernel.integrations.conversations import Conversations, Scope, to_text
from statekernel.integrations.langgraph.cache import Cache, Known, Parent
from statekernel.integrations.states import thread
from statekernel.integrations.states.thread import Found, Save, langgraph_threads

_APART = "id", "channel_values"  # from the rest of a checkpoint
_RETRIES = 20

P = ParamSpec("P")
R = TypeVar("R")


def _retried(read: Callable[P, R]) -> Callable[P, R]:
    """A read takes several queries, and a prune may come between them."""

    @wraps(read)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        for _ in range(_RETRIES):
            with suppress(sk.NotFound):
                return read(*args, **kwargs)
        return read(*args, **kwargs)

    return call


def _awaitable(
    method: Callable[Concatenate[Any, P], R],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, R]]:
    @wraps(method)  # LangGraph reads the signature of `aput_writes`.
    async def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> R:
        bound: Callable[P, R] = getattr(self, method.__name__)  # A subclass may override it.
        return await to_thread(bound, *args, **kwargs)

    return call


class Checkpointer(BaseCheckpointSaver[Any]):
    """Keeps LangGraph's threads. Pass it as `compile(checkpointer=...)`.

    It has the methods of `BaseCheckpointSaver`, sync and async. `url` and `token` are as for
    `sk.open`. One serves any number of threads. End with `close()`, or use a `with` block.

    `prune` keeps each namespace's latest checkpoint and what a `DeltaChannel` needs. `list(None)`
    looks in every thread. Under an `EncryptedSerializer` equal values look different, so a process
    stores a thread's messages once more at its first write, and other values whole at each change.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        token: str | None = None,
        serde: SerializerProtocol | None = None,
    ) -> None:
        super().__init__(serde=serde)
        self._threads = Conversations(langgraph_threads, url, token)
        self._scope, self._cache = Scope(url), Cache()

    @_retried
    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        thread_id, ns, id = _place(config)
        with self._threads.open(name := self._scope.name(thread_id)) as store:
            found = store.query(thread.checkpoints, ns, id, limit=1).value
        if not found:
            return None
        loaded = self._load(name, thread_id, found[0])
        _remember(self._cache.of(name), found[0].checkpoint, loaded.checkpoint)
        return loaded

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        asked = config["configurable"] if config else {}
        where = asked.get("checkpoint_ns"), asked.get("checkpoint_id")
        older, found = get_checkpoint_id(before) if before else None, []
        for name in [self._scope.name(asked["thread_id"])] if config else self._names():
            with self._threads.open(name) as store:
                matches = store.query(thread.checkpoints, *where, older, None if filter else limit)
                id = str(asked["thread_id"]) if config else json.loads(store.part("id") or '""')
            found += [(name, id, each) for each in matches.value if self._passes(each, filter)]
        found.sort(key=lambda each: each[2].checkpoint.id, reverse=True)
        for each in found[:limit]:
            try:
                loaded = self._load(*each)
            except sk.NotFound:
                continue
            yield loaded

    def _names(self) -> Sequence[str]:
        return [each.name for each in self._threads.stored(self._scope.prefix)]

    def _passes(self, found: Found, filter: dict[str, Any] | None) -> bool:
        metadata = self.serde.loads_typed(found.checkpoint.metadata) if filter else {}
        return all(metadata.get(key) == value for key, value in (filter or {}).items())

    def _load(self, name: str, thread_id: str, found: Found) -> CheckpointTuple:
        stored, known, serde = found.checkpoint, self._cache.of(name), self.serde
        with self._threads.open(name) as store:
            known.fetch(store, [*stored.values.values(), *(w.value for w in found.writes)])
        values = {channel: known.value(serde, key) for channel, key in stored.values.items()}
        return CheckpointTuple(
            _config(thread_id, stored.ns, stored.id),
            serde.loads_typed(stored.body) | {"id": stored.id, "channel_values": values},
            serde.loads_typed(stored.metadata),
            _config(thread_id, stored.ns, stored.parent) if stored.parent else None,
            [(w.task_id, w.channel, known.value(serde, w.value)) for w in found.writes],
        )

    @_retried
    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        """The inherited one would read each ancestor by itself, with all of its values."""
        thread_id, ns, id = _place(config)
        known = self._cache.of(name := self._scope.name(thread_id))
        with self._threads.open(name) as store:
            found = store.query(thread.ancestors, ns, id, [*channels]).value
            roots = [w.value for each in found for w in each.writes if w.channel in channels]
            values = (item for each in found for item in each.checkpoint.values.items())
            known.fetch(store, roots + [key for channel, key in values if channel in channels])
        return {each: self._history(each, found, known) for each in channels}

    def _history(self, channel: str, found: Sequence[Found], known: Known) -> DeltaChannelHistory:
        history = DeltaChannelHistory(writes=[])
        for ancestor in found:
            history["writes"][:0] = [
                (write.task_id, channel, known.value(self.serde, write.value))
                for write in ancestor.writes
                if write.channel == channel
            ]
            if seed := ancestor.checkpoint.values.get(channel):
                history["seed"] = known.value(self.serde, seed)
                break
        return history

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        thread_id, ns, parent_id = _place(config)
        values, versions = checkpoint["channel_values"], checkpoint["channel_versions"]
        metadata = get_checkpoint_metadata(config, metadata)
        deltas = metadata.get("counters_since_delta_snapshot") or {}
        stored = thread.Checkpoint(
            ns=ns,
            id=checkpoint["id"],
            parent=parent_id,
            run=str(metadata["run_id"]) if metadata.get("run_id") else None,
            body=self.serde.dumps_typed({k: v for k, v in checkpoint.items() if k not in _APART}),
            metadata=self.serde.dumps_typed(metadata),
            values={},
            replayed=[each for each in deltas if each in versions and each not in values],
        )

        def event(known: Known) -> Save:
            splitter, parent = known.splitter(self.serde), known.parents.get(ns)
            before = parent.values if parent and parent.id == parent_id else {}
            for channel, value in values.items():
                version, key = before.get(channel, (None, ""))
                is_same = channel not in new_versions and version == versions.get(channel, ...)
                stored.values[channel] = key if is_same else splitter.split(value)
            return Save(to_text(thread_id), [stored], {}, splitter.blobs)

        _remember(self._save(thread_id, event), stored, checkpoint)
        return _config(config["configurable"]["thread_id"], ns, stored.id)

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        thread_id, ns, id = _place(config)

        def event(known: Known) -> Save:
            splitter = known.splitter(self.serde)
            stored = [
                thread.Write(
                    task_path, task_id, WRITES_IDX_MAP.get(to, n), to, splitter.split(what)
                )
                for n, (to, what) in enumerate(writes)
            ]
            return Save(
                to_text(thread_id), [], {thread.key_of(ns, str(id)): stored}, splitter.blobs
            )

        self._save(thread_id, event)

    def _save(self, thread_id: str, event: Callable[[Known], Save]) -> Known:
        with self._threads.open(name := self._scope.name(thread_id)) as store:
            known = self._cache.of(name)
            try:
                known.save(store, event(known))
            except sk.Rejected:  # Another process has pruned or deleted the thread.
                self._cache.forget(name)
                store.dispatch(event(Known()))
        return self._cache.of(name)

    def get_next_version(self, current: int | str | None, channel: None) -> int | str:
        """A thread that was copied from one of LangGraph's own savers has versions as text."""
        if isinstance(current, str):
            return f"{int(current.partition('.')[0]) + 1:032}"
        return (current or 0) + 1

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        with self._threads.open(self._scope.name(source_thread_id)) as store:
            state = store.read().state
        if state.checkpoints:
            parts = [*state.checkpoints.values()], dict(state.writes), dict(state.blobs)
            with self._threads.open(self._scope.name(target_thread_id)) as store:
                store.dispatch(Save(to_text(str(target_thread_id)), *parts))

    def delete_thread(self, thread_id: str) -> None:
        with self._threads.open(name := self._scope.name(thread_id)) as store:
            store.delete()
        self._cache.forget(name)

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        """A run's id does not say which thread has it, so this looks in every one."""
        for name in self._names() if run_ids else ():
            self._remove(name, thread.DeleteRuns([*map(str, run_ids)]))

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        if strategy not in ("keep_latest", "delete"):
            raise ValueError(f"strategy is 'keep_latest' or 'delete', not {strategy!r}")
        for thread_id in thread_ids:
            if strategy == "delete":
                self.delete_thread(thread_id)
            else:
                self._remove(self._scope.name(thread_id), thread.KeepLatest())

    def _remove(self, name: str, event: thread.DeleteRuns | thread.KeepLatest) -> None:
        with self._threads.open(name) as store:
            if not store.dispatch(event).skipped:
                self._cache.forget(name)
                store.prune(sk.Retention(revisions=1))  # The history holds what was removed.

    aget_tuple = _awaitable(get_tuple)
    aget_delta_channel_history = _awaitable(get_delta_channel_history)
    aput = _awaitable(put)
    aput_writes = _awaitable(put_writes)
    acopy_thread = _awaitable(copy_thread)
    adelete_thread = _awaitable(delete_thread)
    adelete_for_runs = _awaitable(delete_for_runs)
    aprune = _awaitable(prune)

    async def alist(
        self, config: RunnableConfig | None, **options: Any
    ) -> AsyncIterator[CheckpointTuple]:
        found = self.list(config, **options)
        while each := await to_thread(next, found, None):
            yield each

    def close(self) -> None:
        self._threads.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _place(config: RunnableConfig) -> tuple[str, str, str | None]:
    asked = config["configurable"]
    return str(asked["thread_id"]), asked.get("checkpoint_ns") or "", get_checkpoint_id(config)


def _config(thread_id: str, ns: str, id: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread_id, "checkpoint_ns": ns, "checkpoint_id": id}}


def _remember(known: Known, stored: thread.Checkpoint, checkpoint: Checkpoint) -> None:
    versions = checkpoint["channel_versions"]
    values = {channel: (versions.get(channel), key) for channel, key in stored.values.items()}
    known.parents[stored.ns] = Parent(stored.id, values)
