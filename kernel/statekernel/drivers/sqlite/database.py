"""The database file: made whole or not at all, and opened only if it is ours and safe to use.

It is touched only through apsw and `stat`, since closing any other descriptor of it would drop
this process's locks.
"""

import os
import time
from contextlib import suppress

import apsw

from statekernel.drivers.sqlite import disk, formats, generated, moved
from statekernel.drivers.sqlite.failures import damaged_file, is_full
from statekernel.drivers.sqlite.read_only import Unlogged
from statekernel.errors import Unavailable
from statekernel.paths.files import open_private_file, rename

APPLICATION_ID = int.from_bytes(b"stkn")
BUSY_MILLISECONDS = 5000

# Before this, a checkpoint racing another process's write could lose an acknowledged commit.
_FIRST_SAFE_SQLITE = 3_051_003
_INDEX_BYTES = 64 << 10  # Room for the log's index, which even a reader needs.


def check_platform(path: str) -> None:
    if apsw.SQLITE_VERSION_NUMBER < _FIRST_SAFE_SQLITE:
        raise Unavailable(
            f"SQLite {apsw.sqlite_lib_version()} can lose commits when several processes write; "
            "install an apsw wheel, which brings its own"
        )
    if not (system := disk.file_system(path)).safe:
        raise Unavailable(
            f"{path} is on {system.kind}, where SQLite's locks and log are not safe; set "
            "STATEKERNEL_STATE_ROOT to a local disk"
        )


def identity(path: str) -> int | None:
    """The file's inode, which cannot be reused while we hold it open; None if there is no file."""
    try:
        return os.stat(path).st_ino
    except FileNotFoundError:
        return None


def create(path: str) -> None:
    """Make the database unless it exists. The caller holds the turn.

    It is built aside and moved into place, so a file at `path` that is empty is always damage.
    """
    if identity(path) is not None:
        return
    moved.check_not_moved(path)
    if identity(path + "-wal") is not None:
        raise damaged_file(
            path, "it is missing, but its log is there; to start afresh remove the log"
        )
    draft = path + "-new"
    for leftover in (draft, draft + "-journal", draft + "-wal", draft + "-shm"):
        with suppress(FileNotFoundError):
            os.unlink(leftover)
    os.close(open_private_file(draft))
    connection = apsw.Connection(draft)
    try:
        connection.pragma("auto_vacuum", "incremental")
        with connection:
            connection.pragma("application_id", APPLICATION_ID)
            connection.pragma("user_version", 1)
            for statement in generated.SCHEMA:
                connection.execute(statement)
        connection.pragma("journal_mode", "wal")
    finally:
        connection.close()
    rename(draft, path)


def check_present(path: str) -> int:
    """The database's inode, provided that the file is there and holds something."""
    try:
        status = os.stat(path)
    except FileNotFoundError:
        moved.check_not_moved(path)
        raise Unavailable(f"{path} was deleted; restore it, or restart this program") from None
    # SQLite would take an empty file for a new database, and delete the log beside it.
    if status.st_size < 512:
        raise damaged_file(path, "it has been emptied")
    return status.st_ino


def _check_log(path: str) -> None:
    """SQLite makes the log before its index and removes it after, so a lone index means a loss.

    Going on would hide the commits in the lost log, or put two logs under one index.
    """
    for _ in range(10):  # Others may be opening and closing the database between our looks.
        if identity(path + "-shm") is None or identity(path + "-wal") is not None:
            return
        time.sleep(0.001)
    raise damaged_file(
        path,
        "its log was deleted. Programs that have it open save the log's commits as they close it; "
        "if there are none, remove the -shm file to accept the loss",
    )


def connect(path: str) -> apsw.Connection:
    """The connection can only read if the folder cannot be written."""
    _check_log(path)
    attempts_left = 100
    while True:
        attempts_left -= 1
        try:
            return _prepared(apsw.Connection(path, flags=apsw.SQLITE_OPEN_READWRITE), path)
        except (apsw.CantOpenError, apsw.ReadOnlyError):
            if attempts_left <= 0:
                raise
        except apsw.Error as error:
            if is_full(error) and disk.release_reserve(path, _INDEX_BYTES):
                continue
            raise
        with suppress(apsw.BusyError):
            return _prepared(Unlogged(path), path)
        time.sleep(0.002)  # A writer elsewhere may be making or removing the log and its index.


def _prepared(connection: apsw.Connection, path: str) -> apsw.Connection:
    try:
        connection.set_busy_timeout(BUSY_MILLISECONDS)
        if connection.pragma("application_id") != APPLICATION_ID:
            raise damaged_file(path, "it is not a statekernel database")
        formats.check(connection.pragma("user_version"), path)
        if not isinstance(connection, Unlogged):
            connection.pragma("journal_mode", "wal")
        # What waits in the log must fit in the reserve, or a full disk could never take it.
        connection.execute(
            "PRAGMA synchronous=full; PRAGMA fullfsync=on; PRAGMA secure_delete=on;"
            "PRAGMA journal_size_limit=8388608; PRAGMA cell_size_check=on;"
            f"PRAGMA wal_autocheckpoint={min(1000, disk.reserve_pages(path) // 2)}"
        ).fetchall()
    except BaseException:
        connection.close()
        raise
    return connection
