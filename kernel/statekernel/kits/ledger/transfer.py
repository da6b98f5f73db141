"""Between a ledger and `events.jsonl`. A file is tried whole before any of it is committed.

A line is known by its id, which is looked up in the history. So a repeated import adds nothing,
and one that was cut short is finished by running it again.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import msgspec

import statekernel as sk
from statekernel.kits.ledger.board import Board, reduce
from statekernel.kits.ledger.events import EVENTS, Event
from statekernel.kits.ledger.lines import Line
from statekernel.kits.ledger.listing import MOST_PER_PAGE, Filter, ReadChanges, read_page

_BATCH_LINES = 100  # Other writers wait for a batch, and a line can take milliseconds.
_MOST_CONFLICTS = 100
_MOST_NAMED = 10
_sorted = msgspec.json.Encoder(order="sorted").encode  # Unlike ==, it tells 1 from true.


class BadLine(msgspec.Struct, frozen=True):
    """A line that an import skipped: its number in the file, and why."""

    line: int
    reason: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.reason}"


class Imported(msgspec.Struct, frozen=True):
    """The result of an import."""

    added: int
    present: int
    """Lines that the ledger already had, or that the file repeats."""
    skipped: list[BadLine]


class Contents:
    """The result of an export: the kept lines since the last reset."""

    def __init__(self, read: ReadChanges) -> None:
        self._read = read
        self.lines: list[Line] = []
        self.cursor: str | None = None
        self.reset_at: int | None = None
        self.pruned_through: int | None = None
        """Set if lines that shaped the board are gone."""

    def catch_up(self) -> list[Line]:
        """Read on to the head. Gives the lines that were found."""
        found: list[Line] = []
        while True:
            page = read_page(self._read, Filter(), self.cursor, MOST_PER_PAGE)
            found += page.lines
            self.cursor = page.cursor
            self.pruned_through = self.pruned_through or page.pruned_through
            if page.reset_at:
                self.lines, found = [], []
                self.reset_at, self.pruned_through = page.reset_at, None
            if not page.more:
                self.lines += found
                return found

    def check_whole(self, consequence: str) -> None:
        if oldest := self.pruned_through:
            message = f"the ledger's lines up to revision {oldest} were pruned, so {consequence}"
            raise sk.RevisionPruned(message, oldest=oldest)

    def encode(self) -> bytes:
        """The lines as the bytes of an `events.jsonl`."""
        return b"".join(map(Line.encode, self.lines))


def import_lines(
    store: sk.Store[Board, Event], held: Contents, data: bytes, skip_bad: bool
) -> Imported:
    held.check_whole("an import could add them twice; reset it first, or use another instance")
    with ExitStack() as stack:
        # It copies the whole board, which a file with no new line can do without.
        stand_in = cache(lambda: stack.enter_context(_rehearsal(store)))
        new, present, bad = _sort_out(data, {line.id: line for line in held.lines}, stand_in)
    if bad and not skip_bad:
        named = "; ".join(map(str, bad[:_MOST_NAMED]))
        rest = f"; and {len(bad) - _MOST_NAMED} more" if bad[_MOST_NAMED:] else ""
        raise sk.InvalidInput(f"nothing was imported; {named}{rest}")
    added = _commit(store, held, new)
    return Imported(added, present + len(new) - added, bad)


@contextmanager
def _rehearsal(store: sk.Store[Board, Event]) -> Iterator[sk.Store[Board, Event]]:
    """The same board and budgets in memory: it refuses whatever the ledger would."""
    definition = sk.define_state(
        store.definition.name,
        schema=Board,
        initial=store.read().state,
        events=EVENTS,
        reduce=reduce,
        lifetime="process",
        budgets=store.definition.budgets,
    )
    with sk.open(definition, instance=os.urandom(12).hex(), url="memory://") as stand_in:
        try:
            yield stand_in
        finally:
            stand_in.delete()


def _sort_out(
    data: bytes, known: dict[str, Line], stand_in: Callable[[], sk.Store[Board, Event]]
) -> tuple[list[Line], int, list[BadLine]]:
    new: list[Line] = []
    bad: list[BadLine] = []
    present = 0
    for number, spelt in enumerate(data.splitlines(), 1):
        try:
            if not (text := spelt.decode("utf-8-sig").strip()):
                continue
            line = Line.parse(text)
            if line.id not in known:
                stand_in().dispatch(line.as_event())
                known[line.id] = line
                new.append(line)
            elif _sorted(known[line.id]) == _sorted(line):
                present += 1
            else:
                bad.append(BadLine(number, "a different line has the same id"))
        except UnicodeDecodeError:
            bad.append(BadLine(number, "it is not UTF-8"))
        except (sk.InvalidInput, sk.InvalidEvent, sk.BudgetExceeded, sk.NotFound) as refusal:
            bad.append(BadLine(number, refusal.message))
    return new, present, bad


def _commit(store: sk.Store[Board, Event], held: Contents, new: list[Line]) -> int:
    """A batch is written on a head that has been read, so racing imports add each line once."""
    added, reset_at = 0, held.reset_at
    theirs: set[str] = set()
    for batch in _batches(new, store.definition.budgets):
        conflicts = 0
        while events := [line.as_event() for line in batch if line.id not in theirs]:
            try:
                receipts = store.dispatch_all(events, expected_revision=held.cursor)
            except sk.RevisionConflict:
                theirs.update(line.id for line in held.catch_up())
                conflicts += 1
                if conflicts == _MOST_CONFLICTS or held.reset_at != reset_at:
                    raise
            else:
                held.cursor = receipts[-1].cursor
                added += len(events)
                break
    return added


def _batches(lines: Iterable[Line], budgets: sk.Budgets) -> Iterator[list[Line]]:
    most = min(_BATCH_LINES, budgets.batch_events)
    batch: list[Line] = []
    size = 0
    for line in lines:
        length = len(line.encode())
        if batch and (len(batch) == most or size + length > budgets.event_bytes):
            yield batch
            batch, size = [], 0
        batch.append(line)
        size += length
    yield batch
