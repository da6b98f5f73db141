"""A `Backend` on a worker: each call becomes a route, each answer what the engine would give."""

import os
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import msgspec
from msgspec import UNSET, Raw

from statekernel.backend import Consumers, Info, Part, Upkeep
from statekernel.clock import Deadline
from statekernel.connect import Target
from statekernel.core import raw
from statekernel.core.budgets import Budgets
from statekernel.core.changes import Page, PageQuery
from statekernel.core.cursor import Position, parse_position
from statekernel.core.definition import Definition
from statekernel.core.journal import Revision
from statekernel.core.keys import check_key
from statekernel.core.names import OWNER, Address
from statekernel.core.writes import Outcome, Write
from statekernel.locations import find_root
from statekernel_client import wire
from statekernel_client.connection import PATIENCE, Connection
from statekernel_client.exchange import Exchange, Poll
from statekernel_client.payloads import RemotePayloads
from statekernel_client.transport import Attempt
from statekernel_client.upkeep import RemoteUpkeep

if TYPE_CHECKING:
    from statekernel.core.pending import Pending, Preview

_LONG_POLL = 25.0  # Short enough for the proxies that give up on a quiet request after 30 s.
_LONGEST_POINTER = 4000  # Proxies refuse a request line of about twice this.

_receipt = msgspec.json.Decoder(wire.Receipt).decode
_receipts = msgspec.json.Decoder(wire.Receipts).decode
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
        self._connection = Connection(target.url, token, find_root(address.state).path, version)
        self._rule = target.rule
        self._path = f"/v1/states/{address}"
        self._budgets = definition.budgets if definition else Budgets()
        self._last_read: Revision | None = None

    def write(self, write: Write) -> list[Outcome]:
        return self._connection.run(self._writing(write))

    async def write_async(self, write: Write) -> list[Outcome]:
        return await self._connection.run_async(self._writing(write))

    def read(self, at: Position | None) -> Revision:
        """The last revision read is kept, so an unchanged state is not sent or parsed again."""
        target, known = self._path if at is None else f"{self._path}?revision={at}", self._last_read

        def attempt() -> Attempt:
            made = self._connection.attempt("GET", target)
            if known is not None:
                made.headers = {**made.headers, "if-none-match": f'"{known.cursor}"'}
            return made

        def decode(body: bytes) -> Revision:
            return known if known is not None and not body else _snapshot(body).to_revision()

        exchange = Exchange(self._connection.url, attempt, decode, self._time())
        self._last_read = revision = self._connection.run(exchange)
        return revision

    def part(self, at: Position | None, pointer: str) -> Part | Revision:
        quoted = quote(pointer)
        if len(quoted) > _LONGEST_POINTER:
            return self.read(at)
        target = f"{self._path}?optional=true&pointer={quoted}"
        if at is not None:
            target += f"&revision={at}"
        return self._connection.get(target, _part, self._time())

    def changes(self, query: PageQuery, wait: float = 0) -> Page:
        return self._connection.run(self._paging(query, wait))

    async def changes_async(self, query: PageQuery, wait: float = 0) -> Page:
        return await self._connection.run_async(self._paging(query, wait))

    def preview(self, write: Write) -> "Preview":
        from statekernel.core.pending import Preview  # Hooks rarely need this, or those below.

        [(name, payload)] = write.events

        def attempt() -> Attempt:
            body = wire.PreviewRequest(name, Raw(payload), write.deadline.remaining())
            return self._posting("preview", body, write.actor)

        decode = msgspec.json.Decoder(Preview).decode
        return self._connection.run(Exchange(self._connection.url, attempt, decode, write.deadline))

    def pending(self, limit: int) -> "Pending":
        from statekernel.core.pending import Pending

        target = f"{self._path}/work?limit={PageQuery(None, limit).limit}"
        return self._connection.get(target, msgspec.json.Decoder(Pending).decode, self._time())

    def consumers(self) -> Consumers:
        from statekernel_client.consumers import RemoteConsumers

        return RemoteConsumers(self._connection, self._path)

    def info(self) -> Info:
        info = self._connection.get(f"{self._path}/info", _info, self._time())
        return msgspec.structs.replace(info, worker=self._connection.url, rule=self._rule)

    def payloads(self) -> RemotePayloads:
        return RemotePayloads(self._connection, self._path)

    def upkeep(self) -> Upkeep:
        return RemoteUpkeep(self._connection, self._path)

    async def leave_loop(self) -> None:
        await self._connection.leave_loop()

    def close(self) -> None:
        self._connection.close()

    def _time(self, extra: float = 0) -> Deadline:
        return Deadline(max(self._budgets.seconds, PATIENCE) + extra)

    def _writing(self, write: Write) -> Exchange[list[Outcome]]:
        route, body = _request(write)
        if write.key is None:
            body.key = os.urandom(16).hex()
        check_key(body.key, self._budgets)
        body.expected_revision = None if write.expected is None else str(write.expected)

        def attempt() -> Attempt:
            body.timeout = write.deadline.remaining()
            sent = _with_action(body, write) if write.kind == "work" else body
            return self._posting(route, sent, write.actor)

        def decode(answer: bytes) -> list[Outcome]:
            receipts = _receipts(answer).receipts if route == "batch" else [_receipt(answer)]
            for receipt in receipts:
                # A key of our own making can only have been replayed by a retry of this call.
                receipt.replayed &= write.key is not None
            return [receipt.outcome() for receipt in receipts]

        return Exchange(self._connection.url, attempt, decode, write.deadline, body.key)

    def _posting(self, route: str, body: object, actor: str) -> Attempt:
        made = self._connection.attempt("POST", f"{self._path}/{route}", raw.encode(body))
        if actor != OWNER:
            made.headers = {**made.headers, wire.ROLE_HEADER: actor}
        return made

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
            return self._connection.attempt(
                "GET", f"{target}&wait={poll:.3f}", None, poll + patience
            )

        kind = Poll if wait else Exchange
        return kind(self._connection.url, attempt, _page, self._time(wait))


def _part(body: bytes) -> Part:
    found = _excerpt(body)
    json = None if found.state is UNSET else found.state
    return Part(parse_position(found.cursor, "cursor"), found.version, json)


def _with_action(body: wire.Request, write: Write) -> dict[str, Any]:
    key = {} if write.action.verb == "resolve" else {"key": body.key}  # Its lease is its key.
    return {**msgspec.structs.asdict(write.action), **key, "timeout": body.timeout}


def _request(write: Write) -> tuple[str, wire.Request]:
    if write.kind == "work":
        return f"work/{write.action.verb}", wire.Request(key=write.key)
    if write.kind == "reset":
        return "reset", wire.ResetRequest(key=write.key, state=Raw(write.state or b"null"))
    if len(write.events) == 1:
        [(name, payload)] = write.events
        return "dispatch", wire.DispatchRequest(name, Raw(payload), write.with_state, key=write.key)
    events = [wire.BatchEvent(name, Raw(payload)) for name, payload in write.events]
    return "batch", wire.BatchRequest(events, key=write.key)
