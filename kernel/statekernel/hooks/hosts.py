"""Which host sent an input, and what its event is called in Claude Code's words."""

import re
from collections.abc import Mapping
from typing import Any, Literal

import msgspec

Host = Literal["claude", "codex", "cursor", "gemini"]

_GEMINI_EVENTS = {
    "BeforeTool": "PreToolUse",
    "AfterTool": "PostToolUse",
    "BeforeAgent": "UserPromptSubmit",
    "AfterAgent": "Stop",
    "PreCompress": "PreCompact",
    **{name: name for name in ("BeforeModel", "AfterModel", "BeforeToolSelection")},
}
_CURSOR_EVENTS = {
    "beforeSubmitPrompt": "UserPromptSubmit",
    **dict.fromkeys(("beforeShellExecution", "beforeMCPExecution", "beforeReadFile"), "PreToolUse"),
    **dict.fromkeys(("afterShellExecution", "afterMCPExecution", "afterFileEdit"), "PostToolUse"),
    "beforeTabFileRead": "PreToolUse",
}
_NAMED_ALIKE_IN_GEMINI = ("SessionStart", "SessionEnd", "Notification")


class Origin(msgspec.Struct, frozen=True):
    """All that the shape of a reply depends on."""

    host: Host
    native_event: str

    @property
    def event(self) -> str:
        name = self.native_event
        if self.host == "cursor":
            return _CURSOR_EVENTS.get(name, name[0].upper() + name[1:])
        return _GEMINI_EVENTS.get(name, name)


def identify(name: str, raw: Mapping[str, Any]) -> Origin:
    if name[0].islower() or "cursor_version" in raw or "workspace_roots" in raw:
        return Origin("cursor", name)
    if name in _GEMINI_EVENTS or (name in _NAMED_ALIKE_IN_GEMINI and "timestamp" in raw):
        return Origin("gemini", name)
    # Codex's session events belong to no turn, but name its kind of transcript.
    if "turn_id" in raw or "/rollout-" in str(raw.get("transcript_path")):
        return Origin("codex", name)
    return Origin("claude", name)


def presume(unreadable: bytes, environment: Mapping[str, str]) -> Origin:
    """For failing closed on input that cannot be read: the event it names, or else a tool call."""
    if named := re.search(rb'"hook_event_name"\s*:\s*"([A-Za-z]{1,64})"', unreadable):
        return identify(named[1].decode(), {})
    if "GEMINI_SESSION_ID" in environment:
        return Origin("gemini", "BeforeTool")
    if "CURSOR_VERSION" in environment:
        return Origin("cursor", "preToolUse")
    return Origin("claude", "PreToolUse")
