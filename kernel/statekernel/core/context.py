"""What a reducer knows besides the state and the event, and how it answers."""

from datetime import datetime
from typing import Any

from statekernel.core.journal import to_datetime


class Context:
    __slots__ = ("revision", "actor", "_now", "_reply", "_skipped")

    def __init__(self, revision: int, actor: str, now: int) -> None:
        self.revision = revision
        """The revision that this event will have."""
        self.actor = actor
        """The caller's role. It comes from the credential, never from the request body."""
        self._now = now
        self._reply: Any = None
        self._skipped = False

    @property
    def now(self) -> datetime:
        """The commit's time, in UTC."""
        return to_datetime(self._now)

    def reply(self, value: Any) -> None:
        """Put a value in the receipt, as it is when the reducer returns. A replay has it too."""
        self._reply = value

    def skip(self) -> None:
        """Answer without a commit: edits to the state are dropped and the key stays unused."""
        self._skipped = True

    def __repr__(self) -> str:
        return f"Context(revision={self.revision}, actor={self.actor!r})"
