"""Typed calls on a store of executions, embedded or remote."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread
from typing import Any

import statekernel as sk
from statekernel.kits.executions.messages import (
    ExecutionsEvent,
    Get,
    Heartbeat,
    ListActive,
    Release,
    Run,
    Status,
)
from statekernel.kits.executions.rules import ExecutionsState


class Executions:
    """Typed calls on a store that was opened on `executions.define(name)`.

    A refusal raises `Rejected`. Its `data["reason"]` is `session-full`, `full`, `illegal-step`,
    `ended` or `unknown`.
    """

    def __init__(self, store: sk.Store[ExecutionsState, ExecutionsEvent]) -> None:
        self._store = store

    def start(
        self, session: str, *, lease_seconds: float = 60, detail: Any = None, key: str | None = None
    ) -> Run:
        """Start a run, which takes a slot. The same `key` again returns the first answer."""
        payload = {"session": session, "lease_seconds": lease_seconds, "detail": detail}
        return self._store.dispatch(sk.Event("start", payload), key=key).reply_as(Run)

    def advance(self, id: str, to: Status, *, detail: Any = None) -> Run:
        """Move a run to its next status. A `detail` replaces the run's last one."""
        payload = {"id": id, "to": to, "detail": detail}
        return self._store.dispatch(sk.Event("advance", payload)).reply_as(Run)

    def heartbeat(self, id: str) -> Run:
        """Keep the run's slot for another `lease_seconds`."""
        return self._store.dispatch(Heartbeat(id)).reply_as(Run)

    def release(self, id: str) -> bool:
        """End the run if it is active, and return whether it was."""
        return not self._store.dispatch(Release(id)).skipped

    def get(self, id: str) -> Run | None:
        """Return the run, or `None` if it is unknown."""
        receipt = self._store.dispatch(Get(id), stage=False)
        return None if receipt.reply is None else receipt.reply_as(Run)

    def active(self, session: str | None = None) -> list[Run]:
        """Return the active runs of one session or of all, oldest first."""
        return self._store.dispatch(ListActive(session), stage=False).reply_as(list[Run])

    @contextmanager
    def hold(self, session: str, *, lease_seconds: float = 60, detail: Any = None) -> Iterator[Run]:
        """Start a run, send its heartbeats from a thread, and release it when the block ends."""
        run = self.start(session, lease_seconds=lease_seconds, detail=detail)
        done = Event()
        beating = Thread(target=self._beat, args=(run, done), daemon=True)
        beating.start()
        try:
            yield run
        finally:
            done.set()
            beating.join()
            self.release(run.id)

    def _beat(self, run: Run, done: Event) -> None:
        while not done.wait(run.lease_seconds / 3):
            try:
                self.heartbeat(run.id)
            except sk.Rejected:
                return
            except sk.StateError:
                continue  # If the outage outlasts the slot, the holder's next step is refused.
