"""What one worker serves: its definitions, its state root, and an engine for each storage."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Any, Protocol

from statekernel import Definition, InvalidInput, LifetimeMismatch, UnknownState
from statekernel.backends import connect
from statekernel.backends.base import Backend
from statekernel.backends.local import LocalBackend
from statekernel.backends.local_database import check_durability
from statekernel.backends.timers import fire_due_timers
from statekernel.core.cursor import Position
from statekernel.core.journal.journal import Revision
from statekernel.core.names import Address, address_of, check_name
from statekernel.core.writes import Outcome, Write
from statekernel.engine.blobs.store import Upload
from statekernel.engine.engine import Engine
from statekernel.engine.group_commit import Departed, GroupCommitter
from statekernel.engine.notifier import Topic
from statekernel.hooks import HookHandler
from statekernel.paths.locations import Root, find_root
from statekernel.runner import EffectHandler, handlers_of
from statekernel_service.auth.backend import AuthorizedBackend, Meter
from statekernel_service.auth.policy import Caller
from statekernel_service.catalog.loading import Handler

_MOST_OPEN = 1024


def shared_root(definitions: list[Definition[Any, Any]]) -> Root:
    first, *others = definitions
    root = find_root(first.name)
    for other in others:
        if (elsewhere := find_root(other.name)) != root:
            raise InvalidInput(
                f"{first.name} lives in {root.path} and {other.name} in {elsewhere.path}, but one "
                "worker serves one root; run two, or set STATEKERNEL_STATE_ROOT"
            )
    return root


def store_target(store: str | None, option: str = "--store") -> connect.Target | None:
    """The option's URL, else `STATEKERNEL_URL` unless that is meant for this worker's clients."""
    is_given = store not in (None, "")
    target = connect.Target(str(store), option) if is_given else connect.configured_target(None)
    if target is not None and target.is_worker:
        if store:
            raise InvalidInput(f"{option} names storage, such as sqlite:///state.db, not a worker")
        return None
    return target


class ServedBackend(Backend, Protocol):
    """A backend, with what a route needs of one in its own process."""

    address: Address
    stopping: bool
    on_loop: bool

    def defined(self) -> Definition[Any, Any]: ...

    async def write_async(self, write: Write, departed: Departed | None = None) -> list[Outcome]:
        """`departed` says whether the caller has gone, so that a waiting write can be dropped."""

    def use_revision(self, at: Position | None, use: Callable[[Revision], Any]) -> Any:
        """`use` must be done with the revision when it returns, and may be called again."""

    def subscription(self) -> AbstractContextManager[tuple[asyncio.Event, Topic]]: ...

    def upload(self, locator: str | None) -> Upload: ...


class Catalog:
    def __init__(
        self,
        definitions: list[Definition[Any, Any]],
        store: connect.Target | None,
        handlers: Sequence[Handler] = (),
    ) -> None:
        self.handlers = {each.name: each for each in handlers if isinstance(each, HookHandler)}
        effects = [each for each in handlers if isinstance(each, EffectHandler)]
        self.effects = {each.name: handlers_of(each.name, effects) for each in definitions}
        self.definitions = {definition.name: definition for definition in definitions}
        self.engines: dict[connect.Target, Engine] = {}
        self.stalls: Callable[[str], list[str]] = lambda state: []
        """Set by the scheduler: which of a state's effects hold up others, and which wait."""
        self.meters: dict[str, Meter] = {}
        """By state. A worker's metrics fill it in."""
        self.open = lru_cache(_MOST_OPEN)(self._open_instance)
        """The way in to an instance, for whatever acts on a caller's behalf."""
        self._engine_of: dict[str, Engine] = {}
        try:
            for definition in definitions:
                if definition.lifetime != "request":
                    self._open_engine(definition, connect.storage_target(definition, store))
        except BaseException:
            self.close()
            raise

    def _open_engine(self, definition: Definition[Any, Any], target: connect.Target) -> None:
        if target not in self.engines:
            self.engines[target] = Engine(connect.open_driver(target), target.rule, owns_loop=True)
        check_durability(definition, self.engines[target].driver)
        self._engine_of[definition.name] = self.engines[target]

    @property
    def served(self) -> list[tuple[Definition[Any, Any], Engine]]:
        return [(self.definitions[name], engine) for name, engine in self._engine_of.items()]

    @property
    def subscribers(self) -> int:
        return sum(engine.notifier.subscribers for engine in self.engines.values())

    @property
    def stopping(self) -> bool:
        return any(engine.notifier.closed for engine in self.engines.values())

    def engine(self, state: str, caller: Caller) -> Engine:
        """A refusal does not tell a token with a scope which other states are served."""
        caller.check_state(state)
        if state in self._engine_of:
            return self._engine_of[state]
        if check_name(state, "state") in self.definitions:
            raise LifetimeMismatch(f"{state} lives in a request scope, which HTTP cannot reach")
        served = "" if caller.states is not None else f"; it serves {', '.join(self._engine_of)}"
        raise UnknownState(f"this worker does not serve {state}{served}")

    def _open_instance(self, caller: Caller, state: str, instance: str) -> ServedBackend:
        """It holds no state of the instance and no credential, so requests can share it."""
        engine, address = self.engine(state, caller), address_of(state, instance)
        backend = LocalBackend(engine, address, self.definitions[state])
        return AuthorizedBackend(backend, address, caller, self.meters.get(state))

    async def fire_timers(self, address: Address) -> None:
        """Those that are due, unless a worker fires them."""
        engine, definition = self._engine_of[address.state], self.definitions[address.state]
        if not engine.fires_timers:
            backend = LocalBackend(engine, address, definition)
            await asyncio.to_thread(fire_due_timers, backend, definition.budgets.seconds)

    def end_streams(self) -> None:
        for engine in self.engines.values():
            engine.notifier.close()

    async def finish_writes(self) -> None:
        for engine in self.engines.values():
            await GroupCommitter.of(engine).finish()

    def close(self) -> None:
        for engine in self.engines.values():
            engine.close()
