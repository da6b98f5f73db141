"""The states whose limits `limits.py` tries, all with the default budgets."""

from typing import Any

import msgspec

import statekernel as sk
from statekernel.kits import executions, kv, ledger, notices, queue


class Heap(msgspec.Struct):
    text: str = ""


class Carry(msgspec.Struct):
    value: Any = None


class Grow(msgspec.Struct):
    size: int


class Ask(msgspec.Struct):
    effects: int


def reduce(state: Heap, event: Carry | Grow | Ask | sk.EffectOutcome, ctx: sk.Context) -> None:
    match event:
        case Grow(size):
            state.text = "x" * size
        case Ask(effects):
            for _ in range(effects):
                ctx.effect("wait")


heap = sk.define_state(
    "limits.heap",
    schema=Heap,
    initial=Heap(),
    events={"carry": Carry, "grow": Grow, "ask": Ask},
    reduce=reduce,
)
keys = kv.define("limits.kv")
jobs = queue.define("limits.queue")
runs = executions.define("limits.executions")
mail = notices.define("limits.notices")
log = ledger.define("limits.ledger")
