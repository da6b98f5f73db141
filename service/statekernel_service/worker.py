"""The worker's life: claim the root, open the store, listen, announce, and stop cleanly."""

import asyncio
import os
import resource
import shlex
import socket
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from types import FrameType
from typing import Any

import msgspec
import uvicorn

from statekernel import Definition
from statekernel.backend import runtime_id
from statekernel.engine.instance import effective_lifetime
from statekernel.locations import setting
from statekernel_client import discovery
from statekernel_service import claim, listeners
from statekernel_service.api.app import create_app
from statekernel_service.api.guard import Access
from statekernel_service.catalog import Catalog, shared_root, store_target

DEFAULT_PORT = 7457
_PARTING_SECONDS, _STOP_SECONDS = 1, 5


class Options(msgspec.Struct, kw_only=True):
    host: str = "127.0.0.1"
    port: int | None = None
    """None means the default port, or no TCP at all if there is a Unix socket."""
    uds: str | None = None
    store: str | None = None
    allow_hosts: list[str] = []
    allow_origins: list[str] = []


def serve(definitions: list[Definition[Any, Any]], options: Options) -> None:
    """Serve until SIGTERM or SIGINT."""
    root = shared_root(definitions).path
    uds = options.uds and os.path.abspath(options.uds)
    _allow_many_connections()
    with ExitStack() as stack:
        root_faults = stack.enter_context(claim.claim(root))
        catalog = stack.enter_context(closing(Catalog(definitions, store_target(options.store))))
        sockets = []
        if options.port is not None or not uds:
            port = DEFAULT_PORT if options.port is None else options.port
            sockets.append(stack.enter_context(listeners.listen_tcp(options.host, port)))
        if uds:
            sockets.append(stack.enter_context(listeners.listen_unix(uds)))
        url = listeners.url_of(sockets[0])
        hosts = [
            *options.allow_hosts,
            *([url.partition("//")[2]] if url.startswith("http") else []),
        ]
        access = Access(claim.owner_token(root), hosts, options.allow_origins)

        def ready() -> None:
            claim.announce(root, discovery.Announcement(url, os.getpid(), runtime_id(), uds))
            print(_banner(url, root, catalog), flush=True)

        _Server(create_app(catalog, access, root_faults), catalog, ready).run(sockets)


class _Server(uvicorn.Server):
    def __init__(self, app: Any, catalog: Catalog, ready: Callable[[], None]) -> None:
        config = uvicorn.Config(
            app,
            loop="uvloop",
            http="httptools",
            ws="none",
            lifespan="off",
            log_level="warning",
            access_log=False,  # A query string can hold a pointer into the state.
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=_STOP_SECONDS,
        )
        super().__init__(config)
        self._catalog, self._ready = catalog, ready

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._ready()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._catalog.end_streams()
        asyncio.get_running_loop().call_later(_PARTING_SECONDS, self._hang_up)
        await super().shutdown(sockets)
        await self._catalog.finish_writes()

    def _hang_up(self) -> None:
        """A request ends quietly once its caller is gone; cancelled, it would log a traceback."""
        for connection in list(self.server_state.connections):
            connection.transport.abort()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # uvicorn's own handler raises the signal again at the end, before we could tidy up.
        self.force_exit, self.should_exit = self.should_exit, True


def _allow_many_connections() -> None:
    """Each subscriber is a descriptor, and many systems start a process with room for 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 65536 if hard == resource.RLIM_INFINITY else min(hard, 65536)
    with suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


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
    return "\n".join(lines)
