"""The project of the agent's session that an MCP server on standard input and output serves."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec

from statekernel import Definition, StateError, Unavailable
from statekernel.core.names import agent_label
from statekernel.hooks import runs
from statekernel.hooks.current_session import current_session
from statekernel.hooks.formats.hosts import HOSTS
from statekernel.hooks.projects import Session, recorded_session, session_in
from statekernel.paths import discovery
from statekernel.paths.locations import find_root, setting

# A session's first hook can run this long before its MCP server has started.
_START_SECONDS = 60


class _Turn(msgspec.Struct):
    workspaces: dict[str, Any] = {}


class _CodexMeta(msgspec.Struct):
    session_id: str | None = msgspec.field(default=None, name="sessionId")
    turn: _Turn | None = msgspec.field(default=None, name="x-codex-turn-metadata")


class Project:
    def __init__(self) -> None:
        self._started = time.time() - _START_SECONDS
        # Copilot CLI gives COPILOT_CLI to its commands, such as another host, and not to a server.
        self._session_id = None if setting("COPILOT_CLI") else setting("COPILOT_AGENT_SESSION_ID")
        self._repository: str | None = None
        self._own: Session | None = None
        with suppress(StateError, OSError):  # A call will report it.
            self._session()  # The folder may be a worktree that is gone by the first call.

    def note(self, meta: Mapping[str, Any] | None) -> None:
        """Codex names its session only in each tool call's `_meta`."""
        with suppress(msgspec.ValidationError):
            told = msgspec.convert(meta or {}, _CodexMeta)
            if told.session_id:
                self._session_id = told.session_id
                self._repository = next(iter(told.turn.workspaces), None) if told.turn else None

    def label(self, host: str) -> str:
        """As the session's hooks have it. Where the host names no session, this process is one."""
        session = self._session_id
        # A host that Claude Code started inherits its variable.
        if host == "claude" or (session is None and host not in HOSTS):
            session = current_session(os.environ, self._started) or setting(
                "CLAUDE_CODE_SESSION_ID"
            )
        return agent_label(host, session or f"mcp-{os.getpid()}")

    def workspace(self) -> str:
        return self._session().current_workspace()

    def check_store(self, definition: Definition[Any, Any]) -> None:
        """Refuse if a variable that this process lacks has the hooks keep the state elsewhere."""
        if not definition.durable:
            return
        state, project = definition.name, os.fsdecode(self._session().project)
        # Codex withholds variables unasked. Elsewhere, an earlier session's may just be outdated.
        found = [
            run
            for at, run in runs.runs_in(project)
            if state in run.stores and (at >= self._started or run.host == "codex")
        ]
        if not found or not (missing := [name for name in found[0].variables if not setting(name)]):
            return
        own, theirs = runs.store_of(definition), found[0].stores[state]
        if _behind(own, state) not in (_behind(run.stores[state], state) for run in found):
            listed = msgspec.json.encode(missing).decode()
            raise Unavailable(
                f"this project's hooks last kept {state} in {theirs}, but this MCP server would "
                f"use {own}, as it was not given {', '.join(missing)}. Pass that in the host's "
                f"settings for the server (in Codex: env_vars = {listed}), and start a new session"
            )

    def _session(self) -> Session:
        if self._session_id and (recorded := recorded_session(self._session_id)):
            return recorded
        named = None if self._session_id else setting("CLAUDE_PROJECT_DIR")
        if self._session_id and any(map(os.path.isdir, (".claude-plugin", ".codex-plugin"))):
            if self._repository and os.path.isabs(self._repository):
                return session_in(self._repository)
            raise Unavailable(
                "this MCP server was started in its plugin's folder, and no hook has told it the "
                "session's project; run `statekernel doctor` in the project to see why"
            )
        self._own = self._own or session_in(os.path.realpath(named or os.curdir))
        return self._own


def _behind(store: str, state: str) -> str:
    """A worker on this machine stands for the store that it serves."""
    worker = discovery.running_worker(find_root(state).path)
    served = worker.storage.get(state) if worker and worker.is_at(store) else None
    return os.path.realpath(served) if served else store
