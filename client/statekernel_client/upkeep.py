"""An `Upkeep` on a worker. No call is sent twice, and none reports progress."""

from collections.abc import Generator
from contextlib import closing
from typing import TypeVar

import msgspec

from statekernel.core import raw
from statekernel.core.cursor import Position
from statekernel.core.names import check_name
from statekernel.core.reports import Copied, Migrated, Progress, Pruned, Verified
from statekernel.core.retention import Retention
from statekernel.errors import InvalidInput, Unavailable
from statekernel_client import wire
from statekernel_client.connection import Connection

R = TypeVar("R")

_END, _PROBLEM = b'{"line":"end"', b'{"line":"problem"'


class RemoteUpkeep:
    def __init__(self, connection: Connection, path: str) -> None:
        self._connection, self._path = connection, path

    def migrate(self, *, dry_run: bool) -> Migrated:
        body = wire.MigrateRequest(bool(dry_run))
        return self._call("POST", "/migrate", body, Migrated, changes=not dry_run)

    def prune(
        self, retention: Retention | None, *, dry_run: bool, progress: Progress | None = None
    ) -> Pruned:
        if not isinstance(retention, Retention | None):
            raise InvalidInput("prune takes a Retention(...), or nothing")
        bounds = None if retention is None else wire.Bounds.of(retention)
        body = wire.PruneRequest(bounds, bool(dry_run))
        return self._call("POST", "/prune", body, Pruned, changes=not dry_run)

    def verify(self, progress: Progress | None = None) -> Verified:
        return self._call("GET", "/verify", None, Verified, changes=False)

    def fork(self, to: str, at: Position | None) -> Copied:
        body = wire.ForkRequest(check_name(to, "instance"), None if at is None else str(at))
        return self._call("POST", "/fork", body, Copied, changes=True)

    def delete(self) -> bool:
        return self._call("DELETE", "", None, wire.Deleted, changes=True).deleted

    def export(self) -> Generator[bytes, None, None]:
        """Chunks of whole lines. Raises unless the last is the `end` line."""
        pending, ended = bytearray(), False
        with closing(self._connection.download(f"{self._path}/export")) as chunks:
            for chunk in chunks:
                whole, newline, rest = chunk.rpartition(b"\n")
                if newline:
                    lines = b"".join((pending, whole, newline))
                    last = lines[lines.rfind(b"\n", 0, -1) + 1 :]
                    if last.startswith(_PROBLEM):
                        raise msgspec.json.decode(last, type=wire.ProblemLine).problem.error()
                    ended = last.startswith(_END)
                    pending.clear()
                    yield lines
                pending += rest
        if pending or not ended:
            raise Unavailable(f"the export from {self._connection.url} was cut short; try again")

    def _call(self, method: str, route: str, body: object, answer: type[R], *, changes: bool) -> R:
        content = None if body is None else raw.encode(body)
        decode = msgspec.json.Decoder(answer).decode
        return self._connection.once(method, self._path + route, content, decode, changes=changes)
