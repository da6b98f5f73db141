"""The fair queue for turns. A place in it is a lease, renewed for as long as its holder lives.

A turn only spares writers wasted work. One whose lease lapses is stopped by the head comparison.
"""

import os
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

from statekernel.drivers.redis import scripts
from statekernel.drivers.redis.server import Argument, Server
from statekernel.errors import StateError

LEASE_MILLISECONDS = 2000
DRAFT_MILLISECONDS = 120_000
_BEAT_SECONDS = 0.4
_LOOK_AGAIN_SECONDS = 0.25
_DRAFTS_AT_ONCE = 500


class Ticket:
    def __init__(self) -> None:
        self.name = os.urandom(12).hex()
        self.drafts: list[tuple[str, str]] = []
        """The instance and generation of each draft that the turn has on the server."""
        self.drafts_kept_at = time.monotonic()


class Tickets:
    """Those of one process. They are held weakly, so a turn that is dropped unclosed lapses."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._held: WeakValueDictionary[str, Ticket] = WeakValueDictionary()
        self._lock = threading.Lock()
        self._renewer: threading.Thread | None = None
        self._closed = threading.Event()

    def enter(self, wanted: Sequence[Argument], timeout: float) -> tuple[Ticket, list[Any]] | None:
        """A ticket whose turn has come, and what `lua/enter.lua` found of what is `wanted`."""
        ticket, ends = Ticket(), time.monotonic() + timeout
        while True:
            reply = self._server.run(scripts.ENTER, ticket.name, LEASE_MILLISECONDS, *wanted)
            if isinstance(reply, list):
                self._hold(ticket)
                return ticket, reply
            if (left := ends - time.monotonic()) <= 0:
                self.leave(ticket)
                return None
            # A holder that dies says nothing, so the wait is cut short to look at its lease.
            self._server.await_entry(reply, b"0-1", min(left, _LOOK_AGAIN_SECONDS))

    def forget(self, ticket: Ticket) -> bool:
        """Stop renewing it. False if that was done before."""
        with self._lock:
            return self._held.pop(ticket.name, None) is not None

    def leave(self, ticket: Ticket) -> None:
        with suppress(StateError):  # What cannot be given back lapses.
            self._server.call_once(scripts.LEAVE, (ticket.name,))
            self._keep_drafts(ticket, 0)

    def close(self) -> None:
        self._closed.set()

    def _hold(self, ticket: Ticket) -> None:
        with self._lock:
            self._held[ticket.name] = ticket
            if self._renewer is None:
                renewer = threading.Thread(target=self._run, name="statekernel-lease", daemon=True)
                renewer.start()
                self._renewer = renewer

    def _run(self) -> None:
        while not self._closed.wait(_BEAT_SECONDS) and self._renew():
            pass

    def _renew(self) -> bool:
        with self._lock:
            if not (held := list(self._held.values())):
                self._renewer = None
                return False
        with suppress(StateError):
            self._server.run(scripts.RENEW, LEASE_MILLISECONDS, *(each.name for each in held))
            for ticket in held:
                if time.monotonic() - ticket.drafts_kept_at > DRAFT_MILLISECONDS / 4000:
                    self._keep_drafts(ticket, DRAFT_MILLISECONDS)
        return True

    def _keep_drafts(self, ticket: Ticket, milliseconds: int) -> None:
        for first in range(0, len(ticket.drafts), _DRAFTS_AT_ONCE):
            some = ticket.drafts[first : first + _DRAFTS_AT_ONCE]
            self._server.run(scripts.KEEP, milliseconds, *(word for pair in some for word in pair))
        ticket.drafts_kept_at = time.monotonic()
