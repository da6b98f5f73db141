"""Postgres, shared by any number of workers and direct processes.

Locks and settings last for one transaction, and subscribers poll where they might `LISTEN`, so a
pooler in transaction mode needs no setup. A write turns `synchronous_commit` on if it is off.
"""

from statekernel.errors import Unavailable

try:
    from statekernel.drivers.postgres.driver import PostgresDriver, from_url
except ImportError as error:
    raise Unavailable(
        f"the Postgres driver cannot be loaded ({error}); pip install 'statekernel[postgres]'"
    ) from None

__all__ = ["PostgresDriver", "from_url"]
