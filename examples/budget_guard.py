"""Denies a coding agent's tool calls past a limit per session, or in total for the workspace.

statekernel-hook --on-error deny examples/budget_guard.py:guard    # as a PreToolUse hook
statekernel reset guard.budget --module examples/budget_guard.py   # starts the counts again

BUDGET_PER_SESSION and BUDGET_TOTAL set the limits. A call that cannot be counted is denied.
"""

import os

import msgspec

import statekernel as sk
from statekernel.hooks import Hook, HookReply, hook_handler

PER_SESSION = int(os.environ.get("BUDGET_PER_SESSION", "200"))
TOTAL = int(os.environ.get("BUDGET_TOTAL", "5000"))
# A host may never say that a session ended, and an ended one may resume. So the sessions that
# called last are kept, and an older one counts towards the total alone.
KEPT_SESSIONS = 1000


class Budget(msgspec.Struct):
    allowed: int = 0
    denied: int = 0
    sessions: sk.Table[int] = msgspec.field(default_factory=sk.Table[int])


class ToolRequested(msgspec.Struct):
    session: str


def reduce(state: Budget, event: ToolRequested, ctx: sk.Context) -> None:
    """Checks and counts in one commit, and replies with the reason for a denial."""
    used = state.sessions.pop(event.session, 0)
    if state.allowed < TOTAL and used < PER_SESSION:
        state.allowed += 1
        used += 1
    else:
        # A denial is committed too, so that its key gives the same answer again.
        state.denied += 1
        scope, limit = ("session", PER_SESSION) if used >= PER_SESSION else ("workspace", TOTAL)
        ctx.reply(f"This {scope} has used its {limit} tool calls.")
    if used:
        state.sessions[event.session] = used
    while len(state.sessions) > KEPT_SESSIONS:
        del state.sessions[next(iter(state.sessions))]


budget = sk.define_state(
    "guard.budget",
    schema=Budget,
    initial=Budget(),
    events={"tool_requested": ToolRequested},
    reduce=reduce,
    retention=sk.Retention(revisions=1000, keys=10_000),
)


@hook_handler("guard", on_error="deny")
def guard(hook: Hook) -> HookReply | None:
    if hook.event != "PreToolUse":
        return None
    receipt = hook.open(budget).dispatch(ToolRequested(hook.session_id or ""), key=hook.key)
    return HookReply(deny=receipt.reply_as(str)) if receipt.reply else None
