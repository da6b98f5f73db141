"""The states whose limits `limits.py` tries. Two lower a default that is slow to reach."""

import time
from typing import Any

import msgspec

import statekernel as sk
from statekernel.kits import executions, kv, ledger, notices, queue

SECONDS, FEW_JOBS = 2, 500


class Heap(msgspec.Struct):
    text: str = ""


class Library(msgspec.Struct):
    books: sk.Table[Heap] = msgspec.field(default_factory=sk.Table[Heap])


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


def length(state: Heap, value: Any) -> int:
    return len(value)


def filler(state: Heap, size: int) -> str:
    return "x" * size


def search(state: Library, text: str) -> list[str]:
    return list(state.books.search(text))


def shelve(state: Library, event: Heap, ctx: sk.Context) -> None:
    state.books[str(ctx.revision)] = event


heap = sk.define_state(
    "limits.heap",
    schema=Heap,
    initial=Heap(),
    events={"carry": Carry, "grow": Grow, "ask": Ask},
    reduce=reduce,
    queries={"length": length, "filler": filler},
)
library = sk.define_state(
    "limits.library",
    schema=Library,
    initial=Library(),
    events={"shelve": Heap},
    reduce=shelve,
    queries={"search": search},
    indexes={"books": [sk.TextIndex("text")]},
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
