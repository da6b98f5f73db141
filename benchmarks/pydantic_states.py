"""The workload as statekernel definitions, with pydantic types."""

import pydantic

import statekernel as sk
from benchmarks import states, workload


class Record(pydantic.BaseModel):
    count: int
    text: str


class Touched(pydantic.BaseModel):
    number: int
    tool: str
    text: str


class Plain(pydantic.BaseModel):
    count: int = 0
    last: Touched | None = None
    records: dict[str, Record]


class Tabled(Plain):
    records: sk.Table[Record]


def define(name, shape, size):
    records = workload.records(shape, size, Record)
    if shape == "plain":
        initial, reduce = Plain(records=records), states.reduce_plain
    else:
        initial, reduce = Tabled(records=sk.Table[Record](records)), states.reduce_table
    return sk.define_state(
        name, schema=type(initial), initial=initial, events={"touched": Touched}, reduce=reduce
    )
