"""A reader that also sees what only SQLite can: damaged pages, and rows that no head names.

It creates no database and writes to none.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import apsw

from statekernel.core.names import Address
from statekernel.drivers.sql import stream_of
from statekernel.drivers.sqlite import database, formats
from statekernel.drivers.sqlite.failures import translated
from statekernel.drivers.sqlite.pool import Pool
from statekernel.drivers.sqlite.reader import SqliteReader

NAMES = "SELECT stream, state, instance FROM {}"


def tables_of(format: int) -> list[str]:
    """Those that have a stream in each row, with the heads first."""
    return [formats.HEADS[format], "sk_commits", "sk_snapshots", "sk_keys", "sk_parts"]


def named(stream: object, state: object, instance: object) -> Address | None:
    """The instance that a head's row is of, unless its name and its stream disagree."""
    if isinstance(state, str) and isinstance(instance, str):
        address = Address(state, instance)
        return address if stream_of(address) == stream else None
    return None


class Inspector(SqliteReader):
    @property
    def format(self) -> int:
        return self._tail.format

    def spare_log(self) -> None:
        """Have closing leave the log as it is, rather than copy it into the database."""
        self._connection.sqlite.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)

    def structural_faults(self) -> list[str]:
        """SQLite's findings give page and row numbers, never contents."""
        with translated(self._pool.path):
            found = self._execute("PRAGMA integrity_check(5)").fetchall()
            misnamed = self._named().count(None)
        lines = [line for (text,) in found for line in str(text).splitlines()]
        faults = [line for line in lines if line != "ok" and not line.startswith("***")]
        return faults + ([f"{misnamed} heads do not match their names"] if misnamed else [])

    def names(self) -> list[Address]:
        with translated(self._pool.path):
            return sorted({*filter(None, self._named()), *self._tail.instances})

    def _named(self) -> list[Address | None]:
        rows = self._execute(NAMES.format(formats.HEADS[self.format]))
        return [named(*row) for row in rows]

    def streams(self) -> set[object]:
        """Every stream that has a row, whether or not it has a head."""
        union = " UNION ".join(f"SELECT stream FROM {table}" for table in tables_of(self.format))
        with translated(self._pool.path):
            return {stream for (stream,) in self._execute(union)}


@contextmanager
def inspect(path: str) -> Iterator[Inspector]:
    pool = Pool(path)
    try:
        with translated(path):
            had_log = database.identity(path + "-wal") is not None
            inspector = Inspector(pool)
        with inspector:
            if had_log:
                inspector.spare_log()
            with translated(path):
                inspector.begin_reading()
            yield inspector
    finally:
        pool.close()
