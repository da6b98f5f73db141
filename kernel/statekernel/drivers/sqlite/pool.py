"""Connections to the file that is at the path now, none of which crosses a `fork`.

A child that inherits an open connection inherits SQLite's belief that it holds locks, and can then
lose commits through connections of its own. So a fork waits for those in use and closes them all.
"""

import os
import threading
import time
import weakref

from statekernel.drivers.sqlite import database
from statekernel.drivers.sqlite.failures import damaged_file
from statekernel.drivers.sqlite.read_only import Unlogged
from statekernel.drivers.sqlite.tail import Tail
from statekernel.errors import StoreClosed, Unavailable

_FORK_PATIENCE = 10.0
_MOST_IDLE = 4
_FINE_TICK, _COARSE_TICK = 100_000_000, 3_000_000_000  # nanoseconds


class Connection:
    __slots__ = (
        "sqlite",
        "execute",
        "tail",
        "file",
        "log",
        "read_only",
        "_path",
        "_folder",
        "_folder_seen",
    )

    def __init__(self, path: str, file: int) -> None:
        self.sqlite = database.connect(path)
        self.execute = self.sqlite.cursor().execute
        self.tail = Tail(path, self.execute)
        self.file, self.log = file, database.identity(path + "-wal")
        self.read_only = self.sqlite.readonly("main")
        self._path, self._folder = path, os.path.dirname(path)
        self._folder_seen: tuple[int, int] | None = None

    def is_in_place(self) -> bool:
        """Whether our files are still at the path: SQLite goes on committing to deleted ones.

        Looking at the log makes Linux restamp it at the next write, which slows that sync by a
        fifth. So look only if the folder has changed, as it does when any name in it does.
        """
        try:
            folder = os.stat(self._folder)
            if self._folder_seen == (seen := (folder.st_ino, folder.st_ctime_ns)):
                return True
            # A second change within one tick of a coarse file clock would leave the same stamp.
            tick = _FINE_TICK if folder.st_ctime_ns % 1_000_000 else _COARSE_TICK
            settled = time.time_ns() - folder.st_ctime_ns > tick
            if database.identity(self._path + "-wal") != self.log:
                self.retire()
            in_place = database.identity(self._path) == self.file
        except OSError:
            return False
        self._folder_seen = seen if in_place and settled else None
        return in_place

    def retire(self) -> None:
        """Have the pool close this connection when it comes back, and its idle siblings."""
        self.file = 0


class _Process:
    """What all of a process's pools share."""

    def __init__(self, *, tainted: bool) -> None:
        self.lock = threading.RLock()  # The collector may close a reader while this is held.
        self.settled = threading.Condition(self.lock)
        self.in_use = 0
        self.forks_waiting = 0
        self.tainted = tainted


_process = _Process(tainted=False)
_pools: "weakref.WeakSet[Pool]" = weakref.WeakSet()


class Pool:
    """The last connection returned is the next one taken, as its page cache is the warmest."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._idle: list[Connection] = []
        self._closed = False
        with _process.lock:
            _pools.add(self)

    def take(self, writing: bool = False) -> Connection:
        process = _process
        if process.tainted:
            raise Unavailable(
                "this process was forked in the middle of a statekernel call, so it cannot use "
                "SQLite safely; start it with spawn, or fork outside reducers"
            )
        if self._closed:
            raise StoreClosed(f"the store at {self.path} is closed")
        with process.lock:
            while process.forks_waiting:
                process.settled.wait()
            process.in_use += 1
            connection = self._idle.pop() if self._idle else None
        try:
            file = database.check_present(self.path)
            if connection is not None and connection.read_only:
                sqlite = connection.sqlite
                if writing or (isinstance(sqlite, Unlogged) and not sqlite.is_current()):
                    sqlite.close()
                    connection = None
            if connection is not None and connection.file != file:
                # SQLite would lay the old file's log over the new file.
                if connection.log == database.identity(self.path + "-wal"):
                    raise damaged_file(
                        self.path, "it was replaced, but the old -wal and -shm files are beside it"
                    )
                connection.sqlite.close()
                connection = None
            return connection or Connection(self.path, file)
        except BaseException:
            self.give(connection)
            raise

    def give(self, connection: Connection | None) -> None:
        process = _process
        with process.lock:
            if connection is not None:
                if not connection.file:
                    self._close_all_idle()
                if self._closed or not connection.file or len(self._idle) >= _MOST_IDLE:
                    connection.sqlite.close()
                else:
                    self._idle.append(connection)
            process.in_use -= 1
            if process.forks_waiting:
                process.settled.notify_all()

    def close(self) -> None:
        with _process.lock:
            self._closed = True
            self.close_idle()

    def _close_all_idle(self) -> None:
        """Only the last connection to close copies a deleted log's commits into the database."""
        for pool in _pools:
            if pool.path == self.path:
                pool.close_idle()

    def close_idle(self) -> None:
        while self._idle:
            self._idle.pop().sqlite.close()


def _before_fork() -> None:
    _process.lock.acquire()
    _process.forks_waiting += 1
    _process.settled.wait_for(lambda: not _process.in_use, _FORK_PATIENCE)
    for pool in _pools:
        pool.close_idle()


def _after_fork_in_parent() -> None:
    _process.forks_waiting -= 1
    _process.settled.notify_all()
    _process.lock.release()


def _after_fork_in_child() -> None:
    global _process
    _process = _Process(tainted=_process.tainted or _process.in_use > 0)


os.register_at_fork(
    before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child
)
