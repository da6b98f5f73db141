"""SQLite, through apsw alone: a second SQLite in the process would drop this one's locks."""

from statekernel.imports import CollectorPaused

with CollectorPaused():
    from statekernel.drivers.sqlite.driver import SqliteDriver, from_url

__all__ = ["SqliteDriver", "from_url"]
