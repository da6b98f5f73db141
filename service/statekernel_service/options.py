"""How a worker is to run. It imports nothing slow, as every command loads it."""

from typing import Literal

import msgspec

DEFAULT_PORT = 7457

LogFormat = Literal["text", "json"]
LogLevel = Literal["debug", "info", "warning", "error"]


class Options(msgspec.Struct, kw_only=True):
    host: str = "127.0.0.1"
    port: int | None = None
    """None means the default port, or no TCP at all if there is a Unix socket."""
    uds: str | None = None
    store: str | None = None
    allow_hosts: list[str] = []
    allow_origins: list[str] = []
    idle_exit: float | None = None
    log_format: LogFormat = "text"
    log_level: LogLevel = "warning"
