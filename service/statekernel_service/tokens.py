"""Role tokens, kept as hashes in one file of the state root that no backup includes.

The file is replaced whole under a lock, so a reader needs none and no change is lost. A file that
cannot be read admits nobody.
"""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from fcntl import LOCK_EX, flock
from hashlib import sha256
from typing import Annotated

import msgspec

from statekernel import Corrupt, InvalidInput, Unavailable
from statekernel.core.names import OWNER, check_name
from statekernel.locations import make_private_folder
from statekernel_service.callers import Caller

FILE = "role-tokens.json"
DRAFT = f"{FILE}.new"
PREFIX = "skr_"


class Grant(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What one token allows. No field has a default, so that a lost one cannot widen it."""

    id: str
    role: str
    states: list[str] | None
    read_only: bool
    created_at: Annotated[datetime, msgspec.Meta(tz=True)]

    def caller(self) -> Caller:
        states = None if self.states is None else frozenset(self.states)
        return Caller(self.role, states, self.read_only)


_Grants = dict[str, Grant]
"""By the token's SHA-256. A token is 256 random bits, so a slow hash would add nothing."""


def create(
    root: str, role: str, states: Iterable[str] | None = None, *, read_only: bool = False
) -> tuple[str, Grant]:
    if check_name(role, "role").lower() == OWNER:
        raise InvalidInput(
            f"no token can be made for the role {OWNER}: the owner has one token, which "
            "`statekernel env` prints"
        )
    names = None if states is None else sorted({check_name(state, "state") for state in states})
    grant = Grant(secrets.token_hex(6), role, names, read_only, datetime.now(UTC))
    token = f"{PREFIX}{grant.id}_{secrets.token_urlsafe(32)}"
    make_private_folder(root)
    with _editing(root) as grants:
        grants[sha256(token.encode()).hexdigest()] = grant
    return token, grant


def listed(root: str) -> list[Grant]:
    """Oldest first."""
    return list(_read(root).values())


def holder(root: str, digest: str) -> Caller | None:
    """Who has the token with this SHA-256, unless it is revoked."""
    grant = _read(root).get(digest)
    return grant.caller() if grant else None


def revoke(root: str, id: str) -> Grant:
    if any(grant.id == id for grant in listed(root)):
        with _editing(root) as grants:
            for digest, grant in grants.items():
                if grant.id == id:
                    return grants.pop(digest)
    # The id is not quoted, in case it is a whole token.
    raise InvalidInput(f"no token in {root} has that id; `statekernel token list` shows the ids")


class Keyring:
    """A worker's view of the file. It is read at every question, and decoded when it differs.

    A file's time and inode can both repeat, so neither would prove that nothing was revoked.
    """

    def __init__(self, root: str) -> None:
        self._root = root
        self._content: bytes | None = None
        self._callers: dict[str, Caller] = {}

    def caller(self, token: bytes) -> Caller | None:
        return self.holder(sha256(token).hexdigest()) if token.startswith(PREFIX.encode()) else None

    def holder(self, digest: str) -> Caller | None:
        try:
            if (content := _content(self._root)) != self._content:
                grants = _decode(self._root, content)
                self._callers = {digest: grant.caller() for digest, grant in grants.items()}
                self._content = content
        except Corrupt:
            return None
        return self._callers.get(digest)


def _content(root: str) -> bytes:
    path = os.path.join(root, FILE)
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except FileNotFoundError:
        return b"{}"
    except OSError as error:
        raise Unavailable(f"the role tokens cannot be read: {error.strerror}") from None


def _decode(root: str, content: bytes) -> _Grants:
    try:
        grants = msgspec.json.decode(content, type=_Grants)
        if all(grant.role != OWNER for grant in grants.values()):
            return grants
    except (msgspec.DecodeError, UnicodeDecodeError):
        pass
    raise Corrupt(
        f"{os.path.join(root, FILE)} is damaged, so no role token works; delete it and create "
        "the tokens again"
    )


def _read(root: str) -> _Grants:
    return _decode(root, _content(root))


@contextmanager
def _editing(root: str) -> Iterator[_Grants]:
    """The lock is on the folder, as the file itself is replaced."""
    folder = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        flock(folder, LOCK_EX)
        grants = _read(root)
        yield grants
        draft = os.path.join(root, DRAFT)
        flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW
        with open(os.open(draft, flags, 0o600), "wb") as file:
            os.fchmod(file.fileno(), 0o600)
            file.write(msgspec.json.encode(grants) + b"\n")
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, os.path.join(root, FILE))
        os.fsync(folder)  # Or a power cut could undo a revocation.
    finally:
        os.close(folder)
