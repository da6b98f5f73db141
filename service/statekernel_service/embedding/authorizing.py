"""Asks a program's `authorize` who a request is from. Whatever is not a role refuses it."""

from collections.abc import Awaitable, Callable
from functools import partial
from inspect import isawaitable, iscoroutinefunction

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import Scope

from statekernel import Forbidden, StateError, Unauthorized, Unavailable
from statekernel.core.names import check_name
from statekernel_service.api.responses import log
from statekernel_service.auth.policy import Caller

Authorize = Callable[[Request], Awaitable[str | None] | str | None]

_REFUSED = "the app that holds this worker did not let the request in"


async def ask(authorize: Authorize, scope: Scope) -> Caller:
    """On the program's loop, or as FastAPI does with a plain function, on one of its threads."""
    request = Request(scope)  # It cannot read the body, which is the route's.
    try:
        call = partial(authorize, request)
        given = call() if iscoroutinefunction(authorize) else await run_in_threadpool(call)
        role = await given if isawaitable(given) else given
    except StateError:
        raise
    except Exception as error:
        if isinstance(error, HTTPException) and error.status_code < 500:
            raise (Forbidden if error.status_code == 403 else Unauthorized)(_REFUSED) from None
        log.exception("authorize failed", extra={"action": "authorize_failed"})
        raise Unavailable("the app could not check who is calling; nothing was done") from None
    if not role:
        raise Unauthorized(_REFUSED)
    return Caller(check_name(role, "authorize's role"))
