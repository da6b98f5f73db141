"""`Hook`: one call from a host, in the same terms for all of them."""

import os
import re
from contextlib import ExitStack
from functools import cached_property
from hashlib import sha256
from typing import Any, TypeVar

import msgspec

from statekernel.core.definition import Definition
from statekernel.core.names import agent_label
from statekernel.hooks.hosts import STOPS, Host
from statekernel.hooks.inputs import Call
from statekernel.hooks.projects import Place
from statekernel.hooks.replies import HookReply, context_room
from statekernel.hooks.stores import HookStores
from statekernel.hooks.tools import (
    ToolKind,
    has_failed,
    named_paths,
    result_text,
    tool_kind,
    tool_result,
)
from statekernel.paths.workspace import default_instance
from statekernel.store import Store

S = TypeVar("S")
E = TypeVar("E")


class Hook:
    """What a handler is given. `event` has Claude Code's name; `raw` is the input as sent."""

    def __init__(self, handler: str, call: Call, stores: HookStores, opened: ExitStack) -> None:
        self.host: Host = call.origin.host
        self.tool_kind: ToolKind | None = tool_kind(call.origin, call.tool_name)
        self._result = tool_result(call.origin, call.raw)
        self.failed: bool | None = has_failed(call.origin, self.tool_kind, self._result)
        """Whether the tool call failed, or `None` if the host does not say."""
        self.event: str = "PostToolUseFailure" if self.failed else call.origin.event
        self.session_id: str = call.session_id
        self.agent_id: str | None = call.agent_id
        self.by: str = agent_label(self.host, self.session_id, self.agent_id)
        """What the commits of this hook's stores are labelled with."""
        self.tool_name: str | None = call.tool_name
        self.tool_input: dict[str, Any] = call.tool_input
        self.raw: dict[str, Any] = call.raw
        self._place, self._origin = Place(call), call.origin
        self._stores, self._opened = stores, opened
        # The host is left out, as Cursor also delivers an event to hooks set up for Claude Code.
        call_id = call.tool_call_id or os.urandom(16).hex()
        identity = msgspec.json.encode([handler, self.session_id, self.event, call_id])
        self.key: str = sha256(identity).hexdigest()[:32]
        """The same for each delivery of one tool event; new for each call that has no id."""
        self._shared_key = self.key if call.is_second_report else None

    def key_for(self, suffix: str) -> str:
        """A key for another dispatch in the same call."""
        return f"{self.key}:{suffix}"

    @property
    def cwd(self) -> str:
        return self._place.cwd

    @property
    def worktree(self) -> str:
        """A real path: the git checkout or else the host's project around `cwd`, or else `cwd`."""
        return self._place.worktree

    @property
    def workspace(self) -> str:
        """The `workspace_id` of the project that the session was started in."""
        return self._place.workspace

    @cached_property
    def paths(self) -> tuple[str, ...]:
        """The files that the tool names, relative to `worktree`, with symlinks resolved."""
        return named_paths(self.tool_input, self.cwd, self.worktree)

    @property
    def prompt(self) -> str | None:
        """What the user wrote, on UserPromptSubmit."""
        prompt = self.raw.get("prompt")
        if self.event != "UserPromptSubmit" or self.agent_id or not isinstance(prompt, str):
            return None
        # Gemini CLI puts the context from SessionStart before the first prompt.
        return re.sub(r"(?s)\A<hook_context>.*?</hook_context>\n\n", "", prompt)

    @cached_property
    def tool_output(self) -> str | None:
        """After a tool call, its output or its error as text."""
        return result_text(self._result)

    @property
    def continued(self) -> bool:
        """Whether this stop follows one that a hook refused."""
        again = self.raw.get("stop_hook_active") or self.raw.get("loop_count")
        return self.event in STOPS and bool(again)

    @property
    def seconds_left(self) -> float:
        """How long the handler may still spend in calls to its stores."""
        return max(self._stores.time_left(), 0)

    def context_room(self, reply: HookReply | None = None) -> int:
        """How much more context, in this host's unit, would reach the model along with `reply`."""
        return context_room(reply, self._origin)

    def open(self, definition: Definition[S, E], *, instance: str | None = None) -> Store[S, E]:
        """As `sk.open`, but for this hook's workspace and time. It is closed after the handler."""
        if instance is None:
            instance = default_instance(definition.lifetime, lambda: self.workspace)
        store = self._stores.open(definition, instance, self.by, self._shared_key)
        return self._opened.enter_context(store)

    def __repr__(self) -> str:
        return f"<Hook {self.event} from {self.host}>"
