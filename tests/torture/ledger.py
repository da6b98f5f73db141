"""The state under test. It gains one entry a commit, so it names every commit, pruned or not."""

import msgspec

import statekernel as sk

MIGRATED = "migrated"
KEPT = 30
"""What the pruners keep. Writes prune too, to a wider bound."""


class Noted(msgspec.Struct):
    entry: str
    refuse: bool = False


class First(msgspec.Struct):
    entries: sk.Log[str] = msgspec.field(default_factory=sk.Log[str])
    total: int = 0


class Second(msgspec.Struct):
    entries: sk.Log[str] = msgspec.field(default_factory=sk.Log[str])
    cents: int = 0


def reduce(state, event, ctx):
    state.entries.append(event.entry)
    if isinstance(state, First):
        state.total += 1
    else:
        state.cents += 100
    if event.refuse:  # After the edits, which must then vanish.
        raise sk.Rejected("refused as asked")
    ctx.reply(len(state.entries))


def to_second(state):
    return {"entries": [*state["entries"], MIGRATED], "cents": 100 * state["total"]}


def _define(schema, **versioning):
    return sk.define_state(
        "torture.ledger",
        schema=schema,
        initial=schema(),
        events={"noted": Noted},
        reduce=reduce,
        retention=sk.Retention(revisions=4 * KEPT),
        **versioning,
    )


VERSIONS = {1: _define(First), 2: _define(Second, version=2, migrations={2: to_second})}
