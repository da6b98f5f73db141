"""How much history to keep. With no `Retention`, nothing is ever deleted."""

from datetime import timedelta
from typing import Literal

import msgspec

from statekernel.core.journal.journal import Revision
from statekernel.errors import InvalidDefinition

Bound = Literal["revisions", "age", "keys", "idle"]

COMMIT_BYTES = 500
"""What a commit counts for beside its body, when history is compared with the state."""


class Retention(msgspec.Struct, frozen=True, kw_only=True):
    """How much history to keep. By default, nothing is ever deleted."""

    revisions: int | None = None
    """Keep this many of the newest revisions readable, the head included."""
    age: timedelta | float | None = None
    """Keep the revisions that were current within this time. A number is seconds."""
    keys: int | timedelta | None = None
    """Remember this many of the newest keys, or those used within this time.

    A time counts from the key's first use.
    """
    idle: timedelta | float | None = None
    """Delete an instance that has had no commit for this long. A number is seconds."""

    def __post_init__(self) -> None:
        kinds = {"revisions": (int,), "keys": (int, timedelta)}
        for name in self.__struct_fields__:
            value = getattr(self, name)
            allowed = kinds.get(name, (int, float, timedelta))
            if value is not None and (type(value) not in allowed or not value > type(value)()):
                names = " or ".join(kind.__name__ for kind in allowed)
                raise InvalidDefinition(f"Retention({name}=) must be a positive {names}")

    def due(
        self, before: Revision, after: Revision, oldest: int, keys: int, then: int, now: int
    ) -> set[Bound]:
        """The bounds that the write from `before` to `after` should apply.

        `keys` includes the write's own, and `then` is the time of the write before it. A step costs
        a snapshot or a search of the keys, so steps are spaced out. The spacing depends only on
        what the head stores, as a process that writes once remembers nothing.
        """

        def passes(age: timedelta | float, revisions: int) -> bool:
            eighth = max(1, microseconds(age) // 8)
            return then // eighth != now // eighth or _crosses(
                before.number, after.number, revisions
            )

        due: set[Bound] = set()
        kept = after.number - oldest + 1
        if self.revisions and _far_past(self.revisions, kept):
            passes_twice = before.number - oldest < 2 * self.revisions < kept
            if passes_twice or _may_outweigh(before, after, kept):
                due.add("revisions")
        if self.age is not None and passes(self.age, 8):
            due.add("age")
        if isinstance(self.keys, timedelta):
            if passes(self.keys, min(max(8, keys // 512), 512)):
                due.add("keys")
        elif _far_past(self.keys, keys):
            due.add("keys")
        if self.idle is not None and (before.number == 0 or passes(self.idle, 32)):
            due.add("idle")
        return due

    def key_bounds(self, now: int) -> tuple[int | None, int | None]:
        """How many of the newest keys to keep, and the time before which none is kept."""
        if isinstance(self.keys, timedelta):
            return None, now - microseconds(self.keys)
        return self.keys, None


KEEP_ALL = Retention()


def history_allowance(size: int) -> int:
    """The bytes of history from which pruning it is worth a snapshot of a state of `size` bytes."""
    return _power_of_two(size) // 2


def _far_past(bound: int | None, count: int) -> bool:
    return bound is not None and count - bound >= max(min(bound, 8), bound // 8)


def _may_outweigh(before: Revision, after: Revision, kept: int) -> bool:
    """Whether to measure the history: often enough that it cannot gain an allowance unseen."""
    allowance = history_allowance(after.size)
    return (
        kept * COMMIT_BYTES >= allowance
        or allowance != history_allowance(before.size)
        or _crosses(before.number, after.number, kept // 8)
        # A commit adds at least a quarter of its bytes to the backlog, and a snapshot resets it.
        or _crosses(before.backlog, after.backlog, allowance // 4)
        or after.backlog <= before.backlog
    )


def _crosses(before: int, after: int, spacing: int) -> bool:
    # The multiples of a spacing that grows with every write might never be reached.
    spacing = _power_of_two(spacing)
    return before // spacing != after // spacing


def _power_of_two(at_most: int) -> int:
    return 1 << max(0, at_most.bit_length() - 1)


def microseconds(age: timedelta | float) -> int:
    seconds = age.total_seconds() if isinstance(age, timedelta) else age
    return int(min(seconds, 1e12) * 1_000_000)
