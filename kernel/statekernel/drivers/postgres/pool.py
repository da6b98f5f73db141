"""As many connections as there are calls under way.

One that has dropped, or whose server has become read-only, is replaced unseen.
"""

import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from statekernel.drivers.postgres.connection import Connection, Step, connect
from statekernel.drivers.postgres.failures import Lost, Silent
from statekernel.drivers.postgres.url import Settings
from statekernel.drivers.sql import Row
from statekernel.errors import StoreClosed

_IDLE_SECONDS = 10.0


class Pool:
    """It takes no lock, so neither a fork nor the collector can find one held."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._idle: deque[Connection] = deque()
        self._closed = False

    def begin(
        self, steps: Sequence[Step], patience: float | None = None
    ) -> tuple[Connection, list[list[Row]]]:
        """Take a connection and make its first trip, which must be safe to repeat."""
        if self._closed:
            raise StoreClosed(f"the store at {self.settings.location} is closed")
        try:
            return self._start(self._take(), steps, patience)
        except Lost as loss:
            self._close_idle()  # Whatever ended one has probably ended them all.
            if isinstance(loss, Silent):
                raise
        return self._start(connect(self.settings), steps, patience)

    def ask(self, *steps: Step, patience: float | None = None) -> list[Row]:
        """The rows of the last step, on a connection that is given straight back."""
        connection, results = self.begin(steps, patience)
        self.give(connection)
        return results[-1]

    def take_live(self) -> Connection | None:
        """One for a trip that is not safe to repeat, unless the server is known to have gone."""
        with suppress(IndexError):
            if (connection := self._idle.pop()).is_live():
                return connection
            self.give(connection)
        return None

    def _take(self) -> Connection:
        with suppress(IndexError):
            return self._idle.pop()
        return connect(self.settings)

    def _start(
        self, connection: Connection, steps: Sequence[Step], patience: float | None
    ) -> tuple[Connection, list[list[Row]]]:
        try:
            return connection, connection.trip(steps, patience)
        except BaseException:
            self.give(connection)
            raise

    def give(self, connection: Connection) -> None:
        connection.roll_back()
        if not connection.open:
            return
        connection.idle_since = now = time.monotonic()
        self._idle.append(connection)
        with suppress(IndexError):
            if self._idle[0].idle_since < now - _IDLE_SECONDS:
                self._idle.popleft().close()
        if self._closed:
            self._close_idle()

    def _close_idle(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def close(self) -> None:
        self._closed = True
        self._close_idle()
