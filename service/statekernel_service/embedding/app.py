"""`create_app`: a worker inside another ASGI program.

It runs on a thread and an event loop of its own, from when it is made until the process exits. So
it needs no lifespan and no first request, and no reducer or sync runs on the program's loop.

A process that is forked after `create_app`, as by `gunicorn --preload`, starts its own worker at
its first request. Its parent fires the timers meanwhile.
"""

import asyncio
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import closing
from functools import partial
from typing import Any

from starlette.types import Receive, Scope, Send

from statekernel import Definition, InvalidInput, Unavailable
from statekernel_service.api.responses import problem_response
from statekernel_service.catalog.catalog import shared_root, store_target
from statekernel_service.catalog.loading import Handler, sort_members
from statekernel_service.embedding import shutdown
from statekernel_service.embedding.authorizing import Authorize, ask
from statekernel_service.embedding.relay import Relay
from statekernel_service.worker.core import ABANDON_SECONDS, PARTING_SECONDS, WorkerCore
from statekernel_service.worker.options import Options, check_hosts, check_origins
from statekernel_service.worker.tasks.outbox import drain_forever


def create_app(
    *definitions: Definition[Any, Any] | Handler,
    url: str | None = None,
    authorize: Authorize | None = None,
    allow_hosts: Iterable[str] = (),
    allow_origins: Iterable[str] = (),
) -> "App":
    """Return the worker as an ASGI app, to mount under any prefix. Timers and effects start now.

    - `definitions` are the states to serve. Each brings the effect handlers that it has by now. To
      run only some handlers, pass those too. Hook handlers are served if you pass them.
    - `url` names the storage, as for `sk.open`.
    - `authorize(request)`, plain or async, returns the caller's role, or `None` to refuse the
      request. Without it, a caller needs a token.
    - `allow_hosts` lists the domain names that the app answers to, or `"*"` for any. With
      `authorize`, any other is refused, as a stranger's page could use it for DNS rebinding.
      IP addresses, `localhost` and names with no dot are always accepted.
    - `allow_origins` lists the other origins whose pages may call the app.

    If `authorize` raises, the request is refused: with 403 for `Forbidden` or `HTTPException(403)`,
    with 401 for another `HTTPException` below 500, and otherwise with 503. It is not asked for
    `/healthz` or the pages' own files, which hold no state.
    """
    served, handlers = sort_members(definitions)
    given: Any = authorize
    if not (given is None or callable(given)):
        raise InvalidInput("authorize is a function that takes a request and gives a role")
    # A page under another name has no token, but `authorize` may ask for no credential.
    hosts = check_hosts(allow_hosts) or (["*"] if authorize is None else [])
    origins = check_origins(allow_origins, "allow_origins")
    options = Options(allow_hosts=hosts, allow_origins=origins, mounted=True)
    root = shared_root(served).path if authorize is None else None
    store = store_target(url, "url")
    return App(partial(WorkerCore, served, handlers, store, options, root), authorize)


class App:
    """The ASGI app that `create_app` returns."""

    def __init__(self, open_core: Callable[[], WorkerCore], authorize: Authorize | None) -> None:
        self._open_core, self._authorize = open_core, authorize
        self._thread: _WorkerThread | None = _WorkerThread(open_core())
        self._lock = threading.Lock()
        shutdown.close_at_exit(self.close)

    def close(self) -> None:
        """End the streams, finish the writes and close the store. This also happens at exit."""
        with self._lock:
            thread, self._thread = self._thread, None
        if thread is not None and thread.pid == os.getpid():
            thread.stop()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        elif scope["type"] == "lifespan":
            for _ in "startup", "shutdown":
                await send({"type": f"{(await receive())['type']}.complete"})
        else:
            authorize = None if self._authorize is None else partial(ask, self._authorize, scope)
            relay = Relay(scope, receive, send, authorize)
            if (handling := self._submit(relay)) is None:
                await problem_response(Unavailable("this app was closed"))(scope, receive, send)
            else:
                await relay.finish(handling)

    def _submit(self, relay: Relay) -> Future[None] | None:
        with self._lock:
            if self._thread is not None and self._thread.pid != os.getpid():
                self._thread = _WorkerThread(self._open_core())  # A fork has no threads.
            return None if self._thread is None else self._thread.submit(relay)


class _WorkerThread:
    def __init__(self, core: WorkerCore) -> None:
        self.pid, self._core = os.getpid(), core
        self._stopping = asyncio.Event()
        self._requests: set[asyncio.Future[None]] = set()
        # With a factory, the runner leaves the calling thread's loop as it is.
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._loop = self._runner.get_loop()
        self._thread = threading.Thread(target=self._run, name="statekernel-worker", daemon=True)
        self._thread.start()

    def submit(self, relay: Relay) -> Future[None]:
        return relay.start(self._handle, self._loop)

    def stop(self) -> None:
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join(ABANDON_SECONDS)

    def _run(self) -> None:
        with closing(self._core), closing(self._runner):
            self._loop.run_until_complete(self._serve())

    async def _serve(self) -> None:
        self._core.start(drain_forever(self._core.catalog))
        await self._stopping.wait()
        await self._core.stop(self._requests_ended())

    async def _handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._requests.add(ended := self._loop.create_future())
        try:
            await self._core.app(scope, receive, send)
        finally:
            self._requests.remove(ended)
            ended.set_result(None)

    async def _requests_ended(self) -> None:
        if self._requests:  # The runner cancels those that take longer.
            await asyncio.wait(self._requests, timeout=PARTING_SECONDS)
