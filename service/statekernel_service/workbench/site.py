"""Which page or script each path outside the API is, and the policy that it runs under."""

import asyncio
from html import escape
from importlib.resources import files
from pathlib import Path
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import Receive, Scope, Send

from statekernel import UnknownState
from statekernel_service.auth import cookie, peer
from statekernel_service.auth.sessions import Sessions
from statekernel_service.workbench.files import Folder, file_response

_PLAIN = {"x-content-type-options": "nosniff"}
_STRICT = _PLAIN | {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
}
# A user's page may load what it likes, but it has the cookie, so no other origin may frame it.
_USERS = _PLAIN | {"content-security-policy": "frame-ancestors 'self'"}
_FROM_A_PROXY = ("forwarded", "x-forwarded-for", "x-forwarded-proto")
_NOT_LINUX = ("Macintosh", "Windows")

_HERE = Path(__file__).parent
_WORKBENCH, _PAGES = Folder(_HERE / "static"), Folder(_HERE / "pages")
# In a checkout these are links into client/js, and in a wheel they are copies.
_MODULE = Folder((_HERE / "module/statekernel.js").resolve().parent)


_NOT_FOUND = "no such route or file; /docs and /openapi.json list routes"


def prefix_of(request: Request) -> str:
    """The path that the worker is mounted under, quoted for a URL."""
    prefix: str = request.scope.get("statekernel.prefix", "")
    return prefix


class Site:
    def __init__(self, sessions: Sessions | None, users: Folder | None) -> None:
        self._sessions, self._users = sessions, users

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] not in ("GET", "HEAD"):
            raise UnknownState(_NOT_FOUND)
        prefix = prefix_of(request := Request(scope))
        if scope["path"] == "/login" and self._sessions is not None:
            response = await _log_in(self._sessions, request)
        elif (found := self._find(scope["path"])) and prefix and found[0].suffix == ".html":
            response = HTMLResponse(_page(found[0], prefix), 200, found[1])
        elif found:
            response = file_response(found[0], scope, found[1])
        elif self._find(scope["path"] + "/"):
            query = scope["query_string"].decode("latin-1")
            response = RedirectResponse(f"{prefix}{quote(scope['path'])}/{query and '?'}{query}")
        else:
            raise UnknownState(_NOT_FOUND)
        await response(scope, receive, send)

    def _find(self, path: str) -> tuple[Path, dict[str, str]] | None:
        match path.split("/", 2):
            case ["", "workbench", name]:
                file = _WORKBENCH.find(name)
            case ["", "docs" | "logout" as page]:
                file = _PAGES.find(f"{page}.html")
            case ["", "docs", name] if name.startswith("swagger-ui"):
                file = Folder(str(files("fastapi_swagger") / "resources")).find(name)
            case ["", "docs", name] if name.endswith((".js", ".css")) and _PAGES.find(name):
                file = _PAGES.find(name)
            case ["", "statekernel-prefix.js"]:
                file = _PAGES.find("prefix.js")
            case ["", name] if name.startswith("statekernel") and _MODULE.find(name):
                file = _MODULE.find(name)
            case ["", *_] if self._users is not None:
                file = self._users.find(path[1:])
                return (file, _USERS) if file else None
            case ["", ""]:
                file = _WORKBENCH.find("")
            case _:
                return None
        return (file, _STRICT) if file else None


def _page(file: Path, prefix: str) -> str:
    """One of our pages, with its links under the prefix."""
    return file.read_text(encoding="utf-8").replace('="/', f'="{prefix}/')


async def _log_in(sessions: Sessions, request: Request) -> Response:
    headers = _STRICT | {"cache-control": "no-store", "referrer-policy": "no-referrer"}
    if request.method == "HEAD" or "prefetch" in request.headers.get("sec-purpose", ""):
        return Response(status_code=503, headers=headers)  # A look must not spend the link.
    prefix = prefix_of(request)
    code = request.query_params.get("code", "")
    invitation = await asyncio.to_thread(sessions.redeem, code)
    if invitation is None:
        return HTMLResponse(_page(_HERE / "pages/spent.html", prefix), 410, headers)
    host = request.scope["statekernel.headers"][b"host"]
    secure = invitation.secure or request.headers.get("x-forwarded-proto") == "https"
    user = None if _relayed(request) else await peer.user_of(request.scope)
    value = sessions.begin(invitation, host, user)
    response: Response = RedirectResponse(prefix + invitation.path, 303, headers)
    if user is None:
        page = _page(_HERE / "pages/login.html", prefix)
        secret, path = sessions.secret_of(value).decode(), escape(prefix + invitation.path)
        response = HTMLResponse(page.format(secret=secret, path=path), 200, headers)
    cookie.give(response, host, prefix, value, secure=secure)
    return response


def _relayed(request: Request) -> bool:
    """Whether the peer is a proxy or a tunnel, whose user says nothing of the browser's."""
    agent = request.headers.get("user-agent", "")
    elsewhere = any(system in agent for system in _NOT_LINUX)
    return elsewhere or any(name in request.headers for name in _FROM_A_PROXY)
