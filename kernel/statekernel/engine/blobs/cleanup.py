"""Removing the payloads that nothing refers to, and never one that a commit has just taken up.

The long search runs in a reader. The turn that removes looks only at what was committed since.
"""

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain

from statekernel.core import keys
from statekernel.core.journal import blobs, journal
from statekernel.core.journal.blobs import GRACE, Manifest
from statekernel.core.journal.records import HeadRecord
from statekernel.core.names import Address
from statekernel.drivers.base import Reader
from statekernel.engine import history
from statekernel.engine.blobs import manifests
from statekernel.engine.engine import Engine
from statekernel.errors import NotFound, Unavailable
from statekernel.paths.locations import OUTBOX, find_root

_PAYLOADS_PER_TURN, _BYTES_PER_TURN = 100, 32 << 20


def unreferred(
    reader: Reader,
    address: Address,
    head: HeadRecord,
    locators: Collection[str],
    span: tuple[int, int],
    forgotten: Collection[bytes] = (),
    pulse: Callable[[], None] = lambda: None,
    find: Callable[[bytes], Iterable[str]] = blobs.mentioned_in,
) -> set[str]:
    """Those of `locators` that no revision in `span` mentions, nor a key's reply up to its end."""
    left, (first, last) = set(locators), span

    def texts() -> Iterator[bytes]:
        start = history.snapshot_at(reader, address, head.oldest, first)
        base = history.replay(reader, address, start, first)
        yield base.contents()
        number, digest = first, base.digest
        for record in chain.from_iterable(history.commit_chunks(reader, address, first + 1, last)):
            number += 1
            digest = journal.check_commit(address, number, digest, record)
            yield record.body
        for key in chain.from_iterable(history.key_chunks(reader, address, head)):
            if key.revision <= last and key.key not in forgotten:
                yield key.body

    for text in texts() if left else ():
        pulse()
        left.difference_update(find(text))
        if not left:
            break
    return left


def unmentioned(
    reader: Reader,
    address: Address,
    listed: Iterable[Manifest],
    free: set[str],
    pulse: Callable[[], None] = lambda: None,
) -> set[str]:
    """Those of `free` that no other listed payload leads to, through locators in their bytes."""
    whole = {each.ref.locator: each for each in listed if each.whole}
    left, kept = free & whole.keys(), [*whole.keys() - free]
    while left and kept:
        manifest, before = whole[kept.pop()], b""
        with suppress(NotFound):  # It has just been deleted.
            for index in range(len(manifest.checksums)):
                pulse()
                chunk = blobs.read_chunk(reader.parts, address, manifest, index)
                found = left & blobs.mentioned_in(before + chunk)
                left -= found
                kept += found
                before = chunk[-len(manifest.ref.locator) :]
    return left


def garbage(
    reader: Reader,
    address: Address,
    head: HeadRecord,
    now: int,
    oldest: int,
    forgotten: Collection[bytes] = (),
    pulse: Callable[[], None] = lambda: None,
) -> list[Manifest]:
    """What could go if history began at `oldest`, and these keys were forgotten."""
    listed = list(manifests.manifests(reader, address))
    old = {each.ref.locator: each for each in listed if each.written_at < now - GRACE}
    whole = {locator for locator, each in old.items() if each.whole}
    free = unreferred(reader, address, head, whole, (oldest, head.revision), forgotten, pulse)
    if free:
        free -= staged_locators(find_root(address.state).path)
        free = unmentioned(reader, address, listed, free, pulse)
    return [each for locator, each in old.items() if locator in free or not each.whole]


def remove(
    engine: Engine, address: Address, searched: HeadRecord, doomed: list[Manifest]
) -> list[Manifest]:
    """Remove what was garbage at the head `searched` and still is. Gives what went."""
    removed: list[Manifest] = []
    free = {each.ref.locator for each in doomed}
    for batch in _batches(doomed):
        with engine.turn([address]) as turn:
            head = history.read_head(turn, address)
            if head is None or (taken := _mentioned_since(turn, address, searched, head)) is None:
                break
            if taken & free:
                free = unmentioned(turn, address, doomed, free - taken)
            going = [
                each
                for each in batch
                if each.ref.locator in free
                and blobs.find_manifest(turn.parts, address, each.ref.locator) == each
            ]
            if names := [span for each in going for span in blobs.names_of(each.ref.locator)]:
                whole = sum(each.whole for each in going)
                manifests.change_parts(turn, address, head, forget=names, gained=-whole)
        searched = head
        removed += going
    return removed


def _mentioned_since(
    reader: Reader, address: Address, searched: HeadRecord, head: HeadRecord
) -> set[str] | None:
    """None if that cannot be told: the history is another, or was pruned past the search."""
    number, digest = searched.revision, searched.digest
    if not head.oldest <= number <= head.revision:
        return None
    if next(history.commit_chunks(reader, address, number, number))[0].digest != digest:
        return None
    found: set[str] = set()
    for records in history.commit_chunks(reader, address, number + 1, head.revision):
        used = set()
        for record, commit in journal.read_commits(address, number, digest, records):
            found |= blobs.mentioned_in(record.body)
            if commit.key is not None:
                used.add(commit.key.encode())
        for key in reader.keys(address, used):
            keys.read_key(address, key)
            found |= blobs.mentioned_in(key.body)
        number, digest = records[-1].revision, records[-1].digest
    return found


def _batches(doomed: list[Manifest]) -> Iterator[list[Manifest]]:
    batch, size = [], 0
    for manifest in doomed:
        batch.append(manifest)
        size += manifest.ref.size
        if len(batch) == _PAYLOADS_PER_TURN or size >= _BYTES_PER_TURN:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def staged_locators(root: str) -> set[str]:
    """Those in a root's outbox, whose files hold JSON as it is. Refused writes count too."""
    folder, found, read = os.path.join(root, OUTBOX), set[str](), set[str]()
    again = os.path.isdir(folder)
    try:
        while again:
            again = False
            for path in {each.path for each in os.scandir(folder) if each.is_file()} - read:
                read.add(path)
                try:
                    with open(path, "rb") as file:
                        found |= blobs.mentioned_in(file.read())
                except FileNotFoundError:
                    again = True  # It may have been renamed, and not removed.
    except OSError as error:
        raise Unavailable(f"{folder} cannot be read, so no payload was removed: {error}") from None
    return found
