"""Where tools find their instances: in this process's engines, or at a worker."""

import asyncio
from collections.abc import Sequence
from contextlib import closing
from typing import Any, Protocol

import msgspec

from statekernel import Definition, Unavailable
from statekernel.backend import Backend
from statekernel.clock import Deadline
from statekernel.connect import Target, open_backend
from statekernel.core.cursor import Position
from statekernel.core.journal import Revision
from statekernel.core.names import OWNER, Address
from statekernel.locations import setting
from statekernel_client.connection import Connection
from statekernel_service.callers import Caller
from statekernel_service.catalog import Catalog

_ASK_SECONDS = 2


class Stores(Protocol):
    async def backend(self, address: Address) -> Backend: ...

    async def read(self, address: Address, at: Position | None) -> Revision: ...

    async def narrowed(self, caller: Caller) -> Caller:
        """`caller`, less whatever these stores would refuse it."""
        ...

    def take_notice(self) -> str | None:
        """What has happened to the storage since the last call that its user must know."""
        ...

    async def close(self) -> None: ...


class Worker(Protocol):
    """A worker, which may move."""

    async def find(self) -> Target: ...

    def take_notice(self) -> str | None: ...


class FixedWorker:
    def __init__(self, target: Target) -> None:
        self._target = target

    async def find(self) -> Target:
        return self._target

    def take_notice(self) -> None:
        return None


class LocalStores:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    async def backend(self, address: Address) -> Backend:
        return self._catalog.instance(address.state, address.instance)

    async def read(self, address: Address, at: Position | None) -> Revision:
        instance = self._catalog.instance(address.state, address.instance)
        return await instance.engine.call(instance.read, at)

    async def narrowed(self, caller: Caller) -> Caller:
        return caller

    def take_notice(self) -> None:
        return None

    async def close(self) -> None:
        await self._catalog.finish_writes()
        self._catalog.close()


class RemoteStores:
    def __init__(self, definitions: Sequence[Definition[Any, Any]], worker: Worker) -> None:
        self._definitions = {definition.name: definition for definition in definitions}
        self._worker = worker
        self._opened: dict[tuple[Target, Address], Backend] = {}

    async def backend(self, address: Address) -> Backend:
        target = await self._worker.find()
        if (target, address) not in self._opened:
            definition = self._definitions[address.state]
            self._opened[target, address] = open_backend(target, definition, None, address)
        return self._opened[target, address]

    async def read(self, address: Address, at: Position | None) -> Revision:
        return await asyncio.to_thread((await self.backend(address)).read, at)

    async def narrowed(self, caller: Caller) -> Caller:
        token = setting("STATEKERNEL_TOKEN")
        if token is None:
            return caller  # The token in a state root is the owner's.
        try:
            held = await asyncio.to_thread(_holder, await self._worker.find(), token)
        except Unavailable:
            return caller  # A host may list only once, and the worker still judges each call.
        cannot_write = held.read_only or held.role not in (OWNER, caller.role)
        return Caller(caller.role, held.states, caller.read_only or cannot_write)

    def take_notice(self) -> str | None:
        return self._worker.take_notice()

    async def close(self) -> None:
        for backend in self._opened.values():
            await backend.leave_loop()
            backend.close()


def _holder(worker: Target, token: str) -> Caller:
    with closing(Connection(worker.url, token, root="")) as connection:
        decode = msgspec.json.Decoder(Caller).decode
        return connection.get("/v1/session", decode, Deadline(_ASK_SECONDS))
