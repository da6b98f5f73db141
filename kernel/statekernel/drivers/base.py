"""What a driver is: atomic storage of opaque records. It sees no schema, reducer or rule.

Every method raises only `StateError`s: `Corrupt` for damage, `OutcomeUnknown` from a commit that
may have happened, and `Unavailable` for any other failure.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextvars import ContextVar
from typing import Self

from statekernel.core.journal.records import (
    Append,
    CommitRecord,
    HeadRecord,
    KeyRecord,
    PartRecord,
    SnapshotRecord,
)
from statekernel.core.names import Address

Wanted = Mapping[Address, Collection[bytes]]
"""Instances, each with the keys that its writes carry."""

may_upgrade = ContextVar("may_upgrade", default=True)
"""Whether a driver that is opened now may bring its store to a newer format as it writes.

Commands clear it, since a plugin with an older statekernel may share the store.
"""


class HeadMoved(Exception):
    """Raise it when an append's `expected` head is out of date. The write is then tried again.

    Store nothing in that case. Compare the whole record, because a consumer's acknowledgement
    changes a head but not its revision.
    """


class Reader(ABC):
    """A consistent view: each instance stays as it was when first read, until `close`.

    It is used by one thread at a time, but not always by the one that opened it.
    """

    @abstractmethod
    def head(self, address: Address) -> HeadRecord | None:
        """The instance's head, or `None` if the instance is not stored."""

    @abstractmethod
    def snapshot(self, address: Address, revision: int) -> SnapshotRecord | None:
        """The newest snapshot at or before `revision`."""

    @abstractmethod
    def commits(
        self,
        address: Address,
        first: int,
        last: int,
        *,
        max_bytes: int = sys.maxsize,
        reverse: bool = False,
    ) -> list[CommitRecord]:
        """The commits from `first` to `last` inclusive, cut short as `within` does."""

    @abstractmethod
    def keys(self, address: Address, keys: Collection[bytes]) -> list[KeyRecord]:
        """The records of those keys that are stored."""

    @abstractmethod
    def list_keys(self, address: Address, after: bytes, limit: int) -> list[KeyRecord]:
        """The keys that sort after `after`, by their bytes."""

    @abstractmethod
    def old_keys(
        self, address: Address, keep: int | None, before: int | None, limit: int
    ) -> list[bytes]:
        """Keys to forget: those outside the `keep` newest by revision, or used `before` a time.

        If more than `limit` keys qualify, return any of them. So a driver need not read all keys:
        of any `keep + limit` keys, the oldest `limit` qualify.
        """

    @abstractmethod
    def parts(self, address: Address, first: bytes, last: bytes, limit: int) -> list[PartRecord]:
        """The parts named from `first` to `last` inclusive, by the bytes of their names."""

    @abstractmethod
    def due(self, until: int) -> list[tuple[Address, HeadRecord]]:
        """The instances whose heads have a `due` of `until` or earlier, in any order."""

    @abstractmethod
    def instances(self, after: Address, limit: int) -> list[tuple[Address, HeadRecord]]:
        """The instances that sort after `after`, by the bytes of their names."""

    def heads(self, addresses: Collection[Address]) -> Mapping[Address, HeadRecord | None]:
        """Optional. Override it to read several heads in one network trip."""
        return {address: self.head(address) for address in addresses}

    @abstractmethod
    def close(self) -> None:
        """End the view."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Turn(Reader):
    """A write transaction. Others see nothing before `commit`, and `close` without it undoes all.

    It has the methods of `Reader`. Those need not show what the turn has staged.
    """

    missed: Collection[Address] = ()
    """The instances that `Driver.group_turn` left out."""

    @abstractmethod
    def append(self, appends: Sequence[Append]) -> None:
        """Stage records. This or `commit` raises `HeadMoved` if any head is not as expected."""

    @abstractmethod
    def drop(self, address: Address) -> None:
        """Stage the removal of all that is stored of an instance, whole or not."""

    @abstractmethod
    def commit(self) -> None:
        """Store all that was staged or none of it, and return once it is synced."""


class Driver(ABC):
    """One connection to a store. Threads share it.

    It must accept `Address("", "")`, which starts a listing and is where a shared store keeps its
    role tokens. Bodies, digests, keys and names are arbitrary bytes, and sort as bytes.
    """

    durable: bool
    """Whether a commit survives the loss of power."""
    why_not_durable: str = ""
    """What would make it durable, if anything would."""
    location: str
    """Where the data is. It is shown to users, so leave out any password."""
    local: bool = False
    """Whether reads, and turns with a `timeout` of 0, are quick enough for an event loop."""

    @abstractmethod
    def reader(self) -> Reader:
        """Open a view for reading."""

    @abstractmethod
    def turn(self, addresses: Collection[Address], timeout: float) -> Turn | None:
        """Wait, in a fair queue, to write these instances. Returns `None` after `timeout` seconds.

        With no addresses, the turn may write any instance.
        """

    def group_turn(self, wanted: Wanted, timeout: float) -> Turn | None:
        """Optional. A turn for independent writes, which will read these heads and keys.

        A driver may fetch those records as it takes the turn. With a `timeout` of 0, it may also
        take only the instances that are free, and name the others in `Turn.missed`.
        """
        return self.turn(wanted.keys(), timeout)

    def try_append(self, append: Append) -> bool:
        """Optional. Store and sync an append with no turn, and return whether it was stored.

        This saves a server one network trip. Store nothing if someone has or awaits the instance's
        turn, if the head is not as expected, or if one of the keys is stored. After `False`, the
        write takes a turn. The instance was stored before, and the append removes nothing.
        """
        return False

    @abstractmethod
    def wait(self, mark: object, timeout: float) -> object:
        """Block until any process may have committed since `mark`, and return a new mark.

        A mark is any value that the driver chooses. The first call passes `None`. After `timeout`
        seconds without a commit, return the same `mark`.
        """

    @abstractmethod
    def reclaim(self) -> None:
        """Give the space of removed records back to the system. It may do nothing."""

    def erase(self, timeout: float) -> bool:
        """Optional. Wipe removed records from every file, and return whether none is left."""
        self.reclaim()
        return False

    @abstractmethod
    def close(self) -> None:
        """Close the connection."""


def within(max_bytes: int, commits: Iterable[CommitRecord]) -> list[CommitRecord]:
    """Cut a run of commits after the one at which their bodies reach `max_bytes`.

    It keeps at least two commits, if there are two.
    """
    taken = []
    for commit in commits:
        taken.append(commit)
        max_bytes -= len(commit.body)
        if max_bytes <= 0 and len(taken) > 1:
            break
    return taken
