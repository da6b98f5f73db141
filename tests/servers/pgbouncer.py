"""A PgBouncer in transaction mode, before every database of one Postgres."""

import signal

from servers.postgres import USER, accepts, url_at
from servers.process import HOST, Server, program


class PgBouncer(Server):
    _stop_signal = signal.SIGQUIT  # From 1.23 on, SIGTERM waits for the clients to leave.

    def __init__(self, folder, postgres):
        super().__init__(folder)
        self.postgres = postgres
        self.url = url_at(self.port)

    def fresh_url(self):
        """The URL, through the pooler, of a new, empty database."""
        return url_at(self.port, self.postgres.fresh_url().rpartition("/")[2])

    def _prepare(self):
        self._write("users.txt", f'"{USER}" "{self.password}"\n')
        lines = [
            "[databases]",
            f"* = host={HOST} port={self.postgres.port}",
            "[pgbouncer]",
            f"listen_addr = {HOST}",
            f"listen_port = {self.port}",
            "unix_socket_dir =",
            "auth_type = scram-sha-256",
            "auth_file = users.txt",
            "pool_mode = transaction",
            # A client that relies on its session then finds out at once.
            "server_round_robin = 1",
            "server_login_retry = 1",
            "max_client_conn = 500",
        ]
        self._write("pgbouncer.ini", "\n".join(lines) + "\n")

    def _command(self):
        return [program("pgbouncer"), "pgbouncer.ini"]

    def _answers(self):
        return accepts(self.url)
