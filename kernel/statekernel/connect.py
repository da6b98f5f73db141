"""From a definition's lifetime and a URL to a backend. A configured URL never falls back."""

import re
from collections.abc import Callable
from importlib import import_module
from operator import attrgetter
from typing import Any

import msgspec

from statekernel.backend import Backend
from statekernel.core.definition import Definition
from statekernel.core.names import Address
from statekernel.drivers.base import Driver
from statekernel.engine.engine import Engine
from statekernel.engine.instance import Instance
from statekernel.errors import InvalidInput, LifetimeMismatch, Unavailable
from statekernel.locations import Root, find_root, setting
from statekernel.scope import current_scope

_WORKER_SCHEMES = ("http", "https", "unix")
_REMOTE = "statekernel_client.remote:Remote"
_STAGING = "statekernel_client.outbox.backend:StagingRemote"
_DRIVERS = {
    "memory": "statekernel.drivers.memory:from_url",
    "postgres": "statekernel.drivers.postgres:from_url",
    "postgresql": "statekernel.drivers.postgres:from_url",
    "redis": "statekernel.drivers.redis:from_url",
    "rediss": "statekernel.drivers.redis:from_url",
    "valkey": "statekernel.drivers.redis:from_url",
    "sqlite": "statekernel.drivers.sqlite:from_url",
}


class Target(msgspec.Struct, frozen=True):
    """A URL and the rule that chose it."""

    url: str
    rule: str

    @property
    def scheme(self) -> str:
        """Empty unless it is well formed, since what stands in its place may be a password."""
        found = re.match("([A-Za-z][A-Za-z0-9+.-]*)://", self.url)
        return found[1].lower() if found else ""

    @property
    def is_worker(self) -> bool:
        return self.scheme in _WORKER_SCHEMES

    def __repr__(self) -> str:
        return f"<Target {self.scheme}://, from {self.rule}>"


def configured_target(url: str | None) -> Target | None:
    if url is not None:
        return Target(str(url), "url")
    configured = setting("STATEKERNEL_URL")
    return Target(configured, "STATEKERNEL_URL") if configured else None


def default_target(state: str) -> Target:
    return root_target(find_root(state))


def root_target(root: Root) -> Target:
    path = root.database.replace("%", "%25").replace("?", "%3F")
    return Target(f"sqlite://{path}", root.rule)


def storage_target(definition: Definition[Any, Any], configured: Target | None) -> Target:
    """Where a definition's instances live, unless that is a request scope."""
    if configured is not None and (configured.is_worker or definition.durable):
        return configured
    if configured is not None:
        _driver_reference(configured)  # A mistyped worker URL must not mean private memory.
    if definition.lifetime == "external":
        raise LifetimeMismatch(
            f"{definition.name} is external, so it needs a URL: pass url= or set STATEKERNEL_URL"
        )
    return (
        default_target(definition.name) if definition.durable else Target("memory://", "lifetime")
    )


def open_driver(target: Target) -> Driver:
    try:
        from_url: Callable[[str], Driver] = _load(_driver_reference(target))
    except (ImportError, AttributeError) as error:
        raise Unavailable(f"the driver for {target.scheme}:// cannot be loaded: {error}") from None
    return from_url(target.url)


def _driver_reference(target: Target) -> str:
    if target.scheme in _DRIVERS:
        return _DRIVERS[target.scheme]
    from importlib.metadata import entry_points

    for entry in entry_points(group="statekernel.drivers", name=target.scheme):
        return f"{entry.module}:{entry.attr}"
    # Only the scheme is shown, as the rest may hold a password.
    known = ", ".join(f"{scheme}://" for scheme in (*_WORKER_SCHEMES, *_DRIVERS))
    raise InvalidInput(
        f"no driver is installed for the scheme {target.scheme[:40]!r} of the URL from "
        f"{target.rule}; built in are {known}"
    )


def check_durability(definition: Definition[Any, Any], driver: Driver) -> None:
    if definition.durable and not driver.durable:
        cure = driver.why_not_durable or 'use other storage, or define it with lifetime="process"'
        raise LifetimeMismatch(
            f"{definition.name} is {definition.lifetime}, but {driver.location} is not durable; "
            f"{cure}"
        )


def open_backend(
    target: Target,
    definition: Definition[Any, Any] | None,
    token: str | None,
    address: Address,
    *,
    outbox: bool = False,
) -> Backend:
    if target.is_worker:
        remote: Backend = _load(_STAGING if outbox else _REMOTE)(target, address, definition, token)
        return remote
    driver = open_driver(target)
    try:
        if definition is not None:
            check_durability(definition, driver)
    except LifetimeMismatch:
        driver.close()
        raise
    return Instance(Engine(driver, target.rule), address, definition)


def open_in_scope(definition: Definition[Any, Any], address: Address) -> Backend:
    from statekernel.drivers.memory import MemoryDriver

    scope = current_scope()
    if scope is None:
        raise LifetimeMismatch(f"open {definition.name} inside `with sk.request_scope():`")
    with scope.lock:
        memory = scope.memory = scope.memory or MemoryDriver()
    return Instance(Engine(memory, "lifetime"), address, definition)


def _load(reference: str) -> Any:
    module, _, name = reference.partition(":")
    return attrgetter(name)(import_module(module))
