"""The first thing that every request meets: Host, Origin and credential, streams included.

A path outside the API goes to the site, which needs no credential and cannot reach any state.
"""

from collections.abc import Awaitable
from functools import partial
from http import HTTPMethod

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from statekernel import (
    Forbidden,
    InvalidInput,
    OutcomeUnknown,
    StateError,
    Unauthorized,
    Unavailable,
)
from statekernel.errors import origin_of
from statekernel_client import wire
from statekernel_service.api import preconditions
from statekernel_service.api.middleware.revocation import Revocable
from statekernel_service.api.responses import log, no_route, problem_response
from statekernel_service.auth import cookie, peer
from statekernel_service.auth.access import Access, Sources
from statekernel_service.auth.policy import PUBLIC_PATHS, ROUTES, Caller, Right, find_route
from statekernel_service.auth.tokens import PREFIX

_API_PREFIX, _API_PATHS = "/v1/", ("/mcp", "/metrics", "/openapi.json")
_ROLE = wire.ROLE_HEADER.encode()
_ROLE_TOKEN = PREFIX.encode()


def _route(scope: Scope) -> tuple[Right, dict[str, str]]:
    """The request's row in the table of rights. No route is reached without one."""
    found = find_route(scope["method"], scope["path"])
    if "statekernel.session" in scope and not (found and ROUTES[found[0]].browser):
        raise Forbidden("this route is closed to a browser's session; it needs a token")
    if found is None:
        raise no_route([each for each in HTTPMethod if find_route(each, scope["path"])])
    route, parameters = scope["statekernel.route"] = found
    return ROUTES[route], parameters


def _admit(scope: Scope, bearer: Caller) -> None:
    role = scope["statekernel.headers"].get(_ROLE)
    caller = bearer if role is None else bearer.as_role(role.decode("latin-1"))
    if caller.role != bearer.role and "statekernel.session" in scope:
        raise Forbidden("a browser's session keeps its role; only the owner's token takes another")
    if b"%2f" in scope["raw_path"].lower():
        # Routing sees the decoded path, where the name would select another route.
        raise InvalidInput("a state or an instance name cannot hold a slash")
    caller.check_route(*_route(scope))
    preconditions.refuse_unchecked(scope)
    scope["statekernel.caller"] = caller


def _shielded(send: Send) -> Send:
    """For the answer to a request that a cookie may have let in."""

    async def shielded_send(message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = dict(message["headers"]) | cookie.ANSWER_HEADERS
            message = {**message, "headers": list(headers.items())}
        await send(message)

    return shielded_send


class AuthMiddleware:
    """Unless `access` has tokens, the program that holds the worker names each caller."""

    def __init__(self, app: ASGIApp, site: ASGIApp, access: Sources) -> None:
        self._app, self._site, self._access = app, site, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = False

        def watched_send(message: Message) -> Awaitable[None]:
            nonlocal started
            started = True
            return send(message)

        try:
            headers = scope["statekernel.headers"] = dict(scope["headers"])
            self._access.check_source(headers)
            path = scope["path"]
            if path in PUBLIC_PATHS:
                _route(scope)
                await self._app(scope, receive, watched_send)
            elif not (path.startswith(_API_PREFIX) or path in _API_PATHS):
                await self._site(scope, receive, watched_send)
            elif not isinstance(access := self._access, Access):
                access.check_site(headers)
                _admit(scope, await scope["statekernel.authorize"]())
                await self._app(scope, receive, _shielded(watched_send))
            elif b"authorization" not in headers and (value := cookie.sent(headers)):
                await self._in_session(access, value, scope, receive, watched_send)
            elif _ROLE_TOKEN in headers.get(b"authorization", b""):
                await self._with_role_token(access, scope, receive, watched_send)
            else:
                _admit(scope, access.bearer(headers))
                await self._app(scope, receive, watched_send)
            return
        except ClientDisconnect:
            return
        except StateError as refusal:
            answer = problem_response(refusal)
        except Exception as fault:
            # Not the traceback, as an exception's message can quote a value.
            log.error("a request failed: %s", origin_of(fault), extra={"action": "request_failed"})
            kind = Unavailable if scope["method"] == "GET" else OutcomeUnknown
            answer = problem_response(kind(f"the worker failed with {origin_of(fault)}"))
        if not started:
            await answer(scope, receive, send)

    async def _with_role_token(
        self, access: Access, scope: Scope, receive: Receive, send: Send
    ) -> None:
        check = partial(access.bearer, scope["statekernel.headers"])
        _admit(scope, await access.confirmed(check))
        await Revocable(check, receive, send).run(self._app, scope)

    async def _in_session(
        self, access: Access, value: str, scope: Scope, receive: Receive, send: Send
    ) -> None:
        headers, sessions = scope["statekernel.headers"], access.sessions
        session = scope["statekernel.session"] = sessions.resume(value, headers[b"host"])
        check = partial(sessions.check, session)
        await access.confirmed(check)
        if session.user is None:
            cookie.check_secret(headers, sessions.secret_of(value))
        elif session.user != await peer.user_of(scope):
            raise Unauthorized(
                "this session serves only the operating-system user who logged in, over loopback; "
                "run `statekernel open` for one of your own"
            )
        cookie.check_use(scope["method"], headers)
        _admit(scope, session.caller)
        if scope["path"] == "/v1/session":  # Logging out must outlive the session that it ends.
            await self._app(scope, receive, _shielded(send))
        else:
            await Revocable(check, receive, _shielded(send)).run(self._app, scope)
