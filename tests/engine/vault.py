"""A state with a place for a secret in everything that is stored, and a hook that writes to it."""

import msgspec

import statekernel as sk
from statekernel.hooks import hook_handler


class Note(msgspec.Struct):
    text: str
    file: sk.PayloadRef | None = None


class Vault(msgspec.Struct):
    notes: sk.Table[Note] = msgspec.field(default_factory=sk.Table[Note])


class Noted(msgspec.Struct):
    id: str
    text: str
    file: sk.PayloadRef | None = None
    with_work: bool = False


def reduce(state, event, ctx):
    if event.id == "refused":
        raise sk.Rejected(event.text)
    state.notes[event.id] = Note(event.text, event.file)
    ctx.reply(event.text)
    if event.with_work:
        ctx.effect("mail", event.text)
        ctx.schedule(Noted("timer", event.text), after=10_000, id=event.text)


def search(state: Vault, text: str) -> list[str]:
    return [note.text for note in state.notes.search(text).values()]


vault = sk.define_state(
    "acme.vault",
    schema=Vault,
    initial=Vault(),
    events={"noted": Noted},
    reduce=reduce,
    queries={"search": search},
    indexes={"notes": [sk.TextIndex("text")]},
)


@hook_handler("recorder", timeout=1.5)
def recorder(hook):
    hook.open(vault, instance="a").dispatch(Noted(hook.tool_input["id"], hook.tool_input["text"]))
