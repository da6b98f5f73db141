"""What is left of an instance whose keys disagree, read without its head or its index."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator

from statekernel.drivers.redis.server import Server


class Salvage:
    def __init__(self, server: Server, key: str) -> None:
        self._server, self._key = server, key
        self._names: list[bytes] = sorted(server.call("HKEYS", (key,)))

    def range(self, first: bytes, last: bytes, *, reverse: bool) -> Iterator[tuple[bytes, bytes]]:
        places = range(bisect_left(self._names, first), bisect_right(self._names, last))
        for place in reversed(places) if reverse else places:
            if value := self._server.call("HGET", (self._key, self._names[place])):
                yield self._names[place], value[8:]  # After the version that wrote it.
