"""`open_async` and `AsyncStore`: the calls of `Store`, awaitable.

Reducers and syncs run off the loop, and writes awaited together share one sync. A write that is
cancelled before its commit begins commits nothing.
"""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterable
from contextlib import suppress
from typing import (
    TYPE_CHECKING,
    Any,
    AnyStr,
    Concatenate,
    Generic,
    ParamSpec,
    Self,
    TypeVar,
    overload,
)

from statekernel.backends.requests import At, page_query
from statekernel.core.definition import Definition
from statekernel.core.events import Event
from statekernel.core.journal.changes import Change, Page
from statekernel.core.journal.reports import (
    ConsumerStatus,
    Info,
    Migrated,
    Pruned,
    Redacted,
    Verified,
)
from statekernel.core.retention import Retention
from statekernel.core.writes import Write
from statekernel.handle import Handle, off_loop
from statekernel.results import Answer, QueryCall, Receipt, Snapshot
from statekernel.store import Store, open_handle

if TYPE_CHECKING:  # These are imported on first use, which most hooks never reach.
    from statekernel.consumer import AsyncConsumer
    from statekernel.core.journal.payload_ref import PayloadRef
    from statekernel.payloads import Source, Wanted
    from statekernel.prepared import AsyncPrepared
    from statekernel.work import AsyncWork

S = TypeVar("S")
E = TypeVar("E")
T = TypeVar("T")
P = ParamSpec("P")


class AsyncStore(Generic[S, E]):
    """A store for asyncio, made by `open_async`. It has the same calls as `Store`, awaited.

    So do the objects that `work`, `consumer` and `prepare` return. The differences are:

    - `watch`, `watch_query` and `stream_payload` are used with `async for`.
    - `sibling` is not awaited.
    - `watch` without `after` blocks the event loop while it reads the head.
    - `put_payload` reads its source on another thread.
    """

    def __init__(self, handle: Handle[S, E]) -> None:
        self._handle = handle
        self._store = Store(handle)

    @property
    def definition(self) -> Definition[S, E]:
        return self._store.definition

    @property
    def instance(self) -> str:
        return self._store.instance

    async def dispatch(
        self,
        event: E | Event,
        *,
        key: str | None = None,
        expected_revision: At | None = None,
        with_state: bool = False,
        timeout: float | None = None,
        stage: bool = True,
        by: str | None = None,
    ) -> Receipt[S]:
        write = self._handle.events((event,), key, expected_revision, with_state, timeout, by)
        write.stage = stage
        return (await self._write(write))[0]

    async def dispatch_all(
        self,
        events: Iterable[E | Event],
        *,
        key: str | None = None,
        expected_revision: At | None = None,
        timeout: float | None = None,
        by: str | None = None,
    ) -> list[Receipt[S]]:
        return await self._write(
            self._handle.events(events, key, expected_revision, False, timeout, by)
        )

    async def reset(
        self,
        *,
        key: str | None = None,
        state: S | None = None,
        expected_revision: At | None = None,
        timeout: float | None = None,
        by: str | None = None,
    ) -> Receipt[S]:
        return (await self._write(self._handle.reset(state, key, expected_revision, timeout, by)))[
            0
        ]

    async def _write(self, write: Write) -> list[Receipt[S]]:
        return self._handle.receipts(await self._handle.backend().write_async(write))

    async def read(self, *, revision: At | None = None) -> Snapshot[S]:
        return await off_loop(self._handle.read, revision)

    @overload
    async def part(
        self, *path: str | int, kind: type[T], revision: At | None = None
    ) -> T | None: ...

    @overload
    async def part(self, *path: str | int, kind: Any = Any, revision: At | None = None) -> Any: ...

    async def part(self, *path: str | int, kind: Any = Any, revision: At | None = None) -> Any:
        return await off_loop(self._handle.part, path, kind, revision)

    @overload
    async def query(
        self, query: Callable[Concatenate[S, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> Answer[T]: ...

    @overload
    async def query(self, query: str, /, *args: Any, **kwargs: Any) -> Answer[Any]: ...

    async def query(self, query: object, /, *args: Any, **kwargs: Any) -> Answer[Any]:
        return await off_loop(self._handle.query, QueryCall(self.definition, query, args, kwargs))

    @overload
    def watch_query(
        self, query: Callable[Concatenate[S, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> AsyncGenerator[Answer[T], None]: ...

    @overload
    def watch_query(
        self, query: str, /, *args: Any, **kwargs: Any
    ) -> AsyncGenerator[Answer[Any], None]: ...

    def watch_query(
        self, query: object, /, *args: Any, **kwargs: Any
    ) -> AsyncGenerator[Answer[Any], None]:
        return self._handle.answers_async(QueryCall(self.definition, query, args, kwargs))

    async def changes(
        self,
        *,
        after: At | None = None,
        before: At | None = None,
        limit: int = 100,
        newest_first: bool = False,
        path: str | None = None,
    ) -> Page:
        query = page_query(after, before, limit, newest_first, path)
        return await self._handle.backend().changes_async(query)

    def watch(
        self, *, after: At | None = None, timeout: float | None = None
    ) -> AsyncIterator[Change]:
        """Without `after`, this call blocks to read the head, so that no later commit is missed."""
        return self._handle.follower(after, timeout).changes_async(self._handle.backend)

    async def prepare(self, event: E | Event, *, by: str | None = None) -> "AsyncPrepared[S]":
        from statekernel.prepared import AsyncPrepared

        return await off_loop(AsyncPrepared, self._handle, event, by)

    @property
    def work(self) -> "AsyncWork[S]":
        from statekernel.work import AsyncWork

        return AsyncWork(self._store.work)

    async def consumer(self, name: str, *, after: At | None = None) -> "AsyncConsumer":
        from statekernel.consumer import AsyncConsumer

        return AsyncConsumer(self, await off_loop(self._store.consumer, name, after=after))

    async def consumers(self) -> list[ConsumerStatus]:
        return await off_loop(self._store.consumers)

    async def put_payload(self, source: "Source") -> "PayloadRef":
        """The source is read on a thread."""
        return await off_loop(self._store.put_payload, source)

    async def load_payload(self, ref: "Wanted") -> bytes:
        return await off_loop(self._store.load_payload, ref)

    async def stream_payload(self, ref: "Wanted") -> AsyncGenerator[bytes, None]:
        chunks = await off_loop(self._store.stream_payload, ref)
        try:
            while chunk := await off_loop(lambda: next(chunks, b"")):
                yield chunk
        finally:
            # After a cancellation it may still run on its thread, and closes when that lets go.
            with suppress(ValueError):
                chunks.close()

    async def delete_payload(self, ref: "Wanted") -> bool:
        return await off_loop(self._store.delete_payload, ref)

    async def inline_or_put(self, value: AnyStr) -> "AnyStr | PayloadRef":
        return await off_loop(lambda: self._store.inline_or_put(value))

    async def inline_or_load(self, held: "AnyStr | Wanted", kind: type[AnyStr]) -> AnyStr:
        return await off_loop(lambda: self._store.inline_or_load(held, kind))

    async def info(self) -> Info:
        return await off_loop(self._store.info)

    async def migrate(self, *, dry_run: bool = False, by: str | None = None) -> Migrated:
        return await off_loop(self._store.migrate, dry_run=dry_run, by=by)

    async def prune(self, retention: Retention | None = None, *, dry_run: bool = False) -> Pruned:
        return await off_loop(self._store.prune, retention, dry_run=dry_run)

    async def redact(
        self, text: str, replacement: str = "[removed]", *, dry_run: bool = False
    ) -> Redacted:
        return await off_loop(self._store.redact, text, replacement, dry_run=dry_run)

    async def verify(self) -> Verified:
        return await off_loop(self._store.verify)

    async def fork(self, to: str, *, revision: At | None = None) -> "AsyncStore[S, E]":
        return AsyncStore(await off_loop(self._handle.fork, to, revision))

    def sibling(self, instance: str) -> "AsyncStore[S, E]":
        return AsyncStore(self._handle.sibling(instance))

    async def delete(self) -> bool:
        return await off_loop(self._store.delete)

    async def close(self) -> None:
        await self._handle.close_async()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    def __repr__(self) -> str:
        return f"<AsyncStore {self._handle.address}>"


def open_async(
    definition: Definition[S, E],
    *,
    instance: str | None = None,
    url: str | None = None,
    token: str | None = None,
    outbox: bool = False,
    by: str | None = None,
) -> AsyncStore[S, E]:
    """Like `open`, for asyncio. Use the store with `async with`, or end with `await close()`.

    Awaiting the result is allowed, and not needed.
    """
    return AsyncStore(open_handle(definition, instance, url, token, outbox, by=by))
