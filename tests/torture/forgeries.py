"""Ways to make a real history break a guarantee of the ledger."""

from itertools import pairwise

from msgspec.structs import astuple, replace

from torture import history as h


def answer(model, kind, where=lambda call: True):
    return next(call for call in model.answered(kind) if where(call))


def batch(model):
    return answer(model, h.Acknowledged, lambda call: len(call.answer.revisions) > 1)


def refusal(model, code):
    return answer(model, h.Failed, lambda call: call.code == code and call.asked.write)


def swap(model):
    return answer(model, h.Acknowledged, lambda call: call.asked.write.expected is not None)


def edited(record, **changes):
    return record, [replace(record, **changes)]


def stored(model, entries):
    return edited(model.final, entries=entries)


def without(model, entry):
    return stored(model, ["other" if each == entry else each for each in model.entries])


def afterwards(model, *records):
    return model.final, [model.final, *records]


def second_winner(model):
    won = swap(model)
    rival = replace(won.asked.write, key="rival", entries=("rival",))
    return afterwards(model, replace(won.asked, write=rival), won.answer)


def stale_read(model):
    read = answer(model, h.Read, lambda call: call.asked.revision is None)
    return afterwards(model, read.asked, read.answer)


def old_code_writes(model):
    write = answer(model, h.Acknowledged, lambda call: call.answer.revisions[0] > model.migration)
    return edited(write.asked, code_version=1)


def fresh_again(model):
    write = answer(model, h.Acknowledged, lambda call: not call.answer.replayed)
    return afterwards(model, write.asked, write.answer)


def misuse_accepted(model):
    asked = refusal(model, "idempotency-conflict").asked
    return afterwards(model, asked, replace(swap(model).answer, who=asked.who))


def delivery(model):
    return model.all(h.Delivered)[0]


def skipped_delivery(model):
    steps = [s for s in model.all(h.Delivered | h.Resynced) if s.who == "direct-watcher"]
    return next(one for one, two in pairwise(steps) if type(one) is type(two) is h.Delivered), []


def last_step(model):
    return model.all(h.Delivered | h.Resynced)[-1]


def found(model):
    return next(each for each in model.all(h.Found) if len(each.matches) > 1)


def stale_query(model):
    return afterwards(model, h.Called(found(model).who, "query", 2), found(model))


def other_ranking(model):
    first = found(model)
    return first, [first, h.Replayed(*astuple(replace(first, matches=first.matches[::-1])))]


def half_redacted(model):
    return afterwards(model, h.Searched("direct-redactor", "forged", [False, True], False))


def still_there(model):
    planted = answer(model, h.Taken, lambda call: call.asked.call == "redact").asked.copy
    return afterwards(model, h.Searched("direct-redactor", planted, [True, True], False))


# The check, what it should say, and a record of a real history with what to put in its place.
FORGERIES = [
    ("intact", "met corrupt", lambda m: afterwards(m, h.Failed("direct-reader", "corrupt", ""))),
    ("durable", "is not there", lambda m: without(m, swap(m).asked.write.entries[0])),
    ("durable", "no final state", lambda m: (m.final, [])),
    ("atomic", "nobody sent it", lambda m: stored(m, [*m.entries, "stray"])),
    ("atomic", "events of", lambda m: without(m, batch(m).asked.write.entries[-1])),
    (
        "atomic",
        "was refused",
        lambda m: stored(m, [*m.entries, *refusal(m, "rejected").asked.write.entries]),
    ),
    ("ordered", "2 writes won", second_winner),
    ("ordered", "though sent after", lambda m: stored(m, m.entries[::-1])),
    ("ordered", "were commits", lambda m: edited(swap(m).answer, replies=[0])),
    ("ordered", "false head", lambda m: edited(refusal(m, "revision-conflict").answer, head=-1)),
    ("ordered", "the head read as", stale_read),
    ("once", "applied at each of", lambda m: stored(m, [*m.entries, m.entries[0]])),
    ("once", "and then", fresh_again),
    ("once", "accepted with other input", misuse_accepted),
    ("exact", "wrong bytes", lambda m: edited(answer(m, h.Read).answer, checksum=-1)),
    ("exact", "was both", lambda m: afterwards(m, replace(delivery(m), cursor="1-0"))),
    ("migration", "the migration is at []", lambda m: without(m, "migrated")),
    ("migration", "not the migrated one", lambda m: edited(m.final, checksum=-1)),
    ("migration", "old code", old_code_writes),
    ("cursors", " after ", lambda m: (delivery(m), [delivery(m)] * 2)),
    ("cursors", " after ", skipped_delivery),
    ("cursors", "was given other", lambda m: edited(delivery(m), entry="other")),
    ("cursors", "cursor-invalid", lambda m: edited(m.all(h.Resynced)[0], reason="cursor-invalid")),
    ("cursors", "ended at", lambda m: (last_step(m), [])),
    ("retention", "history began", lambda m: edited(answer(m, h.Pruned).answer, oldest=m.head)),
    ("retention", "are left", lambda m: edited(m.final, oldest=m.head)),
    ("retention", "are remembered", lambda m: edited(m.final, keys=m.final.keys - 1)),
    ("queries", " found [], not", lambda m: edited(found(m), top=[])),
    ("queries", "counted -1", lambda m: edited(found(m), count=-1)),
    ("queries", "searched and got", lambda m: edited(found(m), matches=found(m).matches[1:])),
    ("queries", "reducer found", lambda m: edited(m.all(h.Moved)[0], top=[])),
    ("queries", "was answered at", stale_query),
    ("queries", "another ranking", other_ranking),
    ("redactions", "is still there", still_there),
    ("redactions", "not from others", half_redacted),
]
