"""The definitions that the suite uses. They stand in a module so that a worker can serve them."""

import time
from typing import Any, cast

import msgspec

import statekernel as sk
from statekernel.testing.conformance.work_samples import DESK, NARROW


class Item(msgspec.Struct):
    text: str
    rank: int = 0


class Shelf(msgspec.Struct):
    count: int = 0
    items: sk.Table[Item] = msgspec.field(default_factory=sk.Table[Item])
    trail: sk.Log[str] = msgspec.field(default_factory=sk.Log[str])
    note: Any = None


class Put(msgspec.Struct):
    id: str
    text: str = ""
    rank: int = 0


class Take(msgspec.Struct):
    """Removes the first item and replies with it, or skips if there is none."""


class Note(msgspec.Struct):
    value: Any


class Misbehave(msgspec.Struct):
    how: str
    secret: str = ""


class Nap(msgspec.Struct):
    seconds: float


class Sign(msgspec.Struct):
    """Replies with `ctx.by`."""


ShelfEvent = Put | Take | Note | Misbehave | Nap | Sign


def reduce_shelf(state: Shelf, event: ShelfEvent, ctx: sk.Context) -> None:
    state.count += 1
    match event:
        case Put():
            state.items[event.id] = Item(event.text, event.rank)
            state.trail.append(event.id)
            del state.trail[:-5]
            ctx.reply({"revision": ctx.revision, "actor": ctx.actor, "now": ctx.now})
        case Take() if state.items:
            ctx.reply(state.items.pop(next(iter(state.items))))
        case Take():
            ctx.skip()
        case Note():
            state.note = event.value
        case Sign():
            ctx.reply(ctx.by)
        case Nap():
            time.sleep(event.seconds)
        case Misbehave():
            state.items["half-done"] = Item(event.secret)
            if event.how == "reject":
                raise sk.Rejected("not today", data={"why": [event.secret]})
            if event.how == "raise":
                raise ValueError(event.secret)
            state.note = {"deep": [float("nan")]}


def best(state: Shelf, limit: int = 10) -> list[tuple[str, Item]]:
    return list(state.items.find(order_by="-rank", limit=limit).items())


def padded(state: Shelf, width: int) -> str:
    return "x" * width


def misbehaving(state: Shelf, how: str, secret: str = "") -> int:
    """Edits its copy, and then does as `how` says."""
    state.items.clear()
    state.count = -1
    if how == "reject":
        raise sk.Rejected("not today", data={"why": [secret]})
    if how == "raise":
        raise ValueError(secret)
    return cast(int, secret) if how == "mistype" else state.count


def rank_of(state: Shelf, id: str) -> int:
    if id not in state.items:
        raise sk.Rejected("no such item")
    return state.items[id].rank


def define_shelf(name: str, **options: Any) -> sk.Definition[Shelf, ShelfEvent]:
    events = {
        "put": Put,
        "take": Take,
        "note": Note,
        "misbehave": Misbehave,
        "nap": Nap,
        "sign": Sign,
    }
    return sk.define_state(
        name, schema=Shelf, initial=Shelf(), events=events, reduce=reduce_shelf, **options
    )


SHELF = define_shelf("conformance.shelf")
QUERIED = define_shelf(
    "conformance.queried",
    queries={"best": best, "padded": padded, "misbehaving": misbehaving, "rank_of": rank_of},
    budgets=sk.Budgets(event_bytes=1000),
)
BOUNDED = define_shelf("conformance.bounded", retention=sk.Retention(revisions=10, keys=20))
SMALL = define_shelf(
    "conformance.small",
    budgets=sk.Budgets(event_bytes=300, state_bytes=600, depth=6, batch_events=3, key_length=32),
)


class Add(msgspec.Struct):
    amount: int = 1


class Tally(msgspec.Struct):
    total: int = 0
    label: str = "first"


class Unlabelled(msgspec.Struct):
    total: int = 0


class Labelled(Tally):
    colour: str = "red"


class Sum(msgspec.Struct):
    sum: int = 0
    label: str = "second"


def _tally(schema: type[Any], *, times: int = 1, **options: Any) -> sk.Definition[Any, Add]:
    field = schema.__struct_fields__[0]

    def reduce(state: Any, event: Add, ctx: sk.Context) -> None:
        if event.amount < 0:
            raise sk.Rejected("only upwards")
        setattr(state, field, getattr(state, field) + times * event.amount)

    def total(state: Any) -> int:
        return int(getattr(state, field))

    options.setdefault("initial", schema())
    options["queries"] = {"total": total}
    return sk.define_state(
        "conformance.tally", schema=schema, events={"add": Add}, reduce=reduce, **options
    )


def _rename_total(state: Any) -> Any:
    return {"sum": state["total"], "label": state["label"]}


TALLY = _tally(Tally)
TALLY_EDITED = _tally(Tally, times=2, initial=Tally(100))
TALLY_DROPPING = _tally(Unlabelled)
TALLY_GAINING = _tally(Labelled)
TALLY_2 = _tally(Sum, version=2, migrations={2: _rename_total})
TALLY_2_STEPLESS = _tally(Sum, version=2)
TALLY_2_FAILING = _tally(Sum, version=2, migrations={2: lambda state: state["absent"]})

FIRST_SERVED = (SHELF, SMALL, BOUNDED, TALLY, DESK, NARROW, QUERIED)
