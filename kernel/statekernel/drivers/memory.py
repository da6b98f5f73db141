"""Storage in this process's memory. It keeps every guarantee but durability."""

import os
import sys
import threading
from bisect import bisect_right
from collections.abc import Collection, Sequence
from heapq import nsmallest

import msgspec

from statekernel.core.names import Address
from statekernel.core.stored import Append, CommitRecord, HeadRecord, KeyRecord, SnapshotRecord
from statekernel.drivers.base import Driver, HeadMoved, Reader, Turn, within
from statekernel.drivers.fair_lock import FairLock


class _Instance(msgspec.Struct, frozen=True):
    """The collections only grow, so a reader that holds an earlier head just ignores their ends."""

    head: HeadRecord
    commits: list[CommitRecord]
    snapshots: list[SnapshotRecord]
    keys: dict[bytes, KeyRecord]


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

    def close(self) -> None:
        """Other stores may share this memory; it goes with the last reference to it."""


class _MemoryReader(Reader):
    def __init__(self, driver: MemoryDriver) -> None:
        self._driver = driver
        self._seen: dict[Address, _Instance | None] = {}

    def _instance(self, address: Address) -> _Instance | None:
        return self._seen.setdefault(address, self._driver.instances.get(address))

    def head(self, address: Address) -> HeadRecord | None:
        instance = self._instance(address)
        return instance.head if instance else None

    def snapshot(self, address: Address, revision: int) -> SnapshotRecord | None:
        if not (instance := self._instance(address)):
            return None
        revision = min(revision, instance.head.revision)
        count = bisect_right(instance.snapshots, revision, key=lambda record: record.revision)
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
        oldest, newest = instance.head.oldest, instance.head.revision
        places = range(max(first, oldest) - oldest, min(last, newest) - oldest + 1)
        return within(max_bytes, (instance.commits[i] for i in places[:: -1 if reverse else 1]))

    def keys(self, address: Address, keys: Collection[bytes]) -> list[KeyRecord]:
        if not (instance := self._instance(address)):
            return []
        records = filter(None, map(instance.keys.get, keys))
        return [record for record in records if record.revision <= instance.head.revision]

    def instances(self, after: Address, limit: int) -> list[tuple[Address, HeadRecord]]:
        instances = self._driver.instances.copy()
        addresses = nsmallest(limit, (address for address in instances if address > after))
        return [(address, instances[address].head) for address in addresses]

    def close(self) -> None:
        self._seen.clear()


class _MemoryTurn(_MemoryReader, Turn):
    def __init__(self, driver: MemoryDriver) -> None:
        super().__init__(driver)
        self._staged: list[Append] = []
        self._heads: dict[Address, HeadRecord | None] = {}

    def append(self, appends: Sequence[Append]) -> None:
        for append in appends:
            if self._heads.get(append.address, self.head(append.address)) != append.expected:
                raise HeadMoved
            self._heads[append.address] = append.head
            self._staged.append(append)

    def commit(self) -> None:
        instances = self._driver.instances
        result: dict[Address, _Instance] = {}
        for append in self._staged:
            old = result.get(append.address) or instances.get(append.address)
            new = _Instance(append.head, *msgspec.structs.astuple(old)[1:] if old else ([], [], {}))
            new.commits.extend(append.commits)
            new.snapshots.extend(append.snapshots)
            new.keys.update((record.key, record) for record in append.keys)
            result[append.address] = new
        with self._driver.changed:
            instances.update(result)
            self._driver.commits += 1
            self._driver.changed.notify_all()

    def close(self) -> None:
        super().close()
        self._driver.turns.release()


_by_process: dict[int, MemoryDriver] = {}


def from_url(url: str) -> MemoryDriver:
    """This process's memory. A forked child starts with none."""
    return _by_process.setdefault(os.getpid(), MemoryDriver())
