"""Storage in this process's memory. It keeps every guarantee but durability."""

import os
import sys
import threading
from bisect import bisect_left, bisect_right, insort
from collections.abc import Collection, Iterable, Sequence
from heapq import nsmallest
from itertools import islice
from operator import attrgetter

import msgspec

from statekernel.core.journal.records import (
    Append,
    CommitRecord,
    HeadRecord,
    KeyRecord,
    PartRecord,
    SnapshotRecord,
)
from statekernel.core.names import Address
from statekernel.drivers.base import Driver, HeadMoved, Reader, Turn, within
from statekernel.drivers.fair_lock import FairLock

_KEY, _NAME, _REVISION = attrgetter("key"), attrgetter("name"), attrgetter("revision")


class _Instance(msgspec.Struct, frozen=True):
    """The collections only grow or are replaced, so a reader of an older head skips the ends."""

    head: HeadRecord
    commits: list[CommitRecord]
    snapshots: list[SnapshotRecord]
    keys: dict[bytes, KeyRecord]
    parts: list[PartRecord]


class MemoryDriver(Driver):
    durable = False
    local = True
    location = "memory"

    def __init__(self) -> None:
        self.instances: dict[Address, _Instance] = {}
        self.turns = FairLock()
        self.changed = threading.Condition()
        self.commits = 0

    def reader(self) -> Reader:
        return _MemoryReader(self)

    def turn(self, addresses: Collection[Address], timeout: float) -> Turn | None:
        return _MemoryTurn(self) if self.turns.acquire(timeout) else None

    def wait(self, mark: object, timeout: float) -> object:
        with self.changed:
            self.changed.wait_for(lambda: self.commits != mark, timeout)
            return self.commits

    def reclaim(self) -> None:
        """The garbage collector does."""

    def erase(self, timeout: float) -> bool:
        return True

    def close(self) -> None:
        """Other stores may share this memory; it goes with the last reference to it."""


class _MemoryReader(Reader):
    def __init__(self, driver: MemoryDriver) -> None:
        self._driver = driver
        self._seen: dict[Address, _Instance | None] = {}
        self._sorted_keys: dict[Address, list[KeyRecord]] = {}

    def _instance(self, address: Address) -> _Instance | None:
        return self._seen.setdefault(address, self._driver.instances.get(address))

    def head(self, address: Address) -> HeadRecord | None:
        instance = self._instance(address)
        return instance.head if instance else None

    def snapshot(self, address: Address, revision: int) -> SnapshotRecord | None:
        if not (instance := self._instance(address)):
            return None
        revision = min(revision, instance.head.revision)
        count = bisect_right(instance.snapshots, revision, key=_REVISION)
        return instance.snapshots[count - 1] if count else None

    def commits(
        self,
        address: Address,
        first: int,
        last: int,
        *,
        max_bytes: int = sys.maxsize,
        reverse: bool = False,
    ) -> list[CommitRecord]:
        if not (instance := self._instance(address)):
            return []
        oldest = instance.head.oldest
        newest = min(instance.head.revision, oldest + len(instance.commits) - 1)
        places = range(max(first, oldest) - oldest, min(last, newest) - oldest + 1)
        return within(max_bytes, (instance.commits[i] for i in places[:: -1 if reverse else 1]))

    def keys(self, address: Address, keys: Collection[bytes]) -> list[KeyRecord]:
        if not (instance := self._instance(address)):
            return []
        return _as_of(instance, filter(None, map(instance.keys.get, keys)))

    def _all_keys(self, address: Address) -> list[KeyRecord]:
        if address not in self._sorted_keys:
            instance = self._instance(address)
            records = _as_of(instance, instance.keys.copy().values()) if instance else []
            self._sorted_keys[address] = sorted(records, key=_KEY)
        return self._sorted_keys[address]

    def list_keys(self, address: Address, after: bytes, limit: int) -> list[KeyRecord]:
        first = bisect_right(records := self._all_keys(address), after, key=_KEY)
        return records[first : first + limit]

    def old_keys(
        self, address: Address, keep: int | None, before: int | None, limit: int
    ) -> list[bytes]:
        if not (instance := self._instance(address)):
            return []
        # Each copy is one call, so that a writer's thread cannot add a key meanwhile.
        records, old = instance.keys.values(), []
        if keep is not None:
            some = _as_of(instance, list(islice(records, min(keep + limit, sys.maxsize))))
            old += sorted(some, key=_REVISION)[: max(0, len(some) - keep)]
        if before is not None:
            old += _as_of(instance, [each for each in list(records) if each.used_at < before])
        return list(dict.fromkeys(map(_KEY, old[: 2 * limit])))[:limit]

    def parts(self, address: Address, first: bytes, last: bytes, limit: int) -> list[PartRecord]:
        instance = self._instance(address)
        return instance.parts[_named(instance.parts, first, last)][:limit] if instance else []

    def due(self, until: int) -> list[tuple[Address, HeadRecord]]:
        heads = [(at, instance.head) for at, instance in self._driver.instances.copy().items()]
        return [(at, head) for at, head in heads if head.due is not None and head.due <= until]

    def instances(self, after: Address, limit: int) -> list[tuple[Address, HeadRecord]]:
        instances = self._driver.instances.copy()
        addresses = nsmallest(limit, (address for address in instances if address > after))
        return [(address, instances[address].head) for address in addresses]

    def close(self) -> None:
        self._seen.clear()


class _MemoryTurn(_MemoryReader, Turn):
    def __init__(self, driver: MemoryDriver) -> None:
        super().__init__(driver)
        self._staged: list[Append | Address] = []
        self._heads: dict[Address, HeadRecord | None] = {}

    def append(self, appends: Sequence[Append]) -> None:
        for append in appends:
            if self._heads.get(append.address, self.head(append.address)) != append.expected:
                raise HeadMoved
            self._heads[append.address] = append.head
            self._staged.append(append)

    def drop(self, address: Address) -> None:
        self._heads[address] = None
        self._staged.append(address)

    def commit(self) -> None:
        instances = self._driver.instances
        result: dict[Address, _Instance | None] = {}
        for step in self._staged:
            if isinstance(step, Address):
                result[step] = None
            else:
                old = result.get(step.address, instances.get(step.address))
                result[step.address] = _appended(old, step)
        with self._driver.changed:
            instances.update({at: instance for at, instance in result.items() if instance})
            for address in (at for at, instance in result.items() if instance is None):
                instances.pop(address, None)
            self._driver.commits += 1
            self._driver.changed.notify_all()

    def close(self) -> None:
        super().close()
        self._driver.turns.release()


def _as_of(instance: _Instance, keys: Iterable[KeyRecord]) -> list[KeyRecord]:
    return [record for record in keys if record.revision <= instance.head.revision]


def _named(parts: list[PartRecord], first: bytes, last: bytes) -> slice:
    return slice(bisect_left(parts, first, key=_NAME), bisect_right(parts, last, key=_NAME))


def _appended(old: _Instance | None, append: Append) -> _Instance:
    old = old or _Instance(append.head, [], [], {}, [])
    commits, snapshots, keys, oldest = old.commits, old.snapshots, old.keys, append.head.oldest
    if oldest > old.head.oldest:
        commits = commits[oldest - old.head.oldest :]
        snapshots = [snapshot for snapshot in snapshots if snapshot.revision >= oldest]
    if append.forget:
        keys = keys.copy()
        for key in append.forget:
            keys.pop(key, None)
    commits.extend(append.commits)
    for snapshot in append.snapshots:
        insort(snapshots, snapshot, key=_REVISION)
    keys.update((record.key, record) for record in append.keys)
    parts = old.parts.copy() if append.parts or append.forget_parts else old.parts
    for first, last in append.forget_parts:
        del parts[_named(parts, first, last)]
    for part in append.parts:
        insort(parts, part, key=_NAME)
    return _Instance(append.head, commits, snapshots, keys, parts)


_by_process: dict[int, MemoryDriver] = {}


def from_url(url: str) -> MemoryDriver:
    """This process's memory. A forked child starts with none."""
    return _by_process.setdefault(os.getpid(), MemoryDriver())
