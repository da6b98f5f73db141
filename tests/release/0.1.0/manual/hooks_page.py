import msgspec
import statekernel as sk
from statekernel.hooks import Hook, HookReply, hook_handler

class Files(msgspec.Struct):
    paths: set[str] = set()

class Touched(msgspec.Struct):
    paths: list[str]

def reduce(state: Files, event: Touched, ctx: sk.Context) -> None:
    state.paths.update(event.paths)

files = sk.define_state(
    "acme.files", schema=Files, initial=Files(), events={"touched": Touched}, reduce=reduce
)

@hook_handler("acme")  # also: on_error="deny", timeout=
def acme(hook: Hook) -> HookReply | None:
    if hook.event != "PostToolUse":
        return None
    receipt = hook.open(files).dispatch(Touched(list(hook.paths)), key=hook.key)
    return HookReply(context=f"The list of files is at revision {receipt.revision}.")

edit = {"hook_event_name": "PostToolUse", "session_id": "s", "cwd": "/project",
        "tool_name": "Edit", "tool_input": {"file_path": "/project/a.py"}, "tool_use_id": "1"}
assert acme.run(edit) == acme.run(edit) == HookReply(context="The list of files is at revision 1.")
assert "hookSpecificOutput" in acme.answer(edit)
