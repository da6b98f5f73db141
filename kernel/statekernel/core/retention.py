"""How much history to keep. With no `Retention`, nothing is ever deleted."""

from datetime import timedelta

import msgspec

from statekernel.errors import InvalidDefinition


class Retention(msgspec.Struct, frozen=True, kw_only=True):
    revisions: int | None = None
    """Keep this many of the newest revisions readable, the head included."""
    age: timedelta | float | None = None
    """Keep the revisions that were current within this time. A number is seconds."""
    keys: int | timedelta | None = None
    """Remember this many of the newest keys, or those used within this time."""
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

    def step_is_due(self, before: int, after: int, size: int, quiet: int) -> bool:
        """Whether the write that took an instance from revision `before` to `after` should prune.

        A step costs a snapshot of `size` bytes and a look at the keys, so steps are spaced to
        spread that thin. The spacing needs no memory, which a process that writes once lacks.
        """
        counts = [bound for bound in (self.revisions, self.keys) if type(bound) is int]
        stride = max(8, min(counts, default=256) // 8, size // 1000)
        ages = [self.age, self.keys if isinstance(self.keys, timedelta) else None, self.idle]
        aged = any(age is not None and 8 * quiet > microseconds(age) for age in ages)
        return aged or before // stride != after // stride

    def key_bounds(self, now: int) -> tuple[int | None, int | None]:
        """How many of the newest keys to keep, and the time before which none is kept."""
        if isinstance(self.keys, timedelta):
            return None, now - microseconds(self.keys)
        return self.keys, None


KEEP_ALL = Retention()


def microseconds(age: timedelta | float) -> int:
    seconds = age.total_seconds() if isinstance(age, timedelta) else age
    return int(min(seconds, 1e12) * 1_000_000)
