"""How the suite reaches the storage under test: through a driver, or through a worker."""

import os
from abc import ABC, abstractmethod
from typing import Any, TypeVar

from statekernel import AsyncStore, Definition, Store
from statekernel.handle import Handle
from statekernel.store import open_handle
from statekernel.testing.conformance import samples
from statekernel.testing.stores import Connect, handle_on
from statekernel.testing.worker import RunningWorker

S = TypeVar("S")
E = TypeVar("E")


class Harness(ABC):
    """One test's stores. Its instances have new names, so tests may share their storage."""

    def __init__(self) -> None:
        self.instance = f"test-{os.urandom(6).hex()}"
        self._handles: list[Handle[Any, Any]] = []

    @abstractmethod
    def _connect(self, definition: Definition[S, E], instance: str) -> Handle[S, E]: ...

    def _open(self, definition: Definition[S, E], suffix: str) -> Handle[S, E]:
        self._handles.append(handle := self._connect(definition, self.instance + suffix))
        return handle

    def open(self, definition: Definition[S, E], suffix: str = "") -> Store[S, E]:
        """A store with a connection and caches of its own. A suffix names another instance."""
        return Store(self._open(definition, suffix))

    def open_async(self, definition: Definition[S, E]) -> AsyncStore[S, E]:
        return AsyncStore(self._open(definition, ""))

    def restart(self) -> None:
        """Close every store, and restart whatever stands between them and the storage."""
        self.close()

    def close(self) -> None:
        while self._handles:
            self._handles.pop().close()


class DriverHarness(Harness):
    def __init__(self, connect: Connect) -> None:
        super().__init__()
        self._connect_driver = connect

    def _connect(self, definition: Definition[S, E], instance: str) -> Handle[S, E]:
        return handle_on(self._connect_driver, definition, instance)


def _reference(definition: Definition[Any, Any]) -> str:
    name = next(name for name, value in vars(samples).items() if value is definition)
    return f"{samples.__name__}:{name}"


class WorkerHarness(Harness):
    """Opening another variant of a definition deploys it: the worker restarts with that one."""

    def __init__(self, worker: RunningWorker) -> None:
        super().__init__()
        self.worker = worker

    @staticmethod
    def modules() -> list[str]:
        """What to start the worker with."""
        return [_reference(definition) for definition in samples.FIRST_SERVED]

    def _connect(self, definition: Definition[S, E], instance: str) -> Handle[S, E]:
        place = [served.name for served in samples.FIRST_SERVED].index(definition.name)
        if self.worker.modules[place] != _reference(definition):
            self.worker.modules[place] = _reference(definition)
            self.worker.restart()
        return open_handle(definition, instance, self.worker.url, self.worker.token)

    def restart(self) -> None:
        super().restart()
        self.worker.kill()
        self.worker.start()
