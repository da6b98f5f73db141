"""The sample store's contents. `python tests/formats/sample.py FOLDER` writes a new format's."""

import json
import sys
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import apsw
import msgspec

import statekernel as sk
from statekernel.backends.local import LocalBackend
from statekernel.core.names import Address
from statekernel.drivers.sqlite import SqliteDriver
from statekernel.engine.engine import Engine

INSTANCES = ("whole", "pruned")
PAYLOAD = "é\0 a payload".encode()


class Before(msgspec.Struct):
    notes: sk.Table[str] = msgspec.field(default_factory=sk.Table[str])


class After(Before):
    tags: set[str] = set()


class Noted(msgspec.Struct):
    id: str
    text: str = "é\0"


def reduce(state, event, ctx):
    if not event.text:
        return ctx.skip()
    if event.id == "work":
        ctx.effect("index", event.text)
        ctx.schedule(Noted("timed"), at=datetime(2999, 1, 1, tzinfo=UTC), id="far")
    state.notes[event.id] = event.text
    return ctx.reply({"notes": len(state.notes)})


def define(schema, **options):
    events = {"noted": Noted}
    return sk.define_state(
        "sample.notes", schema=schema, initial=schema(), events=events, reduce=reduce, **options
    )


FIRST = define(Before)
SECOND = define(After, version=2, migrations={2: lambda state: {**state, "tags": ["b", "a"]}})


def first_writes(store):
    receipts = [store.dispatch(Noted(f"a/{n % 9}", f"{n}"), key=f"k{n}", by="é") for n in range(45)]
    receipts += store.dispatch_all([Noted("~"), Noted("skipped", "")], key="batch")
    return [*receipts, store.reset(key="reset")]


def describe(store, receipts):
    revisions = range(store.info().oldest, store.info().revision + 1)
    return {
        "receipts": [[receipt.cursor, receipt.skipped, receipt.reply] for receipt in receipts],
        "states": {str(n): store.read(revision=n).json.decode() for n in revisions},
    }


def export(database, names=INSTANCES):
    engine = Engine(SqliteDriver(str(database)), "test")
    instances = [LocalBackend(engine, Address(FIRST.name, name), None) for name in names]
    try:
        return b"".join(chunk for instance in instances for chunk in instance.export())
    finally:
        engine.close()


def write(folder):
    url, expected = f"sqlite://{folder}/state.db", {}
    for instance in INSTANCES:
        with sk.open(FIRST, url=url, instance=instance) as store:
            receipts = first_writes(store)
        with sk.open(SECOND, url=url, instance=instance) as store:
            store.dispatch(Noted("work", store.put_payload(PAYLOAD).locator))
            store.consumer("projector", after=48)
            store.prune(sk.Retention(revisions=5 if instance == "pruned" else None))
            expected[instance] = describe(store, receipts)
    # These writes stay in the tail, as a busy writer that was killed would leave them.
    with sk.open(FIRST, url=url, instance="in-the-tail") as store:
        receipts = first_writes(store)
        expected["in-the-tail"] = describe(store, receipts)
        with closing(apsw.Connection(f"{folder}/state.db")) as connection:
            image = connection.serialize("main")
    (folder / "state.db").write_bytes(image)
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
    (folder / "export.jsonl").write_bytes(export(folder / "state.db", expected))
    for lock in folder.glob("state.db-*"):
        lock.unlink()


if __name__ == "__main__":
    write(Path(sys.argv[1]).resolve())
