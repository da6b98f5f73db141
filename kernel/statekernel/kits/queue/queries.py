"""The queries of a queue, to pass to `store.query`. `now` is a time with its zone.

`summary(now)` gives a `Status`. `dead_letters(now, after, limit)` gives a page of dead letters.
"""

from statekernel.kits.queue.messages import DeadLetter, Id, Limit, Status
from statekernel.kits.queue.rules import QueueState, dead_page, microseconds, status_at
from statekernel.kits.settings import Now


def summary(state: QueueState, now: Now) -> Status:
    """How many items and bytes the queue holds, and the seconds until an item can be taken."""
    return status_at(state, microseconds(now))


def dead_letters(
    state: QueueState, now: Now, after: Id | None = None, limit: Limit = 100
) -> list[DeadLetter]:
    """A page of the items that are out of attempts, in put order. Ask until one is empty."""
    return dead_page(state, microseconds(now), after, limit)
