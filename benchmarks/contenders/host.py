"""Holds one contender, and times it on request. A request and its answer are a JSON line each."""

import json
import random
import sys
import time
from importlib import import_module
from statistics import median
from uuid import uuid4

from benchmarks import workload


class Host:
    def __init__(self, module, path, shape, size):
        self.contender = import_module(f"benchmarks.contenders.{module}").Contender(
            path, shape, int(size)
        )
        self.path = path
        self.written = 0

    def _prepare(self, calls, batch=None):
        events = map(self.contender.prepare, workload.events(calls * (batch or 1)))
        return [
            ([next(events) for _ in range(batch)] if batch else next(events), str(uuid4()))
            for _ in range(calls)
        ]

    def write(self, calls, batch=None):
        """Gives events a second."""
        prepared = self._prepare(calls, batch)
        write = self.contender.write_all if batch else self.contender.write
        started = time.perf_counter()
        for event, key in prepared:
            write(event, key)
        elapsed = time.perf_counter() - started
        self.written += calls * (batch or 1)
        return calls * (batch or 1) / elapsed

    def _log_restarts(self):
        with open(f"{self.path}-wal", "rb") as log:
            return log.read(16)[12:]

    def warm(self, seconds, batch):
        """Write until the WAL is reused, since a growing file syncs more slowly.

        Gives the number of calls that take about `seconds`.
        """
        stride = self.contender.stride
        self.write(1, batch)
        first, rates = self._log_restarts(), []
        while self._log_restarts() == first or len(rates) < 3:
            rates.append(self.write(stride, batch))
        calls = median(rates) / (batch or 1) * seconds
        return stride * max(1, round(calls / stride))

    def check(self):
        workload.check("events stored", self.contender.count(), self.written)

    def count(self):
        return self.contender.count()

    def read_old(self, calls, stored):
        """Gives milliseconds for one read of a random revision."""
        revisions = [random.randrange(1, stored) for _ in range(calls)]
        started = time.perf_counter()
        counts = [self.contender.count(revision) for revision in revisions]
        elapsed = time.perf_counter() - started
        workload.check("counters read", counts, revisions)
        return 1000 * elapsed / calls

    def stock(self, calls):
        self.stocked = self._prepare(calls)

    def contend(self, starts, ends):
        """Write the stocked events between two times. Gives each write's milliseconds."""
        time.sleep(max(0, starts - time.time()))
        waits = []
        for event, key in self.stocked:
            if time.time() > ends:
                return waits
            started = time.perf_counter()
            self.contender.write(event, key)
            waits.append(1000 * (time.perf_counter() - started))
        raise RuntimeError("a writer ran out of prepared events")


if __name__ == "__main__":
    host = Host(*sys.argv[1:])
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(host, method)(*arguments)), flush=True)
    host.contender.close()
