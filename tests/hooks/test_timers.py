"""With no worker, a hook's read does not show what a timer should have ended."""

from datetime import UTC, datetime

import msgspec
import pytest

import statekernel as sk
from hooks.test_busy_store import busy
from statekernel.hooks import HookReply, hook_handler


class Lock(msgspec.Struct):
    held: bool = False


class Set(msgspec.Struct):
    held: bool
    until: int = 2000


def reduce(state, event, ctx):
    state.held = event.held
    ctx.effect("notify", None)
    if event.held:
        ctx.schedule(Set(False), at=datetime(event.until, 1, 1, tzinfo=UTC))


def is_held(state: Lock) -> bool:
    return state.held


lock = sk.define_state(
    "acme.lock",
    schema=Lock,
    initial=Lock(),
    events={"set": Set},
    reduce=reduce,
    queries={"is_held": is_held},
)
READS = {
    "read": lambda store: store.read().state.held,
    "part": lambda store: store.part("held", kind=bool),
    "query": lambda store: store.query(is_held).value,
}


@pytest.mark.parametrize("read", READS)
@pytest.mark.parametrize(("until", "expected"), [(2000, "False"), (2999, "True")])
def test_a_read_comes_after_the_timers_that_are_due(read, until, expected, tmp_path):
    @hook_handler("acme", on_error="deny")
    def guard(hook):
        return HookReply(deny=str(READS[read](hook.open(lock, instance="a"))))

    with sk.open(lock, instance="a") as store:
        store.dispatch(Set(True, until))
    call = {"hook_event_name": "PreToolUse", "session_id": "s", "cwd": str(tmp_path)}
    assert guard.run(call | {"tool_name": "Edit", "tool_input": {}}).deny == expected


def test_reads_of_a_busy_store_do_not_use_up_the_time(state_root, tmp_path):
    @hook_handler("acme", on_error="deny", timeout=1.5)
    def guard(hook):
        store = hook.open(lock, instance="a")
        return HookReply(deny=str({store.read().state.held for _ in range(100)}))

    with sk.open(lock, instance="a") as store:
        store.dispatch(Set(True))
    with busy(state_root):
        reply = guard.run({"hook_event_name": "Stop", "session_id": "s", "cwd": str(tmp_path)})
    assert reply.deny == "{True}"
