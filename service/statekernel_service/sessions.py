"""Browser sessions, and the one-time links that begin them.

A session is wholly in its signed cookie, so it holds in every worker that has the same owner's
token, and in none once that token changes. Only its early end is stored. A link is only in the
memory of the worker that made it, so nothing can make it work twice.
"""

import hmac
import os
import secrets
from base64 import urlsafe_b64decode, urlsafe_b64encode
from contextlib import suppress
from functools import cached_property
from hashlib import pbkdf2_hmac
from pathlib import Path

import msgspec

from statekernel import Unauthorized, Unavailable, clock
from statekernel.locations import make_private_folder
from statekernel_service.callers import Caller
from statekernel_service.tokens import Keyring

ENDED = "ended-sessions"
LINK_SECONDS = 120
SESSION_SECONDS = 12 * 3600
MOST_LINKS = 64


class Session(msgspec.Struct, frozen=True):
    id: str
    caller: Caller
    token: str | None
    """The SHA-256 of the role token that it came from, or None for the owner's."""
    expires: int


class Invitation(msgspec.Struct, frozen=True):
    """What a link is traded for."""

    caller: Caller
    token: str | None
    path: str
    secure: bool


class Sessions:
    def __init__(self, owner_token: bytes, keyring: Keyring, root: str) -> None:
        self._owner_token, self._keyring = owner_token, keyring
        self._ended = Path(root, ENDED)
        self._links: dict[str | None, dict[str, tuple[int, Invitation]]] = {}

    def invite(self, invitation: Invitation) -> str:
        """A link's code. Each token has its own allowance, so none can crowd out another."""
        links = self._links.setdefault(invitation.token, {})
        if len(links) >= MOST_LINKS:
            del links[next(iter(links))]
        code = secrets.token_urlsafe(32)
        links[code] = _now() + LINK_SECONDS, invitation
        return code

    def redeem(self, code: str) -> Invitation | None:
        for links in self._links.values():
            if code in links:
                expires, invitation = links.pop(code)
                return invitation if _now() < expires and self._stands(invitation.token) else None
        return None

    def begin(self, invitation: Invitation, host: bytes) -> str:
        """A cookie's value, which holds for this Host alone."""
        expires = _now() + SESSION_SECONDS
        session = Session(secrets.token_hex(16), invitation.caller, invitation.token, expires)
        claims = urlsafe_b64encode(msgspec.json.encode(session)).rstrip(b"=")
        return (claims + b"." + self._signature(claims, host)).decode()

    def resume(self, cookie: str, host: bytes) -> Session:
        claims, _, signature = cookie.encode().partition(b".")
        if not hmac.compare_digest(signature, self._signature(claims, host)):
            raise _over()
        session = msgspec.json.decode(urlsafe_b64decode(claims + b"=="), type=Session)
        self.check(session)
        return session

    def check(self, session: Session) -> None:
        ended = _now() >= session.expires or self._marker(session).exists()
        if ended or not self._stands(session.token):
            raise _over()

    def end(self, session: Session) -> None:
        """From now on, a copy of the cookie is worthless too."""
        try:
            make_private_folder(str(self._ended))
            self._marker(session).touch(0o600)
            folder = os.open(self._ended, os.O_RDONLY | os.O_DIRECTORY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
        except OSError as error:
            raise Unavailable(f"the session could not be ended: {error.strerror}") from None
        for marker in self._ended.iterdir():
            with suppress(OSError, ValueError):
                if int(marker.stem) < _now():
                    marker.unlink()

    def _marker(self, session: Session) -> Path:
        return self._ended / f"{session.expires}.{session.id}"

    def _stands(self, token: str | None) -> bool:
        return token is None or self._keyring.holder(token) is not None

    def _signature(self, claims: bytes, host: bytes) -> bytes:
        return hmac.digest(self._key, claims + b"." + host.lower(), "sha256").hex().encode()

    @cached_property
    def _key(self) -> bytes:
        # Slow, as STATEKERNEL_TOKEN may be guessable and a cookie lets guesses be tested offline.
        return pbkdf2_hmac("sha256", self._owner_token, b"statekernel session", 100_000)


def _now() -> int:
    return clock.now() // 1_000_000


def _over() -> Unauthorized:
    return Unauthorized("this browser's session has ended; run `statekernel open` for a new one")
