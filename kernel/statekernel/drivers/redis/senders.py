"""Sending a commit until its verdict is known. However often it is sent, it is stored once.

The server keeps one receipt for each sender, of its latest commit, so receipts take little room.
"""

import os
import time
from collections.abc import Sequence

from statekernel.drivers.redis import scripts
from statekernel.drivers.redis.server import Argument, ReplyLost, Server
from statekernel.errors import OutcomeUnknown, StateError, StoreClosed

_PAUSE_SECONDS = 0.05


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
        script = scripts.COMMIT if grows else scripts.COMMIT_EVEN_IF_FULL
        try:
            verdict: bytes = self._server.call_once(script, arguments)
        except ReplyLost:
            verdict = self._resend(arguments)
        self._free.append((sender, number + 1))
        return verdict

    def _resend(self, arguments: Sequence[Argument]) -> bytes:
        ends = time.monotonic() + self._server.url.timeout
        while True:
            try:
                # The first sending may be what filled the memory.
                verdict: bytes = self._server.call_once(scripts.COMMIT_EVEN_IF_FULL, arguments)
            except StateError as error:
                if isinstance(error, StoreClosed) or time.monotonic() >= ends:
                    raise OutcomeUnknown(f"a commit got no answer: {error.message}") from None
                time.sleep(_PAUSE_SECONDS)
            else:
                return verdict
