"""A durable driver on plain files, for URLs such as folder:///var/lib/acme.

One file holds every record. A commit syncs a new copy and renames it into place, so it is atomic,
and a reader's view is whichever copy it read. The price is that each call costs as much as the
whole store is large.
"""

import fcntl
import os
import sys
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO
from urllib.parse import unquote

import msgspec

from statekernel import Corrupt, InvalidInput, OutcomeUnknown, StateError, Unavailable
from statekernel.drivers import (
    Address,
    Append,
    CommitRecord,
    Driver,
    HeadMoved,
    HeadRecord,
    KeyRecord,
    PartRecord,
    Reader,
    SnapshotRecord,
    Turn,
    within,
)

STAMP = 16
"""The file opens with this many random bytes, which tell one commit's copy from the next."""


class Instance(msgspec.Struct):
    head: HeadRecord | None = None
    commits: list[CommitRecord] = []
    snapshots: list[SnapshotRecord] = []
    keys: dict[bytes, KeyRecord] = {}
    parts: dict[bytes, PartRecord] = {}

    def apply(self, append: Append) -> None:
        if self.head != append.expected:
            raise HeadMoved
        self.head, oldest = append.head, append.head.oldest
        self.commits = [*(c for c in self.commits if c.revision >= oldest), *append.commits]
        self.snapshots = [*(s for s in self.snapshots if s.revision >= oldest), *append.snapshots]
        for key in append.forget:
            self.keys.pop(key, None)
        for first, last in append.forget_parts:
            self.parts = {n: part for n, part in self.parts.items() if not first <= n <= last}
        self.keys |= {record.key: record for record in append.keys}
        self.parts |= {part.name: part for part in append.parts}


class FolderDriver(Driver):
    durable = True

    def __init__(self, folder: Path) -> None:
        self.location = str(folder)
        self._file = folder / "records"
        with failing_as(Unavailable):
            folder.mkdir(0o700, exist_ok=True)
            sync_folder(folder.parent)

    def reader(self) -> Reader:
        return FolderReader(self._file)

    def turn(self, addresses: Collection[Address], timeout: float) -> Turn | None:
        ends = time.monotonic() + timeout
        with failing_as(Unavailable), ExitStack() as held:
            lock = held.enter_context(self._file.with_name("turn").open("ab"))
            # Whoever is next holds the gate, so the last writer cannot cut back in.
            with self._file.with_name("gate").open("ab") as gate:
                if not (poll(lambda: take(gate), ends) and poll(lambda: take(lock), ends)):
                    return None
            turn = FolderTurn(self._file, lock)
            held.pop_all()
            return turn

    def wait(self, mark: object, timeout: float) -> object:
        poll(lambda: read(self._file, STAMP) != mark, time.monotonic() + timeout)
        return read(self._file, STAMP)

    def reclaim(self) -> None:
        """Each commit has already left out what it removed."""

    def close(self) -> None:
        """Nothing stays open between calls."""


class FolderReader(Reader):
    def __init__(self, file: Path) -> None:
        data = read(file)
        try:
            pairs = list[tuple[Address, Instance]]
            self._all = dict(msgspec.msgpack.decode(data[STAMP:], type=pairs)) if data else {}
        except msgspec.DecodeError:
            raise Corrupt(f"{file} is damaged") from None

    def _of(self, address: Address) -> Instance:
        return self._all.get(address, Instance())

    def _heads(self) -> list[tuple[Address, HeadRecord]]:
        return sorted((at, each.head) for at, each in self._all.items() if each.head)

    def head(self, address: Address) -> HeadRecord | None:
        return self._of(address).head

    def snapshot(self, address: Address, revision: int) -> SnapshotRecord | None:
        early = [each for each in self._of(address).snapshots if each.revision <= revision]
        return max(early, key=lambda each: each.revision, default=None)

    def commits(
        self,
        address: Address,
        first: int,
        last: int,
        *,
        max_bytes: int = sys.maxsize,
        reverse: bool = False,
    ) -> list[CommitRecord]:
        found = [each for each in self._of(address).commits if first <= each.revision <= last]
        return within(max_bytes, reversed(found) if reverse else found)

    def keys(self, address: Address, keys: Collection[bytes]) -> list[KeyRecord]:
        stored = self._of(address).keys
        return [stored[key] for key in keys if key in stored]

    def list_keys(self, address: Address, after: bytes, limit: int) -> list[KeyRecord]:
        stored = self._of(address).keys
        return [stored[key] for key in sorted(stored) if key > after][:limit]

    def old_keys(
        self, address: Address, keep: int | None, before: int | None, limit: int
    ) -> list[bytes]:
        newest_first = sorted(self._of(address).keys.values(), key=lambda each: -each.revision)
        return [
            each.key
            for rank, each in enumerate(newest_first)
            if (keep is not None and rank >= keep) or (before is not None and each.used_at < before)
        ][:limit]

    def parts(self, address: Address, first: bytes, last: bytes, limit: int) -> list[PartRecord]:
        stored = self._of(address).parts
        return [stored[name] for name in sorted(stored) if first <= name <= last][:limit]

    def due(self, until: int) -> list[tuple[Address, HeadRecord]]:
        return [(at, h) for at, h in self._heads() if h.due is not None and h.due <= until]

    def instances(self, after: Address, limit: int) -> list[tuple[Address, HeadRecord]]:
        return [(at, head) for at, head in self._heads() if at > after][:limit]

    def close(self) -> None:
        """The copy is in memory."""


class FolderTurn(FolderReader, Turn):
    """Edits its own copy, which nobody else sees until `commit`."""

    def __init__(self, file: Path, lock: BinaryIO) -> None:
        super().__init__(file)
        self._file, self._lock = file, lock

    def append(self, appends: Sequence[Append]) -> None:
        for append in appends:
            self._all.setdefault(append.address, Instance()).apply(append)

    def drop(self, address: Address) -> None:
        self._all.pop(address, None)

    def commit(self) -> None:
        draft = self._file.with_name("draft")
        with failing_as(Unavailable), draft.open("wb") as file:
            file.write(os.urandom(STAMP) + msgspec.msgpack.encode(list(self._all.items())))
            file.flush()
            os.fsync(file.fileno())
        with failing_as(OutcomeUnknown):  # From the rename on, others may have seen the commit.
            draft.replace(self._file)
            sync_folder(self._file.parent)

    def close(self) -> None:
        self._lock.close()


@contextmanager
def failing_as(kind: type[StateError]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise kind(f"the store's folder cannot be used: {error}") from None


def read(file: Path, size: int = -1) -> bytes:
    with failing_as(Unavailable):
        if file.parent.is_dir() and not file.exists():
            return b""
        with file.open("rb") as opened:
            return opened.read(size)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def take(lock: BinaryIO) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def poll(condition: Callable[[], bool], ends: float) -> bool:
    while not condition():
        if time.monotonic() >= ends:
            return False
        time.sleep(0.002)
    return True


def from_url(url: str) -> FolderDriver:
    folder = Path(unquote(url.partition("://")[2]))
    if not folder.is_absolute():
        raise InvalidInput("a folder:// URL needs an absolute path, as in folder:///var/lib/acme")
    return FolderDriver(folder)
