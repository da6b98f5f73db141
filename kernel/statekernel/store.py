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
    """One instance of one state. `open` makes it, and a `with` block closes it.

    Threads may share a store, and it reconnects after `os.fork`. Any argument that takes a revision
    also takes a cursor.
    """

    def __init__(self, handle: Handle[S, E]) -> None:
        self._handle = handle

    @property
    def definition(self) -> Definition[S, E]:
        """The definition that the store was opened with."""
        return self._handle.definition

    @property
    def instance(self) -> str:
        """The instance's name."""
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
        """Run the reducer on an event, and commit the next revision. Returns once that is on disk.

        Raises `Rejected` if the reducer refuses the event, and nothing is committed.

        - `key` makes a retry safe. The same key and event return the first receipt and commit
          nothing. The same key with another event raises `IdempotencyConflict`.
        - `expected_revision` raises `RevisionConflict` unless that revision is still the head.
        - `with_state` puts the new state in the receipt.
        - `timeout` replaces the `seconds` budget for this call.
        - `stage=False` keeps the write out of the outbox. Use it when you need the reply.
        - `by` is a label for who made the commit.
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
        """Commit all of the events, or none. Each event gets its own revision and receipt."""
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
        """Commit a new revision that holds `state`, or else the initial state.

        The history stays. Pending effects and timers are dropped.
        """
        handle = self._handle
        write = handle.reset(state, key, expected_revision, timeout, by)
        return handle.receipts(handle.backend().write(write))[0]

    def read(self, *, revision: At | None = None) -> Snapshot[S]:
        """Return the state at the head, or at `revision`.

        Raises `RevisionPruned` if that revision was removed, and `RevisionUnknown` if it does not
        exist yet.
        """
        return self._handle.read(revision)

    @overload
    def part(self, *path: str | int, kind: type[T], revision: At | None = None) -> T | None: ...

    @overload
    def part(self, *path: str | int, kind: Any = Any, revision: At | None = None) -> Any: ...

    def part(self, *path: str | int, kind: Any = Any, revision: At | None = None) -> Any:
        """Return one part of the state, and decode only that: `part("tasks", "a", kind=Task)`.

        The path has the names and positions of the state's JSON. Returns `None` if nothing is
        there. Raises `InvalidInput` if the part does not fit `kind`.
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

        Pass the query's function to get a typed value, or its name to get the value's JSON form.

        An unexpected exception in the query raises `ReducerFailure`. A result that does not fit the
        declared type raises `InvalidState`.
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
        """Yield a query's answer now, and again whenever its value changes.

        A burst of commits may give only the latest answer. The loop survives a worker's restart. It
        raises if the query fails or the store is closed. In a hook, it ends when the hook's time is
        up.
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
        """Return a page of history, oldest first unless `newest_first` is set.

        The page has the commits between `after` and `before`, and neither of those two. `limit` can
        be up to 10,000. If the instance was pruned, give `after` or `newest_first`.

        `path` is a JSON pointer, such as `/tasks/a`. It selects the commits that changed something
        at, under or above that place. The first such call builds an index, which later calls reuse.
        """
        return self._handle.backend().changes(page_query(after, before, limit, newest_first, path))

    def watch(self, *, after: At | None = None, timeout: float | None = None) -> Iterator[Change]:
        """Yield each new commit once, in order. With `after`, start after that revision.

        The loop ends after `timeout` seconds without a commit. It never skips a commit: if one is
        gone, it raises `RevisionPruned` or `CursorInvalid`.
        """
        pages = self._handle.follower(after, timeout).pages(self._handle.backend)
        return (change for page in pages for change in page)

    def prepare(self, event: E | Event, *, by: str | None = None) -> Prepared[S]:
        """Return the patch, reply and work that an event would give. Nothing is committed."""
        from statekernel.prepared import Prepared

        return Prepared(self._handle, event, by)

    @property
    def work(self) -> Work[S]:
        """The calls for the instance's pending effects and timers."""
        from statekernel.work import Work

        return Work(self._handle)

    def consumer(self, name: str, *, after: At | None = None) -> Consumer:
        """Open the consumer with this name, or create it.

        A new consumer starts after `after`, or else at the oldest commit that is kept.
        """
        from statekernel.consumer import Consumer

        return Consumer(self, self._handle, name, after)

    def consumers(self) -> list[ConsumerStatus]:
        """List the instance's consumers, with how far each has read."""
        return self._handle.backend().consumers()

    def put_payload(self, source: Source) -> PayloadRef:
        """Store a value of up to 256 MiB outside the state, and return a reference to it.

        It returns once the value is on disk. The revision does not change.
        """
        from statekernel import payloads

        return payloads.put(self._handle.backend(), source)

    def load_payload(self, ref: Wanted) -> bytes:
        """Return a whole payload. `ref` is a `PayloadRef`, its JSON form, or its locator.

        Raises `NotFound` if this instance does not hold the payload, and `Corrupt` if it is
        damaged.
        """
        whole = BytesIO()  # Joining the chunks would hold them twice.
        whole.writelines(self.stream_payload(ref))
        return whole.getvalue()

    def stream_payload(self, ref: Wanted) -> Generator[bytes, None, None]:
        """Like `load_payload`, but yield the payload in chunks."""
        from statekernel import payloads

        return payloads.stream(self._handle.backend(), self._handle.address, ref)

    def delete_payload(self, ref: Wanted) -> bool:
        """Remove a payload now, even if something refers to it. Returns whether it was stored."""
        from statekernel import payloads

        return payloads.delete(self._handle.backend(), ref)

    def inline_or_put(self, value: AnyStr) -> AnyStr | PayloadRef:
        """Return the value itself if it is under 50 KiB. Otherwise store it as a payload."""
        from statekernel import payloads

        return value if payloads.is_small(value) else self.put_payload(value)

    def inline_or_load(self, held: AnyStr | Wanted, kind: type[AnyStr]) -> AnyStr:
        """Return the value that `inline_or_put` was given. `kind` is `str` or `bytes`."""
        from statekernel import payloads

        value = held if isinstance(held, (str, bytes)) else self.load_payload(held)
        return payloads.as_kind(value, kind)

    def info(self) -> Info:
        """Report where the instance is stored, its size, and any problem that needs you."""
        return self._handle.backend().info()

    def migrate(self, *, dry_run: bool = False, by: str | None = None) -> Migrated:
        """Commit a pending migration now. Otherwise the next write does so.

        A migration does not count against a write's time limit. That write's `expected_revision` is
        the head before the migration. `reset` works even if the migration fails.
        """
        report = self._handle.backend().migrate(dry_run=dry_run, by=self._handle.label(by))
        if not dry_run and report.from_version != report.to_version:
            self._handle.unpin()
        return report

    def prune(self, retention: Retention | None = None, *, dry_run: bool = False) -> Pruned:
        """Remove the history that `retention` does not keep. The default is the definition's.

        It also removes unused payloads, and deletes the state's instances that are past
        `Retention.idle`. It works in steps, so other writers go on and an interrupted call keeps
        its progress.
        """
        return self._handle.backend().prune(retention, dry_run=dry_run)

    def redact(
        self, text: str, replacement: str = "[removed]", *, dry_run: bool = False
    ) -> Redacted:
        """Replace a text, such as a secret, in the state, history and payloads of this instance.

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
        """Copy this instance into the new instance `to`, and return a store for the copy.

        The copy has the history, keys and payloads up to `revision`, or else up to the head.
        Cursors up to there are valid in both. Raises `RevisionConflict` if `to` exists with another
        head.

        In a fork from the middle of a `dispatch_all`, that call's key raises `IdempotencyConflict`.
        """
        return Store(self._handle.fork(to, revision))

    def sibling(self, instance: str) -> Store[S, E]:
        """Return a store for another instance of this state, on the same connections.

        You need not close it. It closes when this store does.
        """
        return Store(self._handle.sibling(instance))

    def delete(self) -> bool:
        """Remove the instance with its history and payloads. Returns whether it was stored."""
        deleted = self._handle.backend().delete()
        self._handle.unpin()
        return deleted

    def close(self) -> None:
        """Close the store's connections. Later calls raise `StoreClosed`."""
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
    """Open one instance of a state. An instance that is not stored yet has the initial state.

    - `instance` defaults to `workspace_id()` for a `workspace-durable` state, and to `"default"`
      for any other.
    - `url` names the storage or a worker. It defaults to `STATEKERNEL_URL`, and then to a SQLite
      file in the state root.
    - `token` is the credential for a worker.
    - `outbox=True` keeps a write on disk if the worker does not answer. The call then raises
      `Staged`, and the write is sent later.
    - `by` labels each commit whose call has no `by` of its own.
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
