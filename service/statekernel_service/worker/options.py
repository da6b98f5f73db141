"""How a worker is to run. It imports nothing slow, as every command loads it."""

import re
from collections.abc import Iterable

import msgspec

from statekernel import InvalidInput
from statekernel.core.work.actions import DEFAULT_LEASE
from statekernel_service.logs import LogFormat, LogLevel

DEFAULT_PORT = 7457
DEFAULT_EFFECT_THREADS = 16
_ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*://[^/?#@*\s]+/?", re.IGNORECASE)
_HOST = re.compile(r"\*|[\w.:\[\]-]+", re.ASCII)


def check_origins(origins: Iterable[str], option: str) -> list[str]:
    advice = f"{option} takes exact origins, listed one by one, such as http://localhost:5173"
    return _matching(origins, _ORIGIN, advice)


def check_hosts(hosts: Iterable[str]) -> list[str]:
    advice = "allow_hosts is a list of exact names, such as ['example.com'], or ['*']"
    return _matching(hosts, _HOST, advice)


def _matching(given: object, pattern: re.Pattern[str], advice: str) -> list[str]:
    if isinstance(given, Iterable) and not isinstance(given, str):
        listed = list(given)
        if all(isinstance(each, str) and pattern.fullmatch(each) for each in listed):
            return listed
    raise InvalidInput(advice)


class Options(msgspec.Struct, kw_only=True):
    host: str = "127.0.0.1"
    port: int | None = None
    """None means the default port, or no TCP at all if there is a Unix socket."""
    uds: str | None = None
    store: str | None = None
    allow_hosts: list[str] = []
    """Besides loopback."""
    allow_origins: list[str] = []
    mounted: bool = False
    """Whether it is inside another program."""
    static: str | None = None
    idle_exit: float | None = None
    effect_threads: int = DEFAULT_EFFECT_THREADS
    effect_lease: float = DEFAULT_LEASE
    log_format: LogFormat = "text"
    log_level: LogLevel = "warning"
