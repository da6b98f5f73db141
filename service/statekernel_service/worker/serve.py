"""The worker's life: claim the root, open the store, listen, announce, and stop cleanly."""

import asyncio
import gc
import logging
import os
import resource
import shlex
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from types import FrameType
from typing import Any

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send

from statekernel import Definition
from statekernel.engine.info import effective_lifetime, runtime_id
from statekernel.paths import discovery
from statekernel.paths.locations import ignored_settings, setting
from statekernel_service.api.connections import Connection, Connections
from statekernel_service.auth import tokens
from statekernel_service.catalog.catalog import Catalog, shared_root, store_target
from statekernel_service.catalog.loading import Handler
from statekernel_service.logs import report
from statekernel_service.worker import listeners, root_lock, systemd
from statekernel_service.worker.core import ABANDON_SECONDS, PARTING_SECONDS, WorkerCore
from statekernel_service.worker.options import Options
from statekernel_service.worker.tasks.outbox import Holder, drain_forever

_MONITORING = ("/healthz", "/metrics")
_STOP_SECONDS = 5
_EXIT_SECONDS = 0.5
_DESCRIPTORS = 65536


class IdleTimer:
    """How long the worker has gone unused. A subscriber is a request that is still in flight."""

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


def serve(
    definitions: list[Definition[Any, Any]],
    options: Options,
    inherited: Sequence[int] = (),
    handlers: Sequence[Handler] = (),
    stop: threading.Event | None = None,
) -> None:
    """Serve until SIGTERM, SIGINT or the idle limit, on the inherited sockets if there are any.

    No signal reaches a worker that runs on a thread, so that one ends when `stop` is set.
    If an effect handler is still running then, the process is ended soon after this returns.
    """
    root = shared_root(definitions).path
    _allow_many_connections()
    with ExitStack() as last, ExitStack() as stack:
        faults = stack.enter_context(root_lock.claim(root))
        core = WorkerCore(definitions, handlers, store_target(options.store), options, root, faults)
        stack.callback(core.close)
        catalog, cached = core.catalog, core.shared_tokens
        sockets = stack.enter_context(listeners.listen(options, inherited))
        url, uds = listeners.url_of(sockets[0]), listeners.unix_path(sockets)
        if url.startswith("http"):
            core.access.allow_host(url.partition("//")[2])

        def ready() -> None:
            drivers = {definition.name: engine.driver for definition, engine in catalog.served}
            storage = {name: each.location for name, each in drivers.items() if each.durable}
            shared = cached.location if cached else None
            announcement = discovery.Announcement(
                url, os.getpid(), runtime_id(), uds, storage, shared
            )
            root_lock.announce(root, announcement)
            if options.log_format == "text":
                print(_banner(url, root, catalog), flush=True)
            for message in ignored_settings():
                report(logging.WARNING, "setting_ignored", message)
            if shared and os.path.exists(os.path.join(root, tokens.FILE)):
                message = f"the role tokens in {root} do not count, as those in {shared} do"
                report(logging.WARNING, "tokens_ignored", message)
            states = [definition.name for definition, _ in catalog.served]
            report(logging.INFO, "ready", "serving", url=url, root=root, states=states)
            systemd.notify("READY=1")

        server = _Server(core, root, ready, options.idle_exit, stop)
        last.callback(server.abandonment.cancel)
        server.run(sockets)
    report(logging.INFO, "stopped", "the store is closed")
    if core.scheduler.running:
        # Python would wait for any thread pool that an abandoned handler is using.
        ending = threading.Timer(_EXIT_SECONDS, os._exit, [os.EX_OK])
        ending.daemon = True
        ending.start()


class _Server(uvicorn.Server):
    def __init__(
        self,
        core: WorkerCore,
        root: str,
        ready: Callable[[], None],
        idle_exit: float | None,
        stop: threading.Event | None,
    ) -> None:
        self._idle = None if idle_exit is None else IdleTimer(core.app, idle_exit)
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._connections = Connections(_DESCRIPTORS if descriptors < 0 else descriptors)
        protocol: Any = partial(Connection, self._connections)
        config = uvicorn.Config(
            self._idle or core.app,
            loop="uvloop",
            http=protocol,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,  # A query string can hold a pointer into the state.
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_STOP_SECONDS,
        )
        super().__init__(config)
        self._core, self._root, self._ready, self._stop = core, root, ready, stop
        self.abandonment = threading.Timer(ABANDON_SECONDS, _abandon_store)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        # What is loaded by now stays, and a group of requests makes many objects but few cycles.
        gc.freeze()
        gc.set_threshold(20_000)
        root, credentials = self._root, self._core.shared_tokens or self._root
        holder = Holder(root, root_lock.owner_token(root), credentials)
        draining = drain_forever(self._core.catalog, holder)
        self._core.start(draining, self._connections.check_forever())
        self._ready()
        if self._idle:
            self._idle.restart()

    async def on_tick(self, counter: int) -> bool:
        if self._idle and self._idle.expired and await self._core.scheduler.has_work():
            self._idle.restart()
        elif self._idle and self._idle.expired:
            report(logging.INFO, "idle_exit", "nobody is using the worker")
            self.should_exit = True
        if self._stop and self._stop.is_set():
            self.should_exit = True
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        systemd.notify("STOPPING=1")
        report(logging.INFO, "stopping", "finishing the writes in hand")
        if self._core.shared_tokens is not None:
            self.abandonment.start()
        asyncio.get_running_loop().call_later(PARTING_SECONDS, self._hang_up)
        await self._core.stop(super().shutdown(sockets))

    def _hang_up(self) -> None:
        """A request ends quietly once its caller is gone; cancelled, it would log a traceback."""
        for connection in list(self.server_state.connections):
            connection.transport.abort()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # uvicorn's own handler raises the signal again at the end, before we could tidy up.
        self.force_exit, self.should_exit = self.should_exit, True


def _abandon_store() -> None:
    """No thread can be taken out of a call to a server that hangs. No answered write is at risk."""
    report(logging.ERROR, "stop_forced", "the store's server does not answer, so it is left")
    os._exit(os.EX_OK)


def _allow_many_connections() -> None:
    """Each subscriber is a descriptor, and many systems start a process with room for 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, _DESCRIPTORS)
    while wanted > soft != resource.RLIM_INFINITY:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            return
        wanted //= 2  # macOS may allow fewer than its hard limit says.


def _banner(url: str, root: str, catalog: Catalog) -> str:
    lines = [f"statekernel is serving at {url}"]
    for definition, engine in catalog.served:
        lifetime, events = (
            effective_lifetime(definition, engine),
            ", ".join(definition.event_codecs),
        )
        lines.append(f"  {definition.name} v{definition.version}: {events}")
        lines.append(f"    {lifetime}, in {engine.driver.location} (chosen by {engine.rule})")
    token_file = shlex.quote(os.path.join(root, discovery.TOKEN))
    token = "$STATEKERNEL_TOKEN" if setting("STATEKERNEL_TOKEN") else f"$(cat {token_file})"
    where = f"{url}/v1/states"
    if url.startswith("unix://"):
        where = f"--unix-socket {shlex.quote(url[len('unix://') :])} http://localhost/v1/states"
    lines.append(f'Try:\n  curl --noproxy "*" -H "Authorization: Bearer {token}" {where}')
    if url.startswith("http"):
        lines.append("To watch it in a browser:\n  statekernel open")
    return "\n".join(lines)
