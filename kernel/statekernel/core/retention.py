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
