"""Reading an instance's past from snapshots and patches. No reducer runs, and all is verified."""

from collections.abc import Callable, Iterable, Iterator

from statekernel.core import keys
from statekernel.core.cursor import MARK_BYTES, MAX_REVISION, Position, cursor_of
from statekernel.core.journal import journal
from statekernel.core.journal.changes import PAGE_BYTES, Change, Page, PageQuery, to_change
from statekernel.core.journal.journal import Revision, damaged
from statekernel.core.journal.records import Append, CommitRecord, HeadRecord, KeyRecord
from statekernel.core.names import Address
from statekernel.drivers.base import Reader
from statekernel.engine import loop_guard
from statekernel.errors import CursorInvalid, RevisionPruned, RevisionUnknown

CHUNK_BYTES = 1 << 20
CHUNK_KEYS = 1000


def check_absent(reader: Reader, address: Address) -> None:
    """An instance with no head is new only if nothing else of it is stored."""
    if reader.commits(address, 0, MAX_REVISION, max_bytes=0) or reader.snapshot(
        address, MAX_REVISION
    ):
        raise damaged(address, "its head is missing")


def read_head(reader: Reader, address: Address) -> HeadRecord | None:
    head = reader.head(address)
    if head is None:
        check_absent(reader, address)
    else:
        journal.read_head(address, head)
    return head


def check_retained(address: Address, at: Position, oldest: int, newest: int) -> None:
    if at.revision > newest:
        if at.mark:
            raise _foreign(address, at)
        message = f"{address} has no revision {at.revision}; its head is {newest}"
        raise RevisionUnknown(message, head=newest)
    if at.revision < oldest:
        message = f"revision {at.revision} of {address} was pruned; the oldest is {oldest}"
        raise RevisionPruned(message, oldest=oldest)


def check_mark(address: Address, at: Position, digest: bytes) -> None:
    if not digest.startswith(at.mark):
        raise _foreign(address, at)


def _foreign(address: Address, at: Position) -> CursorInvalid:
    return CursorInvalid(
        f"cursor {at} is not in the history of {address}, which may have been restored, repaired "
        "or deleted since; read the state again"
    )


def load(reader: Reader, address: Address, number: int) -> Revision:
    snapshot = reader.snapshot(address, number)
    if snapshot is None or snapshot.revision > number:
        raise damaged(address, f"no snapshot leads to revision {number}")
    loop_guard.before_loading(len(snapshot.body))
    return catch_up(reader, address, journal.read_snapshot(address, snapshot), number)


def check_nothing_beyond(reader: Reader, address: Address, head: int) -> None:
    """An old head record put back passes its checksum, so look for commits beyond it."""
    if reader.commits(address, head + 1, MAX_REVISION, max_bytes=0):
        raise damaged(address, f"it has commits beyond its head, {head}")


def load_head(reader: Reader, address: Address, number: int) -> Revision:
    check_nothing_beyond(reader, address, number)
    return load(reader, address, number)


def catch_up(reader: Reader, address: Address, base: Revision, number: int) -> Revision:
    records = reader.commits(address, base.number + 1, number) if number > base.number else []
    loop_guard.before_loading(sum(len(record.body) for record in records))
    revision = journal.advance(address, base, records)
    if revision.number != number:
        raise damaged(address, f"commit {revision.number + 1} is missing")
    return revision


def has_digest(reader: Reader, address: Address, number: int, digest: bytes) -> bool:
    return [commit.digest for commit in reader.commits(address, number, number)] == [digest]


def _range_of(
    reader: Reader, address: Address, head: HeadRecord, query: PageQuery
) -> tuple[Position, int]:
    """The place that the query starts after, whose mark is not yet checked, and its last commit."""
    after = query.after or Position(head.oldest if query.newest_first else head.revision)
    check_retained(address, after, head.oldest, head.revision)
    if query.before is None:
        return after, head.revision
    if query.before.mark:
        check_retained(address, query.before, head.oldest, head.revision)
        check_mark(address, query.before, _digest(reader, address, head, query.before.revision))
    return after, max(after.revision, min(head.revision, query.before.revision - 1))


def page(reader: Reader, address: Address, head: HeadRecord, query: PageQuery) -> Page:
    after, last = _range_of(reader, address, head, query)
    first = after.revision
    if query.newest_first:
        first = max(first, last - query.limit)
    last = min(last, first + query.limit)
    if first == last:
        digest = _digest(reader, address, head, first)
        check_mark(address, after, digest)
        return Page([], head.revision, cursor_of(first, digest))

    # The commit before the page comes along, as the page's first digest is checked against it.
    anchor, *records = _span(reader, address, first, last, reverse=query.newest_first)
    changes = _changes(address, anchor, records, query)
    _check_end(address, head, records[-1])
    if after.mark:
        at_anchor = anchor.revision == after.revision
        digest = anchor.digest if at_anchor else _digest(reader, address, head, after.revision)
        check_mark(address, after, digest)
    if query.newest_first:
        changes.reverse()
    return Page(changes, head.revision, changes[-1].cursor)


def page_among(
    reader: Reader,
    address: Address,
    head: HeadRecord,
    query: PageQuery,
    select: Callable[[PageQuery, int, int], list[int]],
) -> Page:
    """A page of the revisions that `select` gives from a range, in the query's order.

    One that has all that are left ends where the range does, so the next need not look there.
    """
    after, last = _range_of(reader, address, head, query)
    if after.mark:
        check_mark(address, after, _digest(reader, address, head, after.revision))
    wanted, changes, room = select(query, after.revision, last), list[Change](), PAGE_BYTES
    for number in wanted:
        anchor, record = _span(reader, address, number - 1, number)
        changes += _changes(address, anchor, [record], query)
        _check_end(address, head, record)
        if (room := room - len(record.body)) <= 0:
            break
    if changes and (query.newest_first or room <= 0 or len(changes) == query.limit):
        return Page(changes, head.revision, changes[-1].cursor)
    end = after.revision if query.newest_first else last
    return Page(changes, head.revision, cursor_of(end, _digest(reader, address, head, end)))


def _check_end(address: Address, head: HeadRecord, record: CommitRecord) -> None:
    if record.revision == head.revision and record.digest != head.digest:
        raise damaged(address, "its head does not match its last commit")


def page_of(append: Append | None, query: PageQuery) -> Page | None:
    """The page that follows a cursor, if it is exactly the commits that were just appended."""
    if append is None or (before := append.expected) is None or query.before or query.newest_first:
        return None
    records = append.commits
    if (
        query.path is not None
        or query.after != Position(before.revision, before.digest[:MARK_BYTES])
        or not 0 < len(records) <= query.limit
        or sum(len(record.body) for record in records) >= PAGE_BYTES
    ):
        return None
    changes = _changes(append.address, before, records, query)
    return Page(changes, append.head.revision, changes[-1].cursor)


def _changes(
    address: Address,
    before: CommitRecord | HeadRecord,
    records: Iterable[CommitRecord],
    query: PageQuery,
) -> list[Change]:
    commits = journal.read_commits(address, before.revision, before.digest, records)
    return [to_change(record, commit, parsed=query.parsed) for record, commit in commits]


def _span(
    reader: Reader, address: Address, first: int, last: int, *, reverse: bool = False
) -> list[CommitRecord]:
    """Two or more commits, oldest first, from the `first` end or else the `last` end."""
    records = reader.commits(address, first, last, max_bytes=PAGE_BYTES, reverse=reverse)
    cut_short = sum(len(record.body) for record in records) >= PAGE_BYTES
    start, end = (last, first) if reverse else (first, last)
    if (
        len(records) < 2
        or records[0].revision != start
        or not (cut_short or records[-1].revision == end)
    ):
        raise damaged(address, f"a commit from {first} to {last} is missing")
    return records[::-1] if reverse else records


def _digest(reader: Reader, address: Address, head: HeadRecord, number: int) -> bytes:
    """A revision's digest, proved by the commit that follows it."""
    if number == head.revision:
        return head.digest
    anchor, following = _span(reader, address, number, number + 1)
    list(journal.read_commits(address, number, anchor.digest, [following]))
    return anchor.digest


def heads(
    reader: Reader, state: str | None, after: str = "", page_size: int | None = None
) -> Iterator[tuple[Address, HeadRecord]]:
    """One state's instances that sort after a name, or else every state's."""
    last = Address(state or "", after)
    while page := reader.instances(last, page_size or 200):
        for last, head in page:
            if state not in (None, last.state):
                return
            yield last, head


def commit_chunks(
    reader: Reader, address: Address, first: int, last: int
) -> Iterator[list[CommitRecord]]:
    """The commits from `first` to `last`, none missing. The caller checks their digests."""
    while first <= last:
        records = reader.commits(address, first, last, max_bytes=CHUNK_BYTES)
        if not records or records[0].revision != first:
            raise journal.damaged(address, f"commit {first} is missing")
        yield records
        first += len(records)


def key_chunks(reader: Reader, address: Address, head: HeadRecord) -> Iterator[list[KeyRecord]]:
    """Every key, checked; and at the end, that as many are stored as the head counts."""
    after, count = b"", 0
    while records := reader.list_keys(address, after, CHUNK_KEYS):
        for record in records:
            keys.read_key(address, record)
            if record.key <= after or record.revision > head.revision:
                raise journal.damaged(
                    address, f"the key of commit {record.revision} is out of place"
                )
            after = record.key
        count += len(records)
        yield records
    if count != (expected := journal.read_head(address, head).keys):
        raise journal.damaged(address, f"{count} of its {expected} keys are stored")


def snapshot_at(reader: Reader, address: Address, oldest: int, last: int) -> Revision:
    """The newest snapshot from `oldest` to `last`."""
    record = reader.snapshot(address, last)
    if record is None or not oldest <= record.revision <= last:
        raise journal.damaged(address, f"no snapshot leads to revision {last}")
    return journal.read_snapshot(address, record)


def replay(reader: Reader, address: Address, base: Revision, last: int) -> Revision:
    for records in commit_chunks(reader, address, base.number + 1, last):
        base = journal.advance(address, base, records)
    return base
