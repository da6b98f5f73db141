"""A worker sends itself the writes that were staged for it in its own state root.

It takes only those for its own URL, and gives each the rights that the token which staged it has
now: a role's write is never sent as the owner's, and a revoked token's is refused.
"""

import asyncio
import logging
import os
from math import inf

from statekernel import Forbidden, StateError, Unauthorized, Unavailable, VersionMismatch
from statekernel.clock import Deadline
from statekernel.core.names import OWNER
from statekernel.errors import origin_of
from statekernel_client import discovery
from statekernel_client.outbox.entry import Entry, credential_of
from statekernel_client.outbox.folder import Folder
from statekernel_client.outbox.sender import Sender
from statekernel_service import claim, tokens
from statekernel_service.catalog import Catalog, shared_root
from statekernel_service.logs import report
from statekernel_service.vault.base import Vault

_PAUSE, _PAUSE_AFTER_FAULT = 1.0, 30.0
_PASS_SECONDS = 30.0  # So that a stopped process, holding one entry, cannot keep a thread for good.


async def drain_forever(catalog: Catalog, vault: Vault) -> None:
    """Send now and then every second, until cancelled. Start it once the worker is announced."""
    definitions = [definition for definition, _ in catalog.served]
    root = shared_root(definitions).path
    versions = {definition.name: definition.version for definition in definitions}
    owner = claim.owner_token(root)
    while True:
        deadline, pause = Deadline(_PASS_SECONDS), _PAUSE
        try:
            if os.path.isdir(Folder(root).path):
                await asyncio.to_thread(drain, root, owner, versions, deadline, vault)
        except Exception as error:
            reason = error.message if isinstance(error, StateError) else origin_of(error)
            report(logging.ERROR, "outbox_failed", f"the outbox will be tried again: {reason}")
            pause = _PAUSE_AFTER_FAULT
        finally:
            deadline.cancelled = True
        await asyncio.sleep(pause)


def drain(
    root: str, owner: str, versions: dict[str, int], deadline: Deadline, vault: Vault | None = None
) -> None:
    """One pass, for the worker that holds `root` and serves these versions of these states."""
    if (worker := discovery.running_worker(root)) is None:
        return
    done = _WorkersSender(Folder(root), worker, owner, versions, vault or root).send_all(deadline)
    if done.sent:
        report(logging.INFO, "outbox_sent", f"committed {done.sent} staged write(s)")
    if done.set_aside:
        message = f"set {done.set_aside} staged write(s) aside; see `statekernel outbox list`"
        report(logging.WARNING, "outbox_refused", message)


class _WorkersSender(Sender):
    def __init__(
        self,
        folder: Folder,
        worker: discovery.Announcement,
        owner: str,
        versions: dict[str, int],
        where: tokens.Where,
    ) -> None:
        super().__init__(folder, owner)
        self._worker, self._owner, self._versions = worker, owner, versions
        self._where = where

    def authorise(self, entry: Entry) -> tuple[str | None, str]:
        """What must go on waiting is found without a request, which would keep a worker awake."""
        state = entry.address.state
        if not self._worker.is_at(entry.url) or state not in self._versions:
            raise Unavailable("it is for another worker")
        if entry.version not in (None, self._versions[state]):
            raise VersionMismatch("it is for another version")
        credential = entry.credential or credential_of(discovery.read_token(self._folder.root))
        if credential == credential_of(self._owner):
            return self._owner, entry.actor
        caller = tokens.holder(self._where, credential) if credential else None
        if caller is None:
            raise Unauthorized("its token is not known here")
        caller.check_write(state)
        if entry.actor not in (OWNER, caller.role):
            raise Forbidden("only the owner's token may take another role")
        return self._owner, caller.role

    def is_final(self, entry: Entry, error: StateError) -> bool:
        if isinstance(error, VersionMismatch):
            return (entry.version or inf) < self._versions[entry.address.state]
        # Unlike a client, the worker knows that it is not just still starting.
        return isinstance(error, Unauthorized) or super().is_final(entry, error)
