"""The records that drivers store. To a driver every `body` and `digest` is opaque bytes."""

from collections.abc import Sequence

import msgspec

from statekernel.core.names import Address

LOCATOR_PREFIX = b"skpayload_"
"""What every payload's locator starts with, so that a search of JSON finds the references."""


class HeadRecord(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """An instance's newest revision. Revisions `oldest` to `revision` each have a commit record."""

    revision: int
    digest: bytes
    oldest: int
    body: bytes
    due: int | None = None
    """When an effect or a timer is next due, in microseconds since 1970."""


class CommitRecord(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """One commit. To a driver, every `body` and `digest` is opaque bytes."""

    revision: int
    digest: bytes
    body: bytes


class SnapshotRecord(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """The whole state at one revision."""

    revision: int
    body: bytes


class KeyRecord(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """An idempotency key, and the revision of the write that used it."""

    key: bytes
    revision: int
    used_at: int
    """In microseconds since 1970."""
    body: bytes


class PartRecord(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A piece of a large payload, of about a megabyte at most."""

    name: bytes
    body: bytes


class Append(msgspec.Struct, gc=False):
    """Records to add to an instance, if its head is still `expected`. `None` expects no head.

    A driver first removes the commits and snapshots before `head.oldest`. It also removes the keys
    in `forget`, and the parts whose names lie in a range of `forget_parts`, ends included.
    """

    address: Address
    expected: HeadRecord | None
    head: HeadRecord
    commits: Sequence[CommitRecord] = ()
    snapshots: Sequence[SnapshotRecord] = ()
    keys: Sequence[KeyRecord] = ()
    forget: Sequence[bytes] = ()
    parts: Sequence[PartRecord] = ()
    forget_parts: Sequence[tuple[bytes, bytes]] = ()
