"""One attempt at a staged write. The outbox does the trying again, so nobody need wait for it."""

from typing import Any

from statekernel.clock import Deadline
from statekernel.connect import Target
from statekernel.core.budgets import Budgets
from statekernel.core.writes import Outcome, TimeLimit, Write
from statekernel.errors import Unavailable
from statekernel_client.connection import Connection
from statekernel_client.exchange import GRACE, Exchange
from statekernel_client.outbox.entry import Entry
from statekernel_client.remote import Remote


class Courier(Remote):
    def attempt(self, write: Write) -> list[Outcome]:
        return self._connection.run(_Once(self._writing(write)))


class EntryCourier(Courier):
    """Speaks for the definition that staged an entry, which this process may not have."""

    def __init__(self, entry: Entry, token: str | None, root: str) -> None:
        super().__init__(Target(entry.url, "outbox"), entry.address, None, token)
        self._connection.close()
        self._connection = Connection(entry.url, token, root, entry.version)
        self._budgets = Budgets(key_length=1 << 30)  # The key was checked when it was staged.


def time_for_attempt(deadline: TimeLimit, most: float) -> Deadline:
    """Short enough that giving up on a silent worker also falls within `deadline`."""
    left = deadline.remaining()
    if not left:
        raise Unavailable("no time was left to send it")
    return Deadline(min(most, max(left - GRACE, left / 2)))


class _Once(Exchange[list[Outcome]]):
    def __init__(self, exchange: Exchange[Any]) -> None:
        vars(self).update(vars(exchange))

    def pause(self) -> float:
        raise Unavailable(f"the worker at {self._url} did not answer")
