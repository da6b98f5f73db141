"""Stores on a driver that the test chooses, however durable the definition asks to be."""

from collections.abc import Callable
from typing import TypeVar

from statekernel.core.definition import Definition
from statekernel.core.names import Address, address_of
from statekernel.drivers.base import Driver
from statekernel.engine.engine import Engine
from statekernel.engine.instance import Instance
from statekernel.handle import Handle
from statekernel.store import Store

S = TypeVar("S")
E = TypeVar("E")
Connect = Callable[[], Driver]
"""Each call gives a new connection to the same storage."""


def handle_on(connect: Connect, definition: Definition[S, E], instance: str) -> Handle[S, E]:
    def open_backend(address: Address) -> Instance:
        return Instance(Engine(connect(), "test"), address, definition)

    return Handle(definition, address_of(definition.name, instance), open_backend, connect)


def open_on(
    connect: Connect, definition: Definition[S, E], *, instance: str = "default"
) -> Store[S, E]:
    return Store(handle_on(connect, definition, instance))
