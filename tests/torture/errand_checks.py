"""One check for each guarantee of effects, timers and the outbox. Each yields what breaks it."""

from collections import Counter, defaultdict

from torture import history as h


def _committed_as_told(model, *kinds):
    """The other checks rest on the stored orders, so those must agree with their answers."""
    for order, calls in model.orders.items():
        if order.kind in kinds:
            count, codes = len(model.named(order.kind, order.name)), {call.code for call in calls}
            if count > 1:
                yield f"{order.name} was committed {count} times"
            if count and (order.refuse or codes & h.VERDICTS or codes <= h.SETBACKS):
                yield f"{order.name} was refused, and is committed"
            if not count and any(call.taken for call in calls):
                yield f"{order.name} has a receipt, and no commit"
    for fact in model.facts:
        if fact.kind in kinds and fact.name not in model.sent:
            yield f"{fact.name} is committed, and nobody sent it"


def asked(model):
    """An effect runs or ends only if its request was committed, which happens at most once."""
    yield from _committed_as_told(model, "ask")
    for name in model.runs:
        if not model.named("ask", name):
            yield f"{name} ran, and no commit asked for it"
    for outcome in model.of_kind("outcome"):
        if not model.named("ask", outcome.name):
            yield f"{outcome.name} ended, and no commit asked for it"


def settled(model):
    """Each effect has one id and exactly one outcome, which one of its runs gave.

    A runner can die between its claim and its handler. So one outcome needs no run: the failure
    that follows when the lease of the last attempt runs out.
    """
    told = {}
    for report, calls in model.reports.items():
        for call in calls:
            if report.final and call.taken:
                told[report.id] = min(call.ended, told.get(report.id, call.ended))
    for ask in model.of_kind("ask"):
        name, outcomes = ask.name, model.named("outcome", ask.name)
        calls = model.runs.get(name, [])
        runs = [call.answer for call in calls]
        if len(ids := {each.id for each in (ask, *outcomes, *runs)}) > 1:
            yield f"{name} had the ids {sorted(ids)}"
        if len(outcomes) != 1:
            yield f"{name} has {len(outcomes)} outcomes"
            continue
        [outcome], order = outcomes, model.sent.get(name)
        # A runner can die between its claim and its handler, so a last lapse needs no run.
        lapsed = not outcome.ok and order and outcome.attempt == order.attempts
        if not lapsed and outcome.text not in [run.text for run in runs]:
            yield f"{name} ended with {outcome.text!r}, which no run gave"
        for call in calls:
            if call.answer.attempt > outcome.attempt or call.began > told.get(ask.id, call.began):
                yield f"{name} was claimed after its outcome, by {call.answer.who}"
    if len({ask.id for ask in model.of_kind("ask")}) < len(model.of_kind("ask")):
        yield "two effects share an id"
    if model.closed.effects:
        yield f"{model.closed.effects} effects are still pending"


def leases(model):
    """One runner holds each attempt. One report of it at most counts, none after a new claim."""
    runs, taken = defaultdict(list), Counter()
    for calls in model.runs.values():
        for call in calls:
            runs[call.answer.id].append(call)
    for id, calls in runs.items():
        if len({call.answer.attempt for call in calls}) < len(calls):
            yield f"two runners held the same attempt at {id}"
    outcomes = {outcome.id: outcome for outcome in model.of_kind("outcome")}
    for report, calls in model.reports.items():
        what, outcome = f"attempt {report.attempt} at {report.id}", outcomes.get(report.id)
        is_outcome = outcome is not None and (outcome.text, outcome.ok) == (report.text, report.ok)
        if is_outcome and calls[-1].code in ("lease-lost", "idempotency-conflict"):
            yield f"{what} was refused, and is the outcome"
        if not is_outcome and not any(call.taken for call in calls):
            continue
        taken[what] += 1
        if report.final and not is_outcome:
            yield f"{what} was accepted, and is not the outcome"
        later = [run for run in runs[report.id] if run.answer.attempt > report.attempt]
        # Claims that were never heard of show in the outcome's own count of attempts.
        overtaken = is_outcome and outcome.attempt != report.attempt
        if overtaken or any(report.final or run.ended < calls[0].began for run in later):
            yield f"{what} was accepted under a lost lease"
    yield from (f"{what} had {n} reports accepted" for what, n in taken.items() if n > 1)


def _may_pass(model, name, before, fact):
    """A write that ends a step of timers need not wait for those scheduled since it was sent."""
    sent = model.orders[model.sent[fact.name]][0].began
    known = any(call.taken and call.ended < sent for call in model.orders[model.sent[name]])
    return not known and before.kind in ("ring", "outcome") and before.at == fact.at


def timers(model):
    """A timer commits once, never early, and before later events. A cancelled one never does.

    Plays the facts in the order of their commits, keeping its own table of what is pending.
    """
    yield from _committed_as_told(model, "schedule", "cancel")
    pending, fates = {}, {}
    for before, fact in zip([None, *model.facts], model.facts, strict=False):
        if fact.kind == "ring":
            name, due = pending.get(fact.id, (None, 0))
            if name != fact.name:
                yield f"{fact.name} fired, though {fates.get(fact.name, 'never scheduled')}"
                continue
            if fact.at < due:
                yield f"{name} fired {due - fact.at} microseconds early"
            fates[pending.pop(fact.id)[0]] = "it had fired before"
        elif (order := model.sent.get(fact.name)) and fact.kind != "outcome":
            for name, due in pending.values():
                if due <= fact.at and not _may_pass(model, name, before, fact):
                    yield f"{name} was due, and {fact.name} was committed ahead of it"
            if fact.id in pending:
                fates[pending.pop(fact.id)[0]] = "cancelled or replaced"
            if fact.kind == "schedule":
                due = fact.at + round(order.after * 1e6)
                pending |= dict.fromkeys(order.timers, (fact.name, due))
    yield from (f"{name} never fired" for name, _ in pending.values())
    if model.closed.timers:
        yield f"{model.closed.timers} timers are still pending"


def outbox(model):
    """A staged write commits exactly once, in its poster's order, or is kept if it is rejected."""
    yield from _committed_as_told(model, "post")
    kept = {record.key: record.status for record in model.all(h.Kept)}
    places = {fact.name: place for place, fact in enumerate(model.of_kind("post"))}
    latest = {}
    for order, [call, *_] in model.orders.items():
        name, who = order.name, call.asked.who
        if call.code == "staged" and order.refuse and name not in kept:
            yield f"{name} was staged and refused, and is not kept"
        if call.code == "staged" and not order.refuse and name not in places:
            yield f"{name} was staged, and never committed"
        if name in places:
            if who in latest and places[name] < places[latest[who]]:
                yield f"{name} overtook {latest[who]}"
            latest[who] = name
    for key, status in kept.items():
        if status != "rejected" or key not in model.sent or not model.sent[key].refuse:
            yield f"{key} is left in the outbox as {status}"


ALL = [asked, settled, leases, timers, outbox]
