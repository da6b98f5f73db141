"""`python -m benchmarks.redaction`: how long a redaction takes and holds the turn, and its memory.

The secret is in the first commit, so every digest changes. Each redaction runs in a new process.
"""

import resource
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from itertools import repeat
from random import Random
from tempfile import TemporaryDirectory

import statekernel as sk
from statekernel.drivers.memory import MemoryDriver
from statekernel.drivers.sqlite import SqliteDriver
from statekernel.engine.engine import Engine
from statekernel.engine.maintenance.transfer import import_lines
from statekernel.testing import open_on
from statekernel.testing.conformance.samples import SHELF, Put
from statekernel.testing.conformance.transfer import exported

SECRET = "ghp_9fQ2xLm7Zk4Tb8Wc"
# The commits, each with a key; the entries and their bytes; and a payload's megabytes.
CASES = {
    "30,000 commits": (30_000, 100, 100, 0),
    "300,000 commits": (300_000, 100, 100, 0),
    "a state of 2 MB": (2_000, 2_000, 1000, 0),
    "a state of 20 MB": (20_000, 20_000, 1000, 0),
    "a payload of 200 MB": (1, 1, 100, 200),
}


def fill(path, commits, entries, size, megabytes):
    memory, rng = MemoryDriver(), Random(1)
    with open_on(lambda: memory, SHELF, instance="a") as store:
        store.dispatch(Put("pasted", SECRET))
        for number in range(commits):
            store.dispatch(
                Put(str(number % entries), rng.randbytes(size // 2).hex()), key=str(number)
            )
        if megabytes:
            store.put_payload(repeat(SECRET.encode() + rng.randbytes(1_000_000), megabytes))
    with closing(SqliteDriver(path)) as driver:
        import_lines(Engine(driver, "benchmark"), exported(memory, "a"))


def redact(path):
    held, take = [], Engine.turn

    @contextmanager
    def timed(*arguments):
        with take(*arguments) as turn:
            began = time.perf_counter()
            yield turn
        held.append(time.perf_counter() - began)

    Engine.turn = timed
    with sk.open(SHELF, instance="a", url=f"sqlite://{path}") as store:
        began, cpu = time.perf_counter(), time.process_time()
        assert store.redact(SECRET).first_changed == 1
        seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(f"{seconds:.1f} s, {cpu:.1f} s of CPU, {sum(held):.1f} s for the copy, {memory} MB")


if __name__ == "__main__":
    if sys.argv[1:2] == ["fill"]:
        fill(sys.argv[2], *CASES[sys.argv[3]])
    elif sys.argv[1:]:
        redact(sys.argv[2])
    else:
        for name in CASES:
            print(name, end=": ", flush=True)
            with TemporaryDirectory() as folder:
                for step in "fill", "redact":
                    command = ["-m", "benchmarks.redaction", step, f"{folder}/state.db", name]
                    subprocess.run([sys.executable, *command], check=True)
