"""The engine as a `Backend`: every call on one instance, for stores, the worker and the CLI."""

from __future__ import annotations

import threading
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache, partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeVar

from statekernel import clock
from statekernel.backends.base import Part, QueryAnswer
from statekernel.clock import Deadline
from statekernel.core.cursor import MARK_BYTES, Position
from statekernel.core.document import raw
from statekernel.core.document.diff import diff_documents
from statekernel.core.journal.changes import Page, PageQuery
from statekernel.core.journal.journal import Revision
from statekernel.core.keys import check_key
from statekernel.core.migrate import check_not_newer, current_document
from statekernel.core.retention import Retention
from statekernel.core.writes import Outcome, Write
from statekernel.engine import history, loop_guard
from statekernel.engine.commit import Group, Job, may_have_read_model
from statekernel.engine.instance import Instance
from statekernel.engine.notifier import Topic
from statekernel.errors import CursorInvalid, RevisionPruned
from statekernel.results import answer_at

if TYPE_CHECKING:
    import asyncio

    from statekernel.core.journal.payload_ref import PayloadRef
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
    from statekernel.core.redaction.secret import Secret
    from statekernel.core.work.pending import Pending, Preview
    from statekernel.engine.blobs.store import Upload
    from statekernel.engine.consumers import Consumers
    from statekernel.engine.group_commit import GroupCommitter
    from statekernel.engine.maintenance.calls import Maintenance

R = TypeVar("R")

_MIGRATE_SECONDS = 30
_REFRESH_EVERY = 1000  # commits


@cache
def _group_committer() -> type[GroupCommitter]:
    from statekernel.engine.group_commit import GroupCommitter  # It needs asyncio.

    return GroupCommitter


def _using_lease(write: Write) -> AbstractContextManager[None]:
    if not (held := write.action.held()):
        return nullcontext()
    from statekernel.engine import leases  # Most hooks never need it.

    return leases.using(*held)


class LocalBackend(Instance):
    """Modules that most hooks never need are imported by the calls that do."""

    loop: asyncio.AbstractEventLoop | None = None
    """If set, `write` is called on other threads, and joins this loop's group commit."""
    has_written = False

    @property
    def stopping(self) -> bool:
        """Whether the engine has ended its subscriptions."""
        return self.engine.notifier.closed

    @property
    def on_loop(self) -> bool:
        """Whether `call` makes a quick read without leaving the event loop."""
        return self.engine.on_loop

    def write(self, write: Write) -> list[Outcome]:
        if self.loop is not None:
            import asyncio

            return asyncio.run_coroutine_threadsafe(self.write_async(write), self.loop).result()
        job = self._job(write)
        if write.kind == "work":
            with _using_lease(write):
                self._take_turns(job)
        else:  # Even an idle `with` shows in the time of a dispatch.
            self._take_turns(job)
        if job.refresh_after:
            self._refresh()
        return self._finish(job) if job.sweep_after or write.with_state else job.outcomes()

    async def write_async(
        self, write: Write, departed: Callable[[], Awaitable[bool]] | None = None
    ) -> list[Outcome]:
        job, committer = self._job(write), _group_committer().of(self.engine)
        if write.kind == "work":
            with _using_lease(write):
                await committer.submit(job, departed)
        else:
            await committer.submit(job, departed)
        outcomes = job.outcomes()
        # The indexes are kept near, so that the first query after many writes need not build them.
        has_indexes = job.definition.state_codec.has_indexes and outcomes
        if job.refresh_after or (
            has_indexes and outcomes[-1].revision % _REFRESH_EVERY < len(outcomes)
        ):
            threading.Thread(target=self._refresh, daemon=True).start()  # No receipt waits for it.
        if job.sweep_after or (write.with_state and any(each.replayed for each in outcomes)):
            return await self.engine.call(self._finish, job)
        return outcomes

    def part(self, at: Position | None, pointer: str) -> Part | Revision:
        def part_of(revision: Revision) -> Part | Revision:
            if not revision.document.is_on_disk:
                return revision
            json = revision.document.find(pointer)
            place = Position(revision.number, revision.digest[:MARK_BYTES])
            return Part(place, revision.version, None if json is None else bytes(json))

        return self.use_revision(at, part_of)

    def query(self, name: str, args: bytes, at: Position | None) -> QueryAnswer:
        return self.use_revision(
            at, partial(answer_at, self.defined(), name=name, args=args), finds=True
        )

    async def query_async(self, name: str, args: bytes, at: Position | None) -> QueryAnswer:
        import asyncio

        from statekernel.backends.watching import submit

        return await asyncio.wrap_future(submit(self, name, lambda: self.query(name, args, at)))

    def answers(self, name: str, args: bytes, seconds: float) -> Generator[QueryAnswer, None, None]:
        from statekernel.backends.watching import feed_of

        return feed_of(self, self.query, name, args).answers(seconds)

    def answers_async(self, name: str, args: bytes) -> AsyncGenerator[QueryAnswer, None]:
        from statekernel.backends.watching import feed_of

        return feed_of(self, self.query, name, args).answers_async(self.subscription)

    def changes(self, query: PageQuery, wait: float = 0) -> Page:
        if not wait:
            return self._page(query)
        deadline, changed, notifier = Deadline(wait), threading.Event(), self.engine.notifier
        with notifier.subscribe(self.address, changed.set):
            while not (page := self._page(query)).changes:
                if notifier.closed or not changed.wait(deadline.remaining()) or notifier.closed:
                    break
                changed.clear()
                query = query.following(page)
        return page

    async def changes_async(self, query: PageQuery, wait: float = 0) -> Page:
        import asyncio

        page = await self.engine.call(self._page, query)
        if page.changes or not wait:
            return page
        with self.subscription() as (changed, topic), suppress(TimeoutError):
            async with asyncio.timeout(Deadline(wait).seconds):
                while not self.stopping:
                    query = query.following(page)
                    handed = history.page_of(topic.latest, query)
                    page = handed or await self.engine.call(self._page, query)
                    if page.changes:
                        break
                    await changed.wait()
                    changed.clear()
        return page

    @contextmanager
    def subscription(self) -> Iterator[tuple[asyncio.Event, Topic]]:
        """An event that is set on the running loop after each commit."""
        import asyncio

        loop, changed, thread = asyncio.get_running_loop(), asyncio.Event(), threading.get_ident()

        def wake() -> None:
            if threading.get_ident() == thread:
                changed.set()
            else:
                with suppress(RuntimeError):  # The loop has closed.
                    loop.call_soon_threadsafe(changed.set)

        with self.engine.notifier.subscribe(self.address, wake) as topic:
            yield changed, topic

    def preview(self, write: Write) -> Preview:
        from statekernel.core.work.pending import preview

        if self.address.state in self.engine.slow:
            loop_guard.leave_loop()

        def preview_at(head: Revision) -> Preview:
            definition, started = self.defined(), time.monotonic()
            try:
                return preview(definition, self.address, head, write, clock.now())
            finally:
                if head.version == definition.version:
                    self.engine.slow.note(self.address.state, time.monotonic() - started)

        return self.use_revision(None, preview_at)

    def pending(self, limit: int) -> Pending:
        from statekernel.core.work.pending import pending

        return pending(self.use_revision(None, attrgetter("work_queue")), clock.now(), limit)

    def info(self) -> Info:
        from statekernel.engine.info import info_of

        return info_of(self)

    async def call(self, read: Callable[..., R], *arguments: Any) -> R:
        return await self.engine.call(read, *arguments)

    def consumers(self) -> list[ConsumerStatus]:
        return self._consumers().all()

    def open_consumer(self, name: str, start: Position | None) -> ConsumerStatus:
        return self._consumers().open(name, start)

    def ack(self, name: str, at: Position) -> ConsumerStatus:
        return self._consumers().ack(name, at)

    def delete_consumer(self, name: str) -> bool:
        return self._consumers().delete(name)

    def upload(self, locator: str | None = None) -> Upload:
        """A payload whose pieces the caller adds as they come."""
        from statekernel.engine.blobs.store import Upload

        return Upload(self, locator)

    def put_payload(self, pieces: Iterable[bytes], locator: str | None = None) -> PayloadRef:
        return self.upload(locator).put(pieces)

    def describe_payload(self, locator: str) -> PayloadRef:
        from statekernel.engine.blobs.store import manifest_of

        return manifest_of(self, locator).ref

    def payload_chunks(self, locator: str, offset: int = 0) -> Generator[bytes, None, None]:
        from statekernel.engine.blobs.store import chunks_of

        return chunks_of(self, locator, offset)

    def delete_payload(self, locator: str) -> bool:
        from statekernel.engine.blobs.store import delete_payload

        return delete_payload(self, locator)

    def migrate(self, *, dry_run: bool, by: str | None = None) -> Migrated:
        from statekernel.core.journal.reports import Migrated

        definition, head = self.defined(), self.read(None)
        check_not_newer(definition, head.version)
        versions = head.version, definition.version
        if head.version == definition.version:
            return Migrated(*versions, head.number, [], dry_run)
        if dry_run:
            ops = diff_documents(head.document, current_document(definition, head))
            return Migrated(*versions, head.number + 1, raw.parse(raw.encode(ops)), dry_run)
        [outcome] = self.write(Write("migrate", Deadline(_MIGRATE_SECONDS), by=by))
        if outcome.skipped:  # Another process got there first.
            return Migrated(definition.version, definition.version, outcome.revision, [], dry_run)
        page = self.changes(PageQuery(Position(outcome.revision - 1), limit=1))
        return Migrated(*versions, outcome.revision, page.changes[0].patch, dry_run)

    def prune(
        self, retention: Retention | None, *, dry_run: bool, progress: Progress | None = None
    ) -> Pruned:
        return self._maintenance().prune(retention, dry_run=dry_run, progress=progress)

    def redact(
        self, secret: Secret, *, dry_run: bool, more: bool = False, progress: Progress | None = None
    ) -> Redacted:
        from statekernel.backends.redacting import redact

        return redact(self, self, secret, dry_run=dry_run, more=more, progress=progress)

    def verify(self, progress: Progress | None = None) -> Verified:
        return self._maintenance().verify(progress)

    def fork(self, to: str, at: Position | None) -> Copied:
        return self._maintenance().fork(to, at)

    def delete(self) -> bool:
        return self._maintenance().delete()

    def export(self) -> Generator[bytes, None, None]:
        return self._maintenance().export()

    def finish_writing(self) -> None:
        """Leave the read model current, so that the next process does not pay for these writes."""
        if self.has_written and self.defined().state_codec.large and self.engine.driver.durable:
            head = self.engine.heads.peek(self.address)
            if head is not None and may_have_read_model(self.defined(), head.revision):
                self._refresh()

    def use_revision(
        self, at: Position | None, use: Callable[[Revision], R], *, finds: bool = False
    ) -> R:
        """`use` must be done with the revision when it returns, and may be called again."""
        if self.definition is None or not self.definition.state_codec.large:
            return use(self.read(at))
        from statekernel.engine.large_states import use_revision

        return use_revision(self, at, use, finds=finds)

    def _refresh(self) -> None:
        from statekernel.engine.large_states import refresh

        refresh(self)

    def _consumers(self) -> Consumers:
        from statekernel.engine.consumers import Consumers

        return Consumers(self)

    def _maintenance(self) -> Maintenance:
        from statekernel.engine.maintenance.calls import Maintenance

        return Maintenance(self)

    def _take_turns(self, job: Job) -> None:
        while job.result is None:
            Group(self.engine, [job]).run(job.write.deadline.remaining())
            if job.result is None and not job.write.deadline.remaining():
                job.expire()

    def _job(self, write: Write) -> Job:
        definition = self.definition or self.defined()
        if write.key is not None:
            # Refused here, a malformed key cannot fail its whole group.
            check_key(write.key, definition.budgets)
        self.has_written = True
        return Job(definition, self.address, write)

    def _page(self, query: PageQuery) -> Page:
        with self.engine.driver.reader() as reader:
            record = history.read_head(reader, self.address) or self.head(reader).record
            if query.path is None or record.revision == record.oldest:
                return history.page(reader, self.address, record, query)
        loop_guard.leave_loop()
        found = self.engine.path_indexes.page(self.address, query, record.revision - record.oldest)
        return found or self._page(query)

    def _finish(self, job: Job) -> list[Outcome]:
        outcomes = job.outcomes()
        for outcome in outcomes if job.write.with_state else ():
            if outcome.replayed:
                with suppress(CursorInvalid, RevisionPruned):
                    outcome.state = self.read(Position(outcome.revision, outcome.mark))
        if job.sweep_after:
            from statekernel.engine.maintenance.pruning import Pruner

            pruner = Pruner(self.engine, job.definition.retention, job.definition.version)
            pruner.sweep_idle_near(self.address)
        return outcomes
