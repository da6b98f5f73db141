"""The heads that this process has seen lately. Each is checked against storage before every use."""

import threading
from collections import OrderedDict
from contextlib import suppress

import msgspec

from statekernel.core.journal import journal
from statekernel.core.journal.journal import Acked, Revision
from statekernel.core.journal.records import HeadRecord
from statekernel.core.names import Address
from statekernel.drivers.base import Reader
from statekernel.engine import history, loop_guard
from statekernel.errors import Corrupt

_MOST_BYTES = 32 << 20
_BYTES_PER_HEAD = 4 << 10  # Stands for the objects around a state, and so bounds their number.
_BYTES_PER_COMMIT = 500  # Applying a commit costs about as much as loading this much snapshot.


class Head(msgspec.Struct, frozen=True, gc=False):
    record: HeadRecord
    revision: Revision
    updated_at: int = 0
    keys: int = 0
    consumers: dict[str, Acked] = {}
    payloads: int = 0
    is_on_disk: bool = False
    """Whether its entries are a read model's, and so were good for one turn only."""
    streak: int = 0
    """How many times in a row this process has moved it."""


class HeadCache:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._heads: OrderedDict[Address, Head] = OrderedDict()
        self._weight = 0
        self.peek = self._heads.get
        """A head as this process last saw it, which storage may have left behind."""

    def current(self, reader: Reader, address: Address) -> Head | None:
        """The instance as storage has it now; None if it has no commit yet."""
        record = reader.head(address)
        if record is None:
            history.check_absent(reader, address)
            return None
        return self.at(reader, address, record)

    def at(self, reader: Reader, address: Address, record: HeadRecord) -> Head:
        cached = self._heads.get(address)
        if cached is not None and cached.record == record:
            return cached
        summary = journal.read_head(address, record)
        loop_guard.before_loading(summary.size)
        revision = cached and _caught_up(reader, address, cached.revision, record)
        revision = revision or history.load_head(reader, address, record.revision)
        if revision.digest != record.digest:
            raise journal.damaged(address, "its head does not match its last commit")
        self.remember(address, head := head_of(record, summary, revision))
        return head

    def is_near(self, address: Address, record: HeadRecord) -> bool:
        """Whether the head can be had without loading a snapshot."""
        cached = self._heads.get(address)
        return cached is not None and _is_near(cached.revision, record)

    def has_room(self, size: int) -> bool:
        return not self._heads or self._weight + size <= _MOST_BYTES

    def remember(self, address: Address, head: Head) -> None:
        """Call this only for a head that storage has synced."""
        with self._lock:
            replaced = self._heads.pop(address, None)
            self._heads[address] = head
            self._weight += head.revision.size
            self._weight -= replaced.revision.size if replaced else -_BYTES_PER_HEAD
            while self._weight > _MOST_BYTES and len(self._heads) > 1:
                evicted = self._heads.popitem(last=False)[1]
                self._weight -= evicted.revision.size + _BYTES_PER_HEAD


def head_of(record: HeadRecord, summary: journal.Summary, revision: Revision) -> Head:
    work_queue = revision.work_queue.holding(summary.held)
    revision = msgspec.structs.replace(revision, backlog=summary.backlog, work_queue=work_queue)
    rest = summary.updated_at, summary.keys, summary.consumers, summary.payloads
    return Head(record, revision, *rest)


def _is_near(cached: Revision, record: HeadRecord) -> bool:
    behind = record.revision - cached.number
    return 0 <= behind <= 64 + cached.size // _BYTES_PER_COMMIT and cached.number >= record.oldest


def _caught_up(
    reader: Reader, address: Address, cached: Revision, record: HeadRecord
) -> Revision | None:
    if _is_near(cached, record):
        # A broken chain here may only mean that the history was restored or deleted since.
        with suppress(Corrupt):
            revision = history.catch_up(reader, address, cached, record.revision)
            if revision.digest == record.digest:
                return revision
    return None
