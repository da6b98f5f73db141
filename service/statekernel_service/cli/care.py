"""`backup`, `restore`, `doctor`, `repair` and `purge`."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated

from typer import Argument, Exit, Option

from statekernel import InvalidInput
from statekernel.core.names import address_of
from statekernel.engine.repair import Repair
from statekernel.locations import home, ignored_settings
from statekernel_service.care import backups, checkup, mending, purging
from statekernel_service.care.places import every_place, one_place
from statekernel_service.cli import output
from statekernel_service.cli.options import App, DryRun, Instance, Json, Url, Yes

File = Annotated[str, Argument(metavar="FILE", help="The backup: one SQLite file.")]


def backup(
    file: File,
    force: Annotated[bool, Option("--force", help="Replace FILE if it exists.")] = False,
    app: App = None,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Copy a whole store, its data folders and its outbox, while others go on writing."""
    place = one_place(app, url)
    with output.progress("Backing up") as progress:
        done = backups.back_up(place, app, file, overwrite=force, progress=progress)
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
    """Replace a whole store with a backup. Open stores and a running worker carry on."""
    confirm = partial(output.confirm, yes=yes)
    done = backups.restore(one_place(app, url), file, confirm, store_only=store_only)
    text = f"Restored {done.instances} instance(s) to {done.database}"
    if done.data_folders or done.outbox:
        text += f", with {len(done.data_folders)} data folder(s) and {done.outbox} outbox write(s)"
    kept = ", ".join(filter(None, [done.aside, *done.data_aside]))
    output.report(done, f"{text}. What it replaced is in {kept}." if kept else f"{text}.", as_json)


def doctor(app: App = None, url: Url = None, as_json: Json = False) -> None:
    """Show where state lives and check all of it. Changes nothing; exits 1 on a fault."""
    with output.progress("Verifying") as progress:
        stores = [checkup.examine(place, progress) for place in every_place(app, url)]
    settings = ignored_settings()
    healthy = not settings and not any(store.faults for store in stores)
    if as_json:
        output.print_json({"healthy": healthy, "faults": settings, "stores": stores})
    else:
        for store in stores:
            _show_checkup(store)
        for fault in settings:
            output.say(f"FAULT: {fault}")
        if healthy:
            output.say("No faults found." if stores else f"No app has state in {home()}.")
    if not healthy:
        raise Exit(1)


def _show_checkup(store: checkup.Checkup) -> None:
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
    """Set damaged data aside, rebuild what the journal still proves, and say what was lost."""
    if instance is not None and state is None:
        raise InvalidInput("--instance needs STATE")
    hints = [] if state is None else [address_of(state, instance or "default")]
    place = one_place(app or state, url)

    def consent(plan: mending.Mended) -> bool:
        if not dry_run:
            output.confirm(["The plan:", *_account(plan)], yes)
        return not dry_run

    if place.database is not None or place.target is None or place.target.is_worker:
        done = mending.mend_sqlite(place.sqlite(), hints, consent, drop_nameless=drop_nameless)
    elif place.root is None:
        raise InvalidInput("say with --app in which root to set the damaged data aside")
    else:
        done = mending.mend_url(place.target, place.root, hints, consent)
    if as_json:
        output.print_json(done)
    else:
        for line in _account(done) if done.faults else ["Nothing is damaged."]:
            output.say(line)
        output.say(f"The damaged data is in {done.aside}." if done.aside else "Nothing changed.")
    if done.nameless_left or (done.faults and not done.aside):
        raise Exit(1)


def _account(mended: mending.Mended) -> Iterator[str]:
    yield from (f"FAULT: {fault}" for fault in mended.faults)
    if mended.salvaged:
        yield "Salvage: every row that can be read goes into a fresh database."
    if mended.torn_tables:
        yield (
            f"LOST: unreadable rows of {', '.join(mended.torn_tables)}. An instance of which no "
            "row is left cannot be listed here, and starts again from its initial state."
        )
    for each in mended.repairs:
        yield from (f"{each.state}/{each.instance}: {line}" for line in _losses(each))
    if mended.nameless_dropped:
        yield (
            f"LOST: {mended.nameless_dropped} instance(s) with no name, which start again from "
            "their initial state."
        )
    if mended.nameless_left:
        yield f"{mended.nameless_left} instance(s) stay damaged: name them, or --drop-nameless."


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
    """Remove a store for good: statekernel's own files, and no others."""
    done = purging.purge(one_place(app, url), partial(output.confirm, yes=yes))
    left = f" Kept: {', '.join(done.left)}" if done.left else ""
    output.report(done, f"Removed {len(done.removed)} file(s).{left}", as_json)
