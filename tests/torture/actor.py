"""One life of one process: what it knows, and how it records its calls."""

import os
import random
import sys
import time
from dataclasses import dataclass
from zlib import crc32

import statekernel as sk
from torture import history as h
from torture.ledger import VERSIONS


@dataclass
class Site:
    url: str | None
    """The store. None is SQLite in the state root."""
    sockets: dict[str, str]
    """Of each worker, by its name."""
    instance: str
    token: str
    root: str


@dataclass
class Memory:
    """What a process learns from its predecessors' records."""

    unanswered: h.Write | None = None
    acknowledged: tuple[h.Write, ...] = ()
    position: int = 0
    cursor: str = "0"
    copy: str | None = None


@dataclass
class Actor:
    name: str
    life: int
    version: int
    site: Site
    memory: Memory
    rng: random.Random
    pipe: int

    @property
    def socket(self):
        """Each life calls the next worker, except a poster's: an outbox keeps order for one URL."""
        sockets = list(self.site.sockets.values())
        turn = 0 if "poster" in self.name else crc32(self.name.encode()) + self.life
        return sockets[turn % len(sockets)]

    def open(self, definition=None, instance=None, *, direct=False, **options):
        url = f"unix://{self.socket}" if "remote" in self.name and not direct else self.site.url
        definition = definition or VERSIONS[self.version]
        while True:
            try:
                return sk.open(
                    definition, instance=instance or self.site.instance, url=url, **options
                )
            except sk.Unavailable as error:
                self.await_server(error)

    def await_server(self, error):
        """A process may start while the database server is down. SQLite has no such excuse."""
        if self.site.url is None:
            raise error
        self.fail(error.code, error.message, {})

    def record(self, kind, *fields, **named):
        line = h.encode([record := kind(self.name, *fields, **named)])
        assert os.write(self.pipe, line) == len(line)
        return record

    def call(self, name, action, **arguments):
        """Record a call and its failure, if any. Gives its result or its error."""
        self.record(h.Called, name, self.version, **arguments)
        try:
            return action()
        except sk.StateError as error:
            self.fail(error.code, error.message, error.details)
            return error

    def fail(self, code, message, details):
        self.record(h.Failed, code, message[:300], details.get("head"), details.get("oldest"))
        if code == "version-mismatch" and self.version == 1:
            sys.exit()  # To be restarted with new code, as the message asks.
        if code not in h.VERDICTS:
            self.rest(0.03)

    def rest(self, most):
        time.sleep(self.rng.uniform(0, most))


def code_of(answer):
    """Of what `Actor.call` gave, if that is an error."""
    return answer.code if isinstance(answer, sk.StateError) else None
