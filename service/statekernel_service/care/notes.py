"""Small tables that a backup holds beside the store's own. A restored store has none of them."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any

import apsw

from statekernel.drivers.sqlite.failures import translated

Row = tuple[Any, ...]


def add(draft: str, table: str, columns: Sequence[str], rows: Sequence[Row]) -> None:
    places = ", ".join("?" * len(columns))
    with translated(draft), closing(apsw.Connection(draft)) as connection, connection:
        connection.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
        connection.executemany(f"INSERT INTO {table} VALUES ({places})", rows)


def take(draft: str, table: str) -> list[Row]:
    """The table's rows, which the draft then no longer holds."""
    with translated(draft), closing(apsw.Connection(draft)) as connection:
        if not connection.table_exists(None, table):
            return []
        rows = list(connection.execute(f"SELECT * FROM {table}"))
        connection.execute(f"DROP TABLE {table}")
    return rows
