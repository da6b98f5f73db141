"""`outbox list`, `outbox send` and `outbox drop`. They work on the state root's own files."""

from datetime import datetime
from math import inf
from typing import Annotated

import msgspec
from typer import Argument, Option, Typer

from statekernel import InvalidInput, Unavailable
from statekernel.backends.connect import Target
from statekernel.clock import Deadline
from statekernel.core.journal.journal import to_datetime
from statekernel.core.writes import TimeLimit
from statekernel.errors import NotFound
from statekernel.outbox.entry import Entry
from statekernel.outbox.folder import DAMAGED, STAGED, Folder, Slot
from statekernel.outbox.local import commit_as_configured
from statekernel.paths.locations import every_root, setting
from statekernel_client.connection import PATIENCE
from statekernel_client.outbox import RemoteSender
from statekernel_service.admin.locations import one_root
from statekernel_service.catalog.loading import load_definitions
from statekernel_service.cli import output
from statekernel_service.cli.options import App, Json, Module, Yes

outbox_app = Typer(
    help="List, send and drop the writes that wait for a worker or a busy store.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


class _Listed(msgspec.Struct):
    """Of a damaged entry, only the first three are known."""

    id: str
    status: str
    size: int
    instance: str | None = None
    url: str | None = None
    key: str | None = None
    staged_at: datetime | None = None
    kind: str | None = None
    events: list[dict[str, str | msgspec.Raw]] = []
    state: msgspec.Raw | None = None
    expected_revision: str | None = None
    by: str | None = None


class _Sender(RemoteSender):
    """A write for storage, and not for a worker, needs its state's code."""

    def __init__(self, folder: Folder, module: str | None) -> None:
        super().__init__(folder, setting("STATEKERNEL_TOKEN"))
        self._definitions = load_definitions([module]) if module else []

    def deliver(self, entry: Entry, deadline: TimeLimit) -> None:
        if Target(entry.url, "").is_worker:
            super().deliver(entry, deadline)
        else:
            commit_as_configured(self._definitions, entry, entry.seconds)


@outbox_app.command("list")
def list_(app: App = None, as_json: Json = False) -> None:
    """List staged, refused and damaged writes. With --json, their payloads too."""
    folders = [Folder(root.path) for root in every_root(app)]
    found = (_describe(folder, slot) for folder in folders for slot in folder.slots())
    listed = [each for each in found if each is not None]
    if as_json:
        output.print_json(listed)
    elif listed:
        output.table(["id", "status", "instance", "write", "staged", "url"], map(_row, listed))
    else:
        output.note("The outbox is empty.")


@outbox_app.command()
def send(
    refused: Annotated[bool, Option("--refused", help="Try the refused ones again too.")] = False,
    module: Module = None,
    app: App = None,
    as_json: Json = False,
) -> None:
    """Send what is staged, in order. It fails if a write has to go on waiting."""
    folder = Folder(one_root(app))
    for slot in _refused(folder) if refused else ():
        with folder.hold(slot, Deadline(PATIENCE)) as there:
            if there:
                folder.stage_again(slot, Deadline(PATIENCE))
    done = _Sender(folder, module).send_all(Deadline(inf))
    output.report(done, f"Sent {done.sent}, and set {done.set_aside} aside.", as_json)
    if done.stopped:
        raise Unavailable(f"{len(done.stopped)} instance(s) still wait: {done.stopped[0]}")


@outbox_app.command()
def drop(
    ids: Annotated[
        list[str] | None, Argument(metavar="ID...", help="As `outbox list` shows them.")
    ] = None,
    refused: Annotated[bool, Option("--refused", help="Every refused write.")] = False,
    app: App = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Remove writes from the outbox for good."""
    if not ids and not refused:
        raise InvalidInput("name the writes to drop by their ids, or pass --refused")
    folder = Folder(one_root(app))
    known = {slot.id: slot for slot in folder.slots()}
    if missing := [id for id in ids or () if id not in known]:
        raise NotFound(f"{folder.path} holds no write {missing[0][:40]}; nothing was dropped")
    chosen = sorted({*(known[id] for id in ids or ()), *(_refused(folder) if refused else ())})
    if chosen:
        output.confirm(["Drop these for good:", *(f"  {s.id} {s.status}" for s in chosen)], yes)
    dropped = []
    for slot in chosen:
        with folder.hold(slot, Deadline(PATIENCE)) as there:
            if there:
                folder.remove(slot, committed=False)
                dropped.append(slot.id)
    output.report({"dropped": dropped}, f"Dropped {len(dropped)} of {len(chosen)}.", as_json)


def _refused(folder: Folder) -> list[Slot]:
    return [slot for slot in folder.slots() if slot.status not in (STAGED, DAMAGED)]


def _describe(folder: Folder, slot: Slot) -> _Listed | None:
    entry = folder.read(slot)
    if entry is None:
        return _Listed(slot.id, DAMAGED, slot.size) if folder.has(slot) else None
    return _Listed(
        slot.id,
        slot.status,
        slot.size,
        str(entry.address),
        entry.url,
        entry.key,
        to_datetime(entry.staged_at),
        entry.kind,
        [{"event": name, "payload": msgspec.Raw(payload)} for name, payload in entry.events],
        None if entry.state is None else msgspec.Raw(entry.state),
        None if entry.expected is None else str(entry.expected),
        entry.by,
    )


def _row(each: _Listed) -> list[object]:
    write = ",".join(dict.fromkeys(str(event["event"]) for event in each.events)) or each.kind
    staged = each.staged_at and output.moment(each.staged_at)
    return [each.id, each.status, each.instance, write, staged, each.url]
