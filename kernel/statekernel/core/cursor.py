"""A cursor is a revision and the start of its digest: a place in one history and in no other."""

import re

import msgspec

from statekernel.errors import InvalidInput

MARK_BYTES = 8
MAX_REVISION = 2**63 - 2
_PATTERN = (
    "([0-9]{1,18})(?:-([0-9a-f]{16}))?"  # Compiled on first use, which most hooks never reach.
)


class Position(msgspec.Struct, frozen=True, gc=False):
    """A parsed revision or cursor. A bare revision has no mark, and matches any history."""

    revision: int
    mark: bytes = b""

    def __str__(self) -> str:
        return cursor_of(self.revision, self.mark) if self.mark else str(self.revision)


def cursor_of(revision: int, digest: bytes) -> str:
    return f"{revision}-{digest[:MARK_BYTES].hex()}"


def parse_position(value: object, what: str) -> Position:
    if type(value) is int and 0 <= value <= MAX_REVISION:
        return Position(value)
    if isinstance(value, str) and (found := re.fullmatch(_PATTERN, value)):
        return Position(int(found[1]), bytes.fromhex(found[2] or ""))
    raise InvalidInput(
        f"{what} must be a revision (a whole number, 0 or more) or a cursor such as "
        "12-9f86d081884c7d65"
    )
