"""A derived SQLite database: opening it, and telling when it cannot be trusted.

Every page has a checksum. Whatever goes wrong with the database is `Unusable`, and the caller
then turns to the journal. A checkpoint can leave pages of several revisions in the database, which
only its log puts right. So the log is kept even when it is empty, and without it nothing is read.
"""

import os
from array import array
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from typing import Any, ClassVar
from zlib import crc32

import apsw
import msgspec

from statekernel.core.work.queue import NO_WORK, WorkQueue, parse_edits
from statekernel.paths.files import open_private_file

SUFFIXES = ("", "-wal", "-shm")
_FORMAT = 1
_BUSY_MILLISECONDS = 1000
_CHECKSUM_BYTES = 8
_LOG_BYTES = 16 << 20  # With any limit, the last connection to close empties the log.


class Unusable(BaseException):
    """Not an `Exception`, so that an author's `except` seldom stops it."""


class IndexState(msgspec.Struct, array_like=True):
    is_text: bool
    backlog: int = 0
    """About how many entries it has yet to take in. Code that lacks the index only adds to it."""
    has_unindexed: bool = False


class Collection(msgspec.Struct, array_like=True):
    """A Table or a Log. Its entries are numbered from `first` up to `end`, a Table's with gaps."""

    table: str
    is_log: bool
    size: int
    count: int = 0
    first: int = 0
    end: int = 0
    indexes: dict[str, IndexState] = {}


class Contents(msgspec.Struct, array_like=True, dict=True):
    """Which revision the database holds, and in a read model all of it but its entries."""

    revision: int
    digest: bytes
    oldest: int
    version: int = 0
    fields: dict[str, bytes | Collection] = {}
    work: bytes = b""
    is_whole: bool = True

    @cached_property
    def work_queue(self) -> WorkQueue:
        return NO_WORK.edited(parse_edits(self.work, self.revision)) if self.work else NO_WORK


_parse = msgspec.msgpack.Decoder(Contents).decode


@cache
def has_checksums() -> bool:
    """By path, as importing `apsw.sqlite_extra` would take a third of a hook's time."""
    default, folder = apsw.vfs_names()[0], os.path.dirname(apsw.__file__)
    with suppress(apsw.Error):
        loader = apsw.Connection("")
        loader.enable_load_extension(True)
        loader.load_extension(os.path.join(folder, "sqlite_extra_binaries", "cksumvfs"))
        loader.close()
        apsw.set_default_vfs(default)
    return "cksmvfs" in apsw.vfs_names()


def remove(path: str) -> None:
    for suffix in SUFFIXES:
        with suppress(FileNotFoundError, NotADirectoryError):
            os.unlink(path + suffix)


class Database:
    """One connection, for one call at a time. With no `path` it is in memory."""

    tables: ClassVar[str]
    """The SQL that creates what a kind of database has besides its `Contents`."""

    def __init__(self, path: str | None, *, create: bool = False) -> None:
        self.path = path
        self.failed = self.is_damaged = False
        """Set by the first failure, even if an author's code catches it."""
        self._identity: list[int] = []
        self._known: tuple[int, Contents] | None = None
        self._sqlite: Any = None
        with self.failures():
            try:
                self._open(create or path is None)
            except BaseException:
                self.close()
                raise

    def _open(self, create: bool) -> None:
        if self.path is None:
            self._sqlite = apsw.Connection(":memory:")
        else:
            if create:
                remove(self.path)
                os.close(open_private_file(self.path))
            else:
                self._identity = self._files()
            self._sqlite = apsw.Connection(self.path, apsw.SQLITE_OPEN_READWRITE, "cksmvfs")
            self._sqlite.set_busy_timeout(_BUSY_MILLISECONDS)
            keep = array("i", [1])
            self._sqlite.file_control("main", apsw.SQLITE_FCNTL_PERSIST_WAL, keep.buffer_info()[0])
        if create:
            self._sqlite.reserve_bytes(None, _CHECKSUM_BYTES)
            self._sqlite.execute(
                "CREATE TABLE contents (stamp INTEGER, checksum INTEGER, body BLOB);"
                f"{self.tables}; PRAGMA user_version={_FORMAT}; PRAGMA journal_mode=wal"
            ).fetchall()
        if self.path is not None:
            # Damage to the header could have turned the checksums off.
            settings = (
                "PRAGMA user_version; PRAGMA checksum_verification; PRAGMA synchronous=normal;"
                f"PRAGMA journal_size_limit={_LOG_BYTES}"
            )
            if self._sqlite.execute(settings).fetchall() != [(_FORMAT,), ("1",), (_LOG_BYTES,)]:
                raise self.damage()
            self.all("SELECT 1 FROM contents")  # This opens the log, if it was only just made.
            self._identity = self._identity or self._files()
            if not self.is_in_place():
                raise self.damage()

    def is_in_place(self) -> bool:
        """Whether its files are still the ones at its path."""
        try:
            return self.path is None or self._identity == self._files()
        except OSError:
            return False

    def has_lost_its_log(self) -> bool:
        """For one that is not in place: whether the database itself is still there."""
        try:
            return os.stat(f"{self.path}").st_ino == self._identity[0]
        except OSError:
            return False

    def _files(self) -> list[int]:
        return [os.stat(f"{self.path}{suffix}").st_ino for suffix in SUFFIXES]

    def damage(self) -> Unusable:
        self.failed = self.is_damaged = True
        return Unusable()

    def _failure(self, error: Exception) -> Unusable:
        self.failed = True
        return Unusable() if isinstance(error, apsw.BusyError) else self.damage()

    @contextmanager
    def failures(self) -> Iterator[None]:
        try:
            yield
        except (apsw.Error, OSError, UnicodeDecodeError) as error:
            raise self._failure(error) from None

    def all(self, sql: str, values: Iterable[Any] = ()) -> list[Any]:
        try:
            rows: list[Any] = self._sqlite.execute(sql, values).fetchall()
        except (apsw.Error, UnicodeDecodeError) as error:
            raise self._failure(error) from None
        return rows

    def each(self, sql: str, values: Iterable[Any] = ()) -> Iterator[Any]:
        with self.failures():
            yield from self._sqlite.execute(sql, values)

    def many(self, sql: str, rows: Iterable[Iterable[Any]]) -> None:
        with self.failures():
            self._sqlite.executemany(sql, rows)

    def begin(self, *, to_write: bool = False) -> Contents | None:
        """Start a new transaction. Gives the same object while the contents stay the same."""
        self.end()
        found = self.all(f"BEGIN{' IMMEDIATE' * to_write}; SELECT stamp FROM contents")
        if found and (to_write or self._known is None or self._known[0] != found[0][0]):
            [(checksum, body)] = self.all("SELECT checksum, body FROM contents")
            if type(body) is not bytes or crc32(body) != checksum:
                raise self.damage()
            if to_write:
                return _parse(body)  # The writer's own, to edit.
            self._known = found[0][0], _parse(body)
        return self._known[1] if found and self._known else None

    def commit(self, contents: Contents) -> None:
        body, stamp = msgspec.msgpack.encode(contents), int.from_bytes(os.urandom(7))
        save = "INSERT OR REPLACE INTO contents (rowid, stamp, checksum, body) VALUES (1, ?, ?, ?)"
        self.all(f"{save}; COMMIT", (stamp, crc32(body), body))

    def end(self) -> None:
        if self._sqlite.in_transaction:
            self.all("ROLLBACK")

    def finish_reading(self) -> None:
        self.end()

    def close(self) -> None:
        if self._sqlite is not None:
            self._sqlite.close(True)
