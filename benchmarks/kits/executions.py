"""The calls on a run, beside 10,000 finished runs and with every other slot held."""

from benchmarks.kits import Case
from statekernel.kits import executions
from statekernel.kits.executions import Executions

KEPT, BATCH = 10_000, 4


def fill(store):
    for _ in range(KEPT // BATCH):
        started = store.dispatch_all(executions.Start(str(n)) for n in range(BATCH))
        store.dispatch_all(executions.Release(receipt.reply["id"]) for receipt in started)
    store.dispatch_all(executions.Start(str(n), 86_400.0) for n in range(BATCH - 1))


def start(store):
    runs, started = Executions(store), []
    yield lambda: started.append(runs.start("timed"))
    runs.release(started[0].id)


def on_a_run(method, *arguments):
    def call(store):
        runs = Executions(store)
        id = runs.start("timed").id
        yield lambda: method(runs, id, *arguments)
        runs.release(id)

    return call


def cases():
    calls = {
        "start": start,
        "advance": on_a_run(Executions.advance, "preparing"),
        "heartbeat": on_a_run(Executions.heartbeat),
        "get": on_a_run(Executions.get),
        "release": on_a_run(Executions.release),
    }
    return [Case(executions.define("bench.executions", keep_finished=KEPT), fill, calls)]
