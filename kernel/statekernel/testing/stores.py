"""Stores on a driver that the test chooses, however durable the definition asks to be."""

from collections.abc import Callable
from typing import TypeVar

from statekernel.backends.local_database import LocalDatabase
from statekernel.core.definition import Definition
from statekernel.core.names import address_of
from statekernel.drivers.base import Driver
from statekernel.engine.engine import Engine
from statekernel.handle import Handle
from statekernel.store import Store

S = TypeVar("S")
E = TypeVar("E")
Connect = Callable[[], Driver]
"""Each call gives a new connection to the same storage."""


def handle_on(connect: Connect, definition: Definition[S, E], instance: str) -> Handle[S, E]:
    def open_database() -> LocalDatabase:
        return LocalDatabase(lambda: Engine(connect(), "test"), any_lifetime=True)

    return Handle(definition, address_of(definition.name, instance), open_database, connect)


def open_on(
    connect: Connect, definition: Definition[S, E], *, instance: str = "default"
) -> Store[S, E]:
    """Open a store on a driver of your choice, even one that is not durable.

    Each call of `connect` must return a new connection to the same storage.
    """
    return Store(handle_on(connect, definition, instance))
