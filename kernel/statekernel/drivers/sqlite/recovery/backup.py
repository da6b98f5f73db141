"""Copying and replacing a whole database while others use it.

A live file is reached only through SQLite, so this process keeps its locks on it.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

import apsw

from statekernel.drivers.sqlite import database, disk, read_only, space
from statekernel.drivers.sqlite.erasing import URGENT_MILLISECONDS
from statekernel.drivers.sqlite.failures import translated
from statekernel.drivers.sqlite.file_lock import GATE, TURN, FairFileLock, set_mark
from statekernel.errors import Corrupt, DeadlineExceeded, InvalidInput, Unavailable
from statekernel.paths.files import open_private_file, rename, sync
from statekernel.paths.locations import remove_read_models_beside

LOGS = ("-wal", "-shm")
_DRAFTS = ("-new", "-new-journal", "-new-wal", "-new-shm")
SUFFIXES = ("", *LOGS, GATE, TURN, disk.RESERVE, *_DRAFTS)
_TURN_SECONDS = 30
_READ_BYTES = 1 << 20


@contextmanager
def write_turn(path: str) -> Iterator[None]:
    """Keeps every writer waiting. It works on a database that will not open."""
    ticket = object()
    with closing(FairFileLock(path)) as file_lock:
        if not file_lock.acquire(ticket, _TURN_SECONDS):
            raise DeadlineExceeded(f"no turn to write came in {_TURN_SECONDS} s; nothing changed")
        try:
            yield
        finally:
            file_lock.release(ticket)


def _connect(path: str) -> apsw.Connection:
    database.check_present(path)
    return database.connect(path)


def _transfer(source: apsw.Connection, target: apsw.Connection) -> None:
    # One step is one read transaction, which writers neither wait for nor restart.
    with target.backup("main", source, "main") as pages:
        pages.step(-1)


def _write_copy(source: apsw.Connection, copy: str) -> None:
    os.close(open_private_file(copy))
    with closing(apsw.Connection(copy)) as target:
        _transfer(source, target)
    read_only.check_unchanged(source)


def compact(copy: str) -> None:
    """Leave a private copy with its rows alone: unused space can hold what was removed."""
    fresh = copy + "-compact"
    with translated(copy):
        with closing(_connect(copy)) as source:
            os.close(open_private_file(fresh))
            source.execute("VACUUM INTO ?", (fresh,))
        _connect(fresh).close()  # This puts it in WAL mode, before several programs could try to.
        rename(fresh, copy, synced=False)


def copy_store(path: str, copy: str) -> None:
    """Copy the store, as of one moment and with any damage, to a new file."""
    with translated(path), closing(_connect(path)) as source:
        _write_copy(source, copy)


def copy_backup(backup: str, copy: str) -> None:
    with translated(backup):
        source = apsw.Connection(backup, flags=apsw.SQLITE_OPEN_READONLY)
        with closing(source):
            _write_copy(source, copy)


def seal(copy: str) -> None:
    """Make a copy one file that can be read from a read-only disk."""
    with translated(copy), closing(_connect(copy)) as connection:
        connection.pragma("journal_mode", "delete")


def fold_log(path: str) -> None:
    """Leave all of the store in its one file, unless a program has it open."""
    with translated(path):
        _connect(path).close()


def _raw(path: str) -> apsw.VFSFile:
    return apsw.VFSFile("", path, [apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_MAIN_DB, 0])


def copy_as_found(path: str, copy: str) -> None:
    """Copy the store; if it will not open, whatever bytes it and its log hold."""
    if database.identity(path) is not None:
        with suppress(Corrupt):
            return copy_store(path, copy)
    with translated(path), open(open_private_file(copy), "wb") as target:
        if database.identity(path) is not None:
            source = _raw(path)
            try:
                for offset in range(0, source.xFileSize(), _READ_BYTES):
                    target.write(source.xRead(_READ_BYTES, offset))
            finally:
                source.xClose()
        target.flush()
        sync(target)
    if database.identity(path + "-wal") is not None:
        # SQLite keeps no lock on the log, so this can be an ordinary read.
        with open(path + "-wal", "rb") as log, open(open_private_file(copy + "-wal"), "wb") as to:
            shutil.copyfileobj(log, to)
            to.flush()
            sync(to)
    return None


def check_not_foreign(path: str) -> None:
    """A damaged file may be replaced or removed; another program's healthy database may not."""
    if database.identity(path) is None or not os.path.getsize(path):
        return
    with (
        suppress(apsw.Error, UnicodeDecodeError),
        closing(apsw.Connection(*read_only.immutable(path))) as connection,
    ):
        tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_schema")}
        if "sk_commits" not in tables and connection.pragma("application_id") != (
            database.APPLICATION_ID
        ):
            raise InvalidInput(f"{path} is another program's database; nothing was changed")


def install(draft: str, path: str) -> None:
    """Make the store hold what `draft`, on its disk, does. The caller holds the turn.

    If the store opens, this is one commit to it. If not, the file is swapped, and open stores
    follow because its log goes too.
    """
    remove_read_models_beside(path)
    if database.identity(path) is not None:
        with (
            suppress(Corrupt),
            translated(path),
            closing(_connect(draft)) as source,
            closing(_connect(path)) as target,
        ):
            set_mark(path, True)
            _transfer(source, target)
            set_mark(path, not space.empty_log(target, URGENT_MILLISECONDS))
            return
    with translated(path):
        for suffix in reversed(LOGS):
            with suppress(FileNotFoundError):
                os.unlink(path + suffix)
        rename(draft, path)


@contextmanager
def sole_use(path: str) -> Iterator[None]:
    """Refuses if anyone has the database open, and keeps it so. Every user holds a shared lock."""
    with translated(path):
        file = _raw(path)
    try:
        with translated(path):
            try:
                file.xLock(apsw.SQLITE_LOCK_SHARED)
                file.xLock(apsw.SQLITE_LOCK_EXCLUSIVE)
            except apsw.BusyError:
                raise Unavailable(f"a program has {path} open; stop it first") from None
        yield
    finally:
        file.xClose()
