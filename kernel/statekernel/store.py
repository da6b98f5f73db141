"""`open` and `Store`: one instance of one state, typed."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator
from io import BytesIO
from math import inf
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

from statekernel.backends import connect
from statekernel.backends.requests import At, page_query
from statekernel.core.definition import Definition
from statekernel.core.events import Event
from statekernel.core.journal.changes import Change, Page
from statekernel.core.names import address_of
from statekernel.core.retention import Retention
from statekernel.handle import Handle, Wrap
from statekernel.paths.workspace import default_instance
from statekernel.results import Answer, QueryCall, Receipt, Snapshot

if TYPE_CHECKING:  # These are imported on first use, which most hooks never reach.
    from statekernel.consumer import Consumer
    from statekernel.core.journal.payload_ref import PayloadRef
    from statekernel.core.journal.reports import (
        ConsumerStatus,
        Info,
        Migrated,
        Pruned,
        Redacted,
        Verified,
    )
    from statekernel.payloads import Source, Wanted
    from statekernel.prepared import Prepared
    from statekernel.work import Work

S = TypeVar("S")
E = TypeVar("E")
T = TypeVar("T")
P = ParamSpec("P")


class Store(Generic[S, E]):
    """Made by `open`. Threads may share it, and it reconnects after a `fork`."""

    def __init__(self, handle: Handle[S, E]) -> None:
        self._handle = handle

    @property
    def definition(self) -> Definition[S, E]:
        return self._handle.definition

    @property
    def instance(self) -> str:
        return self._handle.address.instance

    def dispatch(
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
        """Run the reducer and commit what it leaves; return once that is synced.

        The same `key` with the same event returns the first receipt. With `expected_revision`, a
        revision or a cursor, the write is refused unless that is still the head. Without `stage`,
        it never waits in an outbox: use that for an event whose reply the caller must get.
        `by` is recorded with the commit, as who made it.
        """
        handle = self._handle
        write = handle.events((event,), key, expected_revision, with_state, timeout, by)
        write.stage = stage
        return handle.receipts(handle.backend().write(write))[0]

    def dispatch_all(
        self,
        events: Iterable[E | Event],
        *,
        key: str | None = None,
        expected_revision: At | None = None,
        timeout: float | None = None,
        by: str | None = None,
    ) -> list[Receipt[S]]:
        """Commit all of the events or none, with a revision and a receipt for each."""
        handle = self._handle
        write = handle.events(events, key, expected_revision, False, timeout, by)
        return handle.receipts(handle.backend().write(write))

    def reset(
        self,
        *,
        key: str | None = None,
        state: S | None = None,
        expected_revision: At | None = None,
        timeout: float | None = None,
        by: str | None = None,
    ) -> Receipt[S]:
        """Commit a new revision that holds `state`, or else the initial state. History stays."""
        handle = self._handle
        write = handle.reset(state, key, expected_revision, timeout, by)
        return handle.receipts(handle.backend().write(write))[0]

    def read(self, *, revision: At | None = None) -> Snapshot[S]:
        """The head, or an exact revision."""
        return self._handle.read(revision)

    @overload
    def part(self, *path: str | int, kind: type[T], revision: At | None = None) -> T | None: ...

    @overload
    def part(self, *path: str | int, kind: Any = Any, revision: At | None = None) -> Any: ...

    def part(self, *path: str | int, kind: Any = Any, revision: At | None = None) -> Any:
        """One part of what `read` would give, at that part's cost: `part("tasks", "a", kind=Task)`.

        The path is of names in the state's JSON. None if nothing is there, or `null`.
        """
        return self._handle.part(path, kind, revision)

    @overload
    def query(
        self, query: Callable[Concatenate[S, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> Answer[T]: ...

    @overload
    def query(self, query: str, /, *args: Any, **kwargs: Any) -> Answer[Any]: ...

    def query(self, query: object, /, *args: Any, **kwargs: Any) -> Answer[Any]:
        """Run one of the definition's queries on the head: `query(ready, limit=5).value`.

        Given the query's name instead of its function, the value is in its JSON form.

        An unexpected exception in the query raises `ReducerFailure`, and a result that does not fit
        the declared type raises `InvalidState`.
        """
        return self._handle.query(QueryCall(self._handle.definition, query, args, kwargs))

    @overload
    def watch_query(
        self, query: Callable[Concatenate[S, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> Generator[Answer[T], None, None]: ...

    @overload
    def watch_query(
        self, query: str, /, *args: Any, **kwargs: Any
    ) -> Generator[Answer[Any], None, None]: ...

    def watch_query(
        self, query: object, /, *args: Any, **kwargs: Any
    ) -> Generator[Answer[Any], None, None]:
        """An answer at once, and another whenever the value changes. A burst may give just one.

        It goes on across a worker's restart. It ends with an error if the query fails or the store
        is closed. In a hook, it ends when the hook's time is up.
        """
        call = QueryCall(self._handle.definition, query, args, kwargs)
        return self._handle.answers(call, self._time_left())

    def _time_left(self) -> float:
        return inf

    def changes(
        self,
        *,
        after: At | None = None,
        before: At | None = None,
        limit: int = 100,
        newest_first: bool = False,
        path: str | None = None,
    ) -> Page:
        """A page of history: from revision 0 on, or with `newest_first` from the head back.

        With `path`, only the commits that changed something at, under or above that JSON pointer.

        A page holds at most 10,000 changes. The first call with `path` builds an index of the
        instance's history, which later calls reuse. If the instance was pruned, give `after` or
        `newest_first`.
        """
        return self._handle.backend().changes(page_query(after, before, limit, newest_first, path))

    def watch(self, *, after: At | None = None, timeout: float | None = None) -> Iterator[Change]:
        """Every commit after `after`, or else after the head at this call: once each, in order.

        It ends after `timeout` seconds with no commit. A gap is never passed over: it raises
        `RevisionPruned` or `CursorInvalid`.
        """
        pages = self._handle.follower(after, timeout).pages(self._handle.backend)
        return (change for page in pages for change in page)

    def prepare(self, event: E | Event, *, by: str | None = None) -> Prepared[S]:
        """The patch, reply and work that the event would give. Nothing is committed."""
        from statekernel.prepared import Prepared

        return Prepared(self._handle, event, by)

    @property
    def work(self) -> Work[S]:
        """The pending effects and timers."""
        from statekernel.work import Work

        return Work(self._handle)

    def consumer(self, name: str, *, after: At | None = None) -> Consumer:
        """Open a durable cursor. A new one starts after `after`, or else with all that is kept."""
        from statekernel.consumer import Consumer

        return Consumer(self, self._handle, name, after)

    def consumers(self) -> list[ConsumerStatus]:
        return self._handle.backend().consumers()

    def put_payload(self, source: Source) -> PayloadRef:
        """Store up to 256 MiB, and once it is synced give a reference for this instance."""
        from statekernel import payloads

        return payloads.put(self._handle.backend(), source)

    def load_payload(self, ref: Wanted) -> bytes:
        """All of a payload, verified."""
        whole = BytesIO()  # Joining the chunks would hold them twice.
        whole.writelines(self.stream_payload(ref))
        return whole.getvalue()

    def stream_payload(self, ref: Wanted) -> Generator[bytes, None, None]:
        """A payload in chunks. A damaged one raises `Corrupt` instead of being yielded."""
        from statekernel import payloads

        return payloads.stream(self._handle.backend(), self._handle.address, ref)

    def delete_payload(self, ref: Wanted) -> bool:
        """Remove a payload now, even if something refers to it. Gives whether it was stored."""
        from statekernel import payloads

        return payloads.delete(self._handle.backend(), ref)

    def inline_or_put(self, value: AnyStr) -> AnyStr | PayloadRef:
        """The value itself if it is under 50 KiB, or else a reference to it."""
        from statekernel import payloads

        return value if payloads.is_small(value) else self.put_payload(value)

    def inline_or_load(self, held: AnyStr | Wanted, kind: type[AnyStr]) -> AnyStr:
        """The `str` or the `bytes` that `inline_or_put` was given."""
        from statekernel import payloads

        value = held if isinstance(held, (str, bytes)) else self.load_payload(held)
        return payloads.as_kind(value, kind)

    def info(self) -> Info:
        """Where the instance lives, which rule chose that, and anything degraded."""
        return self._handle.backend().info()

    def migrate(self, *, dry_run: bool = False, by: str | None = None) -> Migrated:
        """Commit a pending migration now, rather than with the next write.

        A migration does not count against a write's time limit, and `expected_revision` names the
        head before it. `reset` works even if the migration fails.
        """
        report = self._handle.backend().migrate(dry_run=dry_run, by=self._handle.label(by))
        if not dry_run and report.from_version != report.to_version:
            self._handle.unpin()
        return report

    def prune(self, retention: Retention | None = None, *, dry_run: bool = False) -> Pruned:
        """Remove what the definition's retention, or this, does not keep, and unused payloads.

        It also deletes the state's idle instances. It works in steps, so other writers go on and an
        interrupted call keeps its progress.
        """
        return self._handle.backend().prune(retention, dry_run=dry_run)

    def redact(
        self, text: str, replacement: str = "[removed]", *, dry_run: bool = False
    ) -> Redacted:
        """Replace a text, such as a secret, in all that is stored of the instance.

        The text has 8 to 10,000 characters, and the replacement at most 256. Revisions, times, keys
        and consumers' places stay. Cursors change from the first changed commit on. A payload is
        changed as plain bytes, so if its format records lengths, give a replacement of equal
        length.

        It raises `InvalidInput`, and changes nothing, if the result would break the schema or make
        two keys equal. It does the same if the text is in an idempotency key, a locator, a lease or
        the name of an instance, a consumer, an effect or a timer's event.
        """
        from statekernel.core.redaction.secret import Secret

        report = self._handle.backend().redact(Secret(text, replacement), dry_run=bool(dry_run))
        if not dry_run:
            self._handle.unpin()
        return report

    def verify(self) -> Verified:
        """Check every commit, snapshot, key and payload. Raises `Corrupt` at the first fault."""
        return self._handle.backend().verify()

    def fork(self, to: str, *, revision: At | None = None) -> Store[S, E]:
        """Copy history, keys and payloads up to a revision into the new instance `to`; open it.

        Cursors up to that revision are valid in both. If `to` exists with another head, this raises
        `RevisionConflict`. In a fork from the middle of a batch, the batch's key raises
        `IdempotencyConflict`.
        """
        return Store(self._handle.fork(to, revision))

    def sibling(self, instance: str) -> Store[S, E]:
        """Another instance, on this store's connections. It needs no closing, and ends with it."""
        return Store(self._handle.sibling(instance))

    def delete(self) -> bool:
        """Remove the instance with all that it holds. Gives whether anything was stored."""
        deleted = self._handle.backend().delete()
        self._handle.unpin()
        return deleted

    def close(self) -> None:
        self._handle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Store {self._handle.address}>"


def open(
    definition: Definition[S, E],
    *,
    instance: str | None = None,
    url: str | None = None,
    token: str | None = None,
    outbox: bool = False,
    by: str | None = None,
) -> Store[S, E]:
    """Open one instance: at `url`, else at `STATEKERNEL_URL`, else in SQLite in the state root.

    A `workspace-durable` state's instance defaults to `workspace_id()`, any other's to `default`.
    With `outbox`, a write that a worker does not answer is kept on disk and raises `Staged`.
    `by` is recorded with each commit whose call gives none.
    """
    return Store(open_handle(definition, instance, url, token, outbox, by=by))


def open_handle(
    definition: Definition[S, E],
    instance: str | None,
    url: str | None,
    token: str | None,
    outbox: bool = False,
    wrap: Wrap | None = None,
    by: str | None = None,
) -> Handle[S, E]:
    open_database, storage = connect.locate(definition, url, token, outbox)
    if instance is None:
        instance = default_instance(definition.lifetime)
    address = address_of(definition.name, instance)
    return Handle(definition, address, open_database, storage, wrap, by)
