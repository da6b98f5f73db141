"""Sending a commit until its verdict is known. However often it is sent, it is stored once.

The server keeps one receipt for each sender, of its latest commit, so receipts take little room.
A receipt can expire or be evicted. Where that may have happened, a refused resend proves nothing.
"""

import os
import time
from collections.abc import Sequence

from statekernel.drivers.redis import scripts
from statekernel.drivers.redis.server import Argument, ReplyLost, Server
from statekernel.errors import OutcomeUnknown, StateError, StoreClosed

_PAUSE_SECONDS = 0.05
_TRUSTED_SECONDS = 1800  # Half of a receipt's life, since the server goes by another clock.


class Senders:
    """Those of one process. Each has one commit under way at a time."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._free: list[tuple[str, int]] = []

    def commit(self, arguments: Sequence[Argument], *, grows: bool) -> bytes:
        """A commit that does not grow the store is let through when memory is full."""
        try:
            sender, number = self._free.pop()
        except IndexError:
            sender, number = os.urandom(12).hex(), 1
        arguments = (sender, number, *arguments)
        sent_at = time.time()  # The monotonic clock stops while the machine sleeps.
        script = scripts.COMMIT if grows else scripts.COMMIT_EVEN_IF_FULL
        try:
            verdict: bytes = self._server.call_once(script, (0, *arguments))
        except ReplyLost:
            verdict = self._resend(arguments, sent_at)
        self._free.append((sender, number + 1))
        return verdict

    def _resend(self, arguments: Sequence[Argument], sent_at: float) -> bytes:
        ends = time.monotonic() + self._server.url.timeout
        while True:
            sent = (int(self._may_be_forgotten(sent_at)), *arguments)
            try:
                # The first sending may be what filled the memory.
                verdict: bytes = self._server.call_once(scripts.COMMIT_EVEN_IF_FULL, sent)
            except StateError as error:
                if isinstance(error, StoreClosed) or time.monotonic() >= ends:
                    raise OutcomeUnknown(f"a commit got no answer: {error.message}") from None
                time.sleep(_PAUSE_SECONDS)
            else:
                if verdict != b"done" and self._may_be_forgotten(sent_at):
                    raise OutcomeUnknown(
                        f"the reply to a commit was lost, and {self._server.url.location} may "
                        "since have evicted or expired its receipt"
                    )
                return verdict

    def _may_be_forgotten(self, sent_at: float) -> bool:
        return bool(self._server.why_not_durable) or time.time() - sent_at > _TRUSTED_SECONDS
