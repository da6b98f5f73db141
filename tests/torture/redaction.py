"""Processes that plant secrets in the other processes' instances and redact them, and their check.

Every secret goes in two payloads, so each redaction copies a history that is in use. In the errands
and the board it is also a commit's `by`, which changes their cursors. The ledger's must not change.
"""

from functools import partial
from itertools import count

from torture import board
from torture import history as h
from torture.actor import code_of
from torture.errand_roles import send
from torture.errands import ERRANDS
from torture.long_work import until_answered

_STATES = {"ledger": None, "errands": ERRANDS, "board": board.BOARD}
_PAYLOADS = 2


def redact(actor):
    """Begins by looking at what its last life was redacting."""
    planted = actor.memory.copy
    for number in count():
        if planted:
            _look(actor, planted)
            actor.rest(6)
        state = [*_STATES][(actor.life + number) % len(_STATES)]
        secret = f"secret.{actor.name}.{actor.life}.{number}!"
        planted = " ".join([state, secret, *_plant(actor, state, secret)])
        with actor.open(_STATES[state]) as store:
            if not code_of(actor.call("redact", partial(store.redact, secret), copy=planted)):
                actor.record(h.Taken)


def _plant(actor, state, secret):
    """Never through a worker, whose writers have enough to wait for. Gives the locators."""
    with actor.open(_STATES[state], direct=True, by=secret) as store:
        put = partial(store.put_payload, f"<{secret}>")
        locators = [until_answered(actor, "put", put).locator for _ in range(_PAYLOADS)]
        if state == "errands":
            send(actor, store, h.Order("cancel", secret.removeprefix("secret."), timer="none"))
        elif state == "board":
            board.take_step(actor, store)
    return locators


def _look(actor, planted):
    state, secret, *locators = planted.split()
    with actor.open(_STATES[state]) as store:

        def look():
            # In this order, as a worker may go on with the redaction of a caller that was killed.
            payloads = [secret.encode() in store.load_payload(each) for each in locators]
            changes = store.changes(newest_first=True, limit=1000).changes
            store.verify()
            return payloads, any(change.by == secret for change in changes)

        if not code_of(found := until_answered(actor, "search", look)):
            actor.record(h.Searched, planted, *found)


def redactions(model):
    """An acknowledged redaction leaves its secret nowhere. One cut short is whole or absent."""
    acknowledged = {
        call.asked.copy for call in model.answered(h.Taken) if call.asked.call == "redact"
    }
    for found in model.all(h.Searched):
        holds = [*found.in_payloads, found.in_commit]
        if found.planted in acknowledged and any(holds):
            yield f"{found.planted} was redacted, and is still there"
        elif holds != sorted(holds, reverse=True):
            yield f"{found.planted} is gone from some places and not from others"


def facts(record, call):
    match record:
        case h.Struck(fault="kill"):
            return {"kills of redactors": record.who in STANDING}
        case h.Taken() if call and call.call == "redact":
            route, state = record.who.partition("-")[0], call.copy.split()[0]
            return {f"{route} redactions": True, f"redactions of the {state}": True}
    return {}


STANDING = dict.fromkeys(["direct-redactor", "remote-redactor"], redact)
COUNTS = ["kills of redactors", "direct redactions", "remote redactions"]
COUNTS += [f"redactions of the {state}" for state in _STATES]
