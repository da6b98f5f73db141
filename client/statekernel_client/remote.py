"""A `Backend` on a worker: each call becomes a route, each answer what the engine would give."""

import os
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import msgspec
from msgspec import UNSET, Raw

from statekernel.backend import Consumers, Info, Part, Upkeep
from statekernel.clock import Deadline
from statekernel.connect import Target
from statekernel.core.budgets import Budgets
from statekernel.core.changes import Page, PageQuery
from statekernel.core.cursor import Position, parse_position
from statekernel.core.definition import Definition
from statekernel.core.journal import Revision
from statekernel.core.keys import check_key
from statekernel.core.names import Address
from statekernel.core.writes import Outcome, Write
from statekernel.locations import find_root
from statekernel_client import wire
from statekernel_client.connection import PATIENCE, Connection
from statekernel_client.exchange import Exchange, Poll
from statekernel_client.payloads import RemotePayloads
from statekernel_client.transport import Attempt
from statekernel_client.upkeep import RemoteUpkeep
from statekernel_client.writing import exchange_of, path_of, posting

if TYPE_CHECKING:
    from statekernel.core.pending import Pending, Preview

_LONG_POLL = 25.0  # Short enough for the proxies that give up on a quiet request after 30 s.
_LONGEST_POINTER = 4000  # Proxies refuse a request line of about twice this.

_snapshot = msgspec.json.Decoder(wire.Snapshot).decode
_excerpt = msgspec.json.Decoder(wire.Excerpt).decode
_page = msgspec.json.Decoder(Page).decode
_info = msgspec.json.Decoder(Info).decode


class Remote:
    def __init__(
        self,
        target: Target,
        address: Address,
        definition: Definition[Any, Any] | None,
        token: str | None,
    ) -> None:
        version = definition.version if definition else None
        self.connection = Connection(target.url, token, find_root(address.state).path, version)
        self._rule = target.rule
        self._path = path_of(address)
        self.budgets = definition.budgets if definition else Budgets()
        self._last_read: Revision | None = None

    def write(self, write: Write) -> list[Outcome]:
        return self.connection.run(self._writing(write))

    async def write_async(self, write: Write) -> list[Outcome]:
        return await self.connection.run_async(self._writing(write))

    def read(self, at: Position | None) -> Revision:
        """The last revision read is kept, so an unchanged state is not sent or parsed again."""
        target, known = self._path if at is None else f"{self._path}?revision={at}", self._last_read

        def attempt() -> Attempt:
            made = self.connection.attempt("GET", target)
            if known is not None:
                made.headers = {**made.headers, "if-none-match": f'"{known.cursor}"'}
            return made

        def decode(body: bytes) -> Revision:
            return known if known is not None and not body else _snapshot(body).to_revision()

        exchange = Exchange(self.connection.url, attempt, decode, self._time())
        self._last_read = revision = self.connection.run(exchange)
        return revision

    def part(self, at: Position | None, pointer: str) -> Part | Revision:
        quoted = quote(pointer)
        if len(quoted) > _LONGEST_POINTER:
            return self.read(at)
        target = f"{self._path}?optional=true&pointer={quoted}"
        if at is not None:
            target += f"&revision={at}"
        return self.connection.get(target, _part, self._time())

    def changes(self, query: PageQuery, wait: float = 0) -> Page:
        return self.connection.run(self._paging(query, wait))

    async def changes_async(self, query: PageQuery, wait: float = 0) -> Page:
        return await self.connection.run_async(self._paging(query, wait))

    def preview(self, write: Write) -> "Preview":
        from statekernel.core.pending import Preview  # Hooks rarely need this, or those below.

        [(name, payload)] = write.events

        def attempt() -> Attempt:
            body = wire.PreviewRequest(name, Raw(payload), write.deadline.remaining())
            return posting(self.connection, f"{self._path}/preview", body, write.actor)

        decode = msgspec.json.Decoder(Preview).decode
        return self.connection.run(Exchange(self.connection.url, attempt, decode, write.deadline))

    def pending(self, limit: int) -> "Pending":
        from statekernel.core.pending import Pending

        target = f"{self._path}/work?limit={PageQuery(None, limit).limit}"
        return self.connection.get(target, msgspec.json.Decoder(Pending).decode, self._time())

    def consumers(self) -> Consumers:
        from statekernel_client.consumers import RemoteConsumers

        return RemoteConsumers(self.connection, self._path)

    def info(self) -> Info:
        info = self.connection.get(f"{self._path}/info", _info, self._time())
        return msgspec.structs.replace(info, worker=self.connection.url, rule=self._rule)

    def payloads(self) -> RemotePayloads:
        return RemotePayloads(self.connection, self._path)

    def upkeep(self) -> Upkeep:
        return RemoteUpkeep(self.connection, self._path)

    async def leave_loop(self) -> None:
        await self.connection.leave_loop()

    def close(self) -> None:
        self.connection.close()

    def key_for(self, write: Write) -> str:
        """The write's own key, or else a new one."""
        key = os.urandom(16).hex() if write.key is None else write.key
        check_key(key, self.budgets)
        return key

    def _time(self, wait: float = 0) -> Deadline:
        return self.connection.deadline(max(self.budgets.seconds, PATIENCE), wait)

    def _writing(self, write: Write) -> Exchange[list[Outcome]]:
        return exchange_of(self.connection, self._path, write, self.key_for(write))

    def _paging(self, query: PageQuery, wait: float) -> Exchange[Page]:
        """A restarting worker is tried for as long as the caller would wait for a commit."""
        target = f"{self._path}/changes?limit={query.limit}"
        if query.after is not None or not query.newest_first:
            target += f"&after={query.after or 'head'}"
        if query.before is not None:
            target += f"&before={query.before}"
        if query.newest_first:
            target += "&newest_first=true"
        waiting, patience = Deadline(wait), self._time().seconds

        def attempt() -> Attempt:
            poll = min(waiting.remaining(), _LONG_POLL)
            return self.connection.attempt(
                "GET", f"{target}&wait={poll:.3f}", None, poll + patience
            )

        kind = Poll if wait else Exchange
        return kind(self.connection.url, attempt, _page, self._time(wait))


def _part(body: bytes) -> Part:
    found = _excerpt(body)
    json = None if found.state is UNSET else found.state
    return Part(parse_position(found.cursor, "cursor"), found.version, json)
