"""The state is a counter, the last event and some 100-byte records. An event is 200 bytes."""

import msgspec

import statekernel as sk


class Record(msgspec.Struct):
    count: int
    text: str


class Touched(msgspec.Struct):
    number: int
    tool: str
    text: str


class Small(msgspec.Struct):
    count: int = 0
    last: Touched | None = None
    records: dict[str, Record] = {}


class Large(msgspec.Struct):
    count: int = 0
    last: Touched | None = None
    records: sk.Table[Record] = msgspec.field(default_factory=sk.Table[Record])


def event(number):
    return Touched(number, "Edit", f"{number:0160d}")


def reduce(state, event, ctx):
    state.count += 1
    state.last = event
    state.records[f"r{event.number % 8:06d}"].count += 1


def define(schema, size):
    records = {f"r{n:06d}": Record(0, "x" * 68) for n in range(size // 100)}
    return sk.define_state(
        "bench.state",
        schema=schema,
        initial=schema(records=records),
        events={"touched": Touched},
        reduce=reduce,
    )
