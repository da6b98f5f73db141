"""SQLite, through apsw alone: a second SQLite in the process would drop this one's locks."""

from statekernel.drivers.sqlite.driver import SqliteDriver, from_url

__all__ = ["SqliteDriver", "from_url"]
