"""pytest fixtures for authors. Installing statekernel makes them available; none is automatic."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any

import pytest

from statekernel import Definition, Store, clock
from statekernel.drivers.memory import MemoryDriver
from statekernel.testing.fixed_clock import FixedClock
from statekernel.testing.stores import open_on
from statekernel.testing.worker import RunningWorker


@pytest.fixture
def state_root(tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch) -> Path:
    """A state root of the test's own, for it and its child processes. It does not exist yet."""
    for name in [name for name in os.environ if name.startswith("STATEKERNEL_")]:
        monkeypatch.delenv(name)
    root = tmp_path_factory.mktemp("statekernel") / "root"
    monkeypatch.setenv("STATEKERNEL_STATE_ROOT", str(root))
    return root


@pytest.fixture
def fixed_clock(monkeypatch: pytest.MonkeyPatch) -> FixedClock:
    """Stops the clock that commits in this process are stamped with. Timeouts still run."""
    fixed = FixedClock()
    monkeypatch.setattr(clock, "now", fixed.microseconds)
    return fixed


@pytest.fixture
def memory_store() -> Iterator[Callable[..., Store[Any, Any]]]:
    """`memory_store(definition, instance=...)` opens any definition in the test's own memory."""
    connect = cache(MemoryDriver)
    with ExitStack() as stack:

        def open_store(
            definition: Definition[Any, Any], instance: str = "default"
        ) -> Store[Any, Any]:
            return stack.enter_context(open_on(connect, definition, instance=instance))

        yield open_store


@pytest.fixture
def start_worker(state_root: Path) -> Iterator[Callable[..., RunningWorker]]:
    """`start_worker("app.py", options=[...], env={...})` serves modules from `state_root`."""
    with ExitStack() as stack:

        def start(*modules: str | os.PathLike[str], **settings: Any) -> RunningWorker:
            return stack.enter_context(RunningWorker(modules, state_root, **settings))

        yield start
