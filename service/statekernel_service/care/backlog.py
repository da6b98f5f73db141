"""What waits for someone: consumers that lag, and work that is stuck. Neither is damage."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from statekernel import Corrupt, CursorInvalid, RevisionPruned, clock
from statekernel.core import journal
from statekernel.core.changes import PageQuery
from statekernel.core.cursor import Position
from statekernel.core.names import Address
from statekernel.core.pending import stuck
from statekernel.drivers.base import Reader
from statekernel.engine import history


def in_reader(reader: Reader, names: Iterable[Address]) -> list[str]:
    found: list[str] = []
    for address in names:
        with suppress(Corrupt):  # Damage has a report of its own.
            found += [f"{address}: {each}" for each in _of_instance(reader, address)]
    return found


def _of_instance(reader: Reader, address: Address) -> Iterator[str]:
    if (head := history.read_head(reader, address)) is None:
        return
    for name, acked in journal.read_head(address, head).consumers.items():
        at = Position(acked.revision, bytes.fromhex(acked.mark))
        try:
            history.page(reader, address, head, PageQuery(at, before=Position(at.revision)))
        except (CursorInvalid, RevisionPruned):
            yield (
                f"the consumer {name} is at {at}, which is no longer in the history; "
                "`statekernel consumer rm` lets it start again"
            )
        else:
            if lag := head.revision - acked.revision:
                since = f"{journal.to_datetime(acked.at):%Y-%m-%dT%H:%M:%SZ}"
                yield f"the consumer {name} lags by {lag} commit(s), and last moved at {since}"
    yield from stuck(None, history.load(reader, address, head.revision).agenda, clock.now())
