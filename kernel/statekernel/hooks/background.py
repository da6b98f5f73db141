"""The process that does what a hook had no time for, once the hook has answered its host.

It commits staged writes, and waits for the store for a bounded time. One does so for each state in
a state root, and none holds the store for long: a write whose reducer does not end is set aside.
Then it builds the read models and takes the snapshots that the hook left.
"""

import gc
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from importlib import import_module
from types import ModuleType
from typing import Any

from statekernel import clock
from statekernel.backends.local import LocalBackend
from statekernel.clock import Deadline
from statekernel.core.definition import Definition
from statekernel.core.writes import TimeLimit
from statekernel.engine.large_states import refresh
from statekernel.errors import DeadlineExceeded, StateError
from statekernel.hooks.modules import load_members
from statekernel.outbox.entry import Entry
from statekernel.outbox.folder import Busy, Folder, Slot
from statekernel.outbox.local import commit_as_configured
from statekernel.outbox.sender import UNANSWERED, Sender, SetAside
from statekernel.paths.locations import find_root
from statekernel.store import open_handle

_LIFE_SECONDS = 15 * 60
_WAIT_SECONDS = 1.0
_BUDGETS = 3  # How many times its time budget a write may run.
_TICK_SECONDS = 0.1


def start(reference: str, folder: str, left: Mapping[Definition[Any, Any], list[str]]) -> None:
    """A new interpreter, as a fork would inherit the locks of a write that is under way."""
    for definition, instances in left.items():
        # -P keeps the agent's folder out of the path that modules are imported from.
        command = [sys.executable, "-P", "-m", __name__, reference, definition.name]
        with suppress(OSError):  # The next hook sends them, then.
            subprocess.Popen(
                [*command, "/".join(instances), _identity(definition), *_modules_of(definition)],
                cwd=folder if os.path.isdir(folder) else None,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )


def _identity(definition: Definition[Any, Any]) -> str:
    """What tells it from other definitions of its state, in this process and in the next."""
    reducer = (getattr(definition.reduce, name, "") for name in ("__module__", "__qualname__"))
    return f"{definition.name} {definition.version} {'.'.join(reducer)}"


def _modules_of(definition: Definition[Any, Any]) -> list[str]:
    """Those that may define it, as a handler may import its state only when it is called."""
    return [
        name
        for name, module in sys.modules.copy().items()
        if name == getattr(definition.reduce, "__module__", None)
        or (type(module) is ModuleType and id(definition) in map(id, vars(module).copy().values()))
    ]


class _Sender(Sender):
    def __init__(self, folder: Folder, definitions: list[Definition[Any, Any]]) -> None:
        super().__init__(folder)
        self._definitions = definitions

    def deliver(self, entry: Entry, deadline: TimeLimit) -> None:
        ends = clock.hook_time() + _WAIT_SECONDS + _BUDGETS * entry.seconds

        def check(*_: object) -> None:
            if clock.hook_time() >= ends:
                signal.setitimer(signal.ITIMER_REAL, 0)
                raise SetAside(DeadlineExceeded.code)

        signal.signal(signal.SIGALRM, check)
        signal.setitimer(signal.ITIMER_REAL, _TICK_SECONDS, _TICK_SECONDS)
        try:
            commit_as_configured(self._definitions, entry, _WAIT_SECONDS)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)


def _send_until_done(folder: Folder, state: str, definitions: list[Definition[Any, Any]]) -> None:
    life, seen = Deadline(_LIFE_SECONDS), set[Slot]()
    # Looked at again with the lock released, as a hook's own process may just have found it held.
    while life.remaining() and not seen.issuperset(waiting := folder.waiting(life)):
        seen.update(waiting)
        with folder.sole_sender(state):
            while life.remaining():
                stopped = _Sender(folder, definitions).send_all(life).stopped
                if not any(reason.partition(":")[0] in UNANSWERED for reason in stopped):
                    break
                time.sleep(_TICK_SECONDS)


def _refresh(definition: Definition[Any, Any], instance: str) -> None:
    with closing(open_handle(definition, instance, None, None)) as handle:
        if isinstance(backend := handle.backend(), LocalBackend):
            refresh(backend)


def main(reference: str, state: str, instances: str, identity: str, *modules: str) -> None:
    load_members(reference)
    for name in modules:
        with suppress(ImportError):
            import_module(name)
    # The handler may get its definition from any module, list or closure.
    defined = [each for each in gc.get_objects() if type(each) is Definition]
    definitions = [each for each in defined if _identity(each) == identity]
    with suppress(Busy, StateError):
        _send_until_done(Folder(find_root(state).path), state, definitions)
    os.nice(10)  # The hooks that follow come first.
    for instance in filter(None, instances.split("/")) if definitions else ():
        with suppress(StateError):
            _refresh(definitions[0], instance)


if __name__ == "__main__":
    main(*sys.argv[1:])
    os._exit(0)  # Whatever threads the module started.
