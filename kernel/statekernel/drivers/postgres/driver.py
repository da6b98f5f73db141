"""The Postgres driver. Writers to different instances never wait for each other."""

import os
import threading
import time
import weakref
from collections.abc import Collection
from contextlib import suppress

from statekernel.core.journal.records import Append
from statekernel.core.names import Address
from statekernel.drivers.base import Driver, Reader, Turn, Wanted
from statekernel.drivers.fair_lock import FairLock
from statekernel.drivers.postgres import locks, optimistic, schema
from statekernel.drivers.postgres.connection import WRITABLE, Step
from statekernel.drivers.postgres.failures import LOCK_TIMEOUT, Failure, Refused, translate
from statekernel.drivers.postgres.pool import Pool
from statekernel.drivers.postgres.reader import PostgresReader
from statekernel.drivers.postgres.schema import statements_in
from statekernel.drivers.postgres.turn import PostgresTurn
from statekernel.drivers.postgres.url import parse
from statekernel.errors import Unavailable

_POLL_SECONDS = 0.01
# It changes whenever a transaction that wrote ends, in whatever order they began.
_MARK = f"SELECT pg_current_snapshot()::text, {WRITABLE}", ()
_SYNCS = "SELECT current_setting('fsync') = 'on'", ()


class _Queues:
    """Where threads wait for an instance, so that only one of them does so on a connection."""

    def __init__(self) -> None:
        self.process = os.getpid()
        self._lock = threading.Lock()
        self._queues: weakref.WeakValueDictionary[Address, FairLock] = weakref.WeakValueDictionary()

    def of(self, address: Address) -> FairLock:
        with self._lock:
            return self._queues.get(address) or self._queues.setdefault(address, FairLock())


class PostgresDriver(Driver):
    def __init__(self, url: str) -> None:
        self._settings = settings = parse(url)
        self.location = settings.location
        self._sql = statements_in(settings.schema)
        self._pool = Pool(settings)
        self._queues = _Queues()
        self._next_eviction = 0.0
        try:
            schema.ensure(self._pool)
            self.durable = settings.says_durable or self._pool.ask(_SYNCS)[0][0]
        except BaseException as error:
            self.close()
            if isinstance(error, Failure):
                raise translate(error, self.location) from None
            raise
        self._must_sync = self.durable and not settings.says_durable
        if not self.durable:
            self.why_not_durable = (
                "the server needs `fsync = on` (it is off). If it stores every commit in another "
                "way, as Neon does, add durable=true to the URL's query"
            )

    def reader(self) -> Reader:
        return PostgresReader(self._pool, self._sql)

    def turn(self, addresses: Collection[Address], timeout: float) -> Turn | None:
        if turn := self._wait_for(dict.fromkeys(addresses, ()), timeout):
            turn.starts_over = False
        return turn

    def group_turn(self, wanted: Wanted, timeout: float) -> Turn | None:
        if timeout:
            return self._wait_for(wanted, timeout)
        return self._begin(wanted, locks.try_for(self._settings, wanted), 0)

    def try_append(self, append: Append) -> bool:
        return optimistic.try_append(self._pool, self._sql, append, must_sync=self._must_sync)

    def _wait_for(self, wanted: Wanted, timeout: float) -> PostgresTurn | None:
        if len(wanted) != 1:
            return self._begin(wanted, locks.wait_for(self._settings, wanted, timeout), timeout)
        if self._queues.process != os.getpid():
            self._queues = _Queues()
        queue, ends = self._queues.of(next(iter(wanted))), time.monotonic() + timeout
        if not queue.acquire(timeout):
            return None
        turn = None
        try:
            left = max(0.0, ends - time.monotonic())
            turn = self._begin(wanted, locks.wait_for(self._settings, wanted, left), left)
        finally:
            if turn is None:
                queue.release()
            else:
                turn.after_close = lambda: queue.release()  # This keeps the queue alive too.
        return turn

    def _begin(self, wanted: Wanted, locking: Step, timeout: float) -> PostgresTurn | None:
        turn = PostgresTurn(self._pool, self._sql)
        try:
            turn.begin(locking, wanted, timeout)
        except Failure as failure:
            if not isinstance(failure, Refused) or failure.code != LOCK_TIMEOUT:
                raise translate(failure, self.location) from None
            self._evict_stalled()
            return None
        if self._must_sync and not turn.syncs:
            turn.close()
            raise Unavailable(f"fsync has been turned off at {self.location}; turn it on again")
        return turn

    def _evict_stalled(self) -> None:
        if time.monotonic() >= self._next_eviction:
            self._next_eviction = time.monotonic() + min(1, self._settings.stall_timeout)
            with suppress(Failure):
                self._pool.ask(locks.evict_stalled(self._settings))

    def wait(self, mark: object, timeout: float) -> object:
        ends = time.monotonic() + timeout
        while True:
            time.sleep(_POLL_SECONDS)
            try:
                latest = self._pool.ask(_MARK)[0][0]
            except Failure as failure:
                raise translate(failure, self.location) from None
            if latest != mark or time.monotonic() >= ends:
                return latest

    def reclaim(self) -> None:
        """Autovacuum makes the space reusable. Giving it back would lock out every reader."""

    def close(self) -> None:
        self._pool.close()


def from_url(url: str) -> PostgresDriver:
    return PostgresDriver(url)
