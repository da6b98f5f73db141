"""What should be true at each revision, given the order of entries that the store ended with.

The final state only proposes an order. Every answer that any process was given must agree with it.
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import accumulate
from zlib import crc32

from torture import history as h
from torture.ledger import MIGRATED


@dataclass
class Call:
    asked: h.Called
    floor: int
    """The head was at least this when the call began, as someone had been told so."""
    answer: h.Record | None = None
    ceiling: int = 0
    """The head was at most this at the answer, as no later commit had been asked for."""

    @property
    def acknowledged(self):
        return isinstance(self.answer, h.Acknowledged)

    @property
    def code(self):
        return self.answer.code if isinstance(self.answer, h.Failed) else None


class Model:
    def __init__(self, history):
        self.history = history
        [self.final] = self.all(h.Final)
        self.entries = self.final.entries
        self.head = len(self.entries)
        self.places = defaultdict(list)
        for revision, entry in enumerate(self.entries, 1):
            self.places[entry].append(revision)
        self.migration = min(self.places.get(MIGRATED, [self.head + 1]))
        self.calls, self.ceilings = self._pair()
        self.attempts = defaultdict(list)
        for call in self.calls:
            if call.asked.write:
                self.attempts[call.asked.write].append(call)
        pieces = [f'{"," * bool(n)}"{entry}"'.encode() for n, entry in enumerate(self.entries)]
        opening = crc32(b'{"entries":[')
        self._sums = list(accumulate(pieces, lambda sum, piece: crc32(piece, sum), initial=opening))

    def _pair(self):
        calls, ceilings, open_calls, floor, ceiling = [], [], {}, 0, 0
        for record in self.history:
            if isinstance(record, h.Called):
                calls.append(Call(record, floor))
                open_calls[record.who] = calls[-1]
                entries = record.write.entries if record.write else ()
                entries = [MIGRATED] if record.call == "migrate" else entries
                ceiling = max([ceiling, *self.revisions_of(entries)])
            elif isinstance(record, h.Answer) and (call := open_calls.pop(record.who, None)):
                call.answer, call.ceiling = record, ceiling
            floor = max([floor, *(revision for revision, _ in cursors_in(record))])
            ceilings.append(ceiling)
        return calls, ceilings

    def all(self, kind):
        return [record for record in self.history if isinstance(record, kind)]

    def answered(self, kind):
        return [call for call in self.calls if type(call.answer) is kind]

    def committed_unanswered(self):
        """The keys that were committed by an attempt whose sender never learnt of it."""
        return [
            write.key
            for write, calls in self.attempts.items()
            if self.revisions_of(write.entries)
            and not any(call.acknowledged and not call.answer.replayed for call in calls)
        ]

    def revisions_of(self, entries):
        return [revision for entry in entries for revision in self.places.get(entry, ())]

    def entry_at(self, revision):
        return self.entries[revision - 1] if 0 < revision <= self.head else None

    def version_at(self, revision):
        return 1 if revision < self.migration else 2

    def checksum_at(self, revision):
        """Of the bytes that the state has at a revision, worked out without the reducer."""
        if revision > self.head:
            return None
        if revision < self.migration:
            return crc32(b'],"total":%d}' % revision, self._sums[revision])
        return crc32(b'],"cents":%d}' % (100 * (revision - 1)), self._sums[revision])


def model_of(history):
    """None if the run could not read and verify its store at the end."""
    return Model(history) if any(isinstance(record, h.Final) for record in history) else None


def cursors_in(record):
    if isinstance(record, h.Acknowledged):
        return list(zip(record.revisions, record.cursors, strict=True))
    if isinstance(record, h.Read | h.Delivered | h.Verified):
        return [(record.revision, record.cursor)]
    return []
