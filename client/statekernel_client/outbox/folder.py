"""The outbox's files: one for each write, whose name holds its lane, its place and its status.

A file appears whole, and changes only by a rename. Whoever holds its `flock` may send, rename or
remove it. The folder's own lock is held only to take a place in line, never across a sync or a
request. The system releases both when their holder dies.
"""

import os
import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from fcntl import LOCK_EX, LOCK_NB, LOCK_UN, flock
from typing import BinaryIO

import msgspec

from statekernel.core.writes import TimeLimit
from statekernel.errors import BudgetExceeded, Unavailable
from statekernel.locations import make_private_folder, open_private_file, sync_folder
from statekernel_client.outbox.entry import Entry, lane_of, unpack

FOLDER = "outbox"
STAGED, DAMAGED = "staged", "damaged"
MAX_ENTRIES, MAX_BYTES = 10_000, 64 << 20

_DRAFT = "draft"
_NAME = re.compile(r"([0-9a-f]{16})-([0-9]{12})-([0-9a-f]{12})-([0-9]+)\.([a-z-]+)")
_POLL_SECONDS = 0.002
_LEAST_WAIT = 0.05  # A write with no time left to be sent is still worth its place in line.


class Busy(Unavailable):
    """Another process held a lock for all the time there was."""


class Slot(msgspec.Struct, frozen=True, order=True):
    """A file's name. It holds the size so that checking the bounds takes one listing."""

    lane: str
    place: int
    id: str
    size: int
    status: str
    """`staged`, `damaged`, or the code of the refusal."""

    @property
    def name(self) -> str:
        return f"{self.lane}-{self.place:012}-{self.id}-{self.size}.{self.status}"


class Folder:
    def __init__(self, root: str) -> None:
        self.root = root
        self.path = os.path.join(root, FOLDER)

    def slots(self) -> list[Slot]:
        """By lane, oldest first. Without the lock, so one that is being added may be missed."""
        try:
            names = filter(None, map(_NAME.fullmatch, os.listdir(self.path)))
        except FileNotFoundError:
            return []
        return sorted(Slot(n[1], int(n[2]), n[3], int(n[4]), n[5]) for n in names)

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
        paths = [*map(self._path_of, self.slots()), os.path.join(self.path, _DRAFT)]
        return [path for path in paths if os.path.isfile(path) and not os.path.islink(path)]

    @contextmanager
    def stage(self, entry: Entry, deadline: TimeLimit) -> Iterator[tuple[Slot, list[Slot]]]:
        """Gives the synced entry's slot, held from its first moment, and those ahead of it."""
        content, lane = entry.pack(), lane_of(entry.url, entry.address)
        draft = os.path.join(self.path, _DRAFT)
        with ExitStack() as held:
            try:
                make_private_folder(self.path)
                with ExitStack() as undo:
                    with self._lining_up(deadline):
                        slots = self.slots()
                        self._check_room(slots, len(content))
                        ours = [slot for slot in slots if slot.lane == lane]
                        place = ours[-1].place + 1 if ours else 0
                        slot = Slot(lane, place, os.urandom(6).hex(), len(content), STAGED)
                        with suppress(FileNotFoundError):
                            os.unlink(draft)  # A writer that failed may still have it open.
                        file = held.enter_context(open(open_private_file(draft), "wb"))
                        held.enter_context(_locked(file.fileno(), deadline))
                        file.write(content)
                        file.flush()
                        os.rename(draft, self._path_of(slot))
                    undo.callback(os.unlink, self._path_of(slot))
                    os.fsync(file.fileno())
                    sync_folder(self.path)
                    undo.pop_all()
            except (OSError, Busy) as error:
                with suppress(OSError):  # Closing tries once more to write what did not fit.
                    held.close()
                raise Unavailable(
                    f"{self.path} cannot be written ({error}); nothing was staged or sent"
                ) from None
            yield slot, [each for each in ours if each.status == STAGED]

    @contextmanager
    def hold(self, slot: Slot, deadline: TimeLimit) -> Iterator[bool]:
        """Wait for sole use of a slot. Gives whether it is still there."""
        with ExitStack() as held:
            if file := self._open(slot):
                held.enter_context(_locked(held.enter_context(file).fileno(), deadline))
            yield file is not None and self.has(slot)

    def has(self, slot: Slot) -> bool:
        return os.path.exists(self._path_of(slot))

    def read(self, slot: Slot) -> Entry | None:
        """None if it is damaged or gone."""
        if file := self._open(slot):
            with file:
                return unpack(file.read())
        return None

    def mark(self, slot: Slot, status: str) -> None:
        os.rename(self._path_of(slot), self._path_of(msgspec.structs.replace(slot, status=status)))
        sync_folder(self.path)

    def remove(self, slot: Slot, *, committed: bool) -> None:
        """If a power cut brings a committed write back, its key replays. Any other would run."""
        with suppress(FileNotFoundError):
            os.unlink(self._path_of(slot))
            if not committed:
                sync_folder(self.path)

    def _path_of(self, slot: Slot) -> str:
        return os.path.join(self.path, slot.name)

    def _open(self, slot: Slot) -> BinaryIO | None:
        try:
            return open(self._path_of(slot), "rb")
        except FileNotFoundError:
            return None

    @contextmanager
    def _lining_up(self, deadline: TimeLimit) -> Iterator[None]:
        folder = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            with _locked(folder, deadline, _LEAST_WAIT):
                yield
        finally:
            os.close(folder)

    def _check_room(self, slots: list[Slot], size: int) -> None:
        for unit, used, limit in (
            ("entries", len(slots) + 1, MAX_ENTRIES),
            ("bytes", sum(slot.size for slot in slots) + size, MAX_BYTES),
        ):
            if used > limit:
                raise BudgetExceeded(
                    f"this write would take {self.path} past its {limit} {unit}, so nothing was "
                    "staged or sent; make room with `statekernel outbox send` or `drop`",
                    budget=f"outbox_{unit}",
                    limit=limit,
                )


@contextmanager
def _locked(descriptor: int, deadline: TimeLimit, at_least: float = 0) -> Iterator[None]:
    earliest = time.monotonic() + at_least
    while True:
        try:
            flock(descriptor, LOCK_EX | LOCK_NB)
            break
        except BlockingIOError:
            if not deadline.remaining() and time.monotonic() >= earliest:
                raise Busy("another sender is still busy with an earlier write") from None
            time.sleep(_POLL_SECONDS)
    try:
        yield
    finally:
        flock(descriptor, LOCK_UN)  # Closing is not enough once a fork shares the descriptor.
