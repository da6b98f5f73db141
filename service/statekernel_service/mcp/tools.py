"""The tools, in plain JSON: which ones a client has, and what calling one does."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from typing import Any, Literal, NamedTuple

from statekernel import Definition, EffectHandler, Forbidden, InvalidInput
from statekernel.backends.base import Backend
from statekernel.backends.requests import events_write, page_query, position
from statekernel.core.codec.codec import dump_untyped
from statekernel.core.codec.errors import CodecError
from statekernel.core.codec.json_schema import json_schema
from statekernel.core.events import invalid_event
from statekernel.core.names import Address
from statekernel.core.work.queue import OUTCOME
from statekernel_client import wire
from statekernel_service.auth.policy import Caller
from statekernel_service.mcp import LONGEST_NAME, excerpts
from statekernel_service.mcp.arguments import (
    Changes,
    Read,
    Send,
    parse,
    parse_query,
    schema_of,
    schema_of_query,
)
from statekernel_service.mcp.excerpts import Json
from statekernel_service.mcp.folders import CALLS, WRITING, FolderTools
from statekernel_service.mcp.schemas import portable, tool_hints
from statekernel_service.mcp.scope import ClientScope
from statekernel_service.mcp.stores import Stores

INSTRUCTIONS = (
    "This server keeps state that is shared with other sessions and agents. Its tools may be "
    "hidden until you search for them. Search for them when you need what was recorded earlier, "
    "or have something to record."
)
_INSTRUCTIONS_LENGTH = 2000  # Claude Code cuts what is longer.
_ADDED_BY_GEMINI = "wait_for_previous"
_DIGITS = 8
_ends_in_digest = re.compile(f"-[0-9a-f]{{{_DIGITS}}}$").search
_MOST_PENDING = 100


class ToolAction(NamedTuple):
    """What a tool does."""

    state: str
    kind: Literal["read", "changes", "event", "query"]
    name: str = ""


def by_name(actions: Iterable[ToolAction], longest: int = LONGEST_NAME) -> dict[str, ToolAction]:
    """Names that every host accepts: letters, digits, `_` and `-`.

    Two that would share a name both lose it, so that no name passes from one to the other.
    """
    plain = {action: _plain(action) for action in actions}
    uses = Counter(plain.values())

    def final(action: ToolAction, name: str) -> str:
        if uses[name] == 1 and len(name) <= longest and not _ends_in_digest(name):
            return name
        digest = sha256("/".join(action).encode()).hexdigest()[:_DIGITS]
        # The end is kept, as the event's name says more than the state's.
        return f"{name[-(longest - _DIGITS - 1) :].lstrip('_-')}-{digest}"

    return {final(action, name): action for action, name in plain.items()}


def _plain(action: ToolAction) -> str:
    return re.sub("[^A-Za-z0-9_-]", "_", f"{action.state}_{action.name or action.kind}")


class Tools:
    def __init__(
        self,
        definitions: Sequence[Definition[Any, Any]],
        stores: Stores,
        folders: FolderTools | None = None,
        effects: Iterable[EffectHandler] = (),
        longest_name: int = LONGEST_NAME,
    ) -> None:
        # No other process can reach a request scope.
        self.definitions = {each.name: each for each in definitions if each.lifetime != "request"}
        self.stores, self._folders = stores, folders
        self._actions = by_name(self._all_actions(), longest_name)
        self._with_effects = {handler.definition.name for handler in effects}
        self._with_effects |= {each.name for each in definitions if OUTCOME in each.writers}

    def _all_actions(self) -> Iterator[ToolAction]:
        for state, definition in self.definitions.items():
            yield from (ToolAction(state, "read"), ToolAction(state, "changes"))
            yield from (ToolAction(state, "event", event) for event in definition.event_codecs)
            yield from (ToolAction(state, "query", query) for query in definition.queries)

    async def listed(self, client: ClientScope) -> list[Json]:
        caller = await self.stores.narrowed(client.caller)
        return [
            {"name": name, **self._describe(action, client)}
            for name, action in self._actions.items()
            if self._allows(caller, action)
        ] + (self._folders.listed(client.caller) if self._folders else [])

    def instructions(self, caller: Caller) -> str:
        """With as many of the authors' tools as fit, each with its docstring's first line."""
        text = INSTRUCTIONS
        for name, action in self._actions.items():
            if action.name and self._allows(caller, action):
                summary = self._docstring(action).partition("\n")[0]
                line = f"\n- {name}: {summary}".removesuffix(": ")
                if len(text + line) <= _INSTRUCTIONS_LENGTH:
                    text += line
        return text

    def writes(self, name: str) -> bool:
        return name in WRITING or (name in self._actions and self._actions[name].kind == "event")

    async def call(self, client: ClientScope, name: str, given: Json) -> Json:
        action = self._actions.get(name)
        if not self._has_parameter(action, _ADDED_BY_GEMINI):
            given = {key: value for key, value in given.items() if key != _ADDED_BY_GEMINI}
        if self._folders and name in CALLS:
            return await self._folders.call(client.caller, name, given)
        if action is None:
            raise InvalidInput(f"there is no tool named {name[:64]!r}")
        if not self._allows(client.caller, action):
            raise Forbidden(f"this caller, in the role {client.caller.role}, may not use {name}")
        definition = self.definitions[action.state]
        match action.kind:
            case "event":
                return await self._send(client, definition, action.name, parse(Send, given))
            case "query":
                return await self._query(client, definition, action.name, given)
            case "read":
                return await self.read(client, definition, parse(Read, given))
            case "changes":
                return await self._changes(client, definition, parse(Changes, given))

    def _allows(self, caller: Caller, action: ToolAction) -> bool:
        if action.kind == "event":
            return caller.may_send(self.definitions[action.state], action.name)
        return caller.may_read(action.state)

    def _has_parameter(self, action: ToolAction | None, name: str) -> bool:
        """Only a query's are arguments of the tool. An event's fields are under `payload`."""
        if action is None or action.kind != "query":
            return False
        return name in self.definitions[action.state].queries[action.name].parameters

    def _event_type(self, action: ToolAction) -> type:
        events = self.definitions[action.state].event_names
        return next(kind for kind, name in events.items() if name == action.name)

    def _docstring(self, action: ToolAction) -> str:
        if action.kind == "query":
            return self.definitions[action.state].queries[action.name].description
        return str(json_schema(self._event_type(action)).get("description", ""))

    def _describe(self, action: ToolAction, client: ClientScope) -> Json:
        state = action.state
        match action.kind:
            case "event":
                schema = schema_of(Send, roams=client.roams, event=self._event_type(action))
                text = f"Send the event {action.name} to the state {state}."
            case "query":
                query = self.definitions[state].queries[action.name]
                schema = schema_of_query(query, roams=client.roams)
                text = f"Run the query {query.name} on the state {state}."
            case "read":
                schema = schema_of(Read, roams=client.roams)
                text = f"Read the state {state}. If it is large, you get an outline of its parts."
            case "changes":
                schema = schema_of(Changes, roams=client.roams)
                text = (
                    f"List the commits to the state {state}. For more, pass the result's `cursor` "
                    "as `after`, or with `newest_first` as `before`."
                )
        if action.name:
            text = f"{self._docstring(action)}\n\n{text}".lstrip()
        writes = action.kind == "event"
        risky = state in self._with_effects or action.name in self.definitions[state].destructive
        hints = tool_hints(writes=writes, destructive=writes and risky)
        return {"description": text, "inputSchema": portable(schema), "annotations": hints}

    async def _send(
        self, client: ClientScope, definition: Definition[Any, Any], event: str, given: Send
    ) -> Json:
        try:
            payload = dump_untyped(given.payload)
        except CodecError as mismatch:
            raise invalid_event(event, mismatch) from None
        backend = await self.stores.open(client.caller, client.address(definition, given.instance))
        events = [(event, payload)]
        write = events_write(
            definition.budgets, events, given.key, given.expected_revision, by=client.by
        )
        if given.dry_run:
            return excerpts.of_preview(await backend.call(backend.preview, write))
        receipt = wire.Receipt.of((await backend.write_async(write))[0])
        return {
            "revision": receipt.revision,
            "cursor": receipt.cursor,
            "replayed": receipt.replayed,
            "skipped": receipt.skipped,
            "reply": excerpts.clipped(receipt.reply, excerpts.RESULT_BYTES),
        }

    async def _open_to_read(self, caller: Caller, address: Address) -> Backend:
        """A model has no way to fire timers, and must not be shown what has expired."""
        backend = await self.stores.open(caller, address)
        if not caller.read_only:
            await self.stores.fire_timers(address)
        return backend

    async def read(
        self, client: ClientScope, definition: Definition[Any, Any], given: Read
    ) -> Json:
        address = client.address(definition, given.instance)
        backend = await self._open_to_read(client.caller, address)
        if given.work:
            pending = await backend.call(backend.pending, _MOST_PENDING)
            return {"instance": address.instance, **excerpts.of_pending(pending)}
        revision = await backend.call(backend.read, position(given.revision, "revision"))
        excerpt = excerpts.of_revision(revision, given.pointer, given.offset)
        return {"instance": address.instance, **excerpt}

    async def _query(
        self, client: ClientScope, definition: Definition[Any, Any], name: str, given: Json
    ) -> Json:
        ours, args = parse_query(definition.queries[name], given)
        address = client.address(definition, ours.instance)
        backend = await self._open_to_read(client.caller, address)
        answer = await backend.query_async(name, args, position(ours.revision, "revision"))
        return {"instance": address.instance, **excerpts.of_answer(answer)}

    async def _changes(
        self, client: ClientScope, definition: Definition[Any, Any], given: Changes
    ) -> Json:
        query = page_query(given.after, given.before, given.limit, given.newest_first, given.path)
        backend = await self.stores.open(client.caller, client.address(definition, given.instance))
        return excerpts.of_page(await backend.changes_async(query))
