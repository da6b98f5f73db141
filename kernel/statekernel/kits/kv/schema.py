"""The kv kit's state and events, as they are stored and sent."""

from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, UnsetType, field

import statekernel as sk

MOST_KEYS_IN_A_COMMIT = 1000

Key = Annotated[str, Meta(min_length=1, max_length=128)]
Value = Annotated[Any, Meta(description="Any JSON value, of 64 KiB at most.")]


class Entry(Struct):
    """A key's value, or its tombstone. A key with no entry is at revision 0."""

    revision: int = 0
    """Rises with each write or delete. A key never has the same revision above 0 twice."""
    value: Any = None
    live: bool = False
    """False if the key is absent or deleted."""
    written: int = 0
    """The revision of the instance that wrote this."""


class State(Struct):
    """The stored state of a kv. Use `Kv` or the queries to read it.

    A delete leaves a tombstone. It is forgotten in two steps, so that a transaction under way still
    sees the delete.
    """

    entries: sk.Table[Entry] = field(default_factory=sk.Table[Entry])
    tombstones: sk.Table[int] = field(default_factory=sk.Table[int])
    """The revisions of the entries that are tombstones, oldest first."""
    fading: sk.Table[Entry] = field(default_factory=sk.Table[Entry])
    """Older tombstones. Their keys read as revision 0, but a commit may still have seen these."""
    floor: int = 0
    """No key that has lost its entry ever had a higher revision, so a new entry starts above it."""
    live_bytes: int = 0
    written: int = 0
    """The revision of the instance that last wrote a key."""
    complete_since: int = 0
    """The revision of the instance since which no key has lost its entry."""
    untraced: int = 0
    """The revision of the instance that last removed a key of which no trace is left."""


class Set(Struct):
    """Give a key a value, whatever it holds now. Replies with the key's new revision."""

    key: Key
    value: Value


class Delete(Struct):
    """Remove a key, whatever it holds now. If it is absent, nothing is written."""

    key: Key


class SetOp(Struct, tag_field="op", tag="set"):
    """Give a key a value."""

    key: Key
    value: Value


class DeleteOp(Struct, tag_field="op", tag="delete", omit_defaults=True):
    """Remove a key."""

    key: Key
    value: Annotated[Any, Meta(description="Ignored.")] = None


class Commit(Struct):
    """Apply all of `ops` if each key in `seen` is still at that revision, and otherwise none."""

    seen: Annotated[
        dict[Key, Annotated[int, Meta(ge=0)]],
        Meta(max_length=MOST_KEYS_IN_A_COMMIT, description="0 for a key that has no entry."),
    ]
    ops: Annotated[
        list[SetOp | DeleteOp],
        Meta(max_length=MOST_KEYS_IN_A_COMMIT, description="The last one for a key wins."),
    ]
    since: (
        Annotated[int, Meta(ge=0, description="The instance's revision when `seen` was read.")]
        | UnsetType
    ) = UNSET
    """With it, a key that was created and deleted since that revision is also a conflict."""


Event = Set | Delete | Commit
