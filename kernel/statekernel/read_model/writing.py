"""Putting a revision into a read model. Each function runs within one transaction.

An index that this code lacks is another version's. Its changed entries are taken out of it and
listed as unindexed, for that version to put back, so it never holds what is no longer so.
"""

import os
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from msgspec import Raw

from statekernel.core.document.document import collapse, expand
from statekernel.core.document.entries import LargeField, Stored
from statekernel.core.document.log import Lines
from statekernel.core.find.indexes import BoundIndex
from statekernel.core.find.selection import Row
from statekernel.core.journal.journal import Revision
from statekernel.errors import MigrationMissing
from statekernel.read_model import lookups
from statekernel.read_model.database import Collection, Contents, Database, IndexState
from statekernel.read_model.entries import Entries, checksum

STEP_ENTRIES, _STEP_BYTES = 2000, 4 << 20
_OTHER_VERSIONS = 8  # How many versions' worth of indexes are kept besides this code's.
_Fields = Mapping[str, LargeField]


def start(database: Database, revision: Revision, oldest: int, fields: _Fields) -> Contents:
    """All of a revision that is in memory but its entries, which `fill` adds."""
    contents = Contents(0, b"", oldest, 0, {}, b"", False)
    _take_plain_parts(contents, revision)
    for name, node in revision.document.fields.items():
        stored = expand(node) if name in fields else None
        is_large = isinstance(stored, Stored)
        contents.fields[name] = _create(database, stored) if is_large else bytes(collapse(node))
    return contents


def fill(database: Database, contents: Contents, entries: Mapping[str, list[Any]]) -> None:
    """Add the next step's worth of `entries`, which are each collection's `pairs`."""
    for name, held in contents.fields.items():
        if isinstance(held, Collection) and held.count < len(entries[name]):
            _append(database, held, _step(entries[name][held.count : held.count + STEP_ENTRIES]))
            return
    contents.is_whole = True


def pairs(stored: Any) -> list[tuple[str | None, Raw]]:
    flat = stored.flat()
    return [(None, entry) for entry in flat] if isinstance(flat, list) else list(flat.items())


def advance(database: Database, contents: Contents, revision: Revision, fields: _Fields) -> None:
    """To a revision that was made by applying commits to the one that the database holds."""
    before, contents.fields = contents.fields, {}
    for name, node in revision.document.fields.items():
        held = before.get(name)
        if isinstance(node, Stored) and isinstance(entries := node.on_disk(), Entries):
            _apply(database, entries.collection, *node.changes(), fields.get(name))
            entries.collection.size, contents.fields[name] = node.size, entries.collection
        elif (name in fields or isinstance(held, Collection)) and isinstance(
            stored := expand(node), Stored
        ):
            contents.fields[name] = collection = _create(database, stored)
            _append(database, collection, pairs(stored))
        else:
            contents.fields[name] = bytes(collapse(node))
    for name, held in before.items():
        if isinstance(held, Collection) and contents.fields.get(name) is not held:
            _drop(database, held)
    _take_plain_parts(contents, revision)


def lacks_index(contents: Contents, fields: _Fields) -> bool:
    for name, field in fields.items():
        held = contents.fields.get(name)
        for index in field.indexes if isinstance(held, Collection) else ():
            assert isinstance(held, Collection)
            if index not in held.indexes or held.indexes[index].backlog:
                return True
    return False


def build_indexes(database: Database, contents: Contents, fields: _Fields) -> None:
    """Take one step with each of this code's indexes that is missing or behind."""
    for name, field in fields.items():
        if not isinstance(held := contents.fields.get(name), Collection):
            continue
        for index in field.indexes.values():
            if index.name not in held.indexes:
                others = [each for each in held.indexes if each not in field.indexes]
                for oldest in others[: -_OTHER_VERSIONS * len(field.indexes)]:
                    _drop_index(database, held, oldest)
                database.all(lookups.create(index))
                database.all(
                    f"INSERT INTO unindexed SELECT ?, 0, seq FROM {held.table}", [index.name]
                )
                held.indexes[index.name] = IndexState(index.is_text, held.count)
            state = held.indexes[index.name]
            if state.backlog:
                taken = _index_waiting(database, held, field, index, tried=False)
                left = _is_waiting(database, index, tried=False)
                state.backlog = max(1, state.backlog - taken) if left else 0
            elif index.is_text and state.has_unindexed:
                # A search needs every entry, and this code may read what another version could not.
                _index_waiting(database, held, field, index, tried=True)
                state.has_unindexed = _is_waiting(database, index, tried=True)


def _index_waiting(
    database: Database, held: Collection, field: LargeField, index: BoundIndex, *, tried: bool
) -> int:
    """One step's worth of the entries that an index lacks. Gives how many."""
    waiting = "(SELECT seq FROM unindexed WHERE name = ? AND tried = ? LIMIT ?) CROSS JOIN"
    values = index.name, tried, STEP_ENTRIES
    rows = _step(Entries(database, held).rows("USING (seq)", values, tables=waiting))
    _forget_unindexed(database, index.name, [row[0] for row in rows])
    entries = [(row[0], _decode(field, row[2])) for row in rows]
    _index(database, index, held.indexes[index.name], entries)
    return len(rows)


def _is_waiting(database: Database, index: BoundIndex, *, tried: bool) -> bool:
    waiting = "SELECT 1 FROM unindexed WHERE name = ? AND tried = ? LIMIT 1"
    return bool(database.all(waiting, (index.name, tried)))


def _step(rows: Iterable[Any]) -> list[Any]:
    """As many as one step takes. An entry's JSON is last in its row."""
    taken, room = [], _STEP_BYTES
    for row in islice(rows, STEP_ENTRIES):
        taken.append(row)
        if (room := room - len(row[-1])) <= 0:
            break
    return taken


def _take_plain_parts(contents: Contents, revision: Revision) -> None:
    contents.revision, contents.digest = revision.number, revision.digest
    contents.version = revision.version
    contents.work = revision.work_queue.json() if revision.work_queue.items else b""


def _create(database: Database, stored: Any) -> Collection:
    collection = Collection(
        f"entries_{os.urandom(6).hex()}", isinstance(stored, Lines), stored.size
    )
    key = "key" if collection.is_log else "key TEXT UNIQUE"
    database.all(
        f"CREATE TABLE {collection.table} (seq INTEGER PRIMARY KEY, {key}, checksum, value)"
    )
    return collection


def _drop(database: Database, collection: Collection) -> None:
    for index in list(collection.indexes):
        _drop_index(database, collection, index)
    database.all(f"DROP TABLE {collection.table}")


def _drop_index(database: Database, collection: Collection, index: str) -> None:
    database.all(f"DROP TABLE {index}; DELETE FROM unindexed WHERE name = ?", [index])
    del collection.indexes[index]


def _append(database: Database, collection: Collection, new: list[tuple[str | None, Raw]]) -> None:
    _put(database, collection, [(seq, *pair) for seq, pair in enumerate(new, collection.end)])
    collection.count += len(new)
    collection.end += len(new)


def _put(database: Database, collection: Collection, rows: list[Row]) -> None:
    values = ((seq, key, checksum(key, value), bytes(value)) for seq, key, value in rows)
    database.many(f"INSERT OR REPLACE INTO {collection.table} VALUES (?, ?, ?, ?)", values)


def _apply(
    database: Database,
    collection: Collection,
    removed: list[int],
    edited: list[tuple[Row, Raw]],
    added: list[Row],
    field: LargeField | None,
) -> None:
    """Each of `edited` comes with what its entry was."""
    if not (removed or edited or added):
        return
    written = [row for row, _ in edited] + added
    database.many(f"DELETE FROM {collection.table} WHERE seq = ?", ((seq,) for seq in removed))
    _put(database, collection, written)
    collection.count += len(added) - len(removed)
    ends = database.all(
        f"SELECT min(seq) FROM {collection.table}; SELECT max(seq) + 1 FROM {collection.table}"
    )
    collection.first, collection.end = ends[0][0] or 0, ends[1][0] or 0
    own = field.indexes if field else {}
    new = {seq: _decode(field, value) for seq, _, value in written} if field and own else {}
    old = {row[0]: _decode(field, value) for row, value in edited} if field and own else {}
    for name, state in list(collection.indexes.items()):
        index = None if state.backlog else own.get(name)
        changed = [seq for seq, _, _ in written]
        if index is not None:
            changed = [s for s in changed if s not in old or not _is_same(index, old[s], new[s])]
        stale = removed + [row[0] for row, _ in edited if index is None]
        stale += [seq for seq in changed if index is not None and seq in old]
        database.many(lookups.delete(name, state.is_text), ((seq,) for seq in stale))
        if state.backlog or state.has_unindexed:
            _forget_unindexed(database, name, stale)
        if index is not None:
            _index(database, index, state, [(seq, new[seq]) for seq in changed])
            continue
        database.many("INSERT INTO unindexed VALUES (?, 0, ?)", ((name, seq) for seq in changed))
        state.backlog += len(changed)
        # By now that version is probably gone, and building anew would cost it no more.
        if name not in own and state.backlog > 2 * max(STEP_ENTRIES, collection.count):
            _drop_index(database, collection, name)


def _is_same(index: BoundIndex, old: Any, new: Any) -> bool:
    return MigrationMissing not in (type(old), type(new)) and index.is_same(old, new)


def _decode(field: LargeField, entry: Raw) -> Any:
    try:
        return field.peek(entry, "")
    except MigrationMissing as error:
        return error  # It is left unindexed, so that a call meets it as a loop would.


def _index(
    database: Database, index: BoundIndex, state: IndexState, entries: list[tuple[int, Any]]
) -> None:
    rows, left_out = [], []
    for seq, entry in entries:
        found = None if isinstance(entry, MigrationMissing) else index.rows(entry)
        if found is None:
            left_out.append((index.name, seq))
        rows += [(seq, *row) for row in found or ()]
    database.many(lookups.insert(index), rows)
    database.many("INSERT INTO unindexed VALUES (?, 1, ?)", left_out)
    state.has_unindexed |= bool(left_out)


def _forget_unindexed(database: Database, index: str, seqs: list[int]) -> None:
    forget = "DELETE FROM unindexed WHERE name = ? AND tried IN (0, 1) AND seq = ?"
    database.many(forget, ((index, seq) for seq in seqs))
