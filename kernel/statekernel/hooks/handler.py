"""`hook_handler`: a function with a name, a time limit and a rule for when it fails."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from math import inf
from typing import Any, Literal

import msgspec

from statekernel.clock import hook_time
from statekernel.core.names import check_name
from statekernel.errors import InvalidInput
from statekernel.hooks.formats.inputs import Call, read_call
from statekernel.hooks.formats.replies import HookReply, render
from statekernel.hooks.hook import Hook
from statekernel.hooks.stores import HookStores, open_configured

OnError = Literal["allow", "deny"]
Function = Callable[[Hook], HookReply | None]
Input = Mapping[str, Any] | bytes

SHORT_SECONDS, LONG_SECONDS = 1.2, 5.0
# Refusing anything else would not hold an action back: on a stop it would keep the agent going.
GATES = ("PreToolUse", "PermissionRequest", "UserPromptSubmit")


class HookHandler(msgspec.Struct, frozen=True, eq=False):
    """A function wrapped by `hook_handler`. In a test, call `run` or `answer`."""

    name: str
    function: Function
    on_error: OnError
    timeout: float | None

    def __call__(self, hook: Hook) -> HookReply | None:
        return self.function(hook)

    def run(self, host_input: Input) -> HookReply | None:
        """Run the handler on a host's input, and return its reply. Exceptions pass through."""
        return self._run(_read(host_input))

    def answer(self, host_input: Input) -> dict[str, Any]:
        """Run the handler on a host's input, and return the JSON that the host would get."""
        call = _read(host_input)
        return render(self._run(call), call.origin)

    def handle(self, call: Call, stores: HookStores) -> HookReply | None:
        with ExitStack() as opened:
            reply: object = self.function(Hook(self.name, call, stores, opened))
        if reply is None or isinstance(reply, HookReply):
            return reply
        raise InvalidInput(f"a handler returns a HookReply or None, not {type(reply).__name__}")

    def _run(self, call: Call) -> HookReply | None:
        ends = hook_time() + (self.timeout or LONG_SECONDS)
        stages = not (self.on_error == "deny" and call.origin.event in GATES)
        return self.handle(
            call, HookStores(open_configured, lambda: ends - hook_time(), stages=stages)
        )


def _read(host_input: Input) -> Call:
    if isinstance(host_input, bytes):
        return read_call(host_input)
    import json  # Unlike msgspec, it writes a lone surrogate as a host would.

    return read_call(json.dumps(dict(host_input), default=str).encode())


def hook_handler(
    name: str, *, on_error: OnError = "allow", timeout: float | None = None
) -> Callable[[Function], HookHandler]:
    """Make a function a hook handler. It takes a `Hook`, and returns a `HookReply` or `None`.

    If the handler fails or runs out of time, the agent goes on. With `on_error="deny"`, a failure
    blocks a tool call, a permission request or a prompt. It never keeps an agent from stopping.

    `timeout` is in seconds. It defaults to 1.2 with a worker or on SessionEnd, and otherwise to 5.
    Time spent in a migration does not count, up to ten minutes.
    """
    check_name(name, "hook handler")
    if on_error not in ("allow", "deny"):
        raise InvalidInput('on_error is "allow" or "deny"')
    if timeout is not None and not (isinstance(timeout, int | float) and 0 < timeout < inf):
        raise InvalidInput("timeout is a number of seconds above 0")
    return lambda function: HookHandler(name, function, on_error, timeout)
