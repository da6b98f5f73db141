import msgspec
import statekernel as sk
from statekernel.hooks import Hook, HookReply, hook_handler

class Runs(msgspec.Struct):
    results: dict[str, list[bool]] = {}

class Ran(msgspec.Struct):
    """Record one run of a test command."""

    command: str
    passed: bool

def reduce(state: Runs, event: Ran, ctx: sk.Context) -> None:
    seen = state.results.setdefault(event.command, [])
    seen.append(event.passed)
    del seen[:-20]
    ctx.reply(len(set(seen)) > 1)

runs = sk.define_state(
    "flaky.runs", schema=Runs, initial=Runs(), events={"ran": Ran}, reduce=reduce,
)

@hook_handler("flaky")
def handle(hook: Hook) -> HookReply | None:
    command = hook.tool_input.get("command", "")
    if not hook.event.startswith("PostToolUse") or "pytest" not in command:
        return None
    receipt = hook.open(runs).dispatch(Ran(command, hook.event == "PostToolUse"), key=hook.key)
    return HookReply(context=f"{command} has both passed and failed.") if receipt.reply else None
