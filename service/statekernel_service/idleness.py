"""How long the worker has gone unused. A subscriber is a request that is still in flight."""

import time

from starlette.types import ASGIApp, Receive, Scope, Send

_MONITORING = ("/healthz", "/metrics")


class IdleTimer:
    def __init__(self, app: ASGIApp, seconds: float) -> None:
        self._app, self._seconds = app, seconds
        self._in_flight = 0
        self.restart()

    def restart(self) -> None:
        self._ends = time.monotonic() + self._seconds

    @property
    def expired(self) -> bool:
        return not self._in_flight and time.monotonic() >= self._ends

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] in _MONITORING:
            await self._app(scope, receive, send)
            return
        self._in_flight += 1
        try:
            await self._app(scope, receive, send)
        finally:
            self._in_flight -= 1
            self.restart()
