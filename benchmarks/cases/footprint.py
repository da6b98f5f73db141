"""The worker's memory and idle CPU, as Linux reports them."""

import asyncio
import os
import time
from pathlib import Path

import uvloop

from benchmarks import workload
from benchmarks.connection import Connection
from benchmarks.measure import Row
from benchmarks.servers import Worker


def megabytes(pid):
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / workload.MB


def cpu_seconds(pid):
    """From the process's CPU clock, as `/proc` counts in steps of a hundredth of a second."""
    return time.clock_gettime(~pid << 3 | 2)  # What `clock_getcpuclockid` gives on Linux.


async def send_all(worker, requests):
    async def send_some():
        connection = await Connection.open(worker)
        for request in requests:
            await connection.send(request)
        connection.transport.close()

    async with asyncio.timeout(300):
        await asyncio.gather(*(send_some() for _ in range(128)))


def idle(run):
    worker = Worker(run)
    pid, seconds = worker.process.pid, run.pick(4, 0.2)
    workload.check("writes stored", worker.writes_to("idle"), 0)
    time.sleep(seconds / 4)
    before = cpu_seconds(pid)
    time.sleep(seconds)
    share = 100 * (cpu_seconds(pid) - before) / seconds
    yield Row("worker memory, idle", "MB", [megabytes(pid)], at_most=100)
    yield Row("worker CPU, idle", "% of a core", [share], at_most=1)


def memory(run):
    worker, count = Worker(run), run.pick(100_000, 300)
    requests = (worker.write(f"i{n}", event)[0] for n, event in enumerate(workload.events(count)))
    uvloop.run(send_all(worker, requests))
    used = megabytes(worker.process.pid)
    for number in range(0, count, count // 100):
        workload.check("writes stored", worker.writes_to(f"i{number}"), 1)
    yield Row(f"worker memory, after writes to {count:,} instances", "MB", [used], at_most=250)
