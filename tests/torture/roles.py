"""What each kind of process does until it is killed. All but the worker are plain callers."""

import os
import sys
from zlib import crc32

import httpx
import msgspec
from msgspec.structs import replace

import statekernel as sk
from statekernel_service.worker import serve as worker
from torture import board, errand_roles, long_work, redaction
from torture import history as h
from torture.errand_runners import LEASE, SERVED, handler
from torture.errands import ERRANDS
from torture.ledger import KEPT, MIGRATED, VERSIONS, Noted


def write(actor):
    store, rng, memory = actor.open(), actor.rng, actor.memory
    acknowledged, head = list(memory.acknowledged), memory.position
    # Some are never sent again, so that the history holds writes that may have gone either way.
    pending = memory.unanswered if rng.random() < 0.9 else None
    for number in range(sys.maxsize):
        key = f"{actor.name[0]}{actor.name[-1]}.{actor.life}.{number}"
        sent = pending or _choose(rng, key, head, acknowledged)
        answer = actor.call("write", lambda sent=sent: _send(store, sent, rng), write=sent)
        if isinstance(answer, sk.StateError):
            head = answer.details.get("head", head)
            give_up = answer.code in h.SETBACKS and not pending and rng.random() < 0.5
            pending = None if give_up or answer.code in h.VERDICTS else sent
        else:
            columns = zip(*[(r.revision, r.cursor, r.reply) for r in answer], strict=True)
            actor.record(h.Acknowledged, *columns, answer[0].replayed)
            head, pending = max(head, answer[-1].revision), None
            acknowledged.append(sent)
        actor.rest(0.01)


def _choose(rng, key, head, acknowledged):
    kind = rng.choices(["plain", "swap", "batch", "refuse", "again", "misuse"], [6, 6, 3, 2, 2, 1])[
        0
    ]
    if kind == "again" and acknowledged:
        return rng.choice(acknowledged)
    if kind == "misuse" and acknowledged:
        return replace(rng.choice(acknowledged), entries=(key,), misuse=True)
    count = {"batch": rng.randint(2, 5), "refuse": rng.randint(1, 3)}.get(kind, 1)
    entries = tuple(f"{key}.{index}" for index in range(count))
    return h.Write(key, entries, head if kind == "swap" else None, kind == "refuse")


def _send(store, sent, rng):
    events = [Noted(entry, sent.refuse and entry == sent.entries[-1]) for entry in sent.entries]
    timeout = rng.choice([0.05, 5, 5])
    options = {"key": sent.key, "expected_revision": sent.expected, "timeout": timeout}
    if len(events) == 1:
        return [store.dispatch(events[0], **options)]
    return store.dispatch_all(events, **options)


def _described(snapshot):
    return snapshot.revision, snapshot.cursor, snapshot.version, crc32(snapshot.json)


def read(actor):
    store, head = actor.open(), 0
    while True:
        past = actor.rng.choice([None, max(0, head - actor.rng.randrange(2 * KEPT))])
        answer = actor.call("read", lambda past=past: store.read(revision=past), revision=past)
        if not isinstance(answer, sk.StateError):
            actor.record(h.Read, *_described(answer))
            head = max(head, answer.revision)
        actor.rest(0.05)


def prune(actor):
    store = actor.open()
    while True:
        report = actor.call("prune", lambda: store.prune(sk.Retention(revisions=KEPT)))
        if not isinstance(report, sk.StateError):
            actor.record(h.Pruned, report.revisions, report.oldest)
        report = actor.call("verify", store.verify)
        if not isinstance(report, sk.StateError):
            actor.record(h.Verified, report.revision, report.cursor)
        actor.rest(0.5)


def migrate(actor):
    actor.version = 2
    store = actor.open()
    while isinstance(report := actor.call("migrate", store.migrate), sk.StateError):
        pass
    actor.record(h.Migrated, report.revision, report.from_version != report.to_version)


def _deliver(actor, revision, cursor, kind, payload):
    actor.record(h.Delivered, revision, cursor, MIGRATED if kind == "migrate" else payload["entry"])
    actor.memory.cursor = cursor


def watch(actor):
    store, memory = actor.open(), actor.memory

    def follow():
        try:
            for change in store.watch(after=memory.cursor):
                _deliver(actor, change.revision, change.cursor, change.kind, change.payload)
        except (sk.RevisionPruned, sk.CursorInvalid, sk.RevisionUnknown) as gap:
            snapshot = store.read()
            actor.record(h.Resynced, *_described(snapshot), gap.code)
            memory.cursor = snapshot.cursor

    while True:
        actor.call("watch", follow)


def stream(actor):
    """Server-sent events, with none of the client's code."""
    site = actor.site
    path = f"http://localhost/v1/states/{VERSIONS[1].name}/{site.instance}/stream"
    transport = httpx.HTTPTransport(uds=actor.socket, verify=False)
    client = httpx.Client(transport=transport, timeout=None, trust_env=False)
    while True:
        actor.record(h.Called, "stream", actor.version)
        headers = {"authorization": f"Bearer {site.token}", "last-event-id": actor.memory.cursor}
        try:
            with client.stream("GET", path, headers=headers) as response:
                if response.status_code != 200:
                    _on_event(actor, {"event": "problem", "data": response.read()})
                    continue
                fields = {}
                for line in response.iter_lines():
                    name, _, value = line.partition(": ")
                    fields[name] = value
                    if not line:
                        _on_event(actor, fields)
                        fields = {}
        except httpx.TransportError as error:
            actor.fail("unavailable", type(error).__name__, {})


def _on_event(actor, fields):
    if "event" not in fields:
        return
    data = msgspec.json.decode(fields["data"])
    if fields["event"] == "problem":
        actor.fail(data["code"], data["detail"], data)
    elif fields["event"] == "change":
        _deliver(actor, data["revision"], fields["id"], data["kind"], data["payload"])
    else:
        described = data["revision"], fields["id"], data["version"]
        checksum = crc32(msgspec.json.encode(data["state"]))
        actor.record(h.Resynced, *described, checksum, data["reason"])
        actor.memory.cursor = fields["id"]


def serve(actor):
    site, definitions = actor.site, [VERSIONS[actor.version], ERRANDS, board.BOARD]
    if actor.name == SECOND_WORKER:  # A root has one worker.
        os.environ["STATEKERNEL_STATE_ROOT"] = f"{site.root}-2"
    uds = site.sockets[actor.name]
    options = worker.Options(port=None, uds=uds, store=site.url, effect_lease=LEASE)
    try:
        worker.serve(definitions, options, handlers=[handler(actor, SERVED)])
    except sk.Unavailable as error:
        actor.await_server(error)


def audit(actor):
    """Runs alone, as its record is too long for a pipe to keep apart from others."""
    store = actor.open()
    if isinstance(snapshot := actor.call("read", store.read), sk.StateError):
        return
    actor.record(h.Read, *_described(snapshot))
    if not isinstance(report := actor.call("verify", store.verify), sk.StateError):
        entries = msgspec.json.decode(snapshot.json)["entries"]
        actor.record(h.Final, entries, crc32(snapshot.json), report.oldest, report.keys)


WRITERS = ["direct-writer-1", "direct-writer-2", "direct-writer-3"]
WRITERS += ["remote-writer-1", "remote-writer-2"]
SUBSCRIBERS = {"direct-watcher": watch, "remote-watcher": watch, "sse-subscriber": stream}
SECOND_WORKER = "worker-2"
STANDING = {
    **dict.fromkeys(WRITERS, write),
    **SUBSCRIBERS,
    **dict.fromkeys(["direct-reader", "remote-reader"], read),
    **dict.fromkeys(["direct-pruner", "remote-pruner"], prune),
    **errand_roles.STANDING,
    **long_work.STANDING,
    **board.STANDING,
    **redaction.STANDING,
}
"""Beside the workers, these run all the time."""
ALL = {
    "worker": serve,
    SECOND_WORKER: serve,
    **STANDING,
    "migrator": migrate,
    "auditor": audit,
    **errand_roles.CLOSING,
}
