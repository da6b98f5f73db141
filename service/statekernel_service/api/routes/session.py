"""The routes that make a link for a browser, and that describe and end its session."""

import asyncio
import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated

import msgspec
from fastapi import APIRouter, Depends
from starlette.requests import Request
from starlette.responses import Response

from statekernel import Budgets, Forbidden, InvalidInput, Unavailable
from statekernel_service.api.openapi import documented
from statekernel_service.api.requests import caller_of, no_query, read_body
from statekernel_service.api.responses import json_response
from statekernel_service.auth import cookie
from statekernel_service.auth.access import Access
from statekernel_service.auth.policy import Caller
from statekernel_service.auth.sessions import LINK_SECONDS, Invitation, Session
from statekernel_service.workbench.site import prefix_of

router = APIRouter(prefix="/v1/session", tags=["browser"], dependencies=[Depends(no_query)])

# A browser takes `//host` and `/\host` for another site, and drops tabs and line ends first.
_OWN_PATH = re.compile(r"/(?![/\\])[^\x00-\x1f\x7f]*")


class LinkRequest(msgspec.Struct, forbid_unknown_fields=True):
    """`path` is where the link lands. `secure` says that the browser will use https."""

    path: Annotated[str, msgspec.Meta(max_length=2000)] = "/"
    role: str | None = None
    read_only: bool = False
    secure: bool = False


class Link(msgspec.Struct):
    """`path` follows the worker's URL. It works once, within `seconds`."""

    path: str
    seconds: int


class Identity(msgspec.Struct):
    """`states` is null for every state, and `expires_at` is null for a token."""

    role: str
    states: list[str] | None
    read_only: bool
    expires_at: datetime | None


class LoggedOut(msgspec.Struct):
    """`ended` is false for a token, which has no session."""

    ended: bool


@router.post("/link", **documented(Link, body=LinkRequest))
async def make_link(request: Request) -> Response:
    """A one-time link that logs a browser in, with no more rights than the token has."""
    decoder = msgspec.json.Decoder(LinkRequest)
    asked = await read_body(request, decoder, Budgets(), "event_bytes", 0)
    if not _OWN_PATH.fullmatch(asked.path):
        raise InvalidInput("the path must be on this worker, and so begin with a single slash")
    caller = caller_of(request)
    caller = caller if asked.role is None else caller.as_role(asked.role)
    if not isinstance(access := request.app.state.access, Access):
        raise Forbidden("the app that holds this worker logs browsers in, so there are no links")
    invitation = Invitation(
        Caller(caller.role, caller.states, caller.read_only or asked.read_only),
        access.role_token_digest(request.scope["statekernel.headers"]),
        asked.path,
        asked.secure,
    )
    code = await asyncio.to_thread(access.sessions.invite, invitation)
    link = Link(f"/login?code={code}", LINK_SECONDS)
    return json_response(link, {"cache-control": "no-store"})


@router.get("", **documented(Identity))
async def identity(request: Request) -> Response:
    """Whom the worker takes the caller for."""
    caller, session = caller_of(request), _session_of(request)
    states = None if caller.states is None else sorted(caller.states)
    expires = None if session is None else datetime.fromtimestamp(session.expires, UTC)
    return json_response(Identity(caller.role, states, caller.read_only, expires))


@router.delete("", **documented(LoggedOut))
async def log_out(request: Request) -> Response:
    """End the browser's session, with its open streams and any copy of its cookie."""
    session = _session_of(request)
    response = json_response(LoggedOut(session is not None))
    if session is not None:
        access: Access = request.app.state.access
        await asyncio.to_thread(access.sessions.end, session)
        with suppress(Unavailable):  # It is ended, and the worker's copy lapses by itself.
            await access.credentials.catch_up()
        cookie.take_back(
            response, request.scope["statekernel.headers"][b"host"], prefix_of(request)
        )
    return response


def _session_of(request: Request) -> Session | None:
    session: Session | None = request.scope.get("statekernel.session")
    return session
