"""The processes that run effects: by their own claims, or by handlers that the product calls."""

import time
from functools import partial

from msgspec.structs import replace

import statekernel as sk
from torture import history as h
from torture.actor import code_of
from torture.errands import ERRANDS

CLAIMED, HANDLED, SERVED = "claimed", "handled", "served"
"""The effects for `run`, for `handle` and for the worker. Apart, or the quickest would take all."""
LEASE = 0.1


def _begin(actor, claim, **plans):
    """Records a start, with what is to become of it. `plans` are weights."""
    [plan] = actor.rng.choices(list(plans), plans.values())
    return actor.record(h.Ran, claim.id, claim.payload, claim.attempt, plan)


def handler(actor, effect):
    @sk.effect_handler(ERRANDS, effect)
    def carry_out(claim):
        ran = _begin(actor, claim, succeed=8, retry=2, fail=1, stall=2)
        actor.record(h.Called, "handle", actor.version)  # So that a kill can be aimed at it.
        actor.rest(2 * LEASE if ran.plan == "stall" else 0.02)
        actor.record(h.Taken)
        if ran.plan in ("retry", "fail"):
            raise (sk.Rejected if ran.plan == "fail" else RuntimeError)(ran.text)
        return ran.text

    return carry_out


def handle(actor):
    sk.run_effects(actor.open(ERRANDS), [handler(actor, HANDLED)], lease_seconds=LEASE)


def run(actor):
    """Stalls on some claims until their leases have run out, and reports on them all the same."""
    work, stalled = actor.open(ERRANDS).work, []
    while True:
        claim = actor.call("claim", partial(work.claim, CLAIMED, lease_seconds=LEASE))
        if code_of(claim):
            continue
        if claim:
            abandon = 8 * (claim.attempt == claim.attempts)
            ran = _begin(actor, claim, succeed=6, retry=2, fail=1, stall=5, abandon=abandon)
        else:
            actor.record(h.Taken)
        # One whose effect has just been claimed again goes first, to race the new lease.
        for each in list(stalled):
            old, its_run, since = each
            if (claim and claim.id == old.id) or time.monotonic() > since + 2 * LEASE:
                stalled.remove(each)
                _report(actor, work, old, its_run)
        actor.rest(0.005 if claim else 0.03)
        if claim and ran.plan == "stall":
            stalled.append((claim, ran, time.monotonic()))
        elif claim and ran.plan != "abandon":
            _report(actor, work, claim, ran)


def _report(actor, work, claim, ran):
    ok, retry = ran.plan in ("succeed", "stall"), ran.plan == "retry"
    final = not retry or claim.attempt == claim.attempts
    report = h.Report(claim.id, claim.attempt, ran.text, ok, retry, final)
    if _deliver(actor, work, claim, report) and actor.rng.random() < 0.3:
        _deliver(actor, work, claim, replace(report, text="a second outcome"))


def _deliver(actor, work, claim, report):
    """Sends a report until it is answered. Gives whether it was taken."""
    end = work.resolve if report.ok else partial(work.fail, retry=report.retry)
    send = partial(end, claim, report.text)
    while (code := code_of(actor.call("report", send, report=report))) in h.UNANSWERED:
        pass
    if not code:
        actor.record(h.Taken)
    return not code


RUNNERS = {
    **dict.fromkeys(["direct-runner", "remote-runner"], run),
    **dict.fromkeys(["direct-handler", "remote-handler"], handle),
}
