"""Time. Wall time is only ever recorded; order and conflicts depend on revisions alone."""

import time

from statekernel.errors import DeadlineExceeded, InvalidInput

MAX_SECONDS = 365 * 24 * 3600.0


def now() -> int:
    """Microseconds since the epoch. The `fixed_clock` fixture replaces this function."""
    return time.time_ns() // 1000


class Deadline:
    """When a call must give up: after `seconds`, or as soon as its caller cancels it."""

    __slots__ = ("seconds", "cancelled", "_ends")

    def __init__(self, seconds: float) -> None:
        if not isinstance(seconds, (int, float)) or not seconds >= 0:
            raise InvalidInput("a timeout is a number of seconds, 0 or more")
        self.seconds = min(seconds, MAX_SECONDS)
        self.cancelled = False
        self._ends = time.monotonic() + self.seconds

    def remaining(self) -> float:
        return 0.0 if self.cancelled else max(0.0, self._ends - time.monotonic())

    def resume(self, remaining: float) -> None:
        """Give back the time spent since `remaining` was read."""
        self._ends = time.monotonic() + remaining

    def check(self) -> None:
        if self.cancelled or time.monotonic() >= self._ends:
            raise self.exceeded("before it could commit")

    def exceeded(self, when: str) -> DeadlineExceeded:
        return DeadlineExceeded(
            f"the call ran out of its {self.seconds:.3g} s {when}; nothing was committed. "
            "Try again, or raise timeout= or Budgets(seconds=)"
        )
