"""One instance's writes in the outbox, which commit in the order in which they were staged.

A caller holds its own entry for as long as its call lasts. So nobody else sends it meanwhile, and
the receipt or the refusal is the caller's own.
"""

from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from statekernel import clock
from statekernel.core.budgets import Budgets
from statekernel.core.definition import Definition
from statekernel.core.names import Address
from statekernel.core.writes import Outcome, Write
from statekernel.errors import BudgetExceeded, Staged, StateError
from statekernel.outbox.entry import Entry, lane_of
from statekernel.outbox.folder import DAMAGED, STAGED, Slot
from statekernel.outbox.sender import UNANSWERED, Sender

Attempt = Callable[[Write], list[Outcome]]


class Lane:
    def __init__(
        self,
        sender: Sender,
        url: str,
        address: Address,
        definition: Definition[Any, Any] | None,
        credential: str | None = None,
    ) -> None:
        """`url` is a worker's, or the location of a store."""
        self._sender, self._folder = sender, sender.folder
        self._url, self._address, self._credential = url, address, credential
        self._definition = definition
        self._held: list[str] = []
        self.name = lane_of(url, address)

    def write(self, write: Write, attempt: Attempt) -> list[Outcome]:
        """Stage a write that has a key, send those ahead of it, and then try it once."""
        entry = self._entry(write)
        with ExitStack() as held:
            try:
                slot, ahead = held.enter_context(self._folder.stage(entry, write.deadline))
            except BudgetExceeded:
                self._make_room(write)
                slot, ahead = held.enter_context(self._folder.stage(entry, write.deadline))
            self._held.append(entry.key)
            held.callback(self._held.remove, entry.key)
            try:
                self._sender.send_lane(ahead, write.deadline)
            except (StateError, OSError) as error:
                raise self._staged(entry, f"an earlier write is unsent ({error})") from None
            return self._send(entry, slot, write, attempt)

    def stage(self, write: Write, reason: str) -> Staged:
        """Leave a write that has a key to a later sender, unless it is on disk already."""
        entry = self._entry(write)
        if entry.key not in self._held:
            with self._folder.stage(entry, write.deadline):
                pass
        return self._staged(entry, reason)

    def has_backlog(self) -> bool:
        return STAGED in self._statuses()

    def backlog(self) -> list[str]:
        """What waits here, for `info().degraded`."""
        try:
            statuses = self._statuses()
        except OSError as error:
            return [f"the outbox cannot be read ({error})"]
        counts = Counter(each if each in (STAGED, DAMAGED) else "refused" for each in statuses)
        return [
            f"the outbox holds {count} {status} write(s); see `statekernel outbox list`"
            for status, count in sorted(counts.items())
        ]

    def _statuses(self) -> list[str]:
        return [slot.status for slot in self._folder.slots() if slot.lane == self.name]

    def _entry(self, write: Write) -> Entry:
        assert write.key is not None
        definition = self._definition
        budgets = definition.budgets if definition else Budgets()
        return Entry(
            url=self._url,
            address=self._address,
            version=definition.version if definition else None,
            credential=self._credential,
            actor=write.actor,
            key=write.key,
            expected=write.expected,
            kind="reset" if write.kind == "reset" else "events",
            events=write.events,
            state=write.state,
            seconds=max(budgets.seconds, write.deadline.remaining()),
            staged_at=clock.now(),
            by=write.by,
        )

    def _make_room(self, write: Write) -> None:
        """Or an outbox that filled in an outage would stay full after it."""
        with suppress(StateError, OSError):
            waiting = self._folder.waiting(write.deadline)
            self._sender.send_lane((s for s in waiting if s.lane == self.name), write.deadline)

    def _send(self, entry: Entry, slot: Slot, write: Write, attempt: Attempt) -> list[Outcome]:
        try:
            outcomes = attempt(write)
        except StateError as error:
            if error.code in UNANSWERED:
                raise self._staged(entry, f"it has no answer ({error.code})") from None
            with suppress(OSError):
                self._folder.remove(slot, committed=False)
            if self._folder.has(slot):  # It will be sent again, so the refusal is not the end.
                reason = f"it was refused ({error.code}) but its file cannot be removed"
                raise self._staged(entry, reason) from None
            raise
        with suppress(OSError):  # The receipt stands, and a file that stays will only replay.
            self._folder.remove(slot, committed=True)
        return outcomes

    def _staged(self, entry: Entry, reason: str) -> Staged:
        return Staged(
            f"the write to {entry.address} at {entry.url} is staged, as {reason}. It will be sent "
            f"from {self._folder.path}; do not send it again under another key",
            key=entry.key,
        )
