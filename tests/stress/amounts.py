"""What a limit is to `limits.py`, and input of an exact size to try one with."""

from collections.abc import Callable
from itertools import count
from typing import NamedTuple

KIB, MIB = 1 << 10, 1 << 20
fresh = (f"i{n}" for n in count())


class Limit(NamedTuple):
    name: str
    most: int
    far: float
    attempt: Callable
    refusals: tuple[str, ...] = ("budget-exceeded", "invalid-input", "invalid-event")
    step: int = 1
    """From `most` to the least amount that is surely too much."""


def quoted(size):
    """Text that is `size` bytes as JSON."""
    return "x" * (size - 2)


def nested(depth):
    value = []
    for _ in range(depth - 1):
        value = [value]
    return value


def blocks(size, filler=b"x"):
    for start in range(0, size, MIB):
        yield filler * min(MIB, size - start)
