"""A worker commits the writes that were staged, in its state root, for it or for its storage.

One that was staged for the worker gets the rights that its token has now: a role's write is never
committed as the owner's, and a revoked token's is refused. A mounted app does not know its URL, so
it commits only those for its storage.
"""

import asyncio
import logging
import os
from functools import partial
from typing import NamedTuple

from statekernel import StateError, Unauthorized, UnknownState
from statekernel.clock import Deadline
from statekernel.core.names import OWNER
from statekernel.core.writes import TimeLimit
from statekernel.errors import origin_of
from statekernel.outbox.entry import Entry, credential_of
from statekernel.outbox.folder import Folder
from statekernel.outbox.local import commit, is_for
from statekernel.outbox.sender import Sender, SetAside
from statekernel.paths import discovery
from statekernel.paths.locations import find_root
from statekernel_service.auth import tokens
from statekernel_service.auth.policy import THE_OWNER, Caller
from statekernel_service.catalog.catalog import Catalog
from statekernel_service.logs import report

_PAUSE, _PAUSE_AFTER_FAULT = 1.0, 30.0
_PASS_SECONDS = 30.0  # So that a stopped process, holding one entry, cannot keep a thread for good.
_WAIT_SECONDS = 1.0  # A wait for a busy store holds up the worker's exit.


class Holder(NamedTuple):
    """A worker that holds its root, and so knows its own URL and the tokens for it."""

    root: str
    owner: str
    credentials: tokens.Where


async def drain_forever(catalog: Catalog, holder: Holder | None = None) -> None:
    """Send now and then every second, until cancelled. Start it once a `holder` is announced."""
    roots = {find_root(definition.name).path for definition, _ in catalog.served}
    while True:
        deadline, pause = Deadline(_PASS_SECONDS), _PAUSE
        try:
            for folder in map(Folder, roots):
                if os.path.isdir(folder.path):
                    await asyncio.to_thread(_drain, folder, catalog, holder, deadline)
        except Exception as error:
            reason = error.message if isinstance(error, StateError) else origin_of(error)
            report(logging.ERROR, "outbox_failed", f"the outbox will be tried again: {reason}")
            pause = _PAUSE_AFTER_FAULT
        finally:
            deadline.cancelled = True
        await asyncio.sleep(pause)


def _drain(folder: Folder, catalog: Catalog, holder: Holder | None, deadline: Deadline) -> None:
    done = _WorkersSender(folder, catalog, holder).send_all(deadline)
    if done.sent:
        report(logging.INFO, "outbox_sent", f"committed {done.sent} staged write(s)")
    if done.set_aside:
        message = f"set {done.set_aside} staged write(s) aside; see `statekernel outbox list`"
        report(logging.WARNING, "outbox_refused", message)


class _WorkersSender(Sender):
    def __init__(self, folder: Folder, catalog: Catalog, holder: Holder | None) -> None:
        super().__init__(folder)
        self._catalog, self._holder = catalog, holder
        self._worker = holder and discovery.running_worker(holder.root)

    def deliver(self, entry: Entry, deadline: TimeLimit) -> None:
        state, location = (
            entry.address.state,
            self._catalog.engine(entry.address.state, THE_OWNER).driver.location,
        )
        if self._holder and self._worker and self._worker.is_at(entry.url):
            caller = self._caller_of(entry, self._holder)
        elif is_for(entry, location):
            caller = Caller(entry.actor)  # A hook staged it, with that caller's rights.
        else:
            raise UnknownState("it is for another worker or another store")
        backend = self._catalog.open(caller, state, entry.address.instance)
        send = partial(commit, backend, backend.defined(), entry, _WAIT_SECONDS)
        self.send_with_payloads(entry, backend, send)

    def _caller_of(self, entry: Entry, holder: Holder) -> Caller:
        credential = entry.credential or credential_of(discovery.read_token(self.folder.root))
        if credential == credential_of(holder.owner):
            caller: Caller | None = THE_OWNER
        else:
            caller = tokens.holder(holder.credentials, credential) if credential else None
        if caller is None:
            # Unlike a client, the worker knows that it is not just still starting.
            raise SetAside(Unauthorized.code)
        return caller if entry.actor == OWNER else caller.as_role(entry.actor)
