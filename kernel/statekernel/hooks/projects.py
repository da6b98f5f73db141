"""Where a hook call happens, and which project its session belongs to.

The project is the folder that the host names, in a variable, its transcript or the input. If it
names none, it is the checkout of the session's first call. It is recorded under the session's id.

The records are in `.sessions/`: the project of each agent session, and the session of each Claude
Code process, for the latest 2,000.
"""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec

from statekernel.errors import InvalidInput
from statekernel.paths.locations import common_folder, path_digest
from statekernel.paths.records import Records
from statekernel.paths.workspace import (
    continue_workspace_id,
    find_worktree,
    predict_workspace_id,
    workspace_folder,
)

if TYPE_CHECKING:
    from statekernel.hooks.formats.inputs import Call

SESSIONS = ".sessions"
_PROJECT_VARIABLES = {
    "claude": "CLAUDE_PROJECT_DIR",
    "copilot": "COPILOT_PROJECT_DIR",
    "gemini": "GEMINI_PROJECT_DIR",
}


class Session(msgspec.Struct, frozen=True):
    project: bytes
    """The folder that it was started in."""
    workspace: str
    """That folder's name at the time, which holds once the folder is gone."""
    named: bytes = b""
    """Its `workspace_folder` at the time."""

    def current_workspace(self) -> str:
        if not os.path.isdir(project := os.fsdecode(self.project)):
            return self.workspace
        return continue_workspace_id(project, self.workspace, os.fsdecode(self.named))


def sessions() -> Records[Session]:
    return Records(os.path.join(common_folder(), SESSIONS), Session)


def session_in(project: str) -> Session:
    named = os.fsencode(workspace_folder(project))
    return Session(os.fsencode(project), predict_workspace_id(project), named)


def recorded_session(session_id: str) -> Session | None:
    return sessions().read(path_digest(on_disk(session_id)))


class Place:
    def __init__(self, call: "Call") -> None:
        self._call = call

    @cached_property
    def cwd(self) -> str:
        folder = self._call.folder
        if folder is None or not _is_folder_name(folder):
            raise InvalidInput("the input has no absolute cwd and no workspace_roots")
        return on_disk(folder)

    @cached_property
    def worktree(self) -> str:
        folder = os.path.realpath(self.cwd)
        return (
            find_worktree(folder)
            or _around(folder, [*self._call.projects, self._project])
            or folder
        )

    @cached_property
    def workspace(self) -> str:
        return self.session.current_workspace()

    @property
    def _project(self) -> str:
        return os.fsdecode(self.session.project)

    @cached_property
    def session(self) -> Session:
        """The host's word for the project counts first, and then the session's first call."""
        call = self._call
        named = os.path.realpath(call.projects[0]) if len(call.projects) == 1 else None
        if not call.session_id:
            return session_in(named or self._first_project())
        records, name = sessions(), path_digest(on_disk(call.session_id))

        def known() -> Session | None:
            found = records.read(name)
            return found if found and named in (None, os.fsdecode(found.project)) else None

        if session := known():
            with suppress(OSError):
                records.touch(name)
            return session
        session = session_in(named or self._first_project())
        # State that a server holds needs no disk that can be written.
        with suppress(OSError), records.locked():
            if earlier := known():
                return earlier
            records.write(name, session)
        return session

    def _first_project(self) -> str:
        call, folder = self._call, os.path.realpath(self.cwd)
        if call.projects:
            return _around(folder, call.projects) or os.path.realpath(call.projects[0])
        transcript = str(call.raw.get("transcript_path"))
        if call.origin.host == "codex":
            started = _codex_started_in(on_disk(transcript))
        else:
            started = _claude_started_in(call.folder or "", transcript)
        if _is_folder_name(started):
            return os.path.realpath(on_disk(started))
        return find_worktree(folder) or folder


def host_projects(host: str, raw: dict[str, Any], environment: Mapping[str, str]) -> list[str]:
    """What the host gives as its project folders, spelled as on disk."""
    folders = [on_disk(root) for root in raw.get("workspace_roots") or ()]
    # A host that another host started inherits that one's variable, so each has only its own.
    if host in _PROJECT_VARIABLES:
        folders.append(environment.get(_PROJECT_VARIABLES[host], ""))
    return [folder for folder in folders if _is_folder_name(folder)]


def _is_folder_name(text: str) -> bool:
    return os.path.isabs(text) and "\0" not in text


def _around(folder: str, projects: list[str]) -> str | None:
    tops = map(os.path.realpath, projects)
    return next((top for top in tops if os.path.commonpath([top, folder]) == top), None)


def _codex_started_in(transcript: str) -> str:
    """A tool call's `cwd` is that call's own, but the transcript's first line has the session's."""
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError, msgspec.DecodeError):
        if os.path.isfile(transcript):
            with open(transcript, "rb") as file:
                return str(msgspec.json.decode(file.readline(1 << 20))["payload"]["cwd"])
    return ""


def _claude_started_in(cwd: str, transcript: str) -> str:
    """Claude Code's project, for a call over HTTP, which brings no variables.

    It keeps transcripts in a folder named as the project's path, with `-` for each odd character.
    """
    name = os.path.basename(os.path.dirname(transcript))
    above, below = cwd[: len(name)], cwd[len(name) :]
    return above if below[:1] in ("", "/") and re.sub("[^A-Za-z0-9]", "-", above) == name else ""


def on_disk(text: str) -> str:
    """Hosts speak UTF-8, whatever encoding this process's locale gives to file names."""
    return os.fsdecode(text.encode())
