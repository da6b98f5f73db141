"""A named reader of an instance's history that resumes where it last acknowledged."""

from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING, Any

from statekernel.backends.requests import At, position
from statekernel.core.cursor import parse_position
from statekernel.core.journal.changes import Change, Page
from statekernel.core.journal.reports import ConsumerStatus
from statekernel.handle import Handle, off_loop

if TYPE_CHECKING:
    from statekernel.async_store import AsyncStore
    from statekernel.store import Store


class Consumer:
    """A named reader of the history that remembers its place. `Store.consumer` makes it.

    A change that is not acknowledged is delivered again, and is never pruned. An instance can have
    64 consumers.
    """

    def __init__(
        self, store: "Store[Any, Any]", handle: Handle[Any, Any], name: str, after: At | None
    ) -> None:
        self._store, self._handle = store, handle
        start = position(after, "after")
        self.status: ConsumerStatus = handle.backend().open_consumer(name, start)
        """Its position when it was opened, or after its last `ack`."""

    def changes(self, *, limit: int = 100) -> Page:
        """Return the first changes that are not acknowledged."""
        return self._store.changes(after=self._cursor(), limit=limit)

    def watch(self, *, timeout: float | None = None) -> Iterator[Change]:
        """Yield the changes that are not acknowledged, then new ones as `Store.watch` does."""
        return self._store.watch(after=self._cursor(), timeout=timeout)

    def ack(self, through: Change | Page | At) -> None:
        """Acknowledge every change up to and including this one. The revision does not change."""
        at = through.cursor if isinstance(through, Change | Page) else through
        place = parse_position(at, "what is acknowledged")
        self.status = self._handle.backend().ack(self.status.name, place)

    def delete(self) -> bool:
        """Forget the consumer, so that pruning no longer waits for it."""
        return self._handle.backend().delete_consumer(self.status.name)

    def _cursor(self) -> str:
        """A redaction leaves a consumer at its revision, under another cursor."""
        for stored in self._handle.backend().consumers():
            if (stored.name, stored.revision) == (self.status.name, self.status.revision):
                return stored.cursor
        return self.status.cursor

    def __repr__(self) -> str:
        return f"<Consumer {self.status.name} of {self._handle.address} at {self.status.revision}>"


class AsyncConsumer:
    """Made by `AsyncStore.consumer`. Each call is documented on `Consumer`."""

    def __init__(self, store: "AsyncStore[Any, Any]", consumer: Consumer) -> None:
        self._store, self._consumer = store, consumer

    @property
    def status(self) -> ConsumerStatus:
        return self._consumer.status

    async def changes(self, *, limit: int = 100) -> Page:
        return await off_loop(self._consumer.changes, limit=limit)

    async def watch(self, *, timeout: float | None = None) -> AsyncIterator[Change]:
        after = await off_loop(self._consumer._cursor)
        async for change in self._store.watch(after=after, timeout=timeout):
            yield change

    async def ack(self, through: Change | Page | At) -> None:
        await off_loop(self._consumer.ack, through)

    async def delete(self) -> bool:
        return await off_loop(self._consumer.delete)
