"""Sending what is staged, each lane in order. A subclass says how one write reaches its store.

A write leaves its lane when it is committed, refused for good or found damaged. Anything else
stops the lane, so that no write overtakes another.
"""

from collections.abc import Callable, Iterable
from itertools import groupby
from operator import attrgetter

import msgspec

from statekernel.backends.base import Backend
from statekernel.core.writes import TimeLimit
from statekernel.errors import NotFound, StateError, Unavailable, VersionMismatch
from statekernel.outbox.entry import Entry
from statekernel.outbox.folder import DAMAGED, Folder, Slot

UNANSWERED = frozenset({"unavailable", "deadline-exceeded", "outcome-unknown"})
# These speak of the store and not of the write, so a restart or a repair can end them.
_PASSING = UNANSWERED | {
    "unauthorized",
    "unknown-state",
    "version-mismatch",
    "lifetime-mismatch",
    "migration-missing",
    "migration-failure",
    "corrupt",
    "store-closed",
}


class SetAside(BaseException):
    """Ends a write's wait, under the code given. No reducer's `except Exception` stops it."""


class Report(msgspec.Struct):
    sent: int = 0
    set_aside: int = 0
    stopped: list[str] = []
    """For each lane that still has writes, the reason."""


def check_version(entry: Entry, version: int) -> None:
    """Refuse a write that code of this version must not commit.

    Newer code takes older events, as it checks them against its own types. A whole state is
    another matter: it would pass no migration.
    """
    if entry.version is not None and entry.version > version:
        raise VersionMismatch(f"a write to {entry.address} waits for version {entry.version}")
    if entry.state is not None and entry.version not in (None, version):
        raise SetAside(VersionMismatch.code)


class Sender:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.report = Report()

    def deliver(self, entry: Entry, deadline: TimeLimit) -> None:
        """Commit one write. The deadline bounds the wait for it, and not the write's own work."""
        raise NotImplementedError

    def send_with_payloads(
        self, entry: Entry, backend: Backend, send: Callable[[], object]
    ) -> None:
        """If the store has removed a payload of which there is a copy, put it back and go on."""
        try:
            send()
        except NotFound:
            from statekernel.outbox.payloads import put_back  # Most hooks never need it.

            if not put_back(self.folder, entry, backend):
                raise
            send()

    def send_all(self, deadline: TimeLimit) -> Report:
        self.folder.stage_undamaged(deadline)
        for _, lane in groupby(self.folder.waiting(deadline), attrgetter("lane")):
            try:
                self.send_lane(lane, deadline)
            except StateError as error:
                self.report.stopped.append(f"{error.code}: {error.message}")
            except OSError as error:  # One lane's file must not hold up the others.
                self.report.stopped.append(f"unavailable: {error}")
        return self.report

    def send_lane(self, slots: Iterable[Slot], deadline: TimeLimit) -> None:
        """Returns once none of them is staged, whoever sent it. Raises what stopped the lane."""
        for slot in slots:
            with self.folder.hold(slot, deadline) as there:
                if there and (refusal := self._send(slot, deadline)):
                    self.folder.set_aside(slot, refusal)
                    self.report.set_aside += 1

    def _send(self, slot: Slot, deadline: TimeLimit) -> str | None:
        """Gives the status to set the write aside under, unless it is committed."""
        if (entry := self.folder.read(slot)) is None:
            return DAMAGED
        if not deadline.remaining():
            raise Unavailable("no time was left to send it")
        try:
            self.deliver(entry, deadline)
        except SetAside as refusal:
            return str(refusal)
        except StateError as error:
            if error.code in _PASSING:
                raise
            return error.code
        self.folder.remove(slot, committed=True)
        self.report.sent += 1
        return None
