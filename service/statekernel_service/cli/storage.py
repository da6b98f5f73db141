"""The storage that a command works on, embedded or behind a worker. Looking creates nothing."""

import os
from collections.abc import Iterator
from contextlib import closing
from typing import BinaryIO, Protocol

from statekernel import Corrupt, LifetimeMismatch, connect, locations
from statekernel.connect import Target
from statekernel.core import archive
from statekernel.core.names import Address
from statekernel.core.reports import Copied
from statekernel.drivers.sqlite import database, moved
from statekernel.drivers.sqlite.driver import path_of
from statekernel.engine import history, transfer
from statekernel.engine.engine import Engine
from statekernel_client import discovery
from statekernel_client.wire import InstanceSummary

_PAGE = 1000

Listed = tuple[Address, InstanceSummary]


class Storage(Protocol):
    @property
    def location(self) -> str:
        """For messages, so it holds no password."""
        ...

    def exists(self) -> bool:
        """False if opening it would create it."""
        ...

    def holds(self, address: Address) -> bool:
        """Whether anything of the instance is stored, whole or damaged."""
        ...

    def instances(self, state: str | None) -> Iterator[Listed]:
        """One state's instances or every state's, by name."""
        ...

    def import_file(self, file: BinaryIO, instance: str | None, replace: bool) -> list[Copied]: ...

    def close(self) -> None: ...


def open_storage(target: Target, root: str) -> closing[Storage]:
    """A worker's token is looked for in `root`."""
    return closing(_Served(target, root) if target.is_worker else _Embedded(target))


def roots(name: str | None) -> list[str]:
    return [root.path for root in locations.every_root(name)]


def root_of_worker(url: str, name: str | None) -> str:
    """Among `roots(name)`, the one whose worker is at `url`; else one that gives no token."""
    serving = (root for root in roots(name) if discovery.token_for(url, root))
    return next(serving, locations.find_root(name or "").path)


def target_in(root: str) -> Target:
    return connect.root_target(locations.Root(root, "app"))


def lines_of(file: BinaryIO) -> Iterator[bytes]:
    return iter(lambda: file.readline(archive.LONGEST_LINE + 1), b"")


class _Embedded:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._path = os.path.realpath(path_of(target.url)) if target.scheme == "sqlite" else None
        self._opened: Engine | None = None

    @property
    def location(self) -> str:
        return self._path or self._engine.driver.location

    @property
    def _engine(self) -> Engine:
        self._opened = self._opened or Engine(connect.open_driver(self._target), self._target.rule)
        return self._opened

    def exists(self) -> bool:
        if self._path:
            moved.check_not_moved(self._path)
        # A log without its database is damage, which opening reports.
        return not self._path or any(
            database.identity(f"{self._path}{end}") for end in ("", "-wal")
        )

    def holds(self, address: Address) -> bool:
        if not self.exists():
            return False
        with self._engine.driver.reader() as reader:
            try:
                return history.read_head(reader, address) is not None
            except Corrupt:
                return True

    def instances(self, state: str | None) -> Iterator[Listed]:
        after = Address(state or "", "")
        while self.exists():
            page = self._engine.instances(after, _PAGE)
            wanted = [found for found in page if state in (None, found[0].state)]
            yield from ((found[0], InstanceSummary.of(*found)) for found in wanted)
            if len(wanted) < _PAGE:
                return
            after = wanted[-1][0]

    def import_file(self, file: BinaryIO, instance: str | None, replace: bool) -> list[Copied]:
        if not self._engine.driver.durable:
            raise LifetimeMismatch(
                f"{self.location} would end with this command; use other storage"
            )
        return transfer.import_lines(
            self._engine, lines_of(file), instance=instance, replace=replace
        )

    def close(self) -> None:
        if self._opened:
            self._opened.close()


class _Served:
    def __init__(self, target: Target, root: str) -> None:
        from statekernel_client.directory import Directory

        self._target = target
        self._directory = Directory(target.url, None, root)
        self.location = target.url

    def exists(self) -> bool:
        return True

    def holds(self, address: Address) -> bool:
        with closing(connect.open_backend(self._target, None, None, address)) as backend:
            try:
                if backend.info().revision > 0:
                    return True
            except Corrupt:
                return True
        # A worker answers for an unused instance with revision 0, at which a fork can be stored.
        return any(stored == address for stored, _ in self.instances(address.state))

    def instances(self, state: str | None) -> Iterator[Listed]:
        for name in [state] if state else sorted(self._directory.states()):
            for summary in self._directory.instances(name):
                yield Address(name, summary.instance), summary

    def import_file(self, file: BinaryIO, instance: str | None, replace: bool) -> list[Copied]:
        return self._directory.import_file(file, instance=instance, replace=replace)

    def close(self) -> None:
        self._directory.close()
