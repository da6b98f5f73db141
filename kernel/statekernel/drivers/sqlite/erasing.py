"""When to empty the log, which holds the earlier versions of pages, and so what was removed.

SQLite zeroes the removed bytes in the newest version. A turn that removes leaves a mark on the
file lock, and the mark stays until any process has emptied the log, as a reader can prevent that.
"""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING
from weakref import WeakMethod

from statekernel.drivers.sqlite import file_lock
from statekernel.errors import StateError

if TYPE_CHECKING:
    from statekernel.drivers.sqlite.turn import SqliteTurn

# Emptying costs several syncs, which retention must not add to every write.
_INTERVAL = 1.0
# How long writers may be kept waiting for readers to finish.
URGENT_MILLISECONDS, _MILLISECONDS = 50, 5


class Eraser:
    def __init__(
        self, path: str, take_turn: "WeakMethod[Callable[..., SqliteTurn | None]]"
    ) -> None:
        """The reference is weak, so that a driver that is dropped closes its files at once."""
        self._path, self._take_turn = path, take_turn
        self._next = 0.0
        self._timer: tuple[int, threading.Timer] | None = None
        self._closed = False

    def erase(self, turn: "SqliteTurn", *, urgent: bool) -> None:
        """After a commit. Empty the log now, or else keep trying in the background."""
        if urgent or time.monotonic() >= self._next:
            self._next = time.monotonic() + _INTERVAL
            if turn.empty_log(URGENT_MILLISECONDS if urgent else _MILLISECONDS):
                return
        self._try_later()

    def _try_later(self) -> None:
        # A forked child has the record of its parent's timer, and not the thread.
        if not self._closed and (self._timer is None or self._timer[0] != os.getpid()):
            timer = threading.Timer(_INTERVAL, self._try_again)
            timer.daemon, self._timer = True, (os.getpid(), timer)
            with suppress(RuntimeError):  # With no thread to be had, a later write does it.
                timer.start()

    def _try_again(self) -> None:
        self._timer = None
        if not self._attempt(_INTERVAL):
            self._try_later()

    def _attempt(self, timeout: float) -> bool:
        """Gives False if another attempt is worth making."""
        with suppress(StateError):
            if file_lock.is_marked(self._path) and (take_turn := self._take_turn()):
                if (turn := take_turn((), timeout)) is None:
                    return False
                with turn:
                    self._next = time.monotonic() + _INTERVAL
                    return turn.empty_log(_MILLISECONDS)
        return True

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            if timer := self._timer:
                timer[1].cancel()
            self._attempt(0)
