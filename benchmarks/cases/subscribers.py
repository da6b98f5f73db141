"""The time from sending a write until the last subscriber has it, with one client for both."""

import asyncio
import time
from functools import partial
from statistics import median
from uuid import uuid4

import uvloop

from benchmarks import workload
from benchmarks.connection import Connection
from benchmarks.measure import Row
from benchmarks.servers import Etcd, Worker

UNTIMED = 3


async def deliver(server, subscribers, writes):
    """Gives the median in milliseconds. Raises unless every subscriber gets every write."""
    name, times = uuid4().hex, []
    prepared = [server.write(name, event) for event in workload.events(UNTIMED + writes)]
    async with asyncio.timeout(60):
        writer, *readers = [await Connection.open(server) for _ in range(1 + subscribers)]
        for reader in readers:
            await reader.send(*server.subscribe(name))
        for request, marker in prepared:
            arrivals = asyncio.gather(*(reader.expect(marker) for reader in readers))
            await asyncio.sleep(0.002)  # Each write finds the server at rest.
            started = time.perf_counter()
            answer = writer.send(request)
            await arrivals
            times.append(1000 * (time.perf_counter() - started))
            await answer
    for connection in [writer, *readers]:
        connection.transport.close()
    workload.check("writes stored", server.writes_to(name), len(prepared))
    return median(times[UNTIMED:])


def turn(*arguments):
    return uvloop.run(deliver(*arguments))


def subscribers(run):
    servers = Worker(run), Etcd(run)
    for count, label, writes in [(1, "1 subscriber", 80), (200, "200 subscribers", 20)]:
        turns = {each.kind: partial(turn, each, count, run.pick(writes, 2)) for each in servers}
        found = run.interleave(turns, 5)
        yield Row(f"write to {label}", "ms", found["worker"], "etcd", found["etcd"], at_most=1)
    delay = turn(servers[0], 1000, run.pick(10, 1))
    yield Row("write to 1,000 subscribers, none lost", "ms", [delay])
