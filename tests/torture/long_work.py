"""Processes that keep the store busy, by long forks and backlogs of timers, and their checks."""

from collections import Counter, defaultdict
from functools import partial
from itertools import count
from zlib import crc32

import msgspec

import statekernel as sk
from torture import history as h
from torture.actor import code_of
from torture.errand_roles import names, send
from torture.errands import ERRANDS, SLOW_RING
from torture.ledger import First, Noted, reduce

FORKER = "direct-forker"
BACKLOG = 100
_MOST_IN_A_STEP = round(0.05 / SLOW_RING)
_BATCHES = [[f"{batch}.{number}" for number in range(1000)] for batch in range(4)]
_ENTRIES = [entry for batch in _BATCHES for entry in batch]
_WHOLE = len(_ENTRIES), crc32(msgspec.json.encode({"entries": _ENTRIES, "total": len(_ENTRIES)}))

ARCHIVE = sk.define_state(
    "torture.archive", schema=First, initial=First(), events={"noted": Noted}, reduce=reduce
)
"""Never pruned, so that a fork has a long history to copy."""


def flood(actor):
    """Has many slow timers come due at once, and writes behind them with too little time."""
    store, fresh = actor.open(ERRANDS), names(actor)
    for name in fresh:
        send(actor, store, h.Order("schedule", name, timer=name, count=BACKLOG))
        behind = h.Order("cancel", next(fresh), timer="none")
        send(actor, store, behind, timeout=0.15)
        while send(actor, store, behind) in h.UNANSWERED:
            pass
        actor.rest(3)


def until_answered(actor, name, action, **arguments):
    while code_of(answer := actor.call(name, action, **arguments)) in h.UNANSWERED:
        pass
    return answer


def fork(actor):
    """Looks at each copy and deletes it, beginning with the one that its last life left."""
    source, copy = actor.open(ARCHIVE), actor.memory.copy
    for batch in _BATCHES:
        fill = partial(source.dispatch_all, [*map(Noted, batch)], key=batch[0], timeout=30)
        until_answered(actor, "fill", fill)
        actor.record(h.Taken)
    for number in count():
        if copy:
            _look_and_delete(actor, copy)
            actor.rest(3)
        copy = f"{actor.site.instance}-{actor.life}-{number}"
        if not code_of(forked := actor.call("fork", partial(source.fork, copy), copy=copy)):
            actor.record(h.Taken)
            forked.close()


def _look_and_delete(actor, copy):
    with actor.open(ARCHIVE, instance=copy) as store:

        def look():
            snapshot = store.read()
            if snapshot.revision:
                store.verify()
            return snapshot.revision, crc32(snapshot.json)

        actor.record(h.Copied, *until_answered(actor, "look", look, copy=copy))
        until_answered(actor, "delete", store.delete, copy=copy)
        actor.record(h.Taken)


def forks(model):
    """A fork is a whole copy or absent. It stays until it is deleted, and then stays away."""
    present = {}  # Only of the copies whose last fork or delete has an answer.
    for call in model.copies:
        copy, answer = call.asked.copy, call.answer
        if call.asked.call != "look":
            present[copy] = call.asked.call == "fork" if call.taken else None
        elif isinstance(answer, h.Copied):
            if answer.revision and (answer.revision, answer.checksum) != _WHOLE:
                yield f"the fork {copy} is not a whole copy"
            if present.get(copy) is True and not answer.revision:
                yield f"the fork {copy} was acknowledged, and is gone"
            if present.get(copy) is False and answer.revision:
                yield f"the fork {copy} was deleted, and is back"


def backlogs(model):
    """The timers of a backlog fire in their order, and no turn holds more than 50 ms of them.

    The commits of one step share a time, and each of these timers takes `SLOW_RING` at least.
    """
    rung, steps = defaultdict(list), Counter()
    for fact in model.of_kind("ring"):
        if (order := model.sent.get(fact.name)) and order.count:
            rung[order].append(fact.id)
            steps[fact.at] += 1
    for order, ids in rung.items():
        if ids != order.timers:
            yield f"the timers of {order.name} did not each fire in their order"
    if (most := max(steps.values(), default=0)) > _MOST_IN_A_STEP:
        yield f"{most} slow timers fired in one step"


STANDING = {FORKER: fork, "direct-flooder": flood}
CHECKS = [forks, backlogs]
