"""Schemathesis hooks that point nine requests in ten at something that exists."""

import os
import random

import schemathesis

EVENTS = {
    "acme.board": ["task_added", "task_done"],
    "acme.tracker": ["added", "edited", "claimed", "closed"],
    "s.kv": ["set", "delete", "commit"],
    "s.queue": ["put", "take", "ack"],
    "s.ledger": ["note", "blocked"],
    "s.notices": ["send", "take"],
    "s.executions": ["start", "advance"],
}
QUERIES = {
    "acme.tracker": ["issue", "ready", "in_progress", "search"],
    "s.kv": ["entry", "items"],
    "s.queue": ["summary", "dead-letters"],
    "s.ledger": ["stages"],
    "s.notices": ["notice"],
    "s.executions": ["run", "active"],
}
chance = random.Random(0)
schemathesis.serializer.alias("application/jsonl", "application/octet-stream")


def _number(value):
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return -1


@schemathesis.hook
def before_call(context, case, kwargs):
    for members in (case.query, case.body):
        if isinstance(members, dict):
            # A long wait would look like a hang, and a tiny timeout is rightly a 504.
            for name, low, high in (("wait", 0.01, 0.01), ("timeout", 5, 1e308)):
                if (seconds := _number(members.get(name))) >= 0:
                    members[name] = min(max(seconds, low), high)
    if chance.random() < 0.1:
        return
    state = "s.ledger" if case.path.endswith("/ledger") else chance.choice([*EVENTS])
    real = {"state": state, "instance": "default", "app": "acme", "folder": "data", "name": "guard"}
    if "/query/" in case.path:
        real["state"] = chance.choice([*QUERIES])
        real["name"] = chance.choice(QUERIES[real["state"]])
    if "{locator}" in case.path:
        real |= {"state": "acme.board", "locator": os.environ["LOCATOR"]}
    if case.method.upper() == "DELETE" and case.path.endswith("{instance}"):
        real["instance"] = "spare"
    given = case.path_parameters or {}
    given.update({name: real[name] for name in given.keys() & real.keys()})
    for header in ("Statekernel-Role", "Statekernel-Version"):
        (case.headers or {}).pop(header, None)
    if "state" in given and isinstance(case.body, dict) and "event" in case.body:
        case.body["event"] = chance.choice(EVENTS[state])
