"""The processes of a run, and their history as it arrives.

Each is forked from this one, which has imported everything and opened no store, so a restart is
cheap. Only children that have not been waited for are ever signalled.
"""

import os
import random
import select
import signal
import sys
import time
import traceback
from collections import defaultdict
from importlib import import_module

from torture import history as h
from torture import roles
from torture.actor import Actor, Memory
from torture.tally import Tally

# Left to the children, these would slow each restart and pick up edits made during a run.
_LOADED_LAZILY = [
    "httpcore",
    "statekernel.backends.redacting",
    "statekernel.core.work.rules",
    "statekernel.engine.large_states",
    "statekernel.engine.read_models",
    "statekernel.engine.group_commit",
    "statekernel.engine.leases",
    "statekernel.engine.maintenance.transfer",
    "statekernel.engine.maintenance.calls",
    "statekernel.runner",
    "statekernel_client.outbox",
    "statekernel_client.database",
    "uvicorn.protocols.http.httptools_impl",
    "uvloop",
]


class Cluster:
    def __init__(self, site, seed, log, store):
        for module in (*_LOADED_LAZILY, f"statekernel.drivers.{store}"):
            import_module(module)
        self.workers = list(site.sockets)
        self.standing = [*self.workers, *roles.STANDING]
        self.history, self.tally = [], Tally(with_server=store != "sqlite")
        self.pids, self.busy = {}, {}
        self.memory = defaultdict(Memory)
        self.version = 1
        self.oldest = 0
        self._site, self._seed, self._log = site, seed, log
        self._lives = defaultdict(int)
        self._paused = {}
        self._incoming, self._outgoing = os.pipe()
        self._partial = b""

    def start(self, *names):
        for name in names:
            self._lives[name] += 1
            sys.stdout.flush()
            self.pids[name] = os.fork() or self._live(name)

    def _live(self, name):
        status = 1
        try:
            os.close(self._incoming)  # So that an orphan ends at its next record.
            os.dup2(self._log, 1)
            os.dup2(self._log, 2)
            life = self._lives[name]
            rng = random.Random(f"{self._seed} {name} {life}")
            memory = self.memory[name]
            roles.ALL[name](
                Actor(name, life, self.version, self._site, memory, rng, self._outgoing)
            )
            status = 0
        except SystemExit as leaving:
            status = 1 if leaving.code else 0
        except BaseException:
            crash = h.Failed(name, "crash", traceback.format_exc()[-1500:])
            os.write(self._outgoing, h.encode([crash]))
            status = 0
        finally:
            os._exit(status)

    def kill(self, name):
        """Gives whether the signal is what ended it, and the call that it was in."""
        os.kill(self.pids[name], signal.SIGKILL)
        _, status = os.waitpid(self.pids[name], 0)
        return os.WIFSIGNALED(status), self._bury(name, status, -signal.SIGKILL)

    def kill_all(self, spare=()):
        names = [name for name in self.pids if name not in spare]
        for name in names:
            self.kill(name)
        return names

    def _bury(self, name, status, expected=0):
        del self.pids[name]
        self._paused.pop(name, None)
        self._receive(0)
        if (code := os.waitstatus_to_exitcode(status)) not in (0, expected):
            self.note(h.Failed(name, "crash", f"it ended with status {code}"))
        return self.busy.pop(name, None)

    def pause(self, name, seconds):
        os.kill(self.pids[name], signal.SIGSTOP)
        self._paused[name] = time.monotonic() + seconds

    def wait(self, seconds, until=lambda: False):
        """Keep the cluster going until the condition holds, and give whether it does."""
        ends = time.monotonic() + seconds
        while not until():
            if (now := time.monotonic()) >= ends:
                return False
            self._receive(min(0.005, ends - now))
            for name in [name for name, due in self._paused.items() if due <= now]:
                del self._paused[name]
                os.kill(self.pids[name], signal.SIGCONT)
            pid, status = os.waitpid(-1, os.WNOHANG) if self.pids else (0, 0)
            for name in [name for name in self.pids if self.pids[name] == pid]:
                self._bury(name, status)
                if name in self.standing:
                    self.start(name)
        return True

    def _receive(self, seconds):
        if select.select([self._incoming], [], [], seconds)[0]:
            data = self._partial + os.read(self._incoming, 1 << 20)
            lines, _, self._partial = data.rpartition(b"\n")
            for record in h.decode(lines):
                self.note(record)

    def note(self, record):
        self.history.append(record)
        call, memory = self.busy.get(record.who), self.memory[record.who]
        self.tally.count(record, call)
        match record:
            case h.Called():
                self.busy[record.who] = record
                memory.unanswered, memory.copy = record.write, record.copy or memory.copy
            case h.Delivered() | h.Resynced():
                memory.position, memory.cursor = record.revision, record.cursor
            case h.Acknowledged():
                memory.unanswered, memory.position = None, record.revisions[-1]
                memory.acknowledged = (call.write, *memory.acknowledged[:50])
            case h.Failed() if record.code in h.VERDICTS:
                memory.unanswered = None
            case h.Pruned():
                self.oldest = record.oldest
        if isinstance(record, h.Answer):
            self.busy.pop(record.who, None)
