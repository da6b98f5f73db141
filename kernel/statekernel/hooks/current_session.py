"""Which session a Claude Code process is in now. Its hooks record that for its MCP servers.

A server is given a session's id once, as it starts. That id is wrong after `/clear`, and from the
start with `--continue`.
"""

import os
from collections.abc import Mapping
from contextlib import suppress

from statekernel.hooks.formats.inputs import Call
from statekernel.hooks.projects import sessions
from statekernel.paths.locations import path_digest
from statekernel.paths.records import Records

# A path with the process's id in it, which both hooks and servers get. It serves only as a name.
_PROCESS_VARIABLE = "CLAUDE_CODE_MESSAGING_SOCKET"


def record_current_session(call: Call, environment: Mapping[str, str]) -> None:
    """It never fails a call. One session's end may be reported after the next one's start."""
    if call.origin.host != "claude" or call.origin.event == "SessionEnd":
        return
    if call.session_id and (name := _name(environment)):
        with suppress(OSError, ValueError):
            _records().keep(name, call.session_id)


def current_session(environment: Mapping[str, str], since: float) -> str | None:
    """A record from before `since` may be of an earlier process that had the same id."""
    if name := _name(environment):
        records = _records()
        with suppress(OSError):
            if os.path.getmtime(records.path(name)) >= since:
                return records.read(name)
    return None


def _name(environment: Mapping[str, str]) -> str | None:
    process = environment.get(_PROCESS_VARIABLE)
    # Containers that share a state root can have equal process ids.
    return f"process-{path_digest(os.uname().nodename + process)}" if process else None


def _records() -> Records[str]:
    return Records(sessions().folder, str)
