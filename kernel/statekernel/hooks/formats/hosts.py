"""The hosts: what each calls its events and takes in a reply, and which one sent an input."""

import re
from collections.abc import Mapping
from typing import Any, Literal

import msgspec

Host = Literal["claude", "codex", "copilot", "cursor", "gemini", "vscode"]

STOPS = ("Stop", "SubagentStop")
AFTER_TOOL = ("PostToolUse", "PostToolUseFailure")

_STARTS = ("SessionStart", "SubagentStart")
_BLOCKS = ("UserPromptSubmit", "PreToolUse", "PostToolUse", *STOPS)
_CLAUDE_ONLY = ("UserPromptExpansion", "PostToolUseFailure", "PostToolBatch")


class Traits(msgspec.Struct, frozen=True, kw_only=True):
    """Events are listed by Claude Code's name. One in camelCase is only the event of that name."""

    events: dict[str, str] = {}
    """Claude Code's names for those that differ by more than a capital."""
    refuses: tuple[str, ...]
    asks: tuple[str, ...] = ()
    takes_context: tuple[str, ...]
    """No stop is among these: context there would make the agent go on."""
    counts_bytes: bool = False
    """Whether its limit on text is in UTF-8 bytes, and not in UTF-16 units."""
    needs_json: bool = False
    """Whether a hook with nothing to say must print `{}`."""
    blocks_on_error: tuple[str, ...] = ()
    """The events that it refuses if a hook exits with status 1."""


HOSTS: dict[str, Traits] = {
    "claude": Traits(
        refuses=(*_BLOCKS, *_CLAUDE_ONLY, "PermissionRequest", "PreCompact", "ConfigChange"),
        asks=("PreToolUse",),
        takes_context=(*_STARTS, *_CLAUDE_ONLY, "UserPromptSubmit", "PreToolUse", "PostToolUse"),
    ),
    "codex": Traits(
        refuses=(*_BLOCKS, "PermissionRequest"),
        takes_context=(*_STARTS, "UserPromptSubmit", "PreToolUse", "PostToolUse"),
        counts_bytes=True,
    ),
    "copilot": Traits(
        events={"userPromptSubmitted": "UserPromptSubmit", "agentStop": "Stop"},
        refuses=("UserPromptSubmit", "PreToolUse", "PermissionRequest", *STOPS),
        asks=("PreToolUse",),
        # Its own `userPromptSubmitted` takes none.
        takes_context=(*_STARTS, *AFTER_TOOL, "PreToolUse", "userPromptSubmit"),
        counts_bytes=True,
        blocks_on_error=("PreToolUse",),
    ),
    "cursor": Traits(
        events={
            "beforeSubmitPrompt": "UserPromptSubmit",
            "beforeShellExecution": "PreToolUse",
            "beforeMCPExecution": "PreToolUse",
            "beforeReadFile": "PreToolUse",
            "beforeTabFileRead": "PreToolUse",
            "afterShellExecution": "PostToolUse",
            "afterMCPExecution": "PostToolUse",
            "afterFileEdit": "PostToolUse",
        },
        refuses=("UserPromptSubmit", "PreToolUse", "SubagentStart", *STOPS),
        asks=("beforeShellExecution", "beforeMCPExecution"),
        takes_context=("SessionStart", "postToolUse", "postToolUseFailure"),
        needs_json=True,
    ),
    "gemini": Traits(
        events={
            "BeforeTool": "PreToolUse",
            "AfterTool": "PostToolUse",
            "BeforeAgent": "UserPromptSubmit",
            "AfterAgent": "Stop",
            "PreCompress": "PreCompact",
            **{name: name for name in ("BeforeModel", "AfterModel", "BeforeToolSelection")},
        },
        refuses=(*_BLOCKS, "PostToolUseFailure", "BeforeModel", "AfterModel"),
        takes_context=("SessionStart", "UserPromptSubmit", "PostToolUse"),
        needs_json=True,  # Given no output, it reads standard error in its place.
    ),
    "vscode": Traits(
        refuses=_BLOCKS,
        asks=("PreToolUse",),
        takes_context=(*_STARTS, "PreToolUse", "PostToolUse"),
    ),
}

# Copilot CLI's own format names no event. It is the first here whose members the input has.
_COPILOT_EVENTS = (
    ("permissionRequest", "toolName toolInput"),
    ("postToolUse", "toolName toolResult"),
    ("postToolUseFailure", "toolName error"),
    ("preToolUse", "toolName"),
    ("errorOccurred", "errorContext"),
    ("subagentStop", "stopReason agentName"),
    ("agentStop", "stopReason"),
    ("subagentStart", "agentName"),
    ("userPromptTransformed", "transformedPrompt"),
    ("userPromptSubmitted", "prompt"),
    ("preCompact", "trigger"),
    ("sessionStart", "source"),
    ("sessionEnd", "reason"),
)
_NAMED_ALIKE_IN_GEMINI = ("SessionStart", "SessionEnd", "Notification")


class Origin(msgspec.Struct, frozen=True):
    """All that the shape of a reply depends on."""

    host: Host
    native_event: str
    event: str

    @property
    def traits(self) -> Traits:
        return HOSTS[self.host]

    def is_among(self, events: tuple[str, ...]) -> bool:
        native = self.native_event
        return self.event in events or native[0].lower() + native[1:] in events


def event_name(raw: Mapping[str, Any]) -> object:
    """The event as the host names it, or `None`."""
    if "hook_event_name" not in raw and "sessionId" in raw:
        fitting = (name for name, members in _COPILOT_EVENTS if raw.keys() >= set(members.split()))
        return next(fitting, None)
    return raw.get("hook_event_name")


def identify(name: str, raw: Mapping[str, Any]) -> Origin:
    host = _sender(name, raw)
    event = HOSTS[host].events.get(name, name[0].upper() + name[1:])
    response = raw.get("tool_response")
    if name == "AfterTool" and isinstance(response, dict) and response.get("error"):
        event = "PostToolUseFailure"  # Gemini CLI drops the context of such a call.
    return Origin(host, name, event)


def _sender(name: str, raw: Mapping[str, Any]) -> Host:
    transcript = str(raw.get("transcript_path"))
    if "cursor_version" in raw or "workspace_roots" in raw:
        return "cursor"
    if "sessionId" in raw and "session_id" not in raw:
        return "copilot"
    if name[0].islower():
        return "cursor"
    if name in HOSTS["gemini"].events:
        return "gemini"
    # Codex's session events belong to no turn, but name its kind of transcript.
    if "turn_id" in raw or "/rollout-" in transcript:
        return "codex"
    if "timestamp" not in raw:
        return "claude"
    if "copilot-chat" in transcript or "tool_use_id" in raw or "cwd" not in raw:
        return "vscode"
    if "transcript_path" in raw and name in _NAMED_ALIKE_IN_GEMINI:
        return "vscode" if raw.get("source") == "new" else "gemini"
    return "vscode" if name in STOPS and "stop_reason" not in raw else "copilot"


def presume(unreadable: bytes, environment: Mapping[str, str]) -> Origin:
    """For input that cannot be read: the event that its start shows, or else a tool call."""
    text = unreadable.decode(errors="replace")
    # Only members before the first nested value count, as a model writes the tool's arguments.
    start = re.split(r'"\s*:\s*[{\[]', text[:4096], maxsplit=1)[0] + '":'
    members = dict(re.findall(r'(?<!\\)"(\w+)"\s*:\s*(?:"([^"\\]*)")?', start))
    named = re.search(r'"hook_event_name"\s*:\s*"([A-Za-z]{1,64})"', text)
    if named and "sessionId" not in members:
        return identify(named[1], members)
    if "sessionId" in members or "COPILOT_PROJECT_DIR" in environment:
        return identify(str(event_name(members) or "preToolUse"), {"sessionId": ""})
    if "GEMINI_SESSION_ID" in environment:
        return identify("BeforeTool", {})
    return identify("preToolUse" if "CURSOR_VERSION" in environment else "PreToolUse", {})
