"""The plugin's state, and the handler of its hooks. Each event is also an MCP tool."""

import msgspec

import statekernel as sk
from statekernel.hooks import Hook, HookReply, hook_handler

KEPT_NOTES = 20


class Memory(msgspec.Struct):
    notes: list[str] = []
    tool_uses: dict[str, int] = {}


class NoteAdded(msgspec.Struct):
    """Leave a note for later sessions in this workspace."""

    text: str


class ToolUsed(msgspec.Struct):
    """Count one use of a tool."""

    tool: str


def reduce(state: Memory, event: NoteAdded | ToolUsed, ctx: sk.Context) -> None:
    match event:
        case NoteAdded():
            state.notes.append(event.text)
            del state.notes[:-KEPT_NOTES]
        case ToolUsed():
            state.tool_uses[event.tool] = state.tool_uses.get(event.tool, 0) + 1


memory = sk.define_state(
    "plugin.memory",
    schema=Memory,
    initial=Memory(),
    events={"note_added": NoteAdded, "tool_used": ToolUsed},
    reduce=reduce,
    retention=sk.Retention(revisions=10_000, keys=10_000),
)


@hook_handler("plugin")
def handle(hook: Hook) -> HookReply | None:
    if hook.event == "PostToolUse" and hook.tool_name:
        # With the key, an event that is delivered twice counts once.
        hook.open(memory).dispatch(ToolUsed(hook.tool_name), key=hook.key)
    elif hook.event == "SessionStart":
        state = hook.open(memory).read().state
        summary = f"Tool calls in this workspace so far: {sum(state.tool_uses.values())}."
        return HookReply(context="\n".join([summary, *(f"Note: {note}" for note in state.notes)]))
    return None
