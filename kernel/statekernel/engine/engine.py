"""One driver, with the head cache and the change notifier that belong to it."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice, takewhile
from typing import TYPE_CHECKING, Any, TypeVar

from statekernel.core.journal import journal
from statekernel.core.journal.records import Append, HeadRecord
from statekernel.core.names import Address
from statekernel.drivers.base import Driver, HeadMoved, Turn
from statekernel.engine import history, loop_guard
from statekernel.engine.head_cache import Head, HeadCache
from statekernel.engine.notifier import ChangeNotifier
from statekernel.errors import Corrupt, DeadlineExceeded, StateError, Unavailable
from statekernel.paths.locations import ignored_settings, read_model_folder

if TYPE_CHECKING:
    from statekernel.core.journal.reports import InstanceSummary
    from statekernel.engine.path_indexes import PathIndexes
    from statekernel.engine.read_models import ReadModels

R = TypeVar("R")


def _summary(address: Address, record: HeadRecord) -> InstanceSummary:
    from statekernel.core.journal.reports import InstanceSummary

    try:
        head = journal.read_head(address, record)
    except Corrupt as damage:
        return InstanceSummary(address.instance, None, None, None, None, damage.message)
    at = journal.to_datetime(head.updated_at)
    return InstanceSummary(address.instance, record.revision, head.version, head.size, at, None)


class Engine:
    def __init__(self, driver: Driver, rule: str, *, owns_loop: bool = False) -> None:
        """`rule` says what chose the driver. With `owns_loop`, quick work runs on the loop."""
        self.driver = driver
        self.rule = rule
        self.on_loop = owns_loop and driver.local
        self.fires_timers = False
        """Set by a worker, which fires them when they are due."""
        self.on_work: Callable[[], None] | None = None
        """Called, from any thread, after a write of this engine that leaves work to be done."""
        self.heads = HeadCache()
        self.deferred: set[Address] | None = None
        """A hook's, for the instances whose read model or snapshot it leaves to another process."""
        self._read_models: ReadModels | None = None
        self._path_indexes: PathIndexes | None = None
        self.slow = loop_guard.SlowStates()
        self.notifier = ChangeNotifier(driver)
        self.committers: dict[object, Any] = {}
        """By event loop. `GroupCommitter.of` keeps them."""

    @property
    def read_models(self) -> ReadModels:
        if self._read_models is None:
            from statekernel.engine.read_models import ReadModels  # Only large states need it.

            self._read_models = ReadModels(self.driver, self.heads)
        return self._read_models

    @property
    def path_indexes(self) -> PathIndexes:
        if self._path_indexes is None:
            from statekernel.engine.path_indexes import PathIndexes  # Most hooks never need it.

            self._path_indexes = PathIndexes(self.driver)
        return self._path_indexes

    def remove_read_models(self, addresses: Iterable[Address]) -> None:
        """Call it with each removal of history, as they and path indexes may hold what it held."""
        for address in addresses:
            folder = read_model_folder(self.driver.location, address.state)
            has_files = self.driver.durable and os.path.isdir(folder)
            if has_files or self._read_models is not None:
                self.read_models.remove(address)
            if has_files or self._path_indexes is not None:
                self.path_indexes.remove(address)

    def publish(self, moved: list[tuple[Append, Head]]) -> None:
        for append, head in moved:
            if not head.is_on_disk:
                self.heads.remember(append.address, head)
            self.notifier.announce(append.address, head.record, append)
            if head.record.due is not None and self.on_work:
                self.on_work()

    @contextmanager
    def turn(self, addresses: Collection[Address], timeout: float = 30) -> Iterator[Turn]:
        """A turn for maintenance, committed if the block does not raise."""
        turn = self.driver.turn(addresses, timeout)
        if turn is None:
            raise DeadlineExceeded(f"no turn to write came in {timeout:g} s; nothing was changed")
        try:
            with turn:
                yield turn
                turn.commit()
        except HeadMoved:
            raise Unavailable(
                "another writer got in first; nothing was changed. Try again"
            ) from None

    async def call(self, read: Callable[..., R], *arguments: Any) -> R:
        """Run a read from an event loop. It may be started twice."""
        if self.on_loop:
            with suppress(loop_guard.WouldBlock):
                return loop_guard.guarded(read, *arguments)
        import asyncio

        return await asyncio.to_thread(read, *arguments)

    def instances(
        self, state: str | None, after: str = "", limit: int | None = None, prefix: str = ""
    ) -> list[tuple[Address, InstanceSummary]]:
        """One state's, or every state's. A damaged head is listed as such, and hides no other."""
        if prefix:  # Start at the last text before it: `~` sorts after all that a name may hold.
            after = max(after, f"{prefix[:-1]}{chr(ord(prefix[-1]) - 1)}~")
        with self.driver.reader() as reader:
            heads = history.heads(reader, state, after, limit)
            found = islice(takewhile(lambda at: at[0].instance.startswith(prefix), heads), limit)
            return [(address, _summary(address, head)) for address, head in found]

    def faults(self) -> list[str]:
        """What is wrong with the storage or with the settings that chose it."""
        faults = ignored_settings()
        try:
            self.instances(None, limit=1)
        except StateError as error:
            faults.append(error.message)
        return faults

    def close(self) -> None:
        self.notifier.close()
        for committer in self.committers.values():
            committer.close()
        for derived in (self._read_models, self._path_indexes):
            if derived is not None:
                derived.close()
        self.driver.close()
