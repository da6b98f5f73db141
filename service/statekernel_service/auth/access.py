"""Who a request comes from: its Host, its Origin and its token."""

import re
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
# No stranger can point an address, a single label or a name under `localhost` at this machine.
_NOT_IN_PUBLIC_DNS = re.compile(rb"[\d.]+|\[[\da-f:.]+\]|[\w-]+|[\w.-]+\.localhost")


@lru_cache(maxsize=8)
def _without_port(host: bytes) -> bytes:
    name, colon, port = host.lower().rpartition(b":")
    return name if colon and port.isdigit() else host.lower()


class Sources:
    """Host and Origin are checked so that no web page can reach a loopback worker."""

    def __init__(self, hosts: list[str], origins: list[str], mounted: bool = False) -> None:
        """If `mounted` in a program, `*` is any host, and only domain names need be listed."""
        self._mounted, self._hosts = mounted, set[bytes]()
        for host in (*_LOOPBACK, *hosts):
            self.allow_host(host)
        self.origins = [origin.lower().rstrip("/") for origin in origins]

    def allow_host(self, host: str) -> None:
        self._hosts.add(_without_port(host.encode()))

    def check_source(self, headers: dict[bytes, bytes]) -> None:
        host = _without_port(headers.get(b"host", b""))
        if host not in self._hosts and not (self._mounted and host and self._is_harmless(host)):
            cure = "name it in allow_hosts" if self._mounted else "serve with --allow-host NAME"
            raise Forbidden(f"this Host is not allowed; {cure} to accept it")
        if cookie.is_own_origin(headers) or self._is_listed(headers):
            return
        # The browser's word holds where the program's proxy has rewritten the Host.
        if not (self._mounted and headers.get(b"sec-fetch-site") == b"same-origin"):
            raise self._foreign()

    def check_site(self, headers: dict[bytes, bytes]) -> None:
        """A link, an image or a script of another site sends cookies, but no Origin."""
        if cookie.is_from_elsewhere(headers) and not self._is_listed(headers):
            raise self._foreign()

    def _is_harmless(self, host: bytes) -> bool:
        return b"*" in self._hosts or bool(_NOT_IN_PUBLIC_DNS.fullmatch(host))

    def _is_listed(self, headers: dict[bytes, bytes]) -> bool:
        return headers.get(b"origin", b"").decode("latin-1") in self.origins

    def _foreign(self) -> Forbidden:
        cure = "name it in allow_origins" if self._mounted else "serve with --allow-origin"
        return Forbidden(f"this Origin is not allowed; {cure} to accept it")


class Access(Sources):
    """Who may call, by tokens and the sessions that come from them."""

    def __init__(
        self, token: str, hosts: list[str], origins: list[str], where: Where, mounted: bool = False
    ) -> None:
        super().__init__(hosts, origins, mounted)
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
