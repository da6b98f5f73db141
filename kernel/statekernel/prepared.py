"""An event that was tried and not committed. Nothing is held for it anywhere: drop it to abort."""

from typing import Any, Generic, TypeVar

from statekernel.backends.requests import events_write
from statekernel.core.work.pending import PendingEffect, PendingTimer
from statekernel.core.writes import Write
from statekernel.handle import Handle
from statekernel.results import Receipt

S = TypeVar("S")


class _Tried(Generic[S]):
    def __init__(self, handle: Handle[S, Any], event: object, by: str | None) -> None:
        write = handle.events((event,), None, None, False, None, by)
        self._handle, self._events, self._by = handle, write.events, write.by
        preview = handle.backend().preview(write)
        self.cursor: str = preview.cursor
        """The head that the event was tried on."""
        self.skipped: bool = preview.skipped
        """Whether the reducer called `ctx.skip`."""
        self.reply: Any = preview.reply
        self.patch: list[dict[str, Any]] = preview.patch
        self.effects: list[PendingEffect] = preview.effects
        self.timers: list[PendingTimer] = preview.timers
        self.cancelled: list[str] = preview.cancelled
        """The ids of the timers that it would cancel."""

    def _write(self, key: str | None, timeout: float | None, by: str | None) -> Write:
        by = self._by if by is None else by
        return events_write(
            self._handle.definition.budgets, self._events, key, self.cursor, timeout, by
        )

    def __repr__(self) -> str:
        return f"<Prepared {self._events[0][0]} at {self.cursor}, {len(self.patch)} operations>"


class Prepared(_Tried[S]):
    """What an event would do. `Store.prepare` makes it. Drop it if you decide not to commit."""

    def commit(
        self, *, key: str | None = None, timeout: float | None = None, by: str | None = None
    ) -> Receipt[S]:
        """Dispatch the event. Raises `RevisionConflict` if the head is no longer `cursor`.

        The reducer runs again. Effects and timers keep the ids shown here, except in an instance's
        first commit and across a pending migration.
        """
        return self._handle.receipts(self._handle.backend().write(self._write(key, timeout, by)))[0]


class AsyncPrepared(_Tried[S]):
    """Made by `AsyncStore.prepare`."""

    async def commit(
        self, *, key: str | None = None, timeout: float | None = None, by: str | None = None
    ) -> Receipt[S]:
        outcomes = await self._handle.backend().write_async(self._write(key, timeout, by))
        return self._handle.receipts(outcomes)[0]
