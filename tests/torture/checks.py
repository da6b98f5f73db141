"""One check for each guarantee that a history can show. Each yields what contradicts it."""

from collections import Counter

from torture import board, errand_checks, long_work, redaction
from torture import history as h
from torture.errand_model import errands_of
from torture.ledger import KEPT, MIGRATED
from torture.model import cursors_in
from torture.roles import SUBSCRIBERS


def durable(model):
    """Every acknowledged event is at the revision in its receipt."""
    for call in model.answered(h.Acknowledged):
        for entry, revision in zip(call.asked.write.entries, call.answer.revisions, strict=False):
            if model.entry_at(revision) != entry:
                yield f"{entry} was acknowledged at {revision}, and is not there"


def atomic(model):
    """A batch is whole and contiguous, or absent. Nothing refused or unsent is stored."""
    sent = {entry for write in model.attempts for entry in write.entries}
    for entry in model.places.keys() - sent - {MIGRATED}:
        yield f"{entry} is stored, and nobody sent it"
    for write, calls in model.attempts.items():
        if not (found := model.revisions_of(write.entries)):
            continue
        if found != list(range(found[0], found[0] + len(write.entries))):
            yield f"the {len(write.entries)} events of {write.key} are at {found}"
        codes = {call.code for call in calls}
        if write.refuse or codes & h.VERDICTS or codes <= h.SETBACKS:
            yield f"{write.key} was refused, and is stored at {found}"


def ordered(model):
    """Revisions have no gaps, and one write at most wins an expected revision.

    Losers learn a true head. No write or read of the head falls behind what anyone had seen.
    """
    winners = Counter()
    for write, calls in model.attempts.items():
        found = model.revisions_of(write.entries)
        if found and found[0] <= calls[0].floor:
            yield f"{write.key} is at {found[0]}, though sent after {calls[0].floor} was seen"
        if write.expected is not None and (found or any(call.acknowledged for call in calls)):
            winners[write.expected] += 1
            if found and found[0] != write.expected + 1:
                yield f"{write.key} expected {write.expected}, and is at {found[0]}"
    yield from (f"{count} writes won at {at}" for at, count in winners.items() if count > 1)
    for call in model.answered(h.Acknowledged):
        if call.answer.replies != call.answer.revisions:
            yield f"revisions {call.answer.revisions} were commits {call.answer.replies}"
    for call in model.calls:
        if call.code == "revision-conflict":
            head, write = call.answer.head, call.asked.write
            if head == write.expected or not call.floor <= head <= call.ceiling:
                yield f"{write.key} expected {write.expected}, and lost to a false head, {head}"
    for call in model.answered(h.Read):
        if call.asked.revision is None and call.answer.revision < call.floor:
            yield f"the head read as {call.answer.revision} after {call.floor} was seen"


def once(model):
    """No event is applied twice. A key replays its first receipt, and refuses other input."""
    for entry, revisions in model.places.items():
        if len(revisions) > 1:
            yield f"{entry} was applied at each of {revisions}"
    for write, calls in model.attempts.items():
        answers = [call.answer for call in calls if call.acknowledged]
        if write.misuse and answers:
            yield f"{write.key} was accepted with other input"
        if not write.misuse and any(call.code == "idempotency-conflict" for call in calls):
            yield f"{write.key} conflicted with its own input"
        # One remote call may send its write several times.
        if calls[0].acknowledged and answers[0].replayed and "direct" in calls[0].asked.who:
            yield f"{write.key} was replayed when first sent"
        for again in answers[1:]:
            if not again.replayed or again.cursors != answers[0].cursors:
                yield f"{write.key} gave {answers[0].cursors}, and then {again}"


def exact(model):
    """Every read has the model's bytes, and a revision has one cursor."""
    for read in model.all(h.Read):
        expected = model.version_at(read.revision), model.checksum_at(read.revision)
        if (read.version, read.checksum) != expected:
            yield f"{read.who} read the wrong bytes at {read.revision}"
    for call in model.answered(h.Read):
        if call.asked.revision not in (None, call.answer.revision):
            yield f"a read of {call.asked.revision} gave {call.answer.revision}"
    known = {}
    for record in model.history:
        for revision, cursor in cursors_in(record):
            # An instance has no history, and so no lasting cursor, until its first commit.
            if revision and known.setdefault(revision, cursor) != cursor:
                yield f"revision {revision} was both {known[revision]} and {cursor}"


def migration(model):
    """It is committed once and whole. Old code is refused after it, and not before."""
    if len(found := model.revisions_of([MIGRATED])) != 1:
        yield f"the migration is at {found}"
    if model.final.checksum != model.checksum_at(model.head):
        yield "the final state is not the migrated one"
    for report in model.all(h.Migrated):
        late = report.committed and report.revision > model.migration
        if late or report.revision < model.migration:
            yield f"the migration is at {model.migration}, not as in {report}"
    for call in model.answered(h.Acknowledged) + model.answered(h.Read):
        newest = max(cursors_in(call.answer))[0]
        if call.asked.code_version < model.version_at(newest):
            yield f"old code in {call.asked.who} was served at {newest}"
    for call in model.calls:
        if call.code == "version-mismatch" and call.ceiling < model.migration:
            yield f"{call.asked.who} was refused before the migration"


def _steps(model):
    """Each delivery or resync, with where its subscriber was and how far the head can have been."""
    positions = Counter()
    for record, ceiling in zip(model.history, model.ceilings, strict=True):
        if isinstance(record, h.Delivered | h.Resynced):
            yield record, positions[record.who], ceiling
            positions[record.who] = record.revision


def cursors(model):
    """Each subscriber gets each commit once and in order, or is told of a pruned gap."""
    reached = {}
    for record, position, _ in _steps(model):
        who, revision = record.who, record.revision
        reached[who] = revision
        if isinstance(record, h.Resynced):
            if record.reason != "revision-pruned" or revision <= position:
                yield f"{who} was moved from {position} to {revision} for {record.reason}"
        elif revision != position + 1:
            yield f"{who} was given {revision} after {position}"
        elif record.entry != model.entry_at(revision):
            yield f"{who} was given {record.entry} as {revision}"
    for who in SUBSCRIBERS:
        if reached.get(who) != model.head:
            yield f"{who} ended at {reached.get(who)}, and the head is {model.head}"


def intact(history):
    """No call meets an unexpected error, no process crashes, and no `verify` finds a fault.

    It needs no model, so it can say why there is none.
    """
    expected = h.VERDICTS | h.UNANSWERED | {"revision-pruned"}
    only_for = {"lease-lost": "runner", "staged": "poster"}
    for record in history:
        if isinstance(record, h.Failed) and record.code not in expected:
            if record.code in only_for and only_for[record.code] in record.who:
                continue
            yield f"{record.who} met {record.code}: {record.message}"


def retention(model):
    """The newest revisions that the bound keeps are never removed, nor is any key."""

    def too_new(oldest, head):
        return oldest > max(0, head - KEPT + 1)

    for call in model.calls:
        oldest = getattr(call.answer, "oldest", None)
        if oldest is not None and too_new(oldest, call.ceiling):
            yield f"history began at {oldest} with the head at most {call.ceiling}"
        if call.code == "revision-pruned" and (call.asked.revision or 0) >= oldest:
            yield f"{call.asked.revision} was called pruned, and history began at {oldest}"
    for record, position, ceiling in _steps(model):
        pruned = isinstance(record, h.Resynced) and record.reason == "revision-pruned"
        if pruned and too_new(position + 1, ceiling):
            yield f"{record.who} lost its place at {position} with the head at most {ceiling}"
    if too_new(model.final.oldest, model.head):
        yield f"only {model.final.oldest} to {model.head} are left"
    committed = {write.key for write in model.attempts if model.revisions_of(write.entries)}
    if model.final.keys != len(committed):
        yield f"{len(committed)} keys were committed, and {model.final.keys} are remembered"


_AGAINST_THE_MODEL = [durable, atomic, ordered, once, exact, migration, cursors, retention]
_AGAINST_THE_MODEL += [board.queries, redaction.redactions]
_OF_WORK = [*errand_checks.ALL, *long_work.CHECKS]
NAMES = [each.__name__ for each in (intact, *_AGAINST_THE_MODEL, *_OF_WORK)]


def check(history, model):
    """Each check's violations, by its name."""
    results = {"intact": list(intact(history))}
    for checks, truth in ((_AGAINST_THE_MODEL, model), (_OF_WORK, errands_of(history))):
        for each in checks:
            results[each.__name__] = list(each(truth)) if truth else ["there is no final state"]
    return results
