"""The states that the command line's tests work on."""

import msgspec

import statekernel as sk


class Notes(msgspec.Struct):
    texts: dict[str, str] = {}
    count: int = 0


class Noted(msgspec.Struct):
    id: str
    text: str


def reduce(state, event, ctx):
    print("a line from the reducer")
    if not event.text:
        raise sk.Rejected("say something", {"id": event.id})
    state.texts[event.id] = event.text
    state.count += 1


shape = {"schema": Notes, "initial": Notes(), "events": {"noted": Noted}, "reduce": reduce}
notes = sk.define_state("desk.notes", **shape)
scratch = sk.define_state("desk.scratch", lifetime="process", **shape)
recent = sk.define_state("desk.recent", retention=sk.Retention(revisions=2), **shape)
tally = sk.define_state(
    "desk.tally", version=2, migrations={2: lambda old: {**old, "count": 100}}, **shape
)
other = sk.define_state("shelf.notes", **shape)
