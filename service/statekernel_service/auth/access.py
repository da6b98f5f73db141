"""Who a request comes from: its Host, its Origin and its token."""

from collections.abc import Callable
from functools import lru_cache
from hashlib import sha256
from hmac import compare_digest
from typing import TypeVar

from statekernel import Forbidden, Unauthorized, Unavailable
from statekernel_service.auth import cookie
from statekernel_service.auth.policy import THE_OWNER, Caller
from statekernel_service.auth.sessions import Sessions
from statekernel_service.auth.tokens import Keyring, Where, credentials_at

R = TypeVar("R")

_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")


@lru_cache(maxsize=8)
def _without_port(host: bytes) -> bytes:
    name, colon, port = host.lower().rpartition(b":")
    return name if colon and port.isdigit() else host.lower()


class Sources:
    """Host and Origin are checked so that no web page can reach a loopback worker."""

    def __init__(self, hosts: list[str] | None, origins: list[str]) -> None:
        """With None for `hosts`, checking them is left to the program that holds the worker."""
        self._any_host, self._hosts = hosts is None, set[bytes]()
        for host in (*_LOOPBACK, *(hosts or ())):
            self.allow_host(host)
        self.origins = [origin.lower().rstrip("/") for origin in origins]

    def allow_host(self, host: str) -> None:
        self._hosts.add(_without_port(host.encode()))

    def check_source(self, headers: dict[bytes, bytes]) -> None:
        host = headers.get(b"host", b"")
        if _without_port(host) not in self._hosts and not (self._any_host and host):
            raise Forbidden("this Host is not allowed; serve with --allow-host NAME to accept it")
        if cookie.is_own_origin(headers) or self._is_listed(headers):
            return
        # The browser's word holds where the program's proxy has rewritten the Host.
        if not (self._any_host and headers.get(b"sec-fetch-site") == b"same-origin"):
            raise self._foreign()

    def check_site(self, headers: dict[bytes, bytes]) -> None:
        """A link, an image or a script of another site sends cookies, but no Origin."""
        if cookie.is_from_elsewhere(headers) and not self._is_listed(headers):
            raise self._foreign()

    def _is_listed(self, headers: dict[bytes, bytes]) -> bool:
        return headers.get(b"origin", b"").decode("latin-1") in self.origins

    def _foreign(self) -> Forbidden:
        cure = "name it in allow_origins" if self._any_host else "serve with --allow-origin"
        return Forbidden(f"this Origin is not allowed; {cure} to accept it")


class Access(Sources):
    """Who may call, by tokens and the sessions that come from them."""

    def __init__(
        self, token: str, hosts: list[str] | None, origins: list[str], where: Where
    ) -> None:
        super().__init__(hosts, origins)
        self._token = token.encode()
        self.credentials = credentials_at(where)
        self._keyring = Keyring(self.credentials)
        self.sessions = Sessions(self._token, self.credentials)

    def bearer(self, headers: dict[bytes, bytes]) -> Caller:
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() == b"bearer":
            if compare_digest(token.strip(), self._token):
                return THE_OWNER
            if caller := self._keyring.caller(token.strip()):
                return caller
        raise Unauthorized(
            f"{'the token is not known here' if token else 'no token was sent'}. Send "
            "`Authorization: Bearer` with STATEKERNEL_TOKEN, or else with the `token` file in the "
            "state root, which the Python client uses only for the exact URL in worker.json. For "
            "a browser, run `statekernel open`"
        )

    async def confirmed(self, check: Callable[[], R]) -> R:
        """Read the credentials again before refusing, as the token may be a new one."""
        try:
            return check()
        except (Unauthorized, Unavailable):
            await self.credentials.catch_up()
            return check()

    def role_token_digest(self, headers: dict[bytes, bytes]) -> str | None:
        if self.bearer(headers) is THE_OWNER:
            return None
        return sha256(headers[b"authorization"].partition(b" ")[2].strip()).hexdigest()
