"""The outbox's files: one for each write, whose name holds its lane, its place and its status.

A file appears whole, and changes only by a rename. Whoever holds its `flock` may send, rename or
remove it. The folder's own lock is held only to take a place in line, never across a sync or a
request. The system releases both when their holder dies.
"""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import BinaryIO

from msgspec.structs import replace

from statekernel.core.writes import TimeLimit
from statekernel.errors import BudgetExceeded, Unavailable
from statekernel.outbox.entry import Entry, lane_of, seal, unseal
from statekernel.outbox.slots import DAMAGED, FRONT, STAGED, Index, Slot, slot_named
from statekernel.paths.files import (
    locked,
    locked_folder,
    make_private_folder,
    open_private_file,
    rename,
    sync,
    sync_folder,
)
from statekernel.paths.locations import OUTBOX

__all__ = ["DAMAGED", "STAGED", "Busy", "Folder", "Slot"]

MAX_ENTRIES, MAX_BYTES = 10_000, 64 << 20

_DRAFT, _INDEX, _COPIES, _SENDER = "draft", "index", "payloads", "sender-"
_LEAST_WAIT = 0.05  # A write with no time left to be sent is still worth its place in line.


class Busy(Unavailable):
    """Another process held a lock for all the time there was."""


class Folder:
    def __init__(self, root: str) -> None:
        self.root = root
        self.path = os.path.join(root, OUTBOX)
        self.copies = os.path.join(self.path, _COPIES)

    def slots(self) -> list[Slot]:
        """By lane, oldest first. Without the lock, so one that is being added may be missed."""
        try:
            return sorted(filter(None, map(slot_named, os.listdir(self.path))))
        except FileNotFoundError:
            return []

    def waiting(self, deadline: TimeLimit) -> list[Slot]:
        """The staged slots, with no gap in any lane."""
        if not os.path.isdir(self.path):
            return []
        with self._lining_up(deadline):
            return [slot for slot in self.slots() if slot.status == STAGED]

    def files(self) -> list[str]:
        """All that is ours, reached through no symlink."""
        if os.path.islink(self.path) or not os.path.isdir(self.path):
            return []
        names = [*(slot.name for slot in self.slots()), _DRAFT, _INDEX]
        names += [name for name in os.listdir(self.path) if name.startswith(_SENDER)]
        paths = [*filter(os.path.isfile, (os.path.join(self.path, name) for name in names))]
        paths += filter(os.path.isdir, [self.copies])
        return [path for path in paths if not os.path.islink(path)]

    @contextmanager
    def stage(self, entry: Entry, deadline: TimeLimit) -> Iterator[tuple[Slot, Iterator[Slot]]]:
        """Gives the synced entry's slot, held from its first moment, and those ahead of it."""
        content, lane = entry.pack(), lane_of(entry.url, entry.address)
        with ExitStack() as held:
            try:
                make_private_folder(self.path)
                with ExitStack() as undo:
                    with self._lining_up(deadline):
                        index = self._index_for(lane, len(content))
                        front = index.fronts.get(lane, []).copy()
                        slot = index.add(lane, os.urandom(6).hex(), len(content))
                        # The index goes first, so that a kill cannot hide the entry from it.
                        written = self._save(held, index)
                        written.append(self._place(held, slot, content, deadline))
                    undo.callback(os.unlink, self._path_of(slot))
                    for file in written:
                        sync(file.fileno())
                    sync_folder(self.path)
                    undo.pop_all()
            except (OSError, Busy) as error:
                with suppress(OSError):  # Closing tries once more to write what did not fit.
                    held.close()
                raise Unavailable(
                    f"{self.path} cannot be written ({error}); nothing was staged or sent"
                ) from None
            yield slot, self._ahead(slot, front, deadline)

    def put_back(self, slot: Slot, content: bytes, deadline: TimeLimit) -> None:
        """Add a write from a backup or a redaction, in its old place and whatever the bounds."""
        make_private_folder(self.path)
        with ExitStack() as held:
            with self._lining_up(deadline):
                self._forget_index()
                file = self._place(held, slot, content, deadline)
            sync(file.fileno())
            sync_folder(self.path)

    @contextmanager
    def hold(self, slot: Slot, deadline: TimeLimit) -> Iterator[bool]:
        """Wait for sole use of a slot. Gives whether it is still there."""
        with ExitStack() as held:
            if file := self._open(slot):
                held.enter_context(locked(held.enter_context(file), deadline.remaining(), _busy))
            yield file is not None and self.has(slot)

    @contextmanager
    def sole_sender(self, state: str) -> Iterator[None]:
        """Raises `Busy` if another process is sending this state's writes in the background."""
        path = os.path.join(self.path, _SENDER + state)
        with _to_write(path) as file, locked(file, 0, _busy):
            yield

    def has(self, slot: Slot) -> bool:
        return os.path.exists(self._path_of(slot))

    def read(self, slot: Slot) -> Entry | None:
        """None if it is damaged or gone."""
        if file := self._open(slot):
            with file:
                return unseal(file.read(), Entry)
        return None

    def set_aside(self, slot: Slot, status: str) -> None:
        rename(self._path_of(slot), self._path_of(replace(slot, status=status)))

    def stage_again(self, slot: Slot, deadline: TimeLimit) -> None:
        with self._lining_up(deadline):
            self._forget_index()
            rename(self._path_of(slot), self._path_of(replace(slot, status=STAGED)), synced=False)
        sync_folder(self.path)

    def stage_undamaged(self, deadline: TimeLimit) -> None:
        """A sender that does not know all of a write's fields sets it aside as damaged."""
        for slot in self.slots():
            if slot.status == DAMAGED:
                with suppress(Busy, OSError), self.hold(slot, deadline) as there:
                    if there and self.read(slot):
                        self.stage_again(slot, deadline)

    def remove(self, slot: Slot, *, committed: bool) -> None:
        """If a power cut brings a committed write back, its key replays. Any other would run."""
        with suppress(FileNotFoundError):
            os.unlink(self._path_of(slot))
            if not committed:
                sync_folder(self.path)

    def remove_draft(self, deadline: TimeLimit) -> None:
        """What a writer left that was killed before its write had a place."""
        with suppress(FileNotFoundError), self._lining_up(deadline):
            os.unlink(os.path.join(self.path, _DRAFT))

    def _path_of(self, slot: Slot) -> str:
        return os.path.join(self.path, slot.name)

    def _open(self, slot: Slot) -> BinaryIO | None:
        try:
            return open(self._path_of(slot), "rb")
        except FileNotFoundError:
            return None

    def _lining_up(self, deadline: TimeLimit) -> AbstractContextManager[None]:
        return locked_folder(self.path, max(deadline.remaining(), _LEAST_WAIT), _busy)

    def _index_for(self, lane: str, size: int) -> Index:
        """Up to date for this lane. A write is refused only on a fresh listing."""
        index = None
        with suppress(FileNotFoundError), open(os.path.join(self.path, _INDEX), "rb") as file:
            index = unseal(file.read(), Index)
        if index is not None and not self._refusal(index, size):
            front = index.fronts.get(lane, [])
            if len(front) < FRONT:
                front[:] = filter(self.has, front)
            if len(front) < FRONT or self.has(front[0]):
                return index
        index = Index.of(self.slots())
        if refusal := self._refusal(index, size):
            raise refusal
        return index

    def _save(self, held: ExitStack, index: Index) -> list[BinaryIO]:
        """Once its listing is paid for, it goes. So a small outbox never has one."""
        if index.unpaid <= 0:
            self._forget_index()
            return []
        file = held.enter_context(_to_write(os.path.join(self.path, _INDEX)))
        file.write(seal(index))
        file.truncate()
        return [file]

    def _forget_index(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(os.path.join(self.path, _INDEX))

    def _place(self, held: ExitStack, slot: Slot, content: bytes, deadline: TimeLimit) -> BinaryIO:
        draft = os.path.join(self.path, _DRAFT)
        with suppress(FileNotFoundError):
            os.unlink(draft)  # A writer that failed may still have it open.
        file = held.enter_context(_to_write(draft))
        held.enter_context(locked(file, deadline.remaining(), _busy))
        file.write(content)
        file.flush()
        rename(draft, self._path_of(slot), synced=False)
        return file

    def _ahead(self, slot: Slot, front: list[Slot], deadline: TimeLimit) -> Iterator[Slot]:
        """In an outage the first of them fails, so the rest are never listed."""
        yield from front
        if len(front) == FRONT:
            yield from (each for each in self.waiting(deadline) if front[-1] < each < slot)

    def _refusal(self, index: Index, size: int) -> BudgetExceeded | None:
        for unit, used, limit in (
            ("entries", index.entries + 1, MAX_ENTRIES),
            ("bytes", index.size + size, MAX_BYTES),
        ):
            if used > limit:
                return BudgetExceeded(
                    f"this write would take {self.path} past its {limit} {unit}, so nothing was "
                    "staged or sent; make room with `statekernel outbox send` or `drop`",
                    budget=f"outbox_{unit}",
                    limit=limit,
                )
        return None


def _to_write(path: str) -> BinaryIO:
    return open(open_private_file(path), "wb")


def _busy() -> Busy:
    return Busy("another sender is still busy with an earlier write")
