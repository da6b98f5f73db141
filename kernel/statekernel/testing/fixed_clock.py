"""A clock that moves only when a test moves it."""

from datetime import UTC, datetime, timedelta

from statekernel.core.journal.journal import to_microseconds


class FixedClock:
    """The time that `ctx.now` and `committed_at` show, under the `fixed_clock` fixture."""

    def __init__(self) -> None:
        self.now: datetime = datetime(2030, 1, 1, tzinfo=UTC)
        """You may assign it. It starts at 1 January 2030, UTC."""

    def advance(self, seconds: float | timedelta) -> None:
        """Move the clock forward."""
        self.now += seconds if isinstance(seconds, timedelta) else timedelta(seconds=seconds)

    def microseconds(self) -> int:
        return to_microseconds(self.now)
