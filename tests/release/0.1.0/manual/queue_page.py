import statekernel as sk
from statekernel.kits import queue

with sk.open(queue.define("acme.queue")) as store:
    jobs = queue.Queue(store)
    jobs.put({"lint": "app.py"})
    jobs.put({"deploy": "v2"}, priority=10)
    taken = jobs.take(lease_seconds=60, wait=5)
    assert (taken.item, taken.attempt) == ({"deploy": "v2"}, 1)
    jobs.ack(taken)
