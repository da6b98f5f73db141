"""A `HookReply` in each host's format, with only the members that its event accepts.

A refusal is never weakened where the host can refuse, and no reply ever grants a permission.
"""

from typing import Any

import msgspec

from statekernel.errors import InvalidInput
from statekernel.hooks.formats.hosts import AFTER_TOOL, HOSTS, STOPS, Origin

TEXT_LENGTH = 10_000


class HookReply(msgspec.Struct, frozen=True, kw_only=True):
    """A handler's answer. No reply can grant a permission.

    Each text is cut to a `text_length` of 10,000. A field that the host does not take on this event
    is dropped. Where an event cannot be blocked, the reason is passed on as text.
    """

    context: str | None = None
    """Text for the model."""
    deny: str | None = None
    """Block the action, for this reason. On a Stop, the agent goes on with it as its prompt."""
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


class _Accepted(msgspec.Struct):
    """What a host takes of a reply to one event. `reason` is given only if it can refuse."""

    reason: str | None
    decision: str
    context: str | None
    message: str | None


def render(reply: HookReply | None, origin: Origin) -> dict[str, Any]:
    if reply is None:
        return {}
    traits = origin.traits
    refusal = reply.ask if reply.deny is None else reply.deny
    # Codex takes a refusal with a blank reason for a failed hook, and goes ahead.
    reason = None if refusal is None else refusal.strip() or "A hook refused this."
    asks, context, message = reply.deny is None, reply.context, reply.message
    # On a permission request the host is about to ask anyway.
    if not origin.is_among(traits.refuses) or (asks and origin.event == "PermissionRequest"):
        if origin.host == "cursor" or (origin.host == "copilot" and origin.event in AFTER_TOOL):
            reason, context = None, _joined(reason, context)
        else:
            reason, message = None, _joined(reason, message)
    if reason and origin.host == "cursor":
        message = _joined(reason, message)
    accepted = _Accepted(
        reason=_fit(reason, origin.host),
        decision="ask" if asks and origin.is_among(traits.asks) else "deny",
        context=_fit(context, origin.host) if origin.is_among(traits.takes_context) else None,
        message=_fit(message, origin.host),
    )
    shapes = {"copilot": _copilot, "cursor": _cursor, "gemini": _gemini, "vscode": _vscode}
    answer = shapes.get(origin.host, _claude)(origin, accepted)
    return {name: value for name, value in answer.items() if value is not None}


def context_room(reply: HookReply | None, origin: Origin) -> int:
    """A refusal leaves none, as a host may drop the context along with what was refused."""
    reply = reply or HookReply()
    refuses = reply.deny is not None or reply.ask is not None
    if refuses or not origin.is_among(origin.traits.takes_context):
        return 0
    return max(TEXT_LENGTH - text_length(reply.context or "", origin.host), 0)


def text_length(text: str, host: str | None = None) -> int:
    """The length as a host counts it: UTF-8 bytes on Codex and Copilot CLI, else UTF-16 units."""
    encoding, width = _unit(host)
    return len(text.encode(encoding, "replace")) // width


def _unit(host: str | None) -> tuple[str, int]:
    return ("utf-8", 1) if host in HOSTS and HOSTS[host].counts_bytes else ("utf-16-le", 2)


def _fit(text: str | None, host: str) -> str | None:
    """Within the host's limit, and with no part of a character."""
    if not text:
        return None
    encoding, width = _unit(host)
    data, limit = text[: TEXT_LENGTH + 1].encode(encoding, "replace"), width * TEXT_LENGTH
    if len(data) <= limit:
        return data.decode(encoding)
    return data[: limit - len("…".encode(encoding))].decode(encoding, "ignore") + "…"


def _joined(*texts: str | None) -> str:
    return "\n".join(filter(None, texts))


def _specific(event: str, reply: _Accepted, **members: Any) -> dict[str, Any]:
    if reply.context:
        members["additionalContext"] = reply.context
    specific = {"hookEventName": event, **members} if members else None
    return {"hookSpecificOutput": specific, "systemMessage": reply.message}


def _permission(reply: _Accepted) -> dict[str, Any]:
    return {"permissionDecision": reply.decision, "permissionDecisionReason": reply.reason}


def _block(reply: _Accepted, word: str = "block") -> dict[str, Any]:
    return {"decision": word, "reason": reply.reason} if reply.reason else {}


def _claude(origin: Origin, reply: _Accepted) -> dict[str, Any]:
    event = origin.event
    if reply.reason and event == "PreToolUse":
        return _specific(event, reply, **_permission(reply))
    if reply.reason and event == "PermissionRequest":
        return _specific(event, reply, decision={"behavior": "deny", "message": reply.reason})
    return _block(reply) | _specific(event, reply)


def _vscode(origin: Origin, reply: _Accepted) -> dict[str, Any]:
    if origin.event in STOPS:  # It reads a Stop's decision inside, and a SubagentStop's outside.
        return _block(reply) | _specific(origin.event, reply, **_block(reply))
    if reply.reason and origin.event == "UserPromptSubmit":
        return _claude(origin, reply) | {"continue": False, "stopReason": reply.reason}
    return _claude(origin, reply)


def _copilot(origin: Origin, reply: _Accepted) -> dict[str, Any]:
    refusal = _block(reply)
    if reply.reason and origin.event == "PreToolUse":
        refusal = _permission(reply)
    elif reply.reason and origin.event == "PermissionRequest":
        refusal = {"behavior": "deny", "message": reply.reason}
    if origin.native_event == "PreToolUse":  # Only here does it look for context as Claude does.
        return refusal | _specific(origin.event, reply)
    return refusal | {"additionalContext": reply.context, "systemMessage": reply.message}


def _gemini(origin: Origin, reply: _Accepted) -> dict[str, Any]:
    return _block(reply, "deny") | _specific(origin.native_event, reply)


def _cursor(origin: Origin, reply: _Accepted) -> dict[str, Any]:
    if not reply.reason:
        return {"additional_context": reply.context}
    if origin.event in STOPS:
        return {"followup_message": reply.reason}
    if origin.event == "UserPromptSubmit":
        return {"continue": False, "user_message": reply.message}
    explains = origin.is_among(("preToolUse", *origin.traits.asks))
    return {
        "permission": reply.decision,
        "user_message": reply.message,
        "agent_message": reply.reason if explains else None,
    }
