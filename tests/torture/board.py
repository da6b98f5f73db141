"""A state large enough for a read model, the processes that query it, and the check of them.

Each commit takes the same step, which edits what `find` gives it. So a revision's number decides
its entries, and the check works them out with a dict and a loop.
"""

import shutil
from collections import defaultdict
from functools import partial
from random import Random

import msgspec

import statekernel as sk
from statekernel.paths.locations import read_model_folder
from torture import history as h
from torture.actor import code_of

_CARDS, _LANES, _WORDS = 250, 3, 40
_LOSSES = "delete read models", "prune the board"


class Card(msgspec.Struct):
    lane: int
    rank: int
    text: str


class Board(msgspec.Struct):
    cards: sk.Table[Card]
    steps: int = 0


class Stepped(msgspec.Struct):
    pass


def _card(rng):
    words = [f"w{rng.randrange(_WORDS)}" for _ in range(rng.randint(1, 4))]
    return Card(rng.randrange(_LANES), rng.randrange(50), " ".join(words).ljust(300))


def _first_cards():
    return {str(number): _card(Random(-number)) for number in range(_CARDS)}


def _top(cards, lane):
    if isinstance(cards, sk.Table):
        return list(cards.find({"lane": lane}, order_by="-rank", limit=5))
    return sorted((k for k in cards if cards[k].lane == lane), key=lambda k: -cards[k].rank)[:5]


def _step(cards, number):
    rng = Random(number)
    cards.pop(key := str(rng.randrange(_CARDS)))
    cards[key] = _card(rng)
    for key in (top := _top(cards, number % _LANES))[:2]:
        cards[key].lane, cards[key].rank = rng.randrange(_LANES), rng.randrange(50)
    return top


def _used_an_index(cards):
    entries = cards._indexed()[0]
    return entries is not None and entries.used_index and not entries.lacked_index


def _reduce(state, event, ctx):
    state.steps += 1
    ctx.reply([_step(state.cards, state.steps), _used_an_index(state.cards)])


def _look(state, word: int) -> tuple[list[str], int, list[str], bool]:
    cards, lane = state.cards, word % _LANES
    found = _top(cards, lane), cards.count_where({"lane": lane})
    return *found, list(cards.search(f"w{word}", limit=None)), _used_an_index(cards)


BOARD = sk.define_state(
    "torture.board",
    schema=Board,
    initial=Board(sk.Table(_first_cards())),
    events={"stepped": Stepped},
    reduce=_reduce,
    queries={"look": _look},
    indexes={"cards": [sk.Index("lane", "rank"), sk.TextIndex("text")]},
)


def take_step(actor, store):
    if not code_of(receipt := actor.call("step", partial(store.dispatch, Stepped()))):
        actor.record(h.Moved, receipt.revision, *receipt.reply)


def _ask(actor, store):
    """At times the same again of a snapshot, which is loaded from the journal alone."""
    word = actor.rng.randrange(_WORDS)
    if code_of(answer := actor.call("query", partial(store.query, _look, word))):
        return
    actor.record(h.Found, answer.revision, word, *answer.value)

    def from_journal():
        try:
            return store.read(revision=answer.revision).query(_look, word).value
        except sk.RevisionPruned:
            return None

    if actor.rng.random() < 0.3 and not code_of(value := actor.call("replay", from_journal)):
        actor.record(*((h.Replayed, answer.revision, word, *value) if value else [h.Taken]))


def _lose_read_model(actor, store):
    def delete():
        shutil.rmtree(read_model_folder(store.info().location, BOARD.name), ignore_errors=True)

    prune = partial(store.prune, sk.Retention(revisions=20))
    name, action = actor.rng.choice(list(zip(_LOSSES, (delete, prune), strict=True)))
    if not code_of(actor.call(name, action)):
        actor.record(h.Taken)


def query(actor):
    """Opens the store anew every few calls, with nothing in memory, as a hook does."""
    rng = actor.rng
    while True:
        with actor.open(BOARD) as store:
            for _ in range(rng.randint(1, 8)):
                rng.choice([take_step, _ask])(actor, store)
                actor.rest(0.1)
            if "direct" in actor.name and rng.random() < 0.15:
                _lose_read_model(actor, store)


def _stale(history):
    seen, floors = 0, {}
    for record in history:
        if isinstance(record, h.Called):
            floors[record.who] = seen
        elif type(record) in (h.Moved, h.Found):
            if record.revision < (floor := floors[record.who]) + (type(record) is h.Moved):
                yield f"{record.who} was answered at {record.revision} after {floor} was seen"
            seen = max(seen, record.revision)


def queries(model):
    """Each answer is the plain loop's, at a revision no older than anyone had already seen."""
    yield from _stale(model.history)
    answers, rankings = defaultdict(list), {}
    for record in model.all(h.Moved | h.Found):
        answers[record.revision].append(record)
    cards = _first_cards()
    for revision in range(max(answers, default=0) + 1):
        edited = revision and _step(cards, revision)
        for answer in answers[revision]:
            at = f"at {revision}, {answer.who}"
            if isinstance(answer, h.Moved):
                if answer.top != edited:
                    yield f"{at}'s reducer found {answer.top}, not {edited}"
                continue
            lane = answer.word % _LANES
            if answer.top != (top := _top(cards, lane)):
                yield f"{at} found {answer.top}, not {top}"
            if answer.count != (count := sum(card.lane == lane for card in cards.values())):
                yield f"{at} counted {answer.count}, not {count}"
            matches = [key for key in cards if f"w{answer.word}" in cards[key].text.split()]
            if sorted(answer.matches) != sorted(matches):
                yield f"{at} searched and got {answer.matches}, not {matches}"
            if rankings.setdefault((revision, answer.word), answer.matches) != answer.matches:
                yield f"{at} got another ranking than an earlier search did"


def facts(record, call):
    route = record.who.partition("-")[0]
    match record:
        case h.Struck(fault="kill"):
            return {"kills of queriers": record.who in STANDING}
        case h.Replayed():
            return {"queries repeated from the journal": True}
        case h.Found():
            return {f"{route} queries served by an index": record.indexed}
        case h.Moved():
            return {"reducers served by an index": record.indexed}
        case h.Taken() if call:
            return {"read models deleted or pruned": call.call in _LOSSES}
    return {}


STANDING = dict.fromkeys(["direct-querier-1", "direct-querier-2", "remote-querier"], query)
COUNTS = [
    "kills of queriers",
    "direct queries served by an index",
    "remote queries served by an index",
    "reducers served by an index",
    "queries repeated from the journal",
    "read models deleted or pruned",
]
