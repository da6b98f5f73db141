"""A worker without its sockets. `statekernel serve` and `create_app` each run one."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import Any

from statekernel import Definition
from statekernel.backends.connect import Target
from statekernel_service.api.app import build_app
from statekernel_service.auth.access import Access, Sources
from statekernel_service.auth.credentials.cached import CachedCredentialStore
from statekernel_service.auth.credentials.server import on_server
from statekernel_service.catalog.catalog import Catalog
from statekernel_service.catalog.loading import Handler
from statekernel_service.worker import root_lock
from statekernel_service.worker.options import Options
from statekernel_service.worker.tasks.scheduler import Scheduler
from statekernel_service.worker.tasks.sweeper import sweep_forever

PARTING_SECONDS = 1
"""How long a stopping worker leaves its connections open."""
ABANDON_SECONDS = 7
"""How long it waits for a store's server that hangs."""
_SERVER_THREADS = 32  # Reads of a server mostly wait, so the count of cores is no guide.


class WorkerCore:
    """The open stores, the ASGI app on them, and the tasks. All but `close` need one event loop."""

    def __init__(
        self,
        definitions: list[Definition[Any, Any]],
        handlers: Sequence[Handler],
        store: Target | None,
        options: Options,
        token_root: str | None,
        root_faults: Callable[[], list[str]] = list,
    ) -> None:
        """With no `token_root` there are no tokens: each request's scope must name its caller."""
        self.shared_tokens: CachedCredentialStore | None = None
        """The role tokens, if they are on the store's server."""
        sources = options.allow_hosts, options.allow_origins
        self.access = Sources(*sources, options.mounted)
        with ExitStack() as stack:
            self.catalog = stack.enter_context(closing(Catalog(definitions, store, handlers)))
            if token_root is not None:
                if stored := stack.enter_context(on_server(store)):
                    self.shared_tokens = stack.enter_context(closing(CachedCredentialStore(stored)))
                token = root_lock.owner_token(token_root)
                where = self.shared_tokens or token_root
                self.access = Access(token, *sources, where, options.mounted)
            self.app = build_app(self.catalog, self.access, root_faults, options.static)
            self.scheduler = Scheduler(self.catalog, options)
            self.close = stack.pop_all().close

    def start(self, *chores: Coroutine[Any, Any, None]) -> None:
        """Fire timers, run effects, apply retention and run the `chores`, until `stop`."""
        if not all(engine.driver.local for engine in self.catalog.engines.values()):
            asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_SERVER_THREADS))
        self.scheduler.start()
        self._chores = list(map(asyncio.create_task, (sweep_forever(self.catalog), *chores)))

    async def stop(self, requests_ended: Coroutine[Any, Any, object]) -> None:
        """End the streams, and finish the writes that arrive until `requests_ended` returns."""
        for chore in self._chores:
            chore.cancel()
        self.catalog.end_streams()
        await asyncio.gather(requests_ended, self.scheduler.stop())
        await self.catalog.finish_writes()
