"""A `Table` of records, and events that ask for effects and timers."""

import msgspec

import statekernel as sk
from benchmarks import workload
from benchmarks.states import Record


class State(msgspec.Struct):
    records: sk.Table[Record]


class Put(msgspec.Struct):
    number: int


class Ask(msgspec.Struct):
    name: str


class Schedule(msgspec.Struct):
    after: float


def reduce(state, event, ctx):
    match event:
        case Put(number):
            record = Record(number, workload.noise(workload.RECORD_TEXT))
            state.records[workload.record_name(number)] = record
        case Ask(name):
            ctx.effect(name, {"path": "src/app.py"})
        case Schedule(after):
            ctx.reply(ctx.schedule(Put(0), after=after))


definition = sk.define_state(
    "bench.features",
    schema=State,
    initial=State(sk.Table[Record]()),
    events={"put": Put, "ask": Ask, "schedule": Schedule},
    reduce=reduce,
    budgets=sk.Budgets(pending_work=20_000, seconds=60),
)
