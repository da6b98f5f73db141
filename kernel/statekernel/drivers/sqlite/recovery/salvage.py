"""Moving every row that can still be read out of a damaged file, into a fresh database.

Rows move as they are. Whether they make whole histories is for the engine to judge afterwards.
"""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, suppress
from typing import Any

import apsw
import msgspec

from statekernel.core.names import Address
from statekernel.drivers.sqlite import database, disk, formats
from statekernel.drivers.sqlite.failures import translated
from statekernel.drivers.sqlite.recovery.inspection import NAMES, named, tables_of
from statekernel.drivers.sqlite.tail import Tail, end_after, entries_of

TAIL = "sk_tail"

_LOWEST, _HIGHEST = -(2**63), 2**63 - 1
_UNREADABLE = (apsw.CorruptError, apsw.NotADBError, apsw.SQLError, apsw.TooBigError, UnicodeError)
_PAGE_COUNT = slice(28, 32)  # In the file's header. Zero tells SQLite to measure the file.
_FORMAT = slice(60, 64)  # There too, as `user_version`.
_LEAF = 8  # A bit of a page's first byte. The others say whether it is of a table or an index.
_NOT_ROOTS = range(2, 6)  # The roles of a free page, an overflow page and a page inside a tree.


class Salvaged(msgspec.Struct):
    names: set[Address] = set()
    """The instances known to have been stored, whether or not any of their rows survive."""
    guesses: set[Address] = set()
    """Names from damaged heads, which may be damaged themselves."""
    torn: list[str] = []
    """The tables in which some rows could not be read."""


def salvage(copy: str, fresh: str) -> Salvaged:
    """`copy` is a private copy of the damaged file, and is altered."""
    found = Salvaged()
    with translated(fresh):
        database.create(fresh)
        _renew_first_page(copy, fresh)
        with (
            closing(apsw.Connection(copy)) as source,
            closing(database.connect(fresh)) as target,
            target,
        ):
            # This also has SQLite read a file that is shorter than its log or its header says.
            source.execute("PRAGMA writable_schema=on; PRAGMA cell_size_check=on").fetchall()
            format = formats.check(source.pragma("user_version"), copy)  # It may be the log's.
            heads = formats.HEADS[format]
            if format > 1:
                formats.upgrade(target.execute)
                if not _move_tail(source, Tail(fresh, target.execute)):
                    found.torn.append(TAIL)
            for table in tables_of(format):
                if not _move_rows(source, target, table):
                    found.torn.append(table)
            for stream, state, instance in target.execute(NAMES.format(heads)).fetchall():
                if address := named(stream, state, instance):
                    found.names.add(address)
                else:
                    found.guesses.add(Address(str(state), str(instance)))
                    target.execute(f"DELETE FROM {heads} WHERE stream = ?", (stream,))
            with suppress(*_UNREADABLE):  # In this order they come from the index alone.
                for row in source.execute(f"{NAMES.format(heads)} ORDER BY state, instance"):
                    found.names.update(filter(None, [named(*row)]))
    return found


def _renew_first_page(copy: str, fresh: str) -> None:
    """The first page holds the schema and no rows, so an empty database's can stand in for it.

    It says at which page each table starts, which depends on the format, and on whether the file
    was vacuumed before or after its upgrade.
    """
    size, empty = disk.PAGE_BYTES, _empty_databases(fresh)
    with open(copy, "r+b") as file:
        found = file.read(max(map(len, empty)))
        models = [each for each in empty if each[_FORMAT] == found[_FORMAT]] or empty
        model = max(models, key=lambda each: _pages_alike(each, found, size))
        page = bytearray(model[:size])
        page[_PAGE_COUNT] = bytes(4)
        file.seek(0)
        file.write(page)
        # A file that was cut short gets whole pages again, and at least each table's first.
        length = max(os.path.getsize(copy), len(model))
        file.truncate(length + -length % size)


def _empty_databases(fresh: str) -> list[bytes]:
    """An empty database after each history that a store can have, the oldest format first."""
    images: list[bytes] = []
    for steps in (), ("vacuum",), ("upgrade",), ("vacuum", "upgrade"), ("upgrade", "vacuum"):
        path = f"{fresh}-{len(images)}"
        database.create(path)
        with closing(database.connect(path)) as connection:
            for step in steps:
                if step == "upgrade":
                    formats.upgrade(connection.execute)
                else:
                    connection.execute("PRAGMA temp_store=memory; VACUUM").fetchall()
            images.append(connection.serialize("main"))
        os.unlink(path)
    return images


def _pages_alike(empty: bytes, found: bytes, size: int) -> int:
    """At how many places both files may start a table, or both an index.

    The second page gives the role of each later one, in five bytes.
    """
    kinds = zip(empty[2 * size :: size], found[2 * size :: size], found[size::5], strict=False)
    return sum(
        ours | _LEAF == theirs | _LEAF and role not in _NOT_ROOTS for ours, theirs, role in kinds
    )


def _move_rows(source: apsw.Connection, target: apsw.Connection, table: str) -> bool:
    """Gives whether every row could be read."""
    columns = len(target.execute(f"PRAGMA table_info({table})").fetchall())
    insert = f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * columns)})"
    without_rowid = target.execute("SELECT wr FROM pragma_table_list(?)", (table,)).get
    failures: list[None] = []
    for _, *row in _rows(source, table, "stream" if without_rowid else "rowid", failures):
        target.execute(insert, row)
    return not failures


def _move_tail(source: apsw.Connection, tail: Tail) -> bool:
    """Gives whether every row could be read, and is sound."""
    failures: list[None] = []
    rows = {position: row for position, *row in _rows(source, TAIL, "rowid", failures)}
    sound = [entries for _, row in sorted(rows.items()) if (entries := entries_of(*row))]
    for entries in sound:
        tail.add(entries)
    end = end_after(len(sound))
    return not failures and len(rows) == end[0] and tuple(rows.get(end[0], ())) == end


def _rows(source: apsw.Connection, table: str, key: str, failures: list[None]) -> Iterator[Any]:
    """Each row that can be read, after its key."""
    select = f"SELECT {key}, * FROM {table} WHERE {key} BETWEEN ? AND ? ORDER BY {key}"

    def scan(low: int, high: int, order: str) -> Iterator[Any]:
        try:
            yield from source.execute(f"{select} {order}", (low, high))
        except _UNREADABLE:
            failures.append(None)

    return _around_damage(scan, failures)


def _around_damage(
    scan: Callable[[int, int, str], Iterator[Any]], failures: Collection[None]
) -> Iterator[Any]:
    """Read upwards. At damage, leap ever further until rows come again, and read back from there.

    A row may come twice.
    """
    reached, leap = _LOWEST, 0
    while (start := reached + leap) <= _HIGHEST:
        before, last = len(failures), None
        for row in scan(start, _HIGHEST, "ASC"):
            last = row[0]
            yield row
        ended = len(failures) == before
        if leap and (ended or last is not None):
            yield from scan(reached, start, "DESC")
        if ended:
            return
        if isinstance(last, int):
            reached, leap = max(last, start), 1
        else:
            leap = 2 * leap or 1
    yield from scan(reached, _HIGHEST, "DESC")


def drop_streams(path: str, streams: Collection[Any]) -> None:
    """Remove rows that no name leads to."""
    with translated(path), closing(database.connect(path)) as connection, connection:
        for table in tables_of(connection.pragma("user_version")):
            connection.executemany(f"DELETE FROM {table} WHERE stream = ?", [(s,) for s in streams])
