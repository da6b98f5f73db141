"""The two interfaces between callers and storage. Each has a local and a remote implementation.

A `Database` is all that one URL leads to. A `Backend` is one instance in it, in bytes. Every call
raises a `StateError` when it fails, the same one locally and remotely.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, BinaryIO, Protocol, TypeVar

import msgspec

from statekernel.core.cursor import Position, parse_position
from statekernel.core.definition import Definition
from statekernel.core.journal.changes import Page, PageQuery
from statekernel.core.journal.journal import Revision
from statekernel.core.names import Address
from statekernel.core.retention import Retention
from statekernel.core.writes import Outcome, Write

if TYPE_CHECKING:
    from statekernel.core.journal.payload_ref import PayloadRef
    from statekernel.core.journal.reports import (
        ConsumerStatus,
        Copied,
        Info,
        InstanceSummary,
        Migrated,
        Progress,
        Pruned,
        Redacted,
        Verified,
    )
    from statekernel.core.redaction.secret import Secret
    from statekernel.core.work.pending import Pending, Preview

R = TypeVar("R")


class Part(msgspec.Struct, frozen=True):
    """What a pointer names in one revision, as it was committed."""

    at: Position
    version: int
    json: bytes | None


class QueryAnswer(msgspec.Struct, frozen=True, gc=False):
    """A query's result, and the revision that it saw."""

    revision: int
    cursor: str
    value: msgspec.Raw

    @property
    def at(self) -> Position:
        return parse_position(self.cursor, "cursor")


class Backend(Protocol):
    """`Store` documents the calls that it shares. Each needs a row in the worker's rights."""

    def write(self, write: Write) -> list[Outcome]:
        """Returns once the write is synced, with an outcome for each of its events."""

    async def write_async(self, write: Write) -> list[Outcome]: ...

    def preview(self, write: Write) -> Preview: ...

    def read(self, at: Position | None) -> Revision:
        """The head, or a retained revision."""

    def part(self, at: Position | None, pointer: str) -> Part | Revision:
        """At the cost of that part. A backend that has all of the revision at hand gives it all."""

    def query(self, name: str, args: bytes, at: Position | None) -> QueryAnswer:
        """`args` is a JSON object."""

    async def query_async(self, name: str, args: bytes, at: Position | None) -> QueryAnswer: ...

    def answers(self, name: str, args: bytes, seconds: float) -> Generator[QueryAnswer, None, None]:
        """One at once, and one whenever the value changes, for `seconds` or until it is closed."""

    def answers_async(self, name: str, args: bytes) -> AsyncGenerator[QueryAnswer, None]: ...

    def changes(self, query: PageQuery, wait: float = 0) -> Page:
        """A page. If it would be empty, wait up to `wait` seconds for a commit first."""

    async def changes_async(self, query: PageQuery, wait: float = 0) -> Page: ...

    def pending(self, limit: int) -> Pending: ...

    def info(self) -> Info: ...

    async def call(self, read: Callable[..., R], *arguments: Any) -> R:
        """Make one of these reads without stalling the event loop. It may be started twice."""

    def consumers(self) -> list[ConsumerStatus]: ...

    def open_consumer(self, name: str, start: Position | None) -> ConsumerStatus:
        """If it is new, it starts after `start`, or else after the oldest revision."""

    def ack(self, name: str, at: Position) -> ConsumerStatus: ...

    def delete_consumer(self, name: str) -> bool: ...

    def put_payload(self, pieces: Iterable[bytes], locator: str | None = None) -> PayloadRef:
        """Returns once all of it is synced. With `locator`, put back a payload that was removed."""

    def describe_payload(self, locator: str) -> PayloadRef: ...

    def payload_chunks(self, locator: str, offset: int = 0) -> Generator[bytes, None, None]:
        """Each has passed its own checksum. The caller checks the SHA-256 of the whole."""

    def delete_payload(self, locator: str) -> bool: ...

    def migrate(self, *, dry_run: bool, by: str | None = None) -> Migrated: ...

    def prune(
        self, retention: Retention | None, *, dry_run: bool, progress: Progress | None = None
    ) -> Pruned: ...

    def redact(
        self, secret: Secret, *, dry_run: bool, more: bool = False, progress: Progress | None = None
    ) -> Redacted:
        """If `more` instances follow, it seeks no forks, and leaves erasing to the last one."""

    def verify(self, progress: Progress | None = None) -> Verified: ...

    def fork(self, to: str, at: Position | None) -> Copied: ...

    def delete(self) -> bool: ...

    def export(self) -> Generator[bytes, None, None]:
        """The instance as JSON Lines, in chunks."""


class Database(Protocol):
    """Only `open` and `import_file` may create anything."""

    is_worker: bool

    @property
    def location(self) -> str:
        """For messages, so it holds no password."""

    def open(self, address: Address, definition: Definition[Any, Any] | None) -> Backend:
        """Good until the database is closed. Without a definition it can read what is stored."""

    def exists(self) -> bool:
        """False if opening an instance would create the database."""

    def holds(self, address: Address) -> bool:
        """Whether anything of the instance is stored, whole or damaged."""

    def instances(
        self, state: str | None, prefix: str = ""
    ) -> Iterator[tuple[Address, InstanceSummary]]:
        """One state's instances, perhaps only those with a prefix, or every state's, by name."""

    def import_file(self, file: BinaryIO, instance: str | None, replace: bool) -> list[Copied]:
        """Store all of an export, read from where the file stands, or none of it."""

    async def leave_loop(self) -> None:
        """Finish with whatever belongs to the running event loop."""

    def close(self) -> None: ...


class Rights(Protocol):
    """Whose rights hold in code that a worker runs for a caller. Elsewhere, code is the owner."""

    def authorize(self, backend: Backend, address: Address, *, is_worker: bool) -> Backend:
        """The same instance, as far as the caller may use it. Raises `Forbidden` if not at all."""

    def check_state(self, state: str, *, is_worker: bool) -> None: ...

    def check_folder(self, app: str, area: str) -> None: ...


rights_in_force: ContextVar[Rights | None] = ContextVar("statekernel.rights", default=None)
