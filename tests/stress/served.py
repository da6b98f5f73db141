"""The states whose limits `limits.py` tries. Two lower a default that is slow to reach."""

import time
from typing import Any

import msgspec

import statekernel as sk
from statekernel.kits import executions, kv, ledger, notices, queue

SECONDS, FEW_JOBS = 2, 500


class Heap(msgspec.Struct):
    text: str = ""


class Carry(msgspec.Struct):
    value: Any = None


class Grow(msgspec.Struct):
    size: int


class Ask(msgspec.Struct):
    effects: int


class Dawdle(msgspec.Struct):
    seconds: float


def reduce(state: Heap, event: Carry | Grow | Ask | sk.EffectOutcome, ctx: sk.Context) -> None:
    match event:
        case Grow(size):
            state.text = "x" * size
        case Ask(effects):
            for _ in range(effects):
                ctx.effect("wait")


def dawdle(state: Heap, event: Carry | Dawdle, ctx: sk.Context) -> None:
    if isinstance(event, Dawdle):
        time.sleep(event.seconds)


heap = sk.define_state(
    "limits.heap",
    schema=Heap,
    initial=Heap(),
    events={"carry": Carry, "grow": Grow, "ask": Ask},
    reduce=reduce,
)
hasty = sk.define_state(
    "limits.hasty",
    schema=Heap,
    initial=Heap(),
    events={"carry": Carry, "dawdle": Dawdle},
    reduce=dawdle,
    budgets=sk.Budgets(seconds=SECONDS),
)
keys = kv.define("limits.kv")
jobs = queue.define("limits.queue")
few_jobs = queue.define("limits.few-jobs", max_items=FEW_JOBS)
runs = executions.define("limits.executions")
mail = notices.define("limits.notices")
log = ledger.define("limits.ledger")
