"""Milliseconds for each call through each interface, all on one state root.

Reads go to an instance with a fixed history, and writes to another. A dash means that the interface
has no such call. A call checks what it gets, and the last write's revision is checked at the end.
"""

import asyncio
import random
import time
from importlib import import_module
from statistics import median
from uuid import uuid4

import msgspec

import statekernel as sk
from benchmarks import pydantic_states, report, states, tools, workload
from benchmarks.servers import Worker, encode

EVENT_TYPES = {"msgspec": states.Touched, "pydantic": pydantic_states.Touched}
SIZES = {"small": "1 KB", "large": "1 MB Table"}
MODULES = {
    (kind, size): f"benchmarks.served.{kind}_{size}" for kind in EVENT_TYPES for size in SIZES
}
HISTORY, BATCH, PAGE = 500, 100, 100
CALLS = ["dispatch", "batch", "read", "old read", "changes", "reset", "verify", "export"]


def through_stores(reader, writer, event_type, wait=lambda result: result):
    return event_type, {
        "dispatch": lambda event, key: wait(writer.dispatch(event, key=key)),
        "batch": lambda events, key: wait(writer.dispatch_all(events, key=key)),
        "read": lambda: wait(reader.read()).state.count,
        "old read": lambda revision: wait(reader.read(revision=revision)).state.count,
        "changes": lambda: len(wait(reader.changes(limit=PAGE)).changes),
        "reset": lambda key: wait(writer.reset(key=key)),
        "verify": lambda: wait(reader.verify()).revision,
    }


def exported_revision(export):
    return msgspec.json.decode(export.splitlines()[-1])["revision"]


def through_http(client, state):
    def fetch(path, **query):
        answer = client.get(f"/v1/states/{state}/read{path}", params=query)
        return answer.raise_for_status().content

    def get(path="", **query):
        return msgspec.json.decode(fetch(path, **query))

    def post(path, **body):
        client.post(f"/v1/states/{state}/write/{path}", content=encode(body)).raise_for_status()

    return lambda **payload: {"event": "touched", "payload": payload}, {
        "dispatch": lambda event, key: post("dispatch", **event, key=key),
        "batch": lambda events, key: post("batch", events=events, key=key),
        "read": lambda: get()["state"]["count"],
        "old read": lambda revision: get(revision=revision)["state"]["count"],
        "changes": lambda: len(get("/changes", limit=PAGE)["changes"]),
        "reset": lambda key: post("reset", key=key),
        "verify": lambda: get("/verify")["revision"],
        "export": lambda: exported_revision(fetch("/export")),
    }


def through_commands(root, state, module):
    def call(instance, command, *arguments):
        return tools.statekernel(root, command, state, *arguments, "--json", "-i", instance)

    def get(*arguments):
        return msgspec.json.decode(call("read", *arguments))

    return lambda **payload: encode(payload), {
        "dispatch": lambda event, key: call(
            "write", "dispatch", "touched", event, "--key", key, "--module", module
        ),
        "read": lambda: get("get")["state"]["count"],
        "old read": lambda revision: get("get", f"--revision={revision}")["state"]["count"],
        "changes": lambda: len(call("read", "log", f"--limit={PAGE}").splitlines()),
        "reset": lambda key: call("write", "reset", "--yes", "--key", key, "--module", module),
        "verify": lambda: get("verify")["revision"],
        "export": lambda: exported_revision(call("read", "export")),
    }


def plan(name, prepare):
    """One call's arguments, the revisions that it adds, and for a read what it must give."""
    key, revision = str(uuid4()), random.randrange(1, HISTORY)
    match name:
        case "dispatch":
            return (prepare(**workload.events(1)[0]), key), 1, None
        case "batch":
            return ([prepare(**event) for event in workload.events(BATCH)], key), BATCH, None
        case "reset":
            return (key,), 1, None
        case "old read":
            return (revision,), 0, revision
    return (), 0, PAGE if name == "changes" else HISTORY


def survey(run, interfaces_for, repeats):
    lines = {name: [] for name in CALLS}
    for (kind, size), module in MODULES.items():
        definition, event_type = import_module(module).definition, EVENT_TYPES[kind]
        url = f"sqlite://{run.folder}/root/state.db"
        reader, writer = open_both(run, definition, url=url)
        for event in workload.events(HISTORY):
            reader.dispatch(event_type(**event), key=str(uuid4()))
        revisions = [writer.reset().revision]
        interfaces = interfaces_for(definition, module, event_type, url)
        for name in CALLS:
            cells = []
            # Not interleaved, or each write would first catch up on another process's commit.
            for prepare, calls in interfaces.values():
                count = run.pick(repeats, 1) if name in calls else 0
                times = [timed(name, calls[name], prepare, revisions) for _ in range(count)]
                cells.append(report.number(median(times)) if times else "-")
            lines[name].append([name, kind, SIZES[size], *cells])
        workload.check("revisions stored", writer.read().revision, sum(revisions))
    headings = ["Call", "Types", "State", *(f"{name}, ms" for name in interfaces)]
    return report.grid(headings, [line for group in lines.values() for line in group])


def timed(name, call, prepare, revisions):
    arguments, added, expected = plan(name, prepare)
    started = time.perf_counter()
    found = call(*arguments)
    elapsed = time.perf_counter() - started
    revisions.append(added)
    if not added:
        workload.check(name, found, expected)
    return 1000 * elapsed


def open_both(run, definition, **where):
    return [run.keep(sk.open(definition, instance=name, **where)) for name in ("read", "write")]


def calls(run):
    worker, loop = Worker(run, list(MODULES.values())), run.keep(asyncio.Runner()).get_loop()
    remote = {"url": worker.url, "token": worker.process.token}

    def open_async(*arguments, **options):
        store = sk.open_async(*arguments, **options)
        run.stack.callback(lambda: loop.run_until_complete(store.close()))
        return store

    def interfaces(definition, module, event_type, url):
        awaited = [open_async(definition, instance=name, url=url) for name in ("read", "write")]
        return {
            "sync": through_stores(*open_both(run, definition, url=url), event_type),
            "async": through_stores(*awaited, event_type, loop.run_until_complete),
            "remote": through_stores(*open_both(run, definition, **remote), event_type),
            "HTTP": through_http(worker.client, definition.name),
        }

    return survey(run, interfaces, repeats=9)


def commands(run):
    def interfaces(definition, module, event_type, url):
        return {"CLI": through_commands(run.folder / "root", definition.name, module)}

    return survey(run, interfaces, repeats=1)
