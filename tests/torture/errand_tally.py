"""What a run counts of effects, timers and the outbox."""

from torture import history as h
from torture.errand_runners import RUNNERS

_STORED = {
    "outcome": "effects settled",
    "ring": "timers fired",
    "post": "outbox writes committed",
}
AT_THE_END = [*_STORED.values(), "outbox writes kept as refused"]
"""Known only once the run is over."""
RARE = "remote outcomes refused under a lost lease"
"""On a busy machine a short run may not meet it: the remote runner gets too few turns."""
NAMES = [
    *[
        f"kills of {role}s"
        for role in ("planner", "runner", "handler", "poster", "forker", "flooder")
    ],
    "effects asked for",
    "effects asked for and rejected",
    *[f"effects started by {name}" for name in (*RUNNERS, "worker")],
    "effects started again",
    "last attempts abandoned",
    "successes accepted",
    "failures accepted",
    "direct outcomes refused under a lost lease",
    RARE,
    "second outcomes refused",
    "timers scheduled",
    "pending timers cancelled",
    "pending timers replaced",
    "backlogs of timers",
    "writes that ran out of time behind timers",
    "long forks",
    "whole forks found",
    "outbox writes with a receipt",
    "outbox writes staged",
    "outbox writes staged to be refused",
    *AT_THE_END,
]


def facts(record, call):
    route, _, role = record.who.partition("-")
    order, report = (call.order, call.report) if call else (None, None)
    match record:
        case h.Struck(fault="kill"):
            name = f"kills of {role.partition('-')[0]}s"
            return {name: name in NAMES}
        case h.Ran():
            return {
                f"effects started by {record.who}": True,
                "effects started again": record.attempt > 1,
                "last attempts abandoned": record.plan == "abandon",
            }
        case h.Taken() if order:
            return {
                "effects asked for": order.kind == "ask",
                "timers scheduled": order.kind == "schedule",
                "backlogs of timers": order.count,
                "pending timers cancelled": order.kind == "cancel" and record.displaced,
                "pending timers replaced": order.kind == "schedule" and record.displaced,
                "outbox writes with a receipt": order.kind == "post",
            }
        case h.Taken() if report:
            return {"successes accepted" if report.ok else "failures accepted": True}
        case h.Taken() if call:
            return {"long forks": call.call == "fork"}
        case h.Copied():
            return {"whole forks found": record.revision}
        case h.Failed(code="deadline-exceeded") if order:
            return {"writes that ran out of time behind timers": "due first" in record.message}
        case h.Failed(code="staged") if order:
            return {
                "outbox writes staged": True,
                "outbox writes staged to be refused": order.refuse,
            }
        case h.Failed(code="rejected") if order:
            return {"effects asked for and rejected": order.kind == "ask"}
        case h.Failed() if report:
            # Only while another lease holds could a stale outcome have been taken by mistake.
            raced = record.code == "lease-lost" and "claimed again" in record.message
            return {
                f"{route} outcomes refused under a lost lease": raced,
                "second outcomes refused": record.code == "idempotency-conflict",
            }
        case h.Stored() if record.fact.kind in _STORED:
            return {_STORED[record.fact.kind]: True}
        case h.Kept():
            return {"outbox writes kept as refused": record.status == "rejected"}
    return {}
