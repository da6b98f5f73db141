"""The storage formats. A file starts in format 1, and the app's first write upgrades it.

Format 2 adds the tail, and rows of several commits. It also renames the table of heads, which every
call reads: a process that knows only format 1 and is already connected must fail, not miss commits.

The format is the file's `user_version`. The database uses WAL with `synchronous=full`. Every record
has a checksum, and bodies are compressed with LZ4. In format 2, a table has one row for each:

    sk_instances  instance, with its latest revision and its consumers
    sk_commits    commit or run of commits, with events and RFC 6902 patches
    sk_snapshots  saved copy of a whole state and its pending work
    sk_keys       idempotency key, with its receipts
    sk_parts      piece of a payload
    sk_tail       recent write that has not yet been moved to the other tables
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from statekernel.drivers.sqlite import generated
from statekernel.errors import VersionMismatch

LATEST = 2
HEADS = {1: "sk_heads", 2: "sk_instances"}
"""The table of heads in each format."""

STATEMENTS: dict[int, Any] = {
    1: generated,
    2: SimpleNamespace(
        **{
            name: text.replace(HEADS[1], HEADS[2])
            for name, text in vars(generated).items()
            if name.isupper() and isinstance(text, str)
        }
    ),
}


def check(found: int, path: str) -> int:
    if found not in STATEMENTS:
        raise VersionMismatch(
            f"{path} has storage format {found}, and this statekernel reads up to format {LATEST}; "
            "upgrade statekernel"
        )
    return found


def upgrade(execute: Callable[[str], object]) -> None:
    """From format 1, in the caller's transaction. No row changes, so it is quick at any size."""
    execute(f"ALTER TABLE {HEADS[1]} RENAME TO {HEADS[2]}")
    execute(generated.CREATE_TAIL)
    execute(generated.START_TAIL)
    execute(f"PRAGMA user_version={LATEST}")
