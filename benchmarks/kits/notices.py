"""The notices kit. Full is 500 finished notices, and 998 pending ones of the 1,000 allowed."""

from functools import partial

from benchmarks.kits import Case
from statekernel.hooks import hook_handler
from statekernel.kits import notices
from statekernel.kits.notices import Notices, Recipient, Send, Take

READER = Recipient(session="reader")
TEXT = "An agent in another worktree is about to edit src/cart.py."
HOOK = {"hook_event_name": "PostToolUse", "session_id": "reader", "cwd": "/project"}


def fill(store):
    store.dispatch_all([Send(READER, TEXT), Take(READER)] * 500)
    others = (Recipient(session=str(n % 100)) for n in range(998))
    store.dispatch_all(Send(to, TEXT, dedupe_key=str(n)) for n, to in enumerate(others))


def send(store):
    yield lambda: Notices(store).send(READER, TEXT)
    Notices(store).take(READER)


def idle_hook(store):
    yield partial(hook_handler("bench")(Notices(store).deliver).run, HOOK)


def on_a_notice(call, store):
    """The empty instance is reset, as it would fill with finished notices."""
    mail = Notices(store)
    if store.instance == "empty":
        store.reset()
    yield partial(call, mail, mail.send(READER, TEXT).id)
    mail.take(READER)


def cases():
    calls = {
        "hook with a notice": lambda mail, id: hook_handler("bench")(mail.deliver).run(HOOK),
        "take": lambda mail, id: mail.take(READER),
        "acknowledge": Notices.acknowledge,
        "withdraw": Notices.withdraw,
        "look": Notices.look,
    }
    prepared = {name: partial(on_a_notice, call) for name, call in calls.items()}
    every = {"send": send, "hook with no notice": idle_hook, **prepared}
    return [Case(notices.define("bench.notices"), fill, every)]
