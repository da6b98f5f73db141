"""An OpenAI Agents session: a list of items, each as JSON text."""

import msgspec

import statekernel as sk
from statekernel.integrations.states import BUDGETS, RETENTION


class Session(msgspec.Struct):
    id: str = ""
    """As JSON text, for when the instance's name cannot hold it."""
    items: sk.Log[str] = msgspec.field(default_factory=sk.Log[str])


class Add(msgspec.Struct):
    id: str
    items: list[str]


class Pop(msgspec.Struct):
    """Replies with the last item, if there is one."""


def reduce(state: Session, event: Add | Pop, ctx: sk.Context) -> None:
    match event:
        case Add():
            state.id = event.id
            state.items.extend(event.items)
        case Pop() if state.items:
            ctx.reply(state.items.pop())
        case Pop():
            ctx.skip()


def latest(state: Session, limit: int) -> list[str]:
    """The last items, oldest first."""
    return state.items[max(0, len(state.items) - limit) :]


openai_sessions = sk.define_state(
    "agents.openai",
    schema=Session,
    initial=Session(),
    events={"add": Add, "pop": Pop},
    reduce=reduce,
    queries={"latest": latest},
    budgets=BUDGETS,
    retention=RETENTION,
)
"""The definition of `agents.openai`, in which `Session` keeps conversations."""
