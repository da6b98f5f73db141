"""The SQLite driver. Any number of processes may open the same file."""

import os
import threading
import time
import weakref
from collections.abc import Collection
from contextlib import suppress

import apsw

from statekernel.core.names import Address
from statekernel.drivers.base import Driver, Reader, may_upgrade
from statekernel.drivers.sqlite import database, disk, moved
from statekernel.drivers.sqlite.erasing import URGENT_MILLISECONDS, Eraser
from statekernel.drivers.sqlite.failures import FAILURES, translate
from statekernel.drivers.sqlite.file_lock import FairFileLock
from statekernel.drivers.sqlite.pool import Pool
from statekernel.drivers.sqlite.reader import SqliteReader
from statekernel.drivers.sqlite.turn import SqliteTurn
from statekernel.errors import InvalidInput, StateError, Unavailable
from statekernel.paths.files import make_private_folder

_POLL_SECONDS = 0.005
_REFILL_SECONDS = 60
# A hook gains nothing from the tail, which it would have to empty as it closes.
TURNS_BEFORE_TAIL = 16


class SqliteDriver(Driver):
    durable = True
    local = True

    def __init__(self, path: str, *, keeps_reserve: bool = False) -> None:
        self.location = path = os.path.realpath(path)
        self._pool = Pool(path)
        self._file_lock = FairFileLock(path)
        self._eraser = Eraser(path, weakref.WeakMethod(self.turn))
        self._refill_at = 0.0 if keeps_reserve else float("inf")
        # `data_version` is only comparable on one connection, so watching has a pool to itself.
        self._watch_pool = Pool(path)
        self._watching = threading.Lock()
        self._may_upgrade, self._turns = may_upgrade.get(), 0
        try:
            database.check_platform(path)
            if database.identity(path) is None:
                self._create()
            self._pool.give(self._pool.take())
        except BaseException as error:
            self.close()
            if isinstance(error, FAILURES):
                raise translate(error, path) from None
            raise

    def _create(self) -> None:
        moved.check_not_moved(self.location)  # A move holds the turn for as long as it copies.
        make_private_folder(os.path.dirname(self.location))
        ticket = object()
        if not self._file_lock.acquire(ticket, database.BUSY_MILLISECONDS / 1000):
            if database.identity(self.location) is not None:
                return
            raise Unavailable(f"another process is taking too long to create {self.location}")
        try:
            database.create(self.location)
        finally:
            self._file_lock.release(ticket)

    def reader(self) -> Reader:
        try:
            return SqliteReader(self._pool).begin_reading()
        except FAILURES as error:
            raise translate(error, self.location) from None

    def turn(self, addresses: Collection[Address], timeout: float) -> SqliteTurn | None:
        ends, ticket, turn = time.monotonic() + timeout, object(), None
        try:
            if not self._file_lock.acquire(ticket, timeout):
                return None
            turn = SqliteTurn(self._pool, self._file_lock, ticket, self._eraser)
            self._turns += 1
            turn.may_upgrade, turn.uses_tail = self._may_upgrade, self._turns > TURNS_BEFORE_TAIL
            now = time.monotonic()
            turn.begin(ends - now)
            if now >= self._refill_at:
                self._refill_at = now + _REFILL_SECONDS
                disk.fill_reserve(self.location)
            return turn
        except BaseException as error:
            if turn is not None:
                turn.close()
            self._file_lock.release(ticket)
            if isinstance(error, apsw.BusyError):
                return None
            if isinstance(error, FAILURES):
                raise translate(error, self.location) from None
            raise

    def wait(self, mark: object, timeout: float) -> object:
        ends = time.monotonic() + timeout
        while True:
            time.sleep(_POLL_SECONDS)
            latest = self._mark()
            if latest != mark or time.monotonic() >= ends:
                return latest

    def _mark(self) -> object:
        try:
            with self._watching:
                connection = self._watch_pool.take()
                try:
                    return connection, connection.execute("PRAGMA data_version").get
                finally:
                    self._watch_pool.give(connection)
        except FAILURES as error:
            raise translate(error, self.location) from None

    def upgrade(self) -> bool:
        """Bring the store to the latest format. Gives whether it had an older one."""
        if (turn := self.turn((), database.BUSY_MILLISECONDS / 1000)) is None:
            raise Unavailable(f"another process is taking too long to write to {self.location}")
        with turn:
            if upgraded := turn.upgrade():
                turn.commit()
        return upgraded

    def reclaim(self) -> None:
        while turn := self.turn((), database.BUSY_MILLISECONDS / 1000):
            with turn:
                if not turn.shrink():
                    disk.fill_reserve(self.location)
                    return

    def erase(self, timeout: float) -> bool:
        if (turn := self.turn((), timeout)) is None:
            return False
        with turn:
            rewritten = turn.rewrite()
        if not rewritten:
            self.reclaim()
        ends = time.monotonic() + timeout
        while (left := ends - time.monotonic()) > 0 and (turn := self.turn((), left)):
            with turn:
                if turn.empty_log(URGENT_MILLISECONDS):
                    return rewritten
            time.sleep(URGENT_MILLISECONDS / 1000)  # Writers go on while a reader holds the log.
        return False

    def close(self) -> None:
        if self._turns > TURNS_BEFORE_TAIL:
            self._turns = 0
            self._leave_tail_empty()
        self._eraser.close()
        with self._watching:
            self._watch_pool.close()
        self._pool.close()
        self._file_lock.close()

    def _leave_tail_empty(self) -> None:
        """Damage to the tail stops every instance. If this fails, a later writer does it."""
        with suppress(StateError, *FAILURES):
            if turn := self.turn((), 0):
                with turn:
                    if turn.empty_tail():
                        turn.commit()


def path_of(url: str) -> str:
    """`sqlite:///var/state.db` names `/var/state.db`, with any number of slashes before it."""
    path = url[len("sqlite://") :]
    if not path.startswith("/") or "?" in path or path.endswith(("/", ":memory:")):
        raise InvalidInput("a SQLite URL is sqlite:// and a file's absolute path, with no options")
    if "%" in path:
        from urllib.parse import unquote

        path = unquote(path, errors="surrogateescape")
    if "\0" in path or not _is_unicode(path):
        raise InvalidInput("a SQLite URL cannot hold NUL, and its path must be UTF-8")
    return path


def _is_unicode(path: str) -> bool:
    return path.encode(errors="replace").decode() == path


def from_url(url: str) -> SqliteDriver:
    return SqliteDriver(path_of(url), keeps_reserve=True)
