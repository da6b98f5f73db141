"""Small tables that a backup holds beside the store's own. A restored store has none of them.

One has the names of repositories, so that one that had moved finds its restored state.
"""

import os
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Any

import apsw

from statekernel import Corrupt
from statekernel.drivers.sqlite.failures import translated
from statekernel.drivers.sqlite.recovery import inspection
from statekernel.paths.workspace_register import Entry, Register

Row = tuple[Any, ...]
_WORKSPACES = "sk_workspaces"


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


def save_workspaces(draft: str) -> None:
    take_workspaces(draft)  # The store may be an earlier backup, copied into place.
    with inspection.inspect(draft) as store:
        instances = {address.instance for address in store.names()}
    rows = []
    with suppress(Corrupt):  # A damaged register must not keep the store from being backed up.
        entries = (entry for entry in Register().entries() if entry.name in instances)
        rows = [(e.name, e.identity, os.fsencode(e.path), e.origin) for e in entries]
    if rows:
        add(draft, _WORKSPACES, ["name", "identity", "path", "origin"], rows)


def take_workspaces(draft: str) -> list[Entry]:
    """What a backup holds, which its draft then no longer does."""
    rows = take(draft, _WORKSPACES)
    return [Entry(name, identity, os.fsdecode(path), *rest) for name, identity, path, *rest in rows]


def put_back_workspaces(saved: list[Entry]) -> None:
    with suppress(Corrupt):  # Whoever needs a damaged line is told how to mend it.
        for entry in saved:
            Register().enter(partial(_unless_known, entry))


def _unless_known(saved: Entry, entries: list[Entry]) -> Entry:
    for entry in entries:
        if saved.name == entry.name or saved.identity == entry.identity:
            return entry
    is_taken = any(entry.gives_way_to(saved) for entry in entries)
    return Entry(saved.name, saved.identity, "" if is_taken else saved.path, saved.origin)
