"""The workload as statekernel definitions, with msgspec types."""

import msgspec

import statekernel as sk
from benchmarks import workload


class Record(msgspec.Struct):
    count: int
    text: str


class Touched(msgspec.Struct):
    number: int
    tool: str
    text: str


def reduce_plain(state, event, ctx):
    state.count += 1
    state.last = event


def reduce_table(state, event, ctx):
    reduce_plain(state, event, ctx)
    state.records[workload.record_name(event.number % len(state.records))].count += 1


def reduce_log(state, event, ctx):
    reduce_plain(state, event, ctx)
    state.records.append(Record(0, event.text[: workload.RECORD_TEXT]))


SHAPES = {
    "plain": (dict[str, Record], dict, reduce_plain),
    "table": (sk.Table[Record], sk.Table[Record], reduce_table),
    "log": (sk.Log[Record], sk.Log[Record], reduce_log),
}


def define(name, shape, size):
    annotation, container, reduce = SHAPES[shape]
    fields = [("count", int), ("last", Touched | None), ("records", annotation)]
    schema = msgspec.defstruct("State", fields)
    initial = schema(0, None, container(workload.records(shape, size, Record)))
    return sk.define_state(
        name, schema=schema, initial=initial, events={"touched": Touched}, reduce=reduce
    )
