"""Rebuilding a damaged instance, on any driver, from what its journal still proves.

A proof is a snapshot that passes its checksum, and the commits that chain from it. What is kept
keeps its revisions and cursors, and all that is not kept is named.

What a repair leaves, by what was damaged:

- The head record, or a snapshot other than the oldest: nothing is lost.
- A commit or the oldest snapshot, with a good snapshot after it: the state is kept, and the history
  before that snapshot is lost.
- A commit with no good snapshot after it: the state goes back to before that commit's write.
- Every snapshot: the instance starts again from its initial state.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice

import msgspec

from statekernel.core.budgets import Budgets
from statekernel.core.journal import blobs, journal
from statekernel.core.journal.journal import Revision
from statekernel.core.journal.records import CommitRecord, HeadRecord, KeyRecord
from statekernel.core.names import Address
from statekernel.drivers.base import Reader, Turn
from statekernel.engine import history
from statekernel.engine.blobs import manifests
from statekernel.engine.maintenance.history_writer import HistoryWriter, blocking_key, key_as_of
from statekernel.engine.maintenance.salvage import SalvageReader
from statekernel.engine.maintenance.write_ends import WriteEnds
from statekernel.errors import Corrupt

Span = tuple[int, int]
"""The first and the last of some revisions."""
_LONGEST_BATCH = Budgets().batch_events


class Repair(msgspec.Struct, frozen=True):
    state: str
    instance: str
    kept: Span | None
    """None if nothing can be proved, so that the instance starts again from its initial state."""
    lost: list[Span]
    head_known: bool
    """If not, revisions later than any that is stored may have been lost without trace."""
    lost_keys: list[str]
    """Their commits are lost, so they can commit again."""
    blocked_keys: list[str]
    """Their commits are kept and their receipts lost, so using one again is a conflict."""
    untraced_keys: int
    """Damaged keys that no kept commit names. They can commit again."""
    lost_payloads: list[str] = []
    """The locators of those that are damaged. Loading one is now `not-found`."""


def repair(reader: Reader, turn: Turn | None, address: Address) -> Repair:
    """Stage the rebuilt instance in `turn`; with none, only say what that would do.

    `reader` is not the turn, and was opened inside it: it shows the records that the turn drops.
    """
    salvaged = SalvageReader(reader, address)
    head = salvaged.head()
    stored = list(salvaged.keys())
    whole = {record.key: record for record in stored if salvaged.is_whole(record)}
    base, end, first_snapshot = _best_proof(salvaged, head, whole.values())
    if turn is not None:
        turn.drop(address)

    sound, lost_payloads = _sort_payloads(salvaged, keep=base is not None)
    keyless: dict[bytes, CommitRecord] = {}
    if base is not None:
        writer, previous = HistoryWriter(turn, address, base), base.digest
        for record in islice(_rechained(salvaged, base), end - base.number):
            writer.add_commit(record)
            [(_, commit)] = journal.read_commits(address, record.revision - 1, previous, [record])
            previous = record.digest
            if commit.key is not None and (name := commit.key.encode()) not in whole:
                keyless.pop(name, None)
                if found := salvaged.key(name):
                    whole[name] = found
                else:
                    keyless[name] = msgspec.structs.replace(record, body=b"")

    # Retention forgets the oldest keys, so those that are missing and should not be are the newest.
    counted = journal.read_head(address, head).keys if head else len(whole) + len(keyless)
    missing = max(counted, len(stored)) - len(whole)
    blocked = list(keyless)[max(0, len(keyless) - missing) :]
    cut: list[bytes] = []
    if base is not None:
        for key in whole.values():
            if kept := key_as_of(address, key, end, previous):
                writer.add_key(kept)
                if kept is not key:
                    cut.append(key.key)
        for name in blocked:
            writer.add_key(blocking_key(name, keyless[name].revision, keyless[name].digest))
        for manifest in sound:
            writer.add_payload(manifest, manifests.contents(reader, address, manifest))
        summary = journal.read_head(address, head) if head else None
        # With commits lost, work that they finished is pending again, and must not just run.
        held = summary.held if summary and head and end == head.revision else None
        writer.finish(summary.consumers if summary else None, held)

    oldest = head.oldest if head else first_snapshot
    newest = head.revision if head else max(end, salvaged.last_commit())
    spans = [(oldest, base.number - 1), (end + 1, newest)] if base else [(oldest, newest)]
    return Repair(
        address.state,
        address.instance,
        kept=(base.number, end) if base else None,
        lost=[(first, last) for first, last in spans if first <= last],
        head_known=head is not None,
        lost_keys=[k.key.decode() for k in whole.values() if k.revision > end and k.key not in cut],
        blocked_keys=[name.decode() for name in (*blocked, *cut)],
        untraced_keys=max(0, missing - len(blocked)),
        lost_payloads=lost_payloads,
    )


def _sort_payloads(
    salvaged: SalvageReader, *, keep: bool
) -> tuple[list[blobs.Manifest], list[str]]:
    """Those to keep, and the locators of those that are lost. An unfinished upload is neither."""
    reader, address, sound, lost = salvaged.reader, salvaged.address, [], []
    for locator in salvaged.locators():
        with suppress(Corrupt):
            manifest = blobs.find_manifest(reader.parts, address, locator)
            if manifest and not manifest.whole:
                continue
            if manifest and keep:
                manifests.check(reader, address, manifest)
                sound.append(manifest)
                continue
        lost.append(locator)
    head = salvaged.head()
    if head is None or journal.read_head(address, head).payloads > len(sound) + len(lost):
        # Only the history can name one of which nothing is left.
        lost = sorted(salvaged.references().union(lost) - {each.ref.locator for each in sound})
    return sound, lost


def _best_proof(
    salvaged: SalvageReader, head: HeadRecord | None, keys: Collection[KeyRecord]
) -> tuple[Revision | None, int, int]:
    """The start and the end of the run to keep, and the lowest revision of which anything is left.

    That is the run that holds the head, or else the latest in which a write ends.
    """
    numbers = [record.revision for record in salvaged.snapshots()]
    lowest = min([*numbers[-1:], *(c.revision for c in islice(salvaged.commits(0), 1))], default=0)
    runs: list[Span] = []
    for number in reversed(numbers):
        if not runs or number > runs[-1][1]:
            with suppress(Corrupt):
                base = _snapshot(salvaged, number)
                end, holds_head = _reach(salvaged, base, head)
                if holds_head:
                    return base, end, lowest
                runs.append((number, end))
    if not runs:
        return None, -1, lowest
    newest = head.revision if head else max(runs[-1][1], salvaged.last_commit())
    start, end = _whole_writes(salvaged, runs, WriteEnds(salvaged, keys, newest))
    return _snapshot(salvaged, start), end, lowest


def _snapshot(salvaged: SalvageReader, number: int) -> Revision:
    return history.snapshot_at(salvaged.reader, salvaged.address, number, number)


def _whole_writes(salvaged: SalvageReader, runs: list[Span], ends: WriteEnds) -> Span:
    """The latest part of a run that ends with a write. If none does, the latest run's snapshot.

    A snapshot whose own commit is lost may lie inside a batch, and nothing can show it. Such a
    doubt is worth going back by a batch's length at most, and not if every commit is lost.
    """
    doubted: Span | None = None
    for start, end in reversed(runs):
        while (verdict := ends.includes(end)) is False and end > start:
            end -= 1
        if doubted and doubted[1] - end > _LONGEST_BATCH:
            break
        if verdict:
            return start, end
        if verdict is None and doubted is None:
            doubted = start, end
            if next(salvaged.commits(0), None) is None:
                break
    return doubted or (runs[-1][0], runs[-1][0])


def _reach(salvaged: SalvageReader, base: Revision, head: HeadRecord | None) -> tuple[int, bool]:
    """A digest that matches proves every commit before it, even one whose own digest is damaged."""
    end, digest, wanted = base.number, base.digest, head and head.digest
    holds_head = digest == wanted
    for number, record in enumerate(salvaged.commits(end + 1), end + 1):
        if record.revision != number or number > end + 2:
            break
        digest = journal.chain_digest(digest, number, record.body)
        if digest in (record.digest, wanted):
            end, holds_head = number, holds_head or digest == wanted
    return end, holds_head


def _rechained(salvaged: SalvageReader, base: Revision) -> Iterator[CommitRecord]:
    digest = base.digest
    for record in salvaged.commits(base.number + 1):
        digest = journal.chain_digest(digest, record.revision, record.body)
        yield CommitRecord(record.revision, digest, record.body)
