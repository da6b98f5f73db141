"""Commits in rows. A row has the revision of its last commit, and holds one commit or several.

Several compress better together and need one index entry. Their row has a checksum in place of a
digest, so that damage takes all of them.
"""

from collections.abc import Iterable, Iterator, Sequence
from zlib import crc32

import msgspec

from statekernel.core.journal.records import CommitRecord
from statekernel.drivers.sql import Row, commit_of, expand, shrink

# Reading one commit takes its whole row, so a row ends with the append that brings it to the first
# size, or inside an append at the second.
_ENOUGH, _MOST = 16 << 10, 256 << 10

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[CommitRecord]).decode


def pack(appends: Iterable[Sequence[CommitRecord]]) -> Iterator[Sequence[CommitRecord]]:
    """The commits of each row."""
    held: list[CommitRecord] = []
    size = 0
    for commits in appends:
        for commit in commits:
            held.append(commit)
            size += len(commit.body)
            if size >= _MOST or (size >= _ENOUGH and commit is commits[-1]):
                yield held
                held, size = [], 0
    if held:
        yield held


def ends_append(row: Sequence[CommitRecord]) -> bool:
    """Whether the row ended with an append, not for its size. Pruning may have shortened it."""
    return len(row) > 1 and sum(len(each.body) for each in row) < _MOST - _ENOUGH


def row_of(commits: Sequence[CommitRecord]) -> Row:
    last = commits[-1]
    if len(commits) == 1:
        return last.revision, last.digest, shrink(last.body)
    body = shrink(_encode(commits))
    return last.revision, crc32(body), body


def unpack(row: Row) -> list[CommitRecord]:
    """A damaged row of several gives none, and the engine names the first that is missing."""
    revision, checksum, body = row
    if not isinstance(checksum, int):
        return [commit_of(row)]
    if not (isinstance(body, bytes) and crc32(body) == checksum):
        return []
    commits = _decode(expand(body))
    return commits if commits[-1].revision == revision else []
