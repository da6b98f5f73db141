"""A `HookReply` in each host's format, with only the members that its event accepts.

A refusal is never weakened where the host can refuse, and no reply ever grants a permission.
"""

from typing import Any

import msgspec

from statekernel.errors import InvalidInput
from statekernel.hooks.hosts import Origin

TEXT_LENGTH = 10_000

_STOPS = ("Stop", "SubagentStop")
_CODEX_BLOCKS = ("UserPromptSubmit", "PostToolUse", *_STOPS)
_CLAUDE_BLOCKS = (
    *_CODEX_BLOCKS,
    "UserPromptExpansion",
    "PostToolUseFailure",
    "PostToolBatch",
    "PreCompact",
    "ConfigChange",
)
# No stop is among these: context there would make the agent go on, which only `deny` asks for.
_CODEX_CONTEXT = ("SessionStart", "SubagentStart", "UserPromptSubmit", "PreToolUse", "PostToolUse")
_CLAUDE_CONTEXT = (*_CODEX_CONTEXT, "UserPromptExpansion", "PostToolUseFailure", "PostToolBatch")
_GEMINI_BLOCKS = ("PreToolUse", "BeforeModel", "AfterModel", *_CODEX_BLOCKS)
_GEMINI_CONTEXT = ("SessionStart", "UserPromptSubmit", "PostToolUse")
_CURSOR_ASKS = ("beforeShellExecution", "beforeMCPExecution")
_CURSOR_CONTEXT = ("sessionstart", "posttooluse")


class HookReply(msgspec.Struct, frozen=True, kw_only=True):
    context: str | None = None
    """Text for the model."""
    deny: str | None = None
    """Refuse the action, for this reason. On a stop, the agent goes on with it as its prompt."""
    ask: str | None = None
    """Have the user decide, for this reason. Where the host cannot ask, it is a `deny`."""
    message: str | None = None
    """Text for the user."""

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            if not isinstance(getattr(self, name), str | None):
                raise InvalidInput(f"a HookReply's {name} is a string or None")

    def __repr__(self) -> str:
        given = (name for name in self.__struct_fields__ if getattr(self, name) is not None)
        return f"<HookReply {' '.join(given)}>"


def render(reply: HookReply | None, origin: Origin) -> dict[str, Any]:
    if reply is None:
        return {}
    refusal = reply.ask if reply.deny is None else reply.deny
    # Codex takes a refusal with a blank reason for a failed hook, and goes ahead.
    reason = None if refusal is None else _fit(refusal.strip() or "A hook refused this.")
    asks = reply.deny is None and reply.ask is not None
    shape = {"cursor": _cursor, "gemini": _gemini}.get(origin.host, _claude_or_codex)
    return _present(**shape(origin, reason, asks, _fit(reply.context), _fit(reply.message)))


def context_room(reply: HookReply | None, origin: Origin) -> int:
    """A refusal leaves none, as a host may drop the context along with what was refused."""
    reply = reply or HookReply()
    refuses = reply.deny is not None or reply.ask is not None
    if refuses or not render(HookReply(context="any"), origin):
        return 0
    return max(TEXT_LENGTH - text_length(reply.context or ""), 0)


def text_length(text: str) -> int:
    """As the hosts count it, in UTF-16 units."""
    return len(text.encode("utf-16-le", "replace")) // 2


def _fit(text: str | None) -> str | None:
    """Within the hosts' limit, which counts UTF-16 units, and with no half of a surrogate pair."""
    if not text:
        return None
    units = text[: TEXT_LENGTH + 1].encode("utf-16-le", "replace")
    if len(units) <= 2 * TEXT_LENGTH:
        return units.decode("utf-16-le")
    return units[: 2 * TEXT_LENGTH - 2].decode("utf-16-le", "ignore") + "…"


def _present(**members: Any) -> dict[str, Any]:
    return {name: value for name, value in members.items() if value is not None}


def _joined(*texts: str | None) -> str | None:
    return _fit("\n".join(filter(None, texts)))


def _claude_or_codex(
    origin: Origin, reason: str | None, asks: bool, context: str | None, message: str | None
) -> dict[str, Any]:
    event, claude = origin.event, origin.host == "claude"
    answer: dict[str, Any] = {}
    specific: dict[str, Any] = {}
    if reason and event == "PreToolUse":
        decision = "ask" if asks and claude else "deny"
        specific = {"permissionDecision": decision, "permissionDecisionReason": reason}
    elif reason and event == "PermissionRequest" and not asks:
        specific = {"decision": {"behavior": "deny", "message": reason}}
    elif reason and event in (_CLAUDE_BLOCKS if claude else _CODEX_BLOCKS):
        answer = {"decision": "block", "reason": reason}
    else:
        message = _joined(reason, message)
    if context and event in (_CLAUDE_CONTEXT if claude else _CODEX_CONTEXT):
        specific["additionalContext"] = context
    if specific:
        answer["hookSpecificOutput"] = {"hookEventName": event, **specific}
    return {**answer, "systemMessage": message}


def _gemini(
    origin: Origin, reason: str | None, asks: bool, context: str | None, message: str | None
) -> dict[str, Any]:
    answer: dict[str, Any] = {}
    if reason and origin.event in _GEMINI_BLOCKS:
        answer = {"decision": "deny", "reason": reason}
    else:
        message = _joined(reason, message)
    if context and origin.event in _GEMINI_CONTEXT:
        specific = {"hookEventName": origin.native_event, "additionalContext": context}
        answer["hookSpecificOutput"] = specific
    return {**answer, "systemMessage": message}


def _cursor(
    origin: Origin, reason: str | None, asks: bool, context: str | None, message: str | None
) -> dict[str, Any]:
    event, native = origin.event, origin.native_event
    if reason and event in ("PreToolUse", "SubagentStart"):
        explains = native in _CURSOR_ASKS or native.lower() == "pretooluse"
        return {
            "permission": "ask" if asks and native in _CURSOR_ASKS else "deny",
            "user_message": _joined(reason, message),
            "agent_message": reason if explains else None,
        }
    if reason and event == "UserPromptSubmit":
        return {"continue": False, "user_message": _joined(reason, message)}
    if event in _STOPS:
        return {"followup_message": reason}
    if native.lower() in _CURSOR_CONTEXT:
        return {"additional_context": _joined(reason, context)}
    return {}
