"""The names of repositories in a backup, so that one that had moved finds its restored state.

Only those with an instance in the store are saved, and a restore changes no name that is in use.
"""

import os
from contextlib import suppress
from functools import partial

from statekernel import Corrupt
from statekernel.drivers.sqlite import inspection
from statekernel.workspace_register import Entry, Register
from statekernel_service.care import notes

_TABLE = "sk_workspaces"


def save(draft: str) -> None:
    take(draft)  # The store may be an earlier backup, copied into place.
    with inspection.inspect(draft) as store:
        instances = {address.instance for address in store.names()}
    rows = []
    with suppress(Corrupt):  # A damaged register must not keep the store from being backed up.
        entries = (entry for entry in Register().entries() if entry.name in instances)
        rows = [(entry.name, entry.identity, os.fsencode(entry.path)) for entry in entries]
    if rows:
        notes.add(draft, _TABLE, ["name", "identity", "path"], rows)


def take(draft: str) -> list[Entry]:
    """What a backup holds, which its draft then no longer does."""
    rows = notes.take(draft, _TABLE)
    return [Entry(name, identity, os.fsdecode(path)) for name, identity, path in rows]


def put_back(saved: list[Entry]) -> None:
    with suppress(Corrupt):  # Whoever needs a damaged line is told how to mend it.
        for entry in saved:
            Register().enter(partial(_unless_known, entry))


def _unless_known(saved: Entry, entries: list[Entry]) -> Entry:
    for entry in entries:
        if saved.name == entry.name or saved.identity == entry.identity:
            return entry
    is_taken = any(entry.path == saved.path for entry in entries)
    return Entry(saved.name, saved.identity, "" if is_taken else saved.path)
