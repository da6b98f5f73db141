"""Browser sessions, and the one-time links that begin them.

A session is wholly in its signed cookie, so it holds in every worker that has the same owner's
token, and in none once that token changes. Only its early end is stored. A link is in the
credential store, under a hash that is keyed by the owner's token, until one worker takes it out.

Each token has its own allowance of both, so none can crowd out another or fill the credential
store.

The last 256 logouts of each token are remembered. Sessions older than those are ended too.
"""

import hmac
import secrets
from base64 import urlsafe_b64decode, urlsafe_b64encode
from functools import cached_property
from hashlib import pbkdf2_hmac

import msgspec

from statekernel import Corrupt, Unauthorized, clock
from statekernel_service.auth.credentials.base import CredentialStore, Document
from statekernel_service.auth.credentials.files import SESSIONS
from statekernel_service.auth.policy import Caller
from statekernel_service.auth.tokens import Keyring, holder

LINK_SECONDS = 120
SESSION_SECONDS = 12 * 3600
MOST_LINKS, MOST_ENDED = 64, 256


class Session(msgspec.Struct, frozen=True):
    id: str
    caller: Caller
    token: str | None
    """The SHA-256 of the role token that it came from, or None for the owner's."""
    expires: int
    user: int | None
    """The uid that logged in and alone may use it, or None if its secret is needed instead."""


class Invitation(msgspec.Struct, frozen=True):
    """What a link is traded for."""

    caller: Caller
    token: str | None
    path: str
    secure: bool


class _OfToken(msgspec.Struct, forbid_unknown_fields=True):
    links: dict[str, tuple[int, Invitation]]
    ended: dict[str, int]
    """When each ended session would have expired, by its id."""

    def has_ended(self, session: Session) -> bool:
        # A full list has let its earliest go, so any session as early as those counts as ended.
        crowded = len(self.ended) >= MOST_ENDED and session.expires <= min(self.ended.values())
        return crowded or session.id in self.ended


_Book = dict[str, _OfToken]
"""By the role token's SHA-256, which is empty for the owner's."""


def book_in(credentials: CredentialStore) -> Document[_Book]:
    return Document(credentials, SESSIONS, _Book)


def _tidied(book: _Book, token: str | None) -> _OfToken:
    """Drop all that has expired, and give this token's part."""
    now = _now()
    for key, part in list(book.items()):
        part.links = {code: link for code, link in part.links.items() if now < link[0]}
        part.ended = {id: expires for id, expires in part.ended.items() if now < expires}
        if not (part.links or part.ended):
            del book[key]
    return book.setdefault(token or "", _OfToken({}, {}))


class Sessions:
    """`invite`, `redeem` and `end` wait for storage, so an event loop calls them on a thread."""

    def __init__(self, owner_token: bytes, credentials: CredentialStore) -> None:
        self._owner_token, self._keyring = owner_token, Keyring(credentials)
        self._book = book_in(credentials)

    def invite(self, invitation: Invitation) -> str:
        """A link's code."""
        code = secrets.token_urlsafe(32)
        key = self._link_key(code)

        def add(book: _Book) -> None:
            links = _tidied(book, invitation.token).links
            if len(links) >= MOST_LINKS:
                del links[next(iter(links))]
            links[key] = _now() + LINK_SECONDS, invitation

        self._book.change(add)
        return code

    def redeem(self, code: str) -> Invitation | None:
        key = self._link_key(code)

        def take(book: _Book) -> tuple[int, Invitation] | None:
            return next((part.links.pop(key) for part in book.values() if key in part.links), None)

        # On a copy first, as anyone may send a code, and a wrong one must cost no write.
        link = take(self._book.read()) and self._book.change(take)
        if link is None or _now() >= link[0]:
            return None
        token = link[1].token
        return link[1] if token is None or holder(self._book.credentials, token) else None

    def begin(self, invitation: Invitation, host: bytes, user: int | None = None) -> str:
        """A cookie's value, which holds for this Host alone."""
        expires = _now() + SESSION_SECONDS
        session = Session(secrets.token_hex(16), invitation.caller, invitation.token, expires, user)
        claims = urlsafe_b64encode(msgspec.json.encode(session)).rstrip(b"=")
        return (claims + b"." + self._signature(claims, host)).decode()

    def resume(self, cookie: str, host: bytes) -> Session:
        """The session that a cookie stands for. `check` says whether it still holds."""
        claims, _, signature = cookie.encode().partition(b".")
        if not hmac.compare_digest(signature, self._signature(claims, host)):
            raise _over()
        return msgspec.json.decode(urlsafe_b64decode(claims + b"=="), type=Session)

    def secret_of(self, cookie: str) -> bytes:
        """What a page sends beside the cookie. Having the cookie does not reveal it."""
        return hmac.digest(self._key, b"secret " + cookie.encode(), "sha256").hex().encode()

    def check(self, session: Session) -> None:
        try:
            part = self._book.recent().get(session.token or "")
        except Corrupt:
            raise _over() from None
        ended = _now() >= session.expires or (part is not None and part.has_ended(session))
        if ended or not self._stands(session.token):
            raise _over()

    def end(self, session: Session) -> None:
        """From now on, a copy of the cookie is worthless too."""

        def add(book: _Book) -> None:
            ended = _tidied(book, session.token).ended
            ended[session.id] = session.expires
            if len(ended) > MOST_ENDED:
                del ended[min(ended, key=ended.__getitem__)]

        self._book.change(add)

    def _link_key(self, code: str) -> str:
        return hmac.digest(self._key, b"link " + code.encode(), "sha256").hex()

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
