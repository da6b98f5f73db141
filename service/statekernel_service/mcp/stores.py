"""Where tools find their instances: in this process's engines, or at a worker."""

import asyncio
from collections.abc import Sequence
from contextlib import closing
from typing import Any, Protocol

import msgspec

from statekernel import Definition, Unavailable
from statekernel.backends.base import Backend, Database
from statekernel.backends.connect import Target, open_database
from statekernel.clock import Deadline
from statekernel.core.names import Address
from statekernel.paths.locations import find_root, setting
from statekernel_service.auth.backend import AuthorizedBackend
from statekernel_service.auth.policy import Caller
from statekernel_service.catalog.catalog import Catalog

_ASK_SECONDS = 2


class Stores(Protocol):
    async def open(self, caller: Caller, address: Address) -> Backend: ...

    async def fire_timers(self, address: Address) -> None:
        """Commit the timers that are due. A worker does that by itself."""
        return

    async def narrowed(self, caller: Caller) -> Caller:
        """`caller`, less whatever these stores would refuse it."""
        return caller

    def take_notice(self) -> str | None:
        """What has happened to the storage since the last call that its user must know."""
        return None

    async def close(self) -> None: ...


class Worker(Protocol):
    """A worker, which may move."""

    async def find(self) -> Target: ...

    def take_notice(self) -> str | None:
        return None


class FixedWorker(Worker):
    def __init__(self, target: Target) -> None:
        self._target = target

    async def find(self) -> Target:
        return self._target


class LocalStores(Stores):
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    async def open(self, caller: Caller, address: Address) -> Backend:
        return self._catalog.open(caller, address.state, address.instance)

    async def fire_timers(self, address: Address) -> None:
        await self._catalog.fire_timers(address)

    async def close(self) -> None:
        await self._catalog.finish_writes()
        self._catalog.close()


class RemoteStores(Stores):
    def __init__(self, definitions: Sequence[Definition[Any, Any]], worker: Worker) -> None:
        self._definitions = {definition.name: definition for definition in definitions}
        self._worker = worker
        self._databases: list[Database] = []
        self._opened: dict[tuple[Target, Address], Backend] = {}

    async def open(self, caller: Caller, address: Address) -> Backend:
        which = await self._worker.find(), address
        if which not in self._opened:
            self._databases.append(found := open_database(which[0], find_root(address.state).path))
            self._opened[which] = found.open(address, self._definitions[address.state])
        return AuthorizedBackend(self._opened[which], address, caller)

    async def narrowed(self, caller: Caller) -> Caller:
        token = setting("STATEKERNEL_TOKEN")
        if token is None:
            return caller  # The token in a state root is the owner's.
        try:
            held = await asyncio.to_thread(_holder, await self._worker.find(), token)
        except Unavailable:
            return caller  # A host may list only once, and the worker still judges each call.
        cannot_write = held.read_only or not held.may_act_as(caller.role)
        return Caller(caller.role, held.states, caller.read_only or cannot_write)

    def take_notice(self) -> str | None:
        return self._worker.take_notice()

    async def close(self) -> None:
        for database in self._databases:
            await database.leave_loop()
            database.close()


def _holder(worker: Target, token: str) -> Caller:
    from statekernel_client.connection import Connection  # Local storage needs no httpx.

    with closing(Connection(worker.url, token, root="")) as connection:
        decode = msgspec.json.Decoder(Caller).decode
        return connection.get("/v1/session", decode, Deadline(_ASK_SECONDS))
