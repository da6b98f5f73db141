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
from statekernel.hooks.formats.hosts import STOPS, Host
from statekernel.hooks.formats.inputs import Call
from statekernel.hooks.formats.replies import HookReply, context_room
from statekernel.hooks.formats.tools import (
    ToolKind,
    has_failed,
    named_paths,
    result_text,
    tool_kind,
    tool_result,
)
from statekernel.hooks.projects import Place
from statekernel.hooks.stores import HookStores
from statekernel.paths.workspace import default_instance
from statekernel.store import Store

S = TypeVar("S")
E = TypeVar("E")


class Hook:
    """One call from a host, described in the same terms for every host."""

    def __init__(self, handler: str, call: Call, stores: HookStores, opened: ExitStack) -> None:
        self.host: Host = call.origin.host
        """The coding agent that made the call."""
        self.tool_kind: ToolKind | None = tool_kind(call.origin, call.tool_name)
        """What the tool does, or `None` if the event has no tool."""
        self._result = tool_result(call.origin, call.raw)
        self.failed: bool | None = has_failed(call.origin, self.tool_kind, self._result)
        """Whether the tool call failed, or `None` if the host does not say.

        A command fails if its exit status is not 0. Cancelled and background commands may give
        `None`.
        """
        self.event: str = "PostToolUseFailure" if self.failed else call.origin.event
        """The event's name in Claude Code. If `failed` is true, it is `PostToolUseFailure`."""
        self.session_id: str = call.session_id
        """The host's id for the session."""
        self.agent_id: str | None = call.agent_id
        """The subagent that made the call, or `None`."""
        self.by: str = agent_label(self.host, self.session_id, self.agent_id)
        """The label on this hook's commits: `HOST:SESSION`, or `HOST:SESSION/SUBAGENT`."""
        self.tool_name: str | None = call.tool_name
        """The host's own name for the tool, such as `Bash` or `run_shell_command`."""
        self.tool_input: dict[str, Any] = call.tool_input
        """The tool's arguments, as the host names them."""
        self.raw: dict[str, Any] = call.raw
        """The whole input, as the host sent it."""
        self._place, self._origin = Place(call), call.origin
        self._stores, self._opened = stores, opened
        # The host is left out, as Cursor also delivers an event to hooks set up for Claude Code.
        call_id = call.tool_call_id or os.urandom(16).hex()
        identity = msgspec.json.encode([handler, self.session_id, self.event, call_id])
        self.key: str = sha256(identity).hexdigest()[:32]
        """An idempotency key that is the same for each delivery of one tool event.

        An event with no tool call id gets a new key each time. Codex reports a patch that is run
        through its shell twice, as `shell` and as `edit`. Those commit once if the handler
        dispatches the same event for both.
        """
        self._shared_key = self.key if call.is_second_report else None

    def key_for(self, suffix: str) -> str:
        """An idempotency key for another dispatch in the same hook call."""
        return f"{self.key}:{suffix}"

    @property
    def cwd(self) -> str:
        """The agent's current folder."""
        return self._place.cwd

    @property
    def worktree(self) -> str:
        """The git checkout around `cwd`. Without one, the project folder, or else `cwd`."""
        return self._place.worktree

    @property
    def workspace(self) -> str:
        """The `workspace_id` of the project that the session was started in.

        It stays the same when a tool runs in another folder or repository.
        """
        return self._place.workspace

    @cached_property
    def paths(self) -> tuple[str, ...]:
        """The files that the tool names, relative to `worktree`, with symlinks resolved.

        A file outside the worktree starts with `..`. Shell commands are not parsed.
        """
        return named_paths(self.tool_input, self.cwd, self.worktree)

    @property
    def prompt(self) -> str | None:
        """The user's prompt, on UserPromptSubmit.

        Gemini CLI and Copilot CLI also send the reason for a denied Stop as a prompt.
        """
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
        """Whether this Stop follows one that a hook denied."""
        again = self.raw.get("stop_hook_active") or self.raw.get("loop_count")
        return self.event in STOPS and bool(again)

    @property
    def seconds_left(self) -> float:
        """How long the handler may still spend in calls to its stores."""
        return max(self._stores.time_left(), 0)

    def context_room(self, reply: HookReply | None = None) -> int:
        """How much more context would reach the model along with `reply`, in `text_length` units.

        It is 0 if this event takes no context, or if the reply has `deny` or `ask`.
        """
        return context_room(reply, self._origin)

    def open(self, definition: Definition[S, E], *, instance: str | None = None) -> Store[S, E]:
        """Open a store on this hook's workspace, or on `instance`.

        The store waits no longer than the hook has left, and is closed after the handler.
        """
        if instance is None:
            instance = default_instance(definition.lifetime, lambda: self.workspace)
        store = self._stores.open(definition, instance, self.by, self._shared_key)
        return self._opened.enter_context(store)

    def __repr__(self) -> str:
        return f"<Hook {self.event} from {self.host}>"
