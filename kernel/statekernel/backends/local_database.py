"""A `Database` on an engine in this process."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, BinaryIO

from statekernel.backends.local import LocalBackend
from statekernel.core.definition import Definition
from statekernel.core.names import Address
from statekernel.drivers.base import Driver
from statekernel.engine import history
from statekernel.engine.engine import Engine
from statekernel.errors import Corrupt, LifetimeMismatch

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from statekernel.core.journal.reports import Copied, InstanceSummary

_MOST_FINISHED = 100  # The read models of instances that were opened earlier wait for a reader.


def check_durability(definition: Definition[Any, Any], driver: Driver) -> None:
    if definition.durable and not driver.durable:
        cure = driver.why_not_durable or 'use other storage, or define it with lifetime="process"'
        raise LifetimeMismatch(
            f"{definition.name} is {definition.lifetime}, but {driver.location} is not durable; "
            f"{cure}"
        )


class LocalDatabase:
    """Its engine is opened at first need. `file` is a SQLite store's, which may not exist yet."""

    is_worker = False

    def __init__(
        self,
        open_engine: Callable[[], Engine],
        file: str | None = None,
        *,
        any_lifetime: bool = False,
    ) -> None:
        self._open_engine, self._file, self._any_lifetime = open_engine, file, any_lifetime
        self._opened: Engine | None = None
        self._large: OrderedDict[Address, LocalBackend] = OrderedDict()

    @property
    def engine(self) -> Engine:
        self._opened = self._opened or self._open_engine()
        return self._opened

    @property
    def location(self) -> str:
        return self._file or self.engine.driver.location

    def open(self, address: Address, definition: Definition[Any, Any] | None) -> LocalBackend:
        if definition is not None and not self._any_lifetime:
            check_durability(definition, self.engine.driver)
        backend = LocalBackend(self.engine, address, definition)
        if definition is not None and definition.state_codec.large:
            self._large[address] = backend
            if len(self._large) > _MOST_FINISHED:
                self._large.popitem(last=False)
        return backend

    def exists(self) -> bool:
        from statekernel.drivers.sqlite import database, moved

        if self._file is None:
            return True
        moved.check_not_moved(self._file)
        # A log without its database is damage, which opening reports.
        return any(database.identity(self._file + end) for end in ("", "-wal"))

    def holds(self, address: Address) -> bool:
        if not self.exists():
            return False
        with self.engine.driver.reader() as reader:
            try:
                return history.read_head(reader, address) is not None
            except Corrupt:
                return True

    def instances(
        self, state: str | None, prefix: str = ""
    ) -> Iterator[tuple[Address, InstanceSummary]]:
        return iter(self.engine.instances(state, prefix=prefix) if self.exists() else ())

    def import_file(self, file: BinaryIO, instance: str | None, replace: bool) -> list[Copied]:
        from statekernel.engine.maintenance.transfer import import_lines, lines_of

        if not self.engine.driver.durable:
            advice = "use other storage"
            raise LifetimeMismatch(f"{self.location} would end with this command; {advice}")
        return import_lines(self.engine, lines_of(file), instance=instance, replace=replace)

    async def leave_loop(self) -> None:
        import asyncio

        from statekernel.engine.group_commit import GroupCommitter

        await GroupCommitter.of(self.engine).finish()
        if self._large:
            await asyncio.to_thread(self._finish_writing)

    def close(self) -> None:
        if self._opened:
            try:
                self._finish_writing()
            finally:
                self._opened.close()

    def _finish_writing(self) -> None:
        while self._large:
            self._large.popitem()[1].finish_writing()


class SharedDatabase(LocalDatabase):
    """One state of a worker, whose engine stays open and whose definition is the one that runs.

    With `loop`, a thread's writes join that loop's group commit.
    """

    def __init__(
        self, engine: Engine, served: Definition[Any, Any], loop: AbstractEventLoop | None = None
    ) -> None:
        super().__init__(lambda: engine)
        self._served, self._loop = served, loop

    def open(self, address: Address, definition: Definition[Any, Any] | None) -> LocalBackend:
        backend = LocalBackend(self.engine, address, self._served)
        backend.loop = self._loop
        return backend

    def close(self) -> None:
        pass
