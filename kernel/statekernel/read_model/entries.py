"""A revision whose Tables and Logs read each entry from a read model when it is touched.

It is good only within its database's transaction. An entry has a checksum of its own, as a page
of zeros passes the checksum of pages.
"""

from collections.abc import Iterator
from typing import Any
from zlib import crc32

from msgspec import Raw

from statekernel.core.document.document import Document, Node
from statekernel.core.document.entries import LargeField, OnDisk
from statekernel.core.document.log import Lines
from statekernel.core.document.table import Rows
from statekernel.core.find.indexes import BoundIndex
from statekernel.core.find.selection import Found, Row, Selection
from statekernel.core.journal.journal import Revision
from statekernel.errors import InvalidInput
from statekernel.read_model import lookups
from statekernel.read_model.database import Collection, Contents, Database

_FIRST_PAGE, _LARGEST_PAGE = 8, 512
COLUMNS = "e.seq, e.key, e.value, e.checksum"


def checksum(key: str | None, value: Any) -> int:
    return crc32(value, crc32(key.encode()) if key else 0)


class Entries(OnDisk):
    """One collection, for one call. What it has read stays until `close`, as the same objects."""

    def __init__(self, database: Database, collection: Collection) -> None:
        self._database: Database | None = database
        self.collection = collection
        self.first, self.end = collection.first, collection.end
        self.used_index = self.lacked_index = False
        self._read: dict[Any, tuple[int, Raw] | None] = {}

    def __len__(self) -> int:
        return self.collection.count

    def close(self) -> None:
        self._read.clear()
        self._database = None

    @property
    def database(self) -> Database:
        if self._database is None:
            raise InvalidInput(
                "a Table or a Log cannot be used after its query or reducer has returned; keep a "
                "copy of the entries that you need, or use store.read()"
            )
        return self._database

    def keep(self, row: Row) -> None:
        self._read.setdefault(row[0] if row[1] is None else row[1], (row[0], row[2]))

    def rows(
        self, clauses: str, values: Any = (), *, tables: str = "", few: bool = False
    ) -> Iterator[Row]:
        """`tables` are joined ahead of the entries, `e`, in order. `few` rows are read at once."""
        sql = f"SELECT {COLUMNS} FROM {tables} {self.collection.table} e {clauses}"
        return map(self._checked, (self.database.all if few else self.database.each)(sql, values))

    def _checked(self, row: tuple[Any, ...]) -> Row:
        seq, key, value, stored = row
        if type(value) is not bytes or checksum(key, value) != stored:
            raise self.database.damage()
        return seq, key, Raw(value)

    def select(self, field: LargeField, selection: Selection, most: int | None) -> Found:
        plan = self._plan(field, selection)
        if plan is None:
            return Found(self.rows("ORDER BY seq"), not selection.tests, not selection.order, [])
        limit = most if most is not None and plan.tested and plan.ordered else -1
        values = *plan.values(selection), limit
        rows = self.rows(
            "USING (seq)",
            values,
            tables=f"({plan.select}) CROSS JOIN",
            few=0 <= limit <= _LARGEST_PAGE,
        )
        unindexed = []
        if self.collection.indexes[plan.index].has_unindexed:
            others = "(SELECT seq FROM unindexed WHERE name = ?) CROSS JOIN"
            unindexed = list(self.rows("USING (seq)", [plan.index], tables=others))
        return Found(rows, plan.tested, plan.ordered, unindexed)

    def count(self, field: LargeField, selection: Selection) -> int | None:
        if not selection.tests:
            return len(self)
        plan = self._plan(field, selection)
        if plan is None or not plan.tested or self.collection.indexes[plan.index].has_unindexed:
            return None
        count: int = self.database.all(plan.count, plan.values(selection))[0][0]
        return count

    def search(self, index: BoundIndex, match: str, most: int | None) -> Iterator[Row] | None:
        if not self._is_built(index.name) or self.collection.indexes[index.name].has_unindexed:
            return None
        best = f"({lookups.best_first(index.name)}) CROSS JOIN"
        return self.rows("USING (seq)", (match, -1 if most is None else most), tables=best)

    def _plan(self, field: LargeField, selection: Selection) -> lookups.Plan | None:
        plan = lookups.plan(field, selection)
        return plan if plan is not None and self._is_built(plan.index) else None

    def _is_built(self, index: str) -> bool:
        state = self.collection.indexes.get(index)
        built = state is not None and not state.backlog
        self.used_index, self.lacked_index = True, self.lacked_index or not built
        return built


class TableEntries(Entries):
    def lookup(self, key: Any) -> tuple[int, Raw] | None:
        if key not in self._read:
            found = None
            if isinstance(key, str) and key.encode(errors="replace").decode() == key:
                for seq, _, value in self.rows("WHERE key = ?", (str.__str__(key),), few=True):
                    found = seq, value
            self._read[key] = found
        return self._read[key]

    def __contains__(self, key: object) -> bool:
        return self.lookup(key) is not None

    def __getitem__(self, key: str) -> Raw:
        if (found := self.lookup(key)) is None:
            raise KeyError(key)
        return found[1]

    def __iter__(self) -> Iterator[str]:
        return self._keys("WHERE seq > ? ORDER BY seq LIMIT ?", self.first - 1)

    def __reversed__(self) -> Iterator[str]:
        return self._keys("WHERE seq < ? ORDER BY seq DESC LIMIT ?", self.end)

    def _keys(self, clauses: str, past: int) -> Iterator[str]:
        size = _FIRST_PAGE
        while page := list(self.rows(clauses, (past, size), few=True)):
            for row in page:
                self.keep(row)
                yield row[1]
            past, size = page[-1][0], min(2 * size, _LARGEST_PAGE)

    def copy(self) -> dict[str, Raw]:
        return {key: value for _, key, value in self.rows("ORDER BY seq")}


class LogEntries(Entries):
    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self._span(self.first + index.start, self.first + index.stop)
        seq = self.first + index
        if found := self._read.get(seq):
            return found[1]
        # A loop, in either direction, reads as far ahead as it has come.
        ahead = min(len(self._read), _LARGEST_PAGE)
        if seq + 1 in self._read:
            return self._span(max(self.first, seq + 1 - ahead), seq + 1)[-1]
        return self._span(seq, min(self.end, seq + ahead) if seq - 1 in self._read else seq + 1)[0]

    def _span(self, start: int, stop: int) -> list[Raw]:
        if not all(map(self._read.__contains__, range(start, stop))):
            for row in self.rows("WHERE seq >= ? AND seq < ?", (start, stop)):
                self.keep(row)
        found = [self._read.get(seq) for seq in range(start, stop)]
        if not all(found):
            raise self.database.damage()
        return [each[1] for each in found if each]


def revision_of(database: Database, contents: Contents) -> tuple[Revision, list[Entries]]:
    fields: dict[str, Node] = {}
    collections: list[Entries] = []
    for name, held in contents.fields.items():
        if isinstance(held, Collection):
            entries: Any = (LogEntries if held.is_log else TableEntries)(database, held)
            fields[name] = (Lines if held.is_log else Rows)(entries, held.size)
            collections.append(entries)
        else:
            fields[name] = Raw(held)
    parts = contents.revision, contents.digest, contents.version, Document(fields), 0
    return Revision(*parts, contents.work_queue), collections
