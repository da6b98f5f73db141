"""The queue's calls beside 10,000 items of mixed priorities, delays and leases."""

import random

from benchmarks.kits import Case
from statekernel.kits import queue
from statekernel.kits.queue import Queue

ITEM = {"path": "src/app.py", "check": "lint"}
DAY = 86_400.0


def fill(store):
    pick = random.Random(0)
    for _ in range(10):
        delays = [pick.choice([0.0, 0.0, DAY + pick.random()]) for _ in range(1000)]
        store.dispatch_all(queue.Put(ITEM, pick.randint(-5, 5), delay) for delay in delays)
        store.dispatch_all(queue.Take(DAY + pick.random()) for _ in range(300))


def leased(jobs):
    jobs.put(ITEM)
    return jobs.take()


def put(store):
    jobs = Queue(store)
    yield lambda: jobs.put(ITEM)
    jobs.ack(jobs.take())


def take(store):
    jobs, taken = Queue(store), []
    jobs.put(ITEM)
    yield lambda: taken.append(jobs.take())
    jobs.ack(taken[0])


def ack(store):
    jobs = Queue(store)
    taken = leased(jobs)
    yield lambda: jobs.ack(taken)


def extend(store):
    jobs = Queue(store)
    taken = leased(jobs)
    yield lambda: jobs.extend(taken)
    jobs.ack(taken)


def nack(store):
    jobs = Queue(store)
    taken = leased(jobs)
    yield lambda: jobs.nack(taken)
    jobs.ack(jobs.take())


def status(store):
    yield Queue(store).status


def cases():
    calls = {call.__name__: call for call in (put, take, ack, extend, nack, status)}
    return [Case(queue.define("bench.queue"), fill, calls)]
