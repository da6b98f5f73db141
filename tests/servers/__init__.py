"""Real database servers on loopback, for tests to start, kill and restart. Needs no pytest.

There is also a proxy that drops or stalls replies.
"""

from servers.pgbouncer import PgBouncer
from servers.postgres import Postgres
from servers.process import MissingProgram, Server
from servers.redis_server import Redis
from servers.reply_dropper import ReplyDropper

__all__ = ["MissingProgram", "PgBouncer", "Postgres", "Redis", "ReplyDropper", "Server"]
