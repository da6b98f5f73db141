"""Where the writes of a damaged instance end, so that a repair keeps no part of a batch.

No commit says that it is the last of its write. A key's receipts do, and so may the driver's rows.
Otherwise there is only the stamp that the commits of one write share: their time, actor and key.
"""

import re
from collections.abc import Iterable
from itertools import islice
from typing import Protocol, runtime_checkable

import msgspec

from statekernel.core.document import raw
from statekernel.core.journal import journal
from statekernel.core.journal.journal import Commit
from statekernel.core.journal.records import CommitRecord, KeyRecord
from statekernel.core.names import Address
from statekernel.core.work.rules import TIMER
from statekernel.engine.maintenance.history_writer import first_revision
from statekernel.engine.maintenance.salvage import SalvageReader

_TIME = re.compile(rb'\["\w+",\d+,(\d{1,19}),')  # The start of a commit's body.


@runtime_checkable
class KeepsAppends(Protocol):
    def ends_append(self, address: Address, revision: int) -> bool:
        """Whether the way it is stored shows that a commit was the last of its append."""


class WriteEnds:
    def __init__(self, salvaged: SalvageReader, keys: Iterable[KeyRecord], newest: int) -> None:
        """`keys` are whole, and nothing is left of a revision after `newest`."""
        self._salvaged, self._newest = salvaged, newest
        head, address = salvaged.head(), salvaged.address
        self._last_time = journal.read_head(address, head).updated_at if head else None
        spans = [(first_revision(address, key), key.revision) for key in keys]
        self._ends = {0, *(end for first, last in spans for end in (first - 1, last))}
        self._batches = [(first, last) for first, last in spans if first < last]

    def includes(self, revision: int) -> bool | None:
        """Whether a write ends there, as far as can be told. None if its commit is lost too."""
        if revision in self._ends:
            return True
        if any(first <= revision < last for first, last in self._batches):
            return False
        if revision >= self._newest:
            return True
        record = self._salvaged.commit(revision)
        if record is None or (commit := _parse(record)) is None:
            return None
        if commit.kind != "event" or commit.actor == TIMER:
            return True
        return not self._goes_on(record, commit)

    def _goes_on(self, record: CommitRecord, commit: Commit) -> bool:
        salvaged, reader, revision = self._salvaged, self._salvaged.reader, record.revision
        if following := salvaged.commit(revision + 1):
            if _has_stamp(following, commit) or _had_stamp(following, commit, record.digest):
                return True
            if _TIME.match(following.body):
                return self._has_sequel(revision, commit)
        if self._has_sequel(revision, commit) or self._last_time == commit.committed_at:
            return True
        if isinstance(reader, KeepsAppends) and reader.ends_append(salvaged.address, revision):
            return False
        # Nothing tells. A batch is taken to be cut, and a lone commit to be a write of its own.
        previous = salvaged.commit(revision - 1)
        return previous is not None and _has_stamp(previous, commit)

    def _has_sequel(self, revision: int, commit: Commit) -> bool:
        """Whether the first commit that is left beyond the next has the same stamp."""
        later = (each for each in self._salvaged.commits(revision + 2) if each.body)
        return any(_has_stamp(each, commit) for each in islice(later, 1))


def _parse(record: CommitRecord) -> Commit | None:
    try:
        return msgspec.json.decode(record.body, type=Commit)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None


def _stamped(commit: Commit, like: Commit) -> Commit:
    return msgspec.structs.replace(
        commit, kind=like.kind, committed_at=like.committed_at, actor=like.actor, key=like.key
    )


def _has_stamp(record: CommitRecord, like: Commit) -> bool:
    if (commit := _parse(record)) is None:
        start = _TIME.match(record.body)
        return start is not None and int(start[1]) == like.committed_at
    return commit == _stamped(commit, like)


def _had_stamp(record: CommitRecord, like: Commit, previous: bytes) -> bool:
    """Whether its stamp is the very part that was damaged."""
    if (commit := _parse(record)) is None:
        return False
    body = raw.encode(_stamped(commit, like))
    return journal.chain_digest(previous, record.revision, body) == record.digest
