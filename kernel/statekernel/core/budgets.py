"""The limits of one definition, and the refusals that name them."""

from math import inf

import msgspec

from statekernel.core.document import raw
from statekernel.errors import BudgetExceeded, InvalidDefinition

# pydantic parses 200 levels, and each walk over a value must fit in Python's recursion limit.
MAX_DEPTH = 190


class Budgets(msgspec.Struct, frozen=True, kw_only=True):
    """A definition's limits. A call that goes over a size limit raises `BudgetExceeded`."""

    event_bytes: int = 1 << 20
    """The size of one event or reply, as compact JSON.

    It also limits an effect's payload and result, and a query's arguments and result.
    """
    state_bytes: int = 128 << 20
    """The size of the state, as JSON."""
    depth: int = 64
    """How deeply objects and arrays may nest. It can be raised to 190."""
    batch_events: int = 1000
    """The events in one `dispatch_all`."""
    key_length: int = 512
    """The characters in a key. It must be at least 32."""
    pending_work: int = 10_000
    """An instance's effects and timers. Their total size is limited by `state_bytes`."""
    seconds: float = 5.0
    """The time for one write, with its wait for others. Past it, `DeadlineExceeded` is raised."""

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            value = getattr(self, name)
            if type(value) not in ((int, float) if name == "seconds" else (int,)) or not value > 0:
                raise InvalidDefinition(f"Budgets({name}=) must be a positive number")
        if self.key_length < 32:
            raise InvalidDefinition(
                "Budgets(key_length=) is at least 32, for the client's own keys"
            )
        if self.depth > MAX_DEPTH:
            raise InvalidDefinition(f"Budgets(depth=) can be at most {MAX_DEPTH}")

    def replayable(self, budget: str) -> int:
        """Input past this is refused unread. Lowering a budget must not stop a retry's replay."""
        ours: int = getattr(self, budget)
        default: int = getattr(_DEFAULT, budget)
        return ours if ours > default else default

    def exceeded(self, budget: str, what: str) -> BudgetExceeded:
        limit = getattr(self, budget)
        message = f"{what} is past the {budget} budget of {limit}; Budgets({budget}=) raises it"
        return BudgetExceeded(message, budget=budget, limit=limit)

    def too_deep(self, what: str) -> BudgetExceeded:
        return self.exceeded("depth", f"the nesting of {what}")

    def check_value(self, data: bytes, what: str, deepest: float = inf) -> None:
        """`deepest` is how far its type lets it nest, which may save a pass over it."""
        if len(data) > self.event_bytes:
            raise self.exceeded("event_bytes", f"{what}, at {len(data)} bytes,")
        if deepest > self.depth and raw.deeper_than(data, self.depth):
            raise self.too_deep(what)


_DEFAULT = Budgets()
