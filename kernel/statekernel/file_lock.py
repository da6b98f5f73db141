"""An exclusive lock on a file or a folder, waited for until a deadline. `flock` has no timeout."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fcntl import LOCK_EX, LOCK_NB, LOCK_UN, flock

from statekernel.core.writes import TimeLimit
from statekernel.errors import Unavailable

_POLL_SECONDS = 0.002


@contextmanager
def locked(
    descriptor: int, deadline: TimeLimit, refusal: Callable[[], Unavailable], at_least: float = 0
) -> Iterator[None]:
    """Raises `refusal()` once `deadline` has passed and so have `at_least` seconds."""
    earliest = time.monotonic() + at_least
    while True:
        try:
            flock(descriptor, LOCK_EX | LOCK_NB)
            break
        except BlockingIOError:
            if not deadline.remaining() and time.monotonic() >= earliest:
                raise refusal() from None
            time.sleep(_POLL_SECONDS)
    try:
        yield
    finally:
        flock(descriptor, LOCK_UN)  # Closing is not enough once a fork shares the descriptor.
