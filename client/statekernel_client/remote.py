"""A `Backend` on a worker: each call becomes a route, each answer what the engine would give."""

import os
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from hashlib import sha256
from math import inf
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote

import msgspec
from msgspec import UNSET, Raw

from statekernel.backends.base import Part, QueryAnswer
from statekernel.clock import Deadline
from statekernel.core.budgets import Budgets
from statekernel.core.cursor import Position, parse_position
from statekernel.core.definition import Definition
from statekernel.core.document import raw
from statekernel.core.journal.changes import Page, PageQuery
from statekernel.core.journal.journal import Revision
from statekernel.core.journal.payload_ref import PayloadRef, check_locator
from statekernel.core.journal.reports import (
    ConsumerStatus,
    Copied,
    Info,
    Migrated,
    Progress,
    Pruned,
    Redacted,
    Verified,
)
from statekernel.core.keys import check_key
from statekernel.core.names import Address, check_name
from statekernel.core.retention import Retention
from statekernel.core.writes import Outcome, Write
from statekernel.errors import InvalidInput, Unavailable
from statekernel.paths import discovery
from statekernel_client import wire
from statekernel_client.connection import PATIENCE, Connection
from statekernel_client.retry import Poll, RetryingRequest
from statekernel_client.transport import Attempt
from statekernel_client.writes import path_of, posting, request_for

if TYPE_CHECKING:
    from statekernel.core.redaction.secret import Secret
    from statekernel.core.work.pending import Pending, Preview
    from statekernel_client.answers import AnswerStream

R = TypeVar("R")

_END, _PROBLEM = b'{"line":"end"', b'{"line":"problem"'
_LONG_POLL = 25.0  # Short enough for the proxies that give up on a quiet request after 30 s.
_LONGEST_POINTER = 4000  # Proxies refuse a request line of about twice this.

_snapshot = msgspec.json.Decoder(wire.Snapshot).decode
_excerpt = msgspec.json.Decoder(wire.Excerpt).decode
_page = msgspec.json.Decoder(Page).decode
_answer = msgspec.json.Decoder(QueryAnswer).decode
_info = msgspec.json.Decoder(Info).decode


class RemoteBackend:
    """Maintenance is never sent twice, and reports no progress. Other calls are safe to repeat."""

    def __init__(
        self,
        connection: Connection,
        address: Address,
        definition: Definition[Any, Any] | None = None,
        rule: str = "url",
    ) -> None:
        self.connection, self._rule = connection, rule
        self._address, self._path = address, path_of(address)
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

        request = RetryingRequest(self.connection.url, attempt, decode, self._time())
        self._last_read = revision = self.connection.run(request)
        return revision

    def part(self, at: Position | None, pointer: str) -> Part | Revision:
        quoted = quote(pointer)
        if len(quoted) > _LONGEST_POINTER:
            return self.read(at)
        target = f"{self._path}?optional=true&pointer={quoted}"
        if at is not None:
            target += f"&revision={at}"
        return self.connection.get(target, _part, self._time())

    def query(self, name: str, args: bytes, at: Position | None) -> QueryAnswer:
        return self.connection.run(self._asking(name, args, at))

    async def query_async(self, name: str, args: bytes, at: Position | None) -> QueryAnswer:
        return await self.connection.run_async(self._asking(name, args, at))

    def answers(self, name: str, args: bytes, seconds: float) -> Generator[QueryAnswer, None, None]:
        return self._watching(name, args, seconds).answers()

    def answers_async(self, name: str, args: bytes) -> AsyncGenerator[QueryAnswer, None]:
        return self._watching(name, args, inf).answers_async()

    def changes(self, query: PageQuery, wait: float = 0) -> Page:
        return self.connection.run(self._paging(query, wait))

    async def changes_async(self, query: PageQuery, wait: float = 0) -> Page:
        return await self.connection.run_async(self._paging(query, wait))

    def preview(self, write: Write) -> "Preview":
        from statekernel.core.work.pending import Preview  # Hooks rarely need this, or those below.

        [(name, payload)] = write.events

        def attempt() -> Attempt:
            body = wire.PreviewRequest(name, Raw(payload), write.deadline.remaining(), write.by)
            return posting(self.connection, f"{self._path}/preview", body, write.actor)

        decode = msgspec.json.Decoder(Preview).decode
        return self.connection.run(
            RetryingRequest(self.connection.url, attempt, decode, write.deadline)
        )

    def pending(self, limit: int) -> "Pending":
        from statekernel.core.work.pending import Pending

        target = f"{self._path}/work?limit={PageQuery(None, limit).limit}"
        return self.connection.get(target, msgspec.json.Decoder(Pending).decode, self._time())

    def info(self) -> Info:
        info = self.connection.get(f"{self._path}/info", _info, self._time())
        return msgspec.structs.replace(info, worker=self.connection.url, rule=self._rule)

    async def call(self, read: Callable[..., R], *arguments: Any) -> R:
        import asyncio

        return await asyncio.to_thread(read, *arguments)

    def consumers(self) -> list[ConsumerStatus]:
        return self._repeatable("GET", "/consumers", None, wire.Consumers).consumers

    def open_consumer(self, name: str, start: Position | None) -> ConsumerStatus:
        body = wire.ConsumerRequest(None if start is None else str(start))
        return self._repeatable("PUT", _consumer(name), body, ConsumerStatus)

    def ack(self, name: str, at: Position) -> ConsumerStatus:
        body = wire.AckRequest(str(at))
        return self._repeatable("POST", f"{_consumer(name)}/ack", body, ConsumerStatus)

    def delete_consumer(self, name: str) -> bool:
        return self._once("DELETE", _consumer(name), None, wire.Deleted, changes=True).deleted

    def put_payload(self, pieces: Iterable[bytes], locator: str | None = None) -> PayloadRef:
        target = f"{self._path}/payloads" + ("" if locator is None else f"?locator={locator}")
        digest = sha256()

        def body() -> Iterator[bytes]:
            for piece in pieces:
                digest.update(piece)
                yield piece

        connection, decode = self.connection, msgspec.json.Decoder(PayloadRef).decode
        ref = connection.once("POST", target, body(), decode, changes=False, media_type=wire.BYTES)
        if ref.sha256 != digest.hexdigest():
            raise Unavailable(f"{connection.url} received other bytes than were sent; try again")
        return ref

    def describe_payload(self, locator: str) -> PayloadRef:
        return self._repeatable("GET", f"/payloads/{check_locator(locator)}/info", None, PayloadRef)

    def payload_chunks(self, locator: str, offset: int = 0) -> Generator[bytes, None, None]:
        """A download that breaks off is resumed, which also fetches the reason if there is one."""
        while True:
            start = offset
            target = f"{self._path}/payloads/{check_locator(locator)}?offset={offset}"
            try:
                with closing(self.connection.download(target, wire.BYTES)) as chunks:
                    for chunk in chunks:
                        offset += len(chunk)
                        yield chunk
                return
            except Unavailable:
                if offset == start:
                    raise

    def delete_payload(self, locator: str) -> bool:
        route = f"/payloads/{check_locator(locator)}"
        return self._once("DELETE", route, None, wire.Deleted, changes=True).deleted

    def migrate(self, *, dry_run: bool, by: str | None = None) -> Migrated:
        body = wire.MigrateRequest(bool(dry_run), by)
        return self._once("POST", "/migrate", body, Migrated, changes=not dry_run)

    def prune(
        self, retention: Retention | None, *, dry_run: bool, progress: Progress | None = None
    ) -> Pruned:
        if not isinstance(retention, Retention | None):
            raise InvalidInput("prune takes a Retention(...), or nothing")
        bounds = None if retention is None else wire.Bounds.of(retention)
        body = wire.PruneRequest(bounds, bool(dry_run))
        return self._once("POST", "/prune", body, Pruned, changes=not dry_run)

    def redact(
        self,
        secret: "Secret",
        *,
        dry_run: bool,
        more: bool = False,
        progress: Progress | None = None,
    ) -> Redacted:
        from statekernel.backends.redacting import check_name as check_instance
        from statekernel.outbox.folder import Folder
        from statekernel.outbox.redaction import StagedRedaction
        from statekernel_client.redacting import with_own_outbox

        check_instance(self._address, secret)
        body = wire.RedactRequest(secret.text, secret.replacement, dry_run, more)
        root = self.connection.root
        ask = partial(self._once, "POST", "/redact", body, Redacted, changes=not dry_run)
        worker = discovery.running_worker(root)
        if worker is not None and worker.is_at(self.connection.url):
            return ask()
        staged = StagedRedaction(Folder(root), self, self._address, None)
        return with_own_outbox(ask, staged, secret, dry_run)

    def verify(self, progress: Progress | None = None) -> Verified:
        return self._once("GET", "/verify", None, Verified, changes=False)

    def fork(self, to: str, at: Position | None) -> Copied:
        body = wire.ForkRequest(check_name(to, "instance"), None if at is None else str(at))
        return self._once("POST", "/fork", body, Copied, changes=True)

    def delete(self) -> bool:
        return self._once("DELETE", "", None, wire.Deleted, changes=True).deleted

    def export(self) -> Generator[bytes, None, None]:
        """Chunks of whole lines. Raises unless the last is the `end` line."""
        pending, ended = bytearray(), False
        with closing(self.connection.download(f"{self._path}/export")) as chunks:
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
            raise Unavailable(f"the export from {self.connection.url} was cut short; try again")

    def _once(self, method: str, route: str, body: object, answer: type[R], *, changes: bool) -> R:
        content = None if body is None else raw.encode(body)
        decode = msgspec.json.Decoder(answer).decode
        return self.connection.once(method, self._path + route, content, decode, changes=changes)

    def _repeatable(self, method: str, route: str, body: object, answer: type[R]) -> R:
        connection, content = self.connection, None if body is None else raw.encode(body)
        attempt = partial(connection.attempt, method, self._path + route, content)
        decode = msgspec.json.Decoder(answer).decode
        return connection.run(
            RetryingRequest(connection.url, attempt, decode, connection.deadline())
        )

    def key_for(self, write: Write) -> str:
        """The write's own key, or else a new one."""
        key = os.urandom(16).hex() if write.key is None else write.key
        check_key(key, self.budgets)
        return key

    def _time(self, wait: float = 0) -> Deadline:
        return self.connection.deadline(max(self.budgets.seconds, PATIENCE), wait)

    def _writing(self, write: Write) -> RetryingRequest[list[Outcome]]:
        return request_for(self.connection, self._path, write, self.key_for(write))

    def _asking(self, name: str, args: bytes, at: Position | None) -> RetryingRequest[QueryAnswer]:
        target = f"{self._path}/query/{check_name(name, 'query')}"
        body = raw.encode(wire.QueryRequest(Raw(args), None if at is None else str(at)))
        attempt = partial(self.connection.attempt, "POST", target, body)
        return RetryingRequest(self.connection.url, attempt, _answer, self._time())

    def _watching(self, name: str, args: bytes, seconds: float) -> "AnswerStream":
        from statekernel_client.answers import AnswerStream

        followed = wire.Followed(self._address.state, self._address.instance, None, name, Raw(args))
        return AnswerStream(self.connection, followed, self._time().seconds, seconds)

    def _paging(self, query: PageQuery, wait: float) -> RetryingRequest[Page]:
        """A restarting worker is tried for as long as the caller would wait for a commit."""
        target = f"{self._path}/changes?limit={query.limit}"
        if query.after is not None or not query.newest_first:
            target += f"&after={query.after or 'head'}"
        if query.before is not None:
            target += f"&before={query.before}"
        if query.newest_first:
            target += "&newest_first=true"
        if query.path is not None:
            target += f"&path={quote(query.path)}"
        waiting, patience = Deadline(wait), self._time().seconds

        def attempt() -> Attempt:
            poll = min(waiting.remaining(), _LONG_POLL)
            return self.connection.attempt(
                "GET", f"{target}&wait={poll:.3f}", None, poll + patience
            )

        kind = Poll if wait else RetryingRequest
        return kind(self.connection.url, attempt, _page, self._time(wait))


def _consumer(name: str) -> str:
    return f"/consumers/{check_name(name, 'consumer')}"


def _part(body: bytes) -> Part:
    found = _excerpt(body)
    json = None if found.state is UNSET else found.state
    return Part(parse_position(found.cursor, "cursor"), found.version, json)
