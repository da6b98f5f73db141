"""One write as the outbox keeps it: all that is needed to send it again, and never a token."""

from contextlib import suppress
from hashlib import sha256
from typing import Literal, TypeVar
from zlib import crc32

import msgspec

from statekernel.core.cursor import Position
from statekernel.core.names import Address
from statekernel.core.writes import TimeLimit, Write

T = TypeVar("T")


class Entry(
    msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True
):
    url: str
    """A worker's, or the location of the storage that a hook opened."""
    address: Address
    version: int | None
    credential: str | None
    """The SHA-256 of the token that was given. None stands for the state root's own."""
    actor: str
    key: str
    expected: Position | None
    kind: Literal["events", "reset"]
    events: list[tuple[str, bytes]]
    state: bytes | None
    seconds: float
    staged_at: int
    by: str | None = None

    def write(self, deadline: TimeLimit) -> Write:
        what = self.events, self.state, self.key, self.expected
        return Write(self.kind, deadline, *what, actor=self.actor, by=self.by)

    def pack(self) -> bytes:
        return seal(self)

    def __repr__(self) -> str:
        return f"<Entry for {self.address}>"


def seal(value: object) -> bytes:
    body = msgspec.msgpack.encode(value)
    return body + crc32(body).to_bytes(4)


def unseal(content: bytes, kind: type[T]) -> T | None:
    """None if it is damaged."""
    body = content[:-4]
    if content[-4:] == crc32(body).to_bytes(4):
        with suppress(msgspec.DecodeError):
            return msgspec.msgpack.decode(body, type=kind)
    return None


def credential_of(token: str | None) -> str | None:
    return None if token is None else sha256(token.encode()).hexdigest()


def lane_of(url: str, address: Address) -> str:
    """Equal for the writes that must stay in order."""
    return sha256(msgspec.msgpack.encode((url.rstrip("/"), address))).hexdigest()[:16]
