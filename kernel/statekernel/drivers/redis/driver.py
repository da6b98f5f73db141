"""The Redis driver. Threads share it, and the child of a fork may go on using it."""

import os
from collections.abc import Collection, Mapping

from statekernel.core.journal.records import Append
from statekernel.core.names import Address
from statekernel.drivers.base import Driver, Reader, Turn
from statekernel.drivers.redis import scripts
from statekernel.drivers.redis.reader import RedisReader
from statekernel.drivers.redis.server import Argument, Server
from statekernel.drivers.redis.tickets import Tickets
from statekernel.drivers.redis.turn import RedisTurn, Senders, try_append
from statekernel.drivers.redis.url import Url


class RedisDriver(Driver):
    def __init__(self, url: str) -> None:
        self._server = Server(Url(url))
        self.location = self._server.url.location
        self.why_not_durable = self._server.why_not_durable or ""
        self.durable = not self.why_not_durable
        self._by_process: dict[int, tuple[Tickets, Senders]] = {}

    def reader(self) -> Reader:
        return RedisReader(self._server)

    def turn(self, addresses: Collection[Address], timeout: float) -> Turn | None:
        return self._turn(dict.fromkeys(addresses, ()), len(set(addresses)), timeout)

    def group_turn(
        self, wanted: Mapping[Address, Collection[bytes]], timeout: float
    ) -> Turn | None:
        return self._turn(wanted, min(len(wanted), 1), timeout)

    def try_append(self, append: Append) -> bool:
        return self._server.is_live() and try_append(self._own()[1], append)

    def wait(self, mark: object, timeout: float) -> object:
        commits = f"{self._server.url.prefix}commits"
        if isinstance(mark, bytes) and (entry := self._server.await_entry(commits, mark, timeout)):
            return entry
        # Also after a quiet wait, as only a script finds out that the server is now a replica.
        return self._server.run(scripts.LATEST)

    def reclaim(self) -> None:
        """The server does."""

    def close(self) -> None:
        self._own()[0].close()
        self._server.close()

    def _turn(
        self, wanted: Mapping[Address, Collection[bytes]], needed: int, timeout: float
    ) -> Turn | None:
        """Wait for the first `needed` instances, and take those of the others that are free."""
        tickets, senders = self._own()
        arguments: list[Argument] = [needed]
        for address, keys in wanted.items():
            arguments += (str(address), len(keys), *keys)
        if (entered := tickets.enter(arguments, timeout)) is None:
            return None
        turn = RedisTurn(self._server, tickets, senders, entered[0])
        turn.learn(wanted, entered[1])
        return turn

    def _own(self) -> tuple[Tickets, Senders]:
        """A child must neither renew its parent's tickets nor send under its parent's names."""
        return self._by_process.get(process := os.getpid()) or self._by_process.setdefault(
            process, (Tickets(self._server), Senders(self._server))
        )


def from_url(url: str) -> RedisDriver:
    return RedisDriver(url)
