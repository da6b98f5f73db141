"""A host's bytes as one `Call`, whose text is all valid Unicode and so can be stored."""

import os
import re
from codecs import BOM_UTF8
from collections.abc import Mapping
from typing import Any

import msgspec

from statekernel.errors import InvalidInput
from statekernel.hooks.formats.hosts import Origin, event_name, identify
from statekernel.hooks.formats.tools import file_names
from statekernel.hooks.projects import host_projects

INPUT_BYTES = 64 << 20

_LONE_SURROGATE = (
    r"\\u[dD](?:[89abAB]\w\w(?!\\u[dD][c-fC-F])|(?<!\\u[dD][89abAB]..\\u[dD])[c-fC-F]\w\w)"
)
_CURSOR_TOOLS = {
    "beforeShellExecution": ("Shell", "command"),
    "afterShellExecution": ("Shell", "command"),
    "beforeReadFile": ("Read", "file_path"),
    "beforeTabFileRead": ("Read", "file_path"),
    "afterFileEdit": ("Write", "file_path"),
}
_COPILOT_MEMBERS = {
    "sessionId": "session_id",
    "agentId": "agent_id",
    "parentAgentId": "parent_agent_id",
    "toolName": "tool_name",
    "toolArgs": "tool_input",
    "toolInput": "tool_input",
}


class _Fields(msgspec.Struct):
    session_id: str | None = None
    conversation_id: str | None = None
    agent_id: str | None = None
    subagent_id: str | None = None
    parent_agent_id: str | None = None
    cwd: str | None = None
    workspace_roots: list[str] | None = None
    tool_name: str | None = None
    tool_input: Any = None
    tool_use_id: str | None = None
    parent_tool_use_id: str | None = None


class Call(msgspec.Struct, frozen=True, kw_only=True):
    origin: Origin
    session_id: str
    agent_id: str | None
    folder: str | None
    projects: list[str]
    """What the host gives as its project folders, spelled as on disk."""
    tool_name: str | None
    tool_input: dict[str, Any]
    tool_call_id: str | None
    is_second_report: bool
    """Codex reports a patch that is run through the shell again, as a call of `apply_patch`."""
    raw: dict[str, Any]

    def __repr__(self) -> str:
        return f"<Call {self.origin.event}>"


def read_call(data: bytes, environment: Mapping[str, str] | None = None) -> Call:
    """`environment` is the one that the host gave the hook, which a worker's is not."""
    if len(data) > INPUT_BYTES:
        raise InvalidInput(f"the input is larger than {INPUT_BYTES >> 20} MiB")
    try:
        raw = _decode(data.removeprefix(BOM_UTF8).decode(errors="replace"))
        raw = msgspec.convert(raw, dict[str, Any])
        copilots = {ours: raw[name] for name, ours in _COPILOT_MEMBERS.items() if name in raw}
        fields = msgspec.convert(copilots | raw, _Fields)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InvalidInput(f"the input is not a hook's JSON in UTF-8: {error}") from None
    name = event_name(raw)
    if not (isinstance(name, str) and re.fullmatch("[A-Za-z][A-Za-z0-9_]{0,63}", name)):
        raise InvalidInput("the input's hook_event_name is not the name of an event")
    origin = identify(name, raw)
    tool_name, tool_input = _tool(origin, fields, raw)
    # Copilot CLI gives a subagent's own id as its session.
    parent = fields.parent_agent_id if origin.host == "copilot" else None
    shell_call = fields.parent_tool_use_id if tool_name == "apply_patch" else None
    return Call(
        origin=origin,
        session_id=parent or fields.conversation_id or fields.session_id or "",
        agent_id=fields.agent_id or fields.subagent_id,
        folder=fields.cwd or _root_holding(tool_input, fields.workspace_roots or []),
        projects=host_projects(origin.host, raw, environment or {}),
        tool_name=tool_name,
        tool_input=tool_input,
        tool_call_id=shell_call or fields.tool_use_id,
        is_second_report=bool(shell_call),
        raw=raw,
    )


def _decode(text: str) -> Any:
    """JavaScript leaves half of a surrogate pair where it cuts text; that becomes U+FFFD."""
    if "\\u" in text and ("\\\\u" in text or re.search(_LONE_SURROGATE, text)):
        # Once escaped backslashes are spelled another way, each backslash starts an escape.
        text = re.sub(_LONE_SURROGATE, "\ufffd", text.replace("\\\\", "\\u005c"))
    return msgspec.json.decode(text)


def _root_holding(tool_input: dict[str, Any], roots: list[str]) -> str | None:
    """Cursor gives no `cwd` with a file, and its window may have several roots."""
    file = os.path.normpath(next(file_names(tool_input), ""))
    holding = (root for root in roots if f"{file}/".startswith(os.path.join(root, "")))
    return max(holding, key=len, default=next(iter(roots), None))


def _tool(
    origin: Origin, fields: _Fields, raw: dict[str, Any]
) -> tuple[str | None, dict[str, Any]]:
    if origin.native_event in _CURSOR_TOOLS:
        name, member = _CURSOR_TOOLS[origin.native_event]
        return name, {member: raw.get(member, "")}
    given = fields.tool_input
    in_a_string = origin.host == "copilot" or origin.native_event.endswith("MCPExecution")
    if isinstance(given, str) and in_a_string:
        try:
            given = _decode(given)
        except (msgspec.DecodeError, RecursionError):
            given = fields.tool_input
    if given is None or isinstance(given, dict):
        return fields.tool_name, given or {}
    return fields.tool_name, {"input": given}
