"""The worker inside an MCP process: run it if its lock is free, else stand by to take it over.

The tools reach whichever process holds the lock over HTTP, this one included, so a takeover
changes nothing for them but perhaps the URL.
"""

import asyncio
import logging
import threading
from collections.abc import Sequence
from typing import Any, Self
from urllib.parse import urlsplit

from statekernel import Definition, StateError, Unavailable
from statekernel.clock import Deadline
from statekernel.connect import Target
from statekernel_client import discovery
from statekernel_service import worker
from statekernel_service.catalog import shared_root
from statekernel_service.claim import RootTaken
from statekernel_service.logs import report
from statekernel_service.options import Options

_LOOK_SECONDS = 0.05
_PORT_SECONDS = 1  # A killed process may free its lock a moment before its port.
_RETRY_SECONDS, _FIND_SECONDS, _START_SECONDS = 2, 10, 60


class Hosting:
    def __init__(
        self, definitions: list[Definition[Any, Any]], handlers: Sequence[Any], port: int
    ) -> None:
        """With a `port` of 0, a takeover keeps the port that the last worker had."""
        self._definitions, self._handlers, self._port = definitions, handlers, port
        self._root = shared_root(definitions).path
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="statekernel-worker")
        self._failure: Exception | None = None
        self._told = ""  # The runtime that the client believes it is using.

    def __enter__(self) -> Self:
        """Returns once a worker is ready, here or in another process."""
        self._thread.start()
        patience = Deadline(_START_SECONDS)
        try:
            while (found := discovery.running_worker(self._root)) is None:
                if self._failure or not patience.remaining():
                    raise self._failure or self._absent()
                self._thread.join(_LOOK_SECONDS / 5)
        except BaseException:
            self.__exit__()
            raise
        self._told = found.runtime_id
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop.set()
        self._thread.join()

    async def find(self) -> Target:
        patience = Deadline(_FIND_SECONDS)
        while (found := discovery.running_worker(self._root)) is None:
            if not patience.remaining():
                raise self._absent()
            await asyncio.sleep(_LOOK_SECONDS)
        return Target(found.url, "--serve")

    def take_notice(self) -> str | None:
        found = discovery.running_worker(self._root)
        if found is None or found.runtime_id == self._told:
            return None
        self._told = found.runtime_id
        lost = [each.name for each in self._definitions if each.lifetime == "process"]
        if not lost:
            return None
        return (
            f"The process that held {', '.join(lost)} has ended, so that state has started again "
            f"from revision 0, under runtime id {found.runtime_id}. Durable state is whole."
        )

    def _absent(self) -> StateError:
        why = f": {self._failure}" if isinstance(self._failure, StateError) else ""
        return Unavailable(f"no worker is serving {self._root}{why}")

    def _run(self) -> None:
        try:
            self._serve(self._port)
        except RootTaken:
            self._stand_by()
        except Exception as failure:
            self._failure = failure

    def _serve(self, port: int) -> None:
        worker.serve(self._definitions, Options(port=port), (), self._handlers, self._stop)

    def _stand_by(self) -> None:
        port, insist = self._port, Deadline(_PORT_SECONDS)
        while not self._stop.wait(_LOOK_SECONDS):
            if other := discovery.running_worker(self._root):
                port = self._port or urlsplit(other.url).port or 0
                insist.resume(_PORT_SECONDS)
                continue
            try:
                self._serve(port)
            except RootTaken:
                insist.resume(_PORT_SECONDS)  # Another was quicker.
            except StateError as failure:
                self._failure = failure
                if not insist.remaining():
                    report(logging.WARNING, "takeover_failed", failure.message, code=failure.code)
                    self._stop.wait(0 if port else _RETRY_SECONDS)
                    port = 0
