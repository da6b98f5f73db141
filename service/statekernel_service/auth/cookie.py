"""The session's cookie: its form, and where a request that relies on it must come from.

A browser sends a host's cookies to every port. So a page on another port must not be able to use
this one, and the table of rights keeps a server that has seen it from doing lasting harm.

The cookie alone is never enough. A browser on the worker's Linux machine must connect as the
operating-system user who logged in. Any other must send the session's secret in
`Statekernel-Browser`; the login puts it in `localStorage`, which no other port can read. A request
that is not a GET or a HEAD always needs that header, which is `1` if there is no secret. A request
with an `Authorization` header is judged by that header alone.
"""

from hmac import compare_digest

from starlette.requests import cookie_parser
from starlette.responses import Response

from statekernel import Forbidden, Unauthorized
from statekernel_service.auth.sessions import SESSION_SECONDS

HEADER = "Statekernel-Browser"
_HEADER = HEADER.lower().encode()

# A payload may be HTML, which must not run as a page of the origin that has the cookie.
ANSWER_HEADERS = {
    b"content-security-policy": b"sandbox; default-src 'none'; frame-ancestors 'none'",
    b"cross-origin-resource-policy": b"same-origin",
    b"x-content-type-options": b"nosniff",
    b"cache-control": b"no-store",
}


def _name(host: bytes) -> str:
    port = host.rpartition(b":")[2]
    return f"statekernel-{port.decode()}" if port.isdigit() else "statekernel"


def sent(headers: dict[bytes, bytes]) -> str | None:
    cookies = cookie_parser(headers.get(b"cookie", b"").decode("latin-1"))
    return cookies.get(_name(headers[b"host"]))


def give(response: Response, host: bytes, prefix: str, value: str, *, secure: bool) -> None:
    response.set_cookie(
        _name(host),
        value,
        SESSION_SECONDS,
        None,
        f"{prefix}/",
        secure=secure,
        httponly=True,
        samesite="strict",
    )


def take_back(response: Response, host: bytes, prefix: str) -> None:
    response.delete_cookie(_name(host), f"{prefix}/", httponly=True, samesite="strict")


def is_own_origin(headers: dict[bytes, bytes]) -> bool:
    origin, host = headers.get(b"origin"), headers[b"host"]
    return origin is None or origin in (b"http://" + host, b"https://" + host)


def is_from_elsewhere(headers: dict[bytes, bytes]) -> bool:
    """Whether a browser says that a page of another origin caused the request."""
    return headers.get(b"sec-fetch-site", b"none") not in (b"same-origin", b"none")


def check_secret(headers: dict[bytes, bytes], secret: bytes) -> None:
    if not compare_digest(headers.get(_HEADER, b""), secret):
        raise Unauthorized(
            f"the cookie alone is not enough here, and `{HEADER}` does not hold this session's "
            "secret. In a page, call through /statekernel.js or send its `sessionHeaders()`; "
            "for a new session, run `statekernel open`"
        )


def check_use(method: str, headers: dict[bytes, bytes]) -> None:
    if is_from_elsewhere(headers) or not is_own_origin(headers):
        raise Forbidden("the cookie serves the worker's own pages; another origin needs a token")
    if method not in ("GET", "HEAD") and not headers.get(_HEADER):
        raise Forbidden(f"a write that relies on the cookie must send `{HEADER}: 1`")
