"""A `Database` that is a worker. It needs none of the application's code."""

from collections.abc import Iterator
from functools import partial
from typing import Any, BinaryIO, TypeVar

import msgspec

from statekernel.core.definition import Definition
from statekernel.core.journal.reports import Copied, InstanceSummary
from statekernel.core.names import Address, check_name
from statekernel.errors import Corrupt
from statekernel_client import wire
from statekernel_client.connection import Connection
from statekernel_client.remote import RemoteBackend

R = TypeVar("R")

_PAGE = 1000
_CHUNK_BYTES = 256 << 10


class _Served(msgspec.Struct):
    states: list[str]


class RemoteDatabase:
    is_worker = True

    def __init__(
        self, url: str, token: str | None, root: str, rule: str = "url", outbox: bool = False
    ) -> None:
        """Without a token, the one in `root` is used for as long as its worker is at `url`."""
        self._connection = Connection(url, token, root)
        self._rule, self._outbox = rule, outbox
        self.location = url

    def open(self, address: Address, definition: Definition[Any, Any] | None) -> RemoteBackend:
        connection = self._connection.for_version(definition.version if definition else None)
        if self._outbox:
            from statekernel_client.outbox import OutboxBackend

            return OutboxBackend(connection, address, definition, self._rule)
        return RemoteBackend(connection, address, definition, self._rule)

    def exists(self) -> bool:
        return True

    def holds(self, address: Address) -> bool:
        try:
            if self.open(address, None).info().revision > 0:
                return True
        except Corrupt:
            return True
        # A worker answers for an unused instance with revision 0, at which a fork can be stored.
        return any(
            stored == address for stored, _ in self.instances(address.state, address.instance)
        )

    def instances(
        self, state: str | None, prefix: str = ""
    ) -> Iterator[tuple[Address, InstanceSummary]]:
        for name in [state] if state else sorted(self._states()):
            target = f"/v1/states/{check_name(name, 'state')}?limit={_PAGE}"
            target += f"&prefix={prefix}" if prefix else ""
            after: str | None = ""
            while after is not None:
                page = self._get(f"{target}&after={after}", wire.Instances)
                yield from ((Address(name, each.instance), each) for each in page.instances)
                after = page.next

    def import_file(self, file: BinaryIO, instance: str | None, replace: bool) -> list[Copied]:
        target = f"/v1/import?replace={'true' if replace else 'false'}"
        if instance is not None:
            target += f"&instance={check_name(instance, 'instance')}"
        self._states()  # The file cannot be sent twice, so first wait until the worker lets us in.
        chunks = iter(partial(file.read, _CHUNK_BYTES), b"")
        decode = msgspec.json.Decoder(wire.Imported).decode
        return self._connection.once("POST", target, chunks, decode, changes=True).instances

    async def leave_loop(self) -> None:
        await self._connection.leave_loop()

    def close(self) -> None:
        self._connection.close()

    def _states(self) -> list[str]:
        return self._get("/v1/runtime", _Served).states

    def _get(self, target: str, answer: type[R]) -> R:
        return self._connection.get(target, msgspec.json.Decoder(answer).decode)
