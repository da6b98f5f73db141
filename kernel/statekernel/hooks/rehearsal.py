"""A made-up hook call on a state in memory, which loads and warms the code that real ones use."""

import msgspec

from statekernel.backends.connect import Target
from statekernel.core.context import Context
from statekernel.core.definition import define_state
from statekernel.core.document.table import Table
from statekernel.core.find.indexes import Index, TextIndex
from statekernel.hooks.formats.replies import HookReply
from statekernel.hooks.handler import hook_handler
from statekernel.hooks.hook import Hook
from statekernel.hooks.modules import split_reference
from statekernel.scope import request_scope

_INPUT = rb"""{"hook_event_name": "PostToolUse", "session_id": "", "cwd": "/", "tool_name": "Edit",
    "tool_input": {"file_path": "\u00e9"}, "tool_use_id": "1"}"""


def rehearse() -> None:
    class Edit(msgspec.Struct):
        tool: str

    class Edits(msgspec.Struct):
        edits: Table[Edit] = msgspec.field(default_factory=Table[Edit])

    def reduce(state: Edits, event: Edit, ctx: Context) -> None:
        state.edits[event.tool] = event

    def first(state: Edits, limit: int = 1) -> list[str]:
        return list(state.edits.search("PostToolUse", limit=limit))  # It runs SQLite.

    definition = define_state(
        "statekernel.rehearsal",
        schema=Edits,
        initial=Edits(),
        events={"edit": Edit},
        reduce=reduce,
        queries={"first": first},
        indexes={"edits": [Index("tool"), TextIndex("tool")]},
        lifetime="request",
    )

    @hook_handler("rehearsal")
    def handle(hook: Hook) -> HookReply:
        store = hook.open(definition)
        store.dispatch(Edit(hook.event), key=hook.key)
        return HookReply(context=store.query(first).value[0])

    split_reference("app.py:handle")
    _ = Target("memory://", "").is_worker
    with request_scope():
        handle.answer(_INPUT)
