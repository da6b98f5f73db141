"""The calls on a worker as a whole. They need none of the application's code."""

from collections.abc import Iterator
from functools import partial
from typing import BinaryIO, TypeVar

import msgspec

from statekernel.clock import Deadline
from statekernel.core.names import check_name
from statekernel.core.reports import Copied
from statekernel_client import wire
from statekernel_client.connection import PATIENCE, Connection

R = TypeVar("R")

_PAGE = 1000
_CHUNK_BYTES = 256 << 10


class _Served(msgspec.Struct):
    states: list[str]


class Directory:
    def __init__(self, url: str, token: str | None, root: str) -> None:
        """Without a token, the one in `root` is used for as long as its worker is at `url`."""
        self._connection = Connection(url, token, root)

    def states(self) -> list[str]:
        return self._get("/v1/runtime", _Served).states

    def instances(self, state: str) -> Iterator[wire.InstanceSummary]:
        """All of a state's instances by name, fetched a page at a time."""
        target = f"/v1/states/{check_name(state, 'state')}?limit={_PAGE}"
        after: str | None = ""
        while after is not None:
            page = self._get(f"{target}&after={after}", wire.Instances)
            yield from page.instances
            after = page.next

    def due(self, state: str | None = None) -> list[wire.DueInstance]:
        """The instances that have work due, of one state or of all, the longest due first."""
        query = "" if state is None else f"?state={check_name(state, 'state')}"
        return self._get(f"/v1/due{query}", wire.Due).instances

    def import_file(self, file: BinaryIO, *, instance: str | None, replace: bool) -> list[Copied]:
        """Send an export, read once from where the file stands. All of it is stored, or none."""
        target = f"/v1/import?replace={'true' if replace else 'false'}"
        if instance is not None:
            target += f"&instance={check_name(instance, 'instance')}"
        self.states()  # The file cannot be sent twice, so first wait until the worker lets us in.
        chunks = iter(partial(file.read, _CHUNK_BYTES), b"")
        decode = msgspec.json.Decoder(wire.Imported).decode
        return self._connection.once("POST", target, chunks, decode, changes=True).instances

    def close(self) -> None:
        self._connection.close()

    def _get(self, target: str, answer: type[R]) -> R:
        return self._connection.get(target, msgspec.json.Decoder(answer).decode, Deadline(PATIENCE))
