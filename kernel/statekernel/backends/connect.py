"""From a definition's lifetime and a URL to a database. A configured URL never falls back."""

import os
import re
from collections.abc import Callable
from functools import partial
from importlib import import_module
from operator import attrgetter
from typing import Any

import msgspec

from statekernel.backends.base import Database
from statekernel.backends.local_database import LocalDatabase
from statekernel.core.definition import Definition
from statekernel.drivers.base import Driver
from statekernel.engine.engine import Engine
from statekernel.errors import InvalidInput, LifetimeMismatch, Unavailable
from statekernel.paths.locations import Root, find_root, setting
from statekernel.scope import current_scope

_WORKER_SCHEMES = ("http", "https", "unix")
_REMOTE = "statekernel_client.database:RemoteDatabase"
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


def locate(
    definition: Definition[Any, Any], url: str | None, token: str | None, outbox: bool = False
) -> tuple[Callable[[], Database], object]:
    """What opens a definition's database, and a value that is equal for the same storage."""
    given: Any = definition
    if not isinstance(given, Definition):
        raise InvalidInput(f"expected what define_state returns, not {type(given).__name__}")
    if definition.lifetime == "request":
        return partial(scope_database, definition.name), current_scope()
    target = storage_target(definition, configured_target(url))
    root = find_root(definition.name).path if target.is_worker else ""
    return partial(open_database, target, root, token, outbox=outbox), target.url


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


def open_database(
    target: Target, root: str, token: str | None = None, *, outbox: bool = False
) -> Database:
    """Nothing is reached or created yet. A worker's token is looked for in `root`."""
    if target.is_worker:
        remote: Database = _load(_REMOTE)(target.url, token, root, target.rule, outbox)
        return remote
    file = None
    if target.scheme == "sqlite":
        from statekernel.drivers.sqlite.driver import path_of

        file = os.path.realpath(path_of(target.url))
    return LocalDatabase(lambda: Engine(open_driver(target), target.rule), file)


def scope_database(state: str) -> Database:
    from statekernel.drivers.memory import MemoryDriver

    scope = current_scope()
    if scope is None:
        raise LifetimeMismatch(f"open {state} inside `with sk.request_scope():`")
    with scope.lock:
        memory = scope.memory = scope.memory or MemoryDriver()
    return LocalDatabase(lambda: Engine(memory, "lifetime"))


def _load(reference: str) -> Any:
    module, _, name = reference.partition(":")
    return attrgetter(name)(import_module(module))
