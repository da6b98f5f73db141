"""The commands on a whole store, such as `backup`, `doctor` and `repair`."""

import os
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial
from typing import Annotated

from typer import Argument, Exit, Option

from statekernel import InvalidInput, StateError, UnknownState
from statekernel.backends import connect
from statekernel.core.names import address_of
from statekernel.drivers.sqlite import SqliteDriver
from statekernel.drivers.sqlite.formats import LATEST
from statekernel.drivers.sqlite.recovery.salvage import TAIL
from statekernel.engine.maintenance.repair import Repair
from statekernel.paths.locations import home, ignored_settings
from statekernel_service.admin.backup.backup import back_up, restore_store
from statekernel_service.admin.damage import is_stored
from statekernel_service.admin.doctor import DoctorReport, examine
from statekernel_service.admin.hooks import HostReport, examine_hosts
from statekernel_service.admin.locations import every_location, one_location, one_root
from statekernel_service.admin.move import move_store
from statekernel_service.admin.purge import purge_store
from statekernel_service.admin.repair import Repaired, repair_sqlite, repair_url
from statekernel_service.cli import options, output
from statekernel_service.cli.options import App, DryRun, Instance, Json, Url, Yes
from statekernel_service.cli.selection import target_in

File = Annotated[str, Argument(metavar="FILE", help="The backup: one SQLite file.")]


def backup(
    file: File,
    force: Annotated[bool, Option("--force", help="Replace FILE if it exists.")] = False,
    app: App = None,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Copy a whole store, its data folders and its outbox, while others go on writing.

    Folders and outbox go in FILE.data.tar. With a URL, they come from STATEKERNEL_STATE_ROOT, or
    else from the root of --app and of each app in the store.
    """
    place = one_location(app, url)
    with output.progress("Backing up") as progress:
        done = back_up(place, app, file, overwrite=force, progress=progress)
    text = f"Backed up {done.instances} instance(s) of {done.database} to {done.file}"
    text += f" ({done.bytes} bytes)."
    if done.data_archive:
        text += f" The data folders and {done.outbox} outbox write(s) are in {done.data_archive}."
    if place.database is None:
        text += " Data folders and outboxes on other machines need a backup made there."
    if done.left_out:
        text += (
            f" NOT WHOLE: it lacks the data folders and the outbox in {done.left_out}. Set "
            "STATEKERNEL_STATE_ROOT to that folder or, if it is no state root, pass --app."
        )
    output.report(done, text, as_json)
    if done.left_out:
        raise Exit(1)


def restore(
    file: File,
    store_only: Annotated[
        bool, Option("--store-only", help="Leave the data folders and the outbox as they are.")
    ] = False,
    app: App = None,
    url: Url = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Replace a whole store with a backup. Open stores and a running worker carry on.

    FILE.data.tar must be beside FILE if the backup made one, unless you pass --store-only.
    """
    confirm = partial(output.confirm, yes=yes)
    done = restore_store(one_location(app, url), file, confirm, store_only=store_only)
    text = f"Restored {done.instances} instance(s) to {done.database}"
    if done.data_folders or done.outbox:
        text += f", with {len(done.data_folders)} data folder(s) and {done.outbox} outbox write(s)"
    kept = ", ".join(filter(None, [done.aside, *done.data_aside]))
    output.report(done, f"{text}. What it replaced is in {kept}." if kept else f"{text}.", as_json)


def doctor(app: App = None, url: Url = None, as_json: Json = False) -> None:
    """Show where state lives and check all of it. Changes nothing; exits 1 on a fault."""
    with output.progress("Verifying") as progress:
        stores = [examine(place, progress) for place in every_location(app, url)]
    hosts = []
    with suppress(StateError, OSError):  # The folder may be gone, or a worktree that is broken.
        hosts = examine_hosts(os.getcwd())
    settings = ignored_settings()
    healthy = not settings and not any(store.faults for store in stores)
    if as_json:
        output.print_json(
            {"healthy": healthy, "faults": settings, "stores": stores, "hooks": hosts}
        )
    else:
        for store in stores:
            _show_report(store)
        _show_hooks(hosts)
        for fault in settings:
            output.say(f"FAULT: {fault}")
        if healthy:
            output.say("No faults found." if stores else f"No app has state in {home()}.")
    if not healthy:
        raise Exit(1)


def _show_hooks(hosts: list[HostReport]) -> None:
    output.say("Hooks in this project:")
    for host in hosts:
        for run in host.runs:
            output.say(f"{host.host}: {run.handler} last ran at {run.at:%Y-%m-%dT%H:%M:%SZ}")
            for state, store in run.stores.items():
                output.say(f"  {state} is in {store}")
        if not host.runs:
            output.say(f"{host.host}: no handler has run")
        for reason in host.reasons:
            output.say(f"  {reason}")
    output.say("")


def _show_report(store: DoctorReport) -> None:
    worker = store.worker and f"{store.worker.url} (pid {store.worker.pid})"
    verified = "none: run doctor where the data is" if store.instances is None else store.instances
    output.say(f"{store.location} (chosen by {store.rule})")
    for label, value in [
        ("file system", store.file_system),
        ("SQLite", store.sqlite),
        ("local worker", worker or "not running"),
        ("instances checked", verified),
    ]:
        if value is not None:
            output.say(f"{label}: {value}")
    if store.files:
        output.table(["mode", "bytes", "path"], [(f.mode, f.bytes, f.path) for f in store.files])
    for waiting in store.waiting:
        output.say(f"WAITING: {waiting}")
    for fault in store.faults:
        output.say(f"FAULT: {fault}")
    output.say("")


def repair(
    state: Annotated[
        str | None, Argument(metavar="[STATE]", help="Names an instance whose head is gone.")
    ] = None,
    instance: Instance = None,
    drop_nameless: Annotated[
        bool, Option("--drop-nameless", help="Remove rows whose instance cannot be named.")
    ] = False,
    app: App = None,
    url: Url = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Set damaged data aside, rebuild what the journal still proves, and say what was lost.

    A server's damaged records are set aside in the state root, as state.db-aside-*.jsonl.
    """
    if instance is not None and state is None:
        raise InvalidInput("--instance needs STATE")
    hints = [] if state is None else [address_of(state, instance or "default")]
    place = one_location(app or state, url)

    def consent(plan: Repaired) -> bool:
        if not dry_run:
            output.confirm(["The plan:", *_account(plan)], yes)
        return not dry_run

    if place.database is not None or place.target is None or place.target.is_worker:
        done = repair_sqlite(place.sqlite(), hints, consent, drop_nameless=drop_nameless)
    elif place.root is None:
        raise InvalidInput("say with --app in which root to set the damaged data aside")
    else:
        done = repair_url(place.target, place.root, hints, consent)
    if as_json:
        output.print_json(done)
    else:
        for line in _account(done) if done.faults else ["Nothing is damaged."]:
            output.say(line)
        output.say(f"The damaged data is in {done.aside}." if done.aside else "Nothing changed.")
    if done.nameless_left or (done.faults and not done.aside):
        raise Exit(1)


def _account(repaired: Repaired) -> Iterator[str]:
    yield from (f"FAULT: {fault}" for fault in repaired.faults)
    if repaired.salvaged:
        yield "Salvage: every row that can be read goes into a fresh database."
    if repaired.torn_tables:
        yield (
            f"LOST: unreadable rows of {', '.join(repaired.torn_tables)}. An instance of which no "
            "row is left cannot be listed here, and starts again from its initial state."
        )
    if TAIL in repaired.torn_tables:
        yield f"LOST: what those rows of {TAIL} held: the newest writes, of any instance."
    for each in repaired.repairs:
        yield from (f"{each.state}/{each.instance}: {line}" for line in _losses(each))
    if repaired.nameless_dropped:
        yield (
            f"LOST: {repaired.nameless_dropped} instance(s) with no name, which start again from "
            "their initial state."
        )
    if repaired.nameless_left:
        yield f"{repaired.nameless_left} instance(s) stay damaged: name them, or --drop-nameless."


def _losses(repair: Repair) -> Iterator[str]:
    if repair.kept is None:
        yield "LOST: everything. It starts again from its initial state."
    else:
        yield "keeps revisions {} to {}.".format(*repair.kept)
    yield from (f"LOST: revisions {first} to {last}." for first, last in repair.lost)
    if not repair.head_known:
        yield "its head was unreadable, so a later commit that is also gone cannot be told."
    if repair.lost_keys:
        yield f"LOST: keys that can now commit again: {', '.join(repair.lost_keys)}"
    if repair.lost_payloads:
        yield f"LOST: payloads {', '.join(repair.lost_payloads)}"
    if repair.untraced_keys:
        yield f"LOST: {repair.untraced_keys} unreadable key(s), which can now commit again."
    if repair.blocked_keys:
        yield f"LOST: receipts of keys that are now refused: {', '.join(repair.blocked_keys)}"


def purge(app: App = None, url: Url = None, yes: Yes = False, as_json: Json = False) -> None:
    """Remove a store for good: statekernel's own files, and no others.

    After a move it keeps state.db-moved-to, so that no program starts a second history there.
    Remove that file to use the root for SQLite again.
    """
    done = purge_store(one_location(app, url), partial(output.confirm, yes=yes))
    left = f" Kept: {', '.join(done.left)}" if done.left else ""
    output.report(done, f"Removed {len(done.removed)} file(s).{left}", as_json)


def upgrade(app: App = None, url: Url = None, as_json: Json = False) -> None:
    """Bring a SQLite store to the latest format, as the app's next write would.

    A plugin with an older statekernel can then no longer open it.
    """
    path = one_location(app, url).sqlite()
    if not is_stored(path):
        raise UnknownState(f"there is no store at {path} to upgrade")
    with closing(SqliteDriver(path)) as driver:
        upgraded = driver.upgrade()
    text = f"{path} {'now has' if upgraded else 'already has'} storage format {LATEST}."
    output.report({"database": path, "format": LATEST, "upgraded": upgraded}, text, as_json)


def move(
    url: Annotated[
        str | None,
        Argument(
            metavar="[URL]",
            help="The server, such as postgresql://… By default STATEKERNEL_URL, which keeps a "
            "password out of the process list.",
        ),
    ] = None,
    app: options.App = None,
    yes: options.Yes = False,
    as_json: options.Json = False,
) -> None:
    """Move a whole SQLite store to Postgres or Redis, and close the old one."""
    source, target = connect.configured_target(None), connect.configured_target(url)
    if target is None:
        raise InvalidInput("name the server: set STATEKERNEL_URL, or pass its URL")
    if source is None or source.scheme != "sqlite":  # The variable may name the server already.
        source = target_in(one_root(app))
    path = one_location(app, source.url).sqlite()
    done = move_store(path, target, partial(output.confirm, yes=yes))
    what = (
        "It had already moved" if done.instances is None else f"Moved {done.instances} instance(s)"
    )
    kept = f" The old database is {done.aside}." if done.aside else ""
    text = (
        f"{what} to {done.location}.{kept} Set STATEKERNEL_URL for every program. Role tokens do "
        "not move: make new ones with `statekernel token create`."
    )
    output.report(done, text, as_json)
