"""The databases of one kind that are derived from an engine's journals: a file for each instance.

Each connection serves one call at a time, and is kept for the next. A damaged file is removed.
Where no file can be written, the database is in memory.
"""

import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from typing import Any, Generic, TypeVar

from statekernel.core.names import Address
from statekernel.drivers.base import Driver
from statekernel.paths import files
from statekernel.paths.locations import read_model_folder
from statekernel.read_model import database
from statekernel.read_model.database import Database, Unusable

D = TypeVar("D", bound=Database)
R = TypeVar("R")

MOST_OPEN = 32
_ROOM_FACTOR = 5  # Entries, text, indexes and their log, with room to spare for the journal.

_everywhere: "weakref.WeakSet[DerivedFiles[Any]]" = weakref.WeakSet()
_files_are_safe = True


def _before_fork() -> None:
    for each in list(_everywhere):
        each.close_idle()


def _in_child() -> None:
    # SQLite would take an inherited connection's locks for its own, though the child holds none.
    global _files_are_safe
    _files_are_safe &= not any(each.in_use for each in _everywhere)


os.register_at_fork(before=_before_fork, after_in_child=_in_child)


def stem_of(address: Address) -> str:
    """How the name of each of an instance's files starts."""
    return sha256(str(address).encode()).hexdigest()[:32]


class DerivedFiles(Generic[D]):
    """Whatever `take` or `create` gives must go back through `release` or `use`."""

    def __init__(self, driver: Driver, kind: type[D], suffix: str) -> None:
        self._driver, self._kind, self._suffix = driver, kind, suffix
        self._lock, self._building = threading.Lock(), threading.Lock()
        self._idle: OrderedDict[D, Address] = OrderedDict()
        self._most_idle = MOST_OPEN
        self.in_use: set[D] = set()
        _everywhere.add(self)

    def take(self, address: Address) -> D | None:
        with self._lock:
            found = next((each for each, at in reversed(self._idle.items()) if at == address), None)
            if found is not None:
                del self._idle[found]
                self.in_use.add(found)
        if found is not None and found.is_in_place():
            return found
        if found is not None:
            # If only its log was removed, what is left cannot be trusted.
            found.failed, found.is_damaged = True, found.has_lost_its_log()
            self.release(address, found)
        if (path := self._path(address)) is None or not os.path.exists(path):
            return None
        try:
            return self._using(self._kind(path))
        except Unusable:
            return None  # Another process may still be creating it. If not, a build replaces it.

    def create(self, address: Address, *, as_file: bool) -> D:
        """An empty one. Only the `sole_builder` may create a file, which replaces any other."""
        return self._using(self._kind(self._path(address) if as_file else None, create=True))

    def use(self, address: Address, taken: D, call: Callable[[], R]) -> list[R]:
        """What `call` gave. Nothing if the database failed, whatever `call` made of that."""
        try:
            answer = [call()]
        except BaseException:
            if not taken.failed:
                raise
        finally:
            has_failed = taken.failed
            self.release(address, taken)
        return [] if has_failed else answer

    def release(self, address: Address, taken: D) -> None:
        with suppress(Unusable):
            taken.finish_reading()
        has_failed = taken.failed
        with self._lock:
            self.in_use.discard(taken)
            if not has_failed:
                self._idle[taken] = address
            too_many = len(self._idle) > self._most_idle
            spare = self._idle.popitem(last=False)[0] if too_many else None
        if has_failed:
            if taken.is_damaged:
                self.remove(address)
            taken.close()
        if spare is not None:
            spare.close()

    def can_store(self, address: Address, size: int) -> bool:
        """Whether one for this many bytes of data could be a file."""
        if (path := self._path(address)) is None:
            return False
        with suppress(OSError):
            files.make_private_folder(folder := os.path.dirname(path))
            disk = os.statvfs(folder)
            has_room = disk.f_bavail * disk.f_frsize > _ROOM_FACTOR * size
            return os.access(folder, os.W_OK) and (has_room or os.path.exists(path))
        return False

    @contextmanager
    def sole_builder(self, address: Address, wait: float) -> Iterator[None]:
        """Raises `TimeoutError` if another thread or process is building in this store."""
        folder = os.path.dirname(self._path(address) or "")
        if os.path.isdir(folder):
            with files.locked_folder(folder, wait, TimeoutError):
                yield
        elif self._building.acquire(timeout=wait):
            try:
                yield
            finally:
                self._building.release()
        else:
            raise TimeoutError

    def remove(self, address: Address) -> None:
        with self._lock:
            going = [each for each, at in self._idle.items() if at == address]
            for each in going:
                del self._idle[each]
        if path := self._path(address):
            with suppress(OSError):
                database.remove(path)
        for each in going:
            each.close()

    def close(self) -> None:
        """One that is in use is closed when it is released."""
        self._most_idle = 0
        self.close_idle()

    def close_idle(self) -> None:
        with self._lock:
            going, self._idle = self._idle, OrderedDict()
        for each in going:
            each.close()

    def _using(self, taken: D) -> D:
        self.in_use.add(taken)
        return taken

    def _path(self, address: Address) -> str | None:
        if not (self._driver.durable and _files_are_safe and database.has_checksums()):
            return None
        name = stem_of(address) + self._suffix
        return os.path.join(read_model_folder(self._driver.location, address.state), name)
