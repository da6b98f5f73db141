"""What the release stored, and how it is read back. It uses only what the release's manual has."""

from contextlib import ExitStack
from datetime import UTC, datetime
from decimal import Decimal

import msgspec

import statekernel as sk
from statekernel.kits import executions, kv, ledger, notices, queue

PAYLOAD, STAGED_PAYLOAD = "é\0 a payload".encode(), b"only in the outbox"
FAR = datetime(2999, 1, 1, tzinfo=UTC)


class Note(msgspec.Struct):
    text: str
    at: datetime
    cost: Decimal


class Before(msgspec.Struct):
    notes: sk.Table[Note] = msgspec.field(default_factory=sk.Table[Note])
    seen: sk.Log[str] = msgspec.field(default_factory=sk.Log[str])
    files: list[sk.PayloadRef] = []


class After(Before):
    tags: set[str] = set()


class Noted(msgspec.Struct):
    id: str
    text: str = "é\0"


class Attached(msgspec.Struct):
    file: sk.PayloadRef


def reduce(state, event, ctx):
    if isinstance(event, Attached):
        state.files.append(event.file)
        ctx.effect("index", event.file.locator)
        ctx.schedule(Noted("timed"), at=FAR, id="far")
        return None
    if not event.text:
        return ctx.skip()
    state.notes[event.id] = Note(event.text, ctx.now, Decimal("1.50"))
    state.seen.append(event.id)
    return ctx.reply(len(state.seen))


def define(schema, **options):
    events = {"noted": Noted, "attached": Attached}
    return sk.define_state(
        "sample.notes", schema=schema, initial=schema(), events=events, reduce=reduce, **options
    )


notes = define(After, version=2, migrations={2: lambda state: {**state, "tags": ["b", "a"]}})
KITS = {
    kit.__name__.rpartition(".")[2]: kit.define(f"sample.{kit.__name__.rpartition('.')[2]}")
    for kit in (kv, queue, ledger, notices, executions)
}
INSTANCES = [(notes, "whole"), (notes, "pruned"), *((kit, "kit") for kit in KITS.values())]


def keyed_writes(store):
    receipts = [store.dispatch(Noted(f"a/{n % 3}", str(n)), key=f"k{n}") for n in range(5)]
    receipts += store.dispatch_all([Noted("~"), Noted("skipped", "")], key="batch")
    return [[each.cursor, each.skipped, each.reply] for each in receipts]


def write():
    """To the configured store. Gives the receipts."""
    receipts = {}
    for instance in "whole", "pruned":
        with sk.open(define(Before), instance=instance) as store:
            store.dispatch(Noted("gone"))
            store.reset()
            receipts[instance] = keyed_writes(store)
        with sk.open(notes, instance=instance) as store:
            store.dispatch(Attached(store.put_payload(PAYLOAD)))
            store.consumer("projector", after=8)
            store.prune(sk.Retention(revisions=4 if instance == "pruned" else None))
    with ExitStack() as stack:
        kits = open_kits(stack)
        kits["kv"].set("ann", {"owes": 1.0})
        kits["queue"].put({"lint": "app.py"})
        kits["queue"].put({"deploy": "v2"}, priority=10)
        kits["ledger"].append(ledger.StageStarted(stage="build"))
        kits["ledger"].append(ledger.StageDone(stage="build", item="docs", by="human"))
        kits["notices"].send(notices.Recipient(session="s"), "The build is red.")
        with kits["executions"].hold("session-1") as run:
            for step in "preparing", "running", "collecting", "succeeded":
                kits["executions"].advance(run.id, step)
    return receipts


def open_kits(stack):
    clients = kv.Kv, queue.Queue, ledger.Ledger, notices.Notices, executions.Executions
    return {
        name: client(stack.enter_context(sk.open(definition, instance="kit")))
        for (name, definition), client in zip(KITS.items(), clients, strict=True)
    }


def describe():
    """Each revision and commit of each instance."""
    found = {}
    for definition, instance in INSTANCES:
        with sk.open(definition, instance=instance) as store:
            info = store.info()
            reads = [store.read(revision=n) for n in range(info.oldest, info.revision + 1)]
            found[f"{definition.name}/{instance}"] = {
                "states": {each.cursor: each.json.decode() for each in reads},
                "commits": [
                    f"{each.cursor} {each.committed_at} {each.event} {each.key} {each.actor}"
                    for each in store.changes(after=info.oldest).changes
                ],
                "keys": store.verify().keys,
            }
    return found
