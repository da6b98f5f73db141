"""When each handler last ran in a project, and on which stores.

A record is kept beside the state. A copy goes where no variable decides, so that an MCP server or
`doctor` with other variables than the hook's finds it too. A file's time is that of the run.

The records are in `.hook-runs/`, and their copies in `/tmp/statekernel-hook-runs-UID`.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import msgspec

from statekernel.backends.connect import configured_target, storage_target
from statekernel.core.definition import Definition
from statekernel.errors import StateError
from statekernel.handle import Handle, Wrap
from statekernel.hooks.formats.inputs import Call
from statekernel.hooks.projects import Place
from statekernel.hooks.stores import Opener
from statekernel.paths.locations import common_folder, path_digest
from statekernel.paths.records import Records
from statekernel.paths.workspace import workspace_folder

RUNS = ".hook-runs"
STORE_VARIABLES = (
    "STATEKERNEL_URL",
    "STATEKERNEL_STATE_ROOT",
    "STATEKERNEL_CODE_ROOT",
    "XDG_STATE_HOME",
)


class Run(msgspec.Struct):
    host: str
    handler: str
    folder: str
    """Its `common_folder`."""
    variables: list[str]
    """The names of the `STORE_VARIABLES` that it had."""
    stores: dict[str, str] = {}
    """Where it last opened each state."""


class RunRecorder:
    """It never fails a call. `environment` is empty in a worker, which has stores of its own."""

    def __init__(self, handler: str, call: Call, environment: Mapping[str, str]) -> None:
        self._in_worker = not environment
        self._name: str | None = None
        variables = [name for name in STORE_VARIABLES if environment.get(name)]
        with suppress(StateError, OSError, ValueError):
            project = os.fsdecode(Place(call).session.project)
            self._run = Run(call.origin.host, handler, common_folder(), variables)
            self._name = f"{_prefix(project)}{call.origin.host}-{handler}"
            last = _folders()[0].read(self._name)
            if last and last.variables == variables:
                self._run.stores = last.stores
            self._save(self._name)

    def noting(self, opener: Opener) -> Opener:
        def open_and_note(
            definition: Definition[Any, Any], instance: str, wrap: Wrap
        ) -> Handle[Any, Any]:
            handle = opener(definition, instance, wrap)
            self._opened(definition)
            return handle

        return open_and_note

    def _opened(self, definition: Definition[Any, Any]) -> None:
        if self._name and definition.durable:
            store = "the worker's store" if self._in_worker else store_of(definition)
            if self._run.stores.get(definition.name) != store:
                self._run.stores[definition.name] = store
                self._save(self._name)

    def _save(self, name: str) -> None:
        for records in _folders():
            with suppress(OSError, ValueError):
                records.keep(name, self._run)


def store_of(definition: Definition[Any, Any]) -> str:
    """Where this process keeps a state: a file's real path, or a URL with no user or options."""
    target = storage_target(definition, configured_target(None))
    if target.scheme == "sqlite":
        from statekernel.drivers.sqlite.driver import path_of  # The store itself needs it too.

        return os.path.realpath(path_of(target.url))
    address, _, options = target.url.partition("://")[2].partition("?")
    # With an `@` after the `?`, either side could be part of a password.
    return f"{target.scheme}://{'' if '@' in options else address.rpartition('@')[2]}"


def runs_in(project: str | None) -> list[tuple[float, Run]]:
    """Each handler's last run on each host, with its time, latest first."""
    found = sorted(_recorded(_prefix(project)), key=lambda each: each[0])
    latest = {(run.host, run.handler): (at, run) for at, _, run in found}
    return sorted(latest.values(), key=lambda each: -each[0])


def files_about(root: str | None, database: str) -> list[str]:
    """The records of runs that used this state root or this database."""
    return [
        path
        for _, path, run in _recorded("")
        if run.folder == root or database in run.stores.values()
    ]


def _recorded(prefix: str) -> Iterator[tuple[float, str, Run]]:
    for records in _folders():
        for name in records.names(prefix):
            with suppress(OSError):
                if run := records.read(name):
                    yield os.path.getmtime(records.path(name)), records.path(name), run


def _prefix(project: str | None) -> str:
    return f"{path_digest(workspace_folder(project))}-"


def _folders() -> list[Records[Run]]:
    folders = os.path.join(common_folder(), RUNS), f"/tmp/statekernel-hook-runs-{os.geteuid()}"
    return [Records(folder, Run) for folder in folders]
