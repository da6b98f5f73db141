"""Reading and saving a LangGraph thread, without sending a blob that the other side has.

A blob never changes, so a cached one is never stale. The thread may have lost it to a prune,
though. The save is then rejected, and is sent again whole.
"""

import threading
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

from langgraph.checkpoint.serde.base import SerializerProtocol

import statekernel as sk
from statekernel.integrations.langgraph import messages
from statekernel.integrations.langgraph.trees import Splitter, join
from statekernel.integrations.states import thread
from statekernel.integrations.states.thread import (
    Blob,
    DeleteRuns,
    KeepLatest,
    Save,
    Serialized,
    Thread,
)

ThreadStore = sk.Store[Thread, Save | DeleteRuns | KeepLatest]

_MOST_CACHED = 64 << 20
_BYTES_PER_OBJECT = 500
_WORTH_ASKING = 16 << 10


class Parent(NamedTuple):
    """A checkpoint's id, and the version and the root blob of each of its values."""

    id: str
    values: Mapping[str, tuple[object, str]]


class Known:
    """What this process has seen of one thread. With a blob, it holds all of its descendants."""

    def __init__(self) -> None:
        self.blobs: dict[str, Blob] = {}
        self.parents: dict[str, Parent] = {}
        """By namespace, the last checkpoint that was read or saved."""
        self._messages: dict[tuple[type, bytes], Serialized] = {}
        self._data = 0

    @property
    def size(self) -> int:
        return self._data + _BYTES_PER_OBJECT * (1 + len(self.blobs) + len(self.parents))

    def value(self, serde: SerializerProtocol, root: str) -> Any:
        return join(partial(messages.load, serde), self.blobs, root)

    def splitter(self, serde: SerializerProtocol) -> Splitter:
        return Splitter(partial(self._dump, serde), self.blobs)

    def _dump(self, serde: SerializerProtocol, value: Any) -> Serialized:
        """Most of a step's time would go on serializing its old messages again.

        A node may edit one in place, so each is known by its fields.
        """
        if (fields := messages.fingerprint(value)) is None:
            return serde.dumps_typed(value)
        if (serialized := self._messages.get(fields)) is None:
            serialized = self._messages[fields] = messages.dump(serde, value)
            self._data += 2 * len(fields[1]) + _BYTES_PER_OBJECT
        return serialized

    def fetch(self, store: ThreadStore, roots: Iterable[str]) -> None:
        """Get these trees, a level at a time if parts may be known. `NotFound` if one is gone."""
        fetched: dict[str, Blob] = {}
        while wanted := [key for key in set(roots) if key not in self.blobs and key not in fetched]:
            level = store.query(thread.blobs, wanted, deep=not self.blobs).value
            if not level.keys() >= set(wanted):
                raise sk.NotFound(f"a checkpoint of {store.instance} was removed as it was read")
            fetched |= level
            roots = [child for blob in level.values() for child in blob.children]
        self._add(fetched)

    def save(self, store: ThreadStore, event: Save) -> None:
        """Raises `Rejected` if the thread has lost a blob that was left out."""
        new = event.blobs
        if _weight(new) > _WORTH_ASKING:  # The history keeps an event whole, needed or not.
            event.blobs = {key: new[key] for key in store.query(thread.missing, list(new)).value}
        store.dispatch(event)
        self._add(new)

    def _add(self, blobs: Mapping[str, Blob]) -> None:
        self.blobs.update(blobs)
        self._data += _weight(blobs)


def _weight(blobs: Mapping[str, Blob]) -> int:
    return sum(len(blob.data) for blob in blobs.values())


class Cache:
    """What is known of the threads that were used last."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._threads: OrderedDict[str, tuple[Known, int]] = OrderedDict()
        self._size = 0

    def of(self, name: str) -> Known:
        with self._lock:
            known, counted = self._threads.pop(name, (Known(), 0))
            self._threads[name] = known, (size := known.size)
            self._size += size - counted
            while self._size > _MOST_CACHED and len(self._threads) > 1:
                self._size -= self._threads.popitem(last=False)[1][1]
            return known

    def forget(self, name: str) -> None:
        with self._lock:
            if name in self._threads:
                self._size -= self._threads.pop(name)[1]
