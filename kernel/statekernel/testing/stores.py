"""Stores on a driver that the test chooses, however durable the definition asks to be."""

from typing import TypeVar

from statekernel.core.definition import Definition
from statekernel.core.names import address_of
from statekernel.drivers.base import Driver
from statekernel.engine.engine import Engine
from statekernel.engine.instance import Instance
from statekernel.handle import Handle
from statekernel.store import Store

S = TypeVar("S")
E = TypeVar("E")


def handle_on(driver: Driver, definition: Definition[S, E], instance: str) -> Handle[S, E]:
    address = address_of(definition.name, instance)

    def connect() -> Instance:
        return Instance(Engine(driver, "test"), address, definition)

    return Handle(definition, address, connect, driver)


def open_on(
    driver: Driver, definition: Definition[S, E], *, instance: str = "default"
) -> Store[S, E]:
    """Closing the store closes the driver."""
    return Store(handle_on(driver, definition, instance))
