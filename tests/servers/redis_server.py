"""A Redis with a password. Unless told otherwise it syncs every write and never evicts."""

import itertools
import socket

from servers.process import HOST, Server, program


class Redis(Server):
    """A setting is named as in redis.conf, with _ for -. A tuple gives it several arguments."""

    def __init__(self, folder, **settings):
        super().__init__(folder)
        self._numbers = itertools.count(1)
        self._settings = {
            "bind": HOST,
            "port": self.port,
            "requirepass": self.password,
            "appendonly": "yes",
            "appendfsync": "always",
            "maxmemory_policy": "noeviction",
            "save": "",
            "databases": 1024,
            **settings,
        }
        self.password = self._settings["requirepass"]
        self.url = self._url(0)

    def fresh_url(self):
        """The URL of a database that has not been used."""
        return self._url(next(self._numbers))

    def _url(self, database):
        credentials = f":{self.password}@" if self.password else ""
        return f"redis://{credentials}{HOST}:{self.port}/{database}"

    def _command(self):
        command = [program("redis-server")]
        for name, value in self._settings.items():
            values = value if isinstance(value, tuple) else (value,)
            command += [f"--{name.replace('_', '-')}", *map(str, values)]
        return command

    def _answers(self):
        login = f"AUTH {self.password}\r\n" if self.password else ""
        try:
            with (
                socket.create_connection((HOST, self.port), 5) as link,
                link.makefile("rb") as replies,
            ):
                link.sendall(f"{login}PING\r\nQUIT\r\n".encode())
                return b"+PONG" in replies.read()
        except OSError:
            return False
