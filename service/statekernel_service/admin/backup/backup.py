"""Backup and restore of a store, with its data folders and its outbox.

Only a copy that verifies is ever kept or put in place.
"""

import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from functools import partial

import msgspec

from statekernel import Corrupt, InvalidInput, UnknownState
from statekernel.backends.connect import open_driver
from statekernel.core.journal.reports import Progress
from statekernel.drivers.base import Driver
from statekernel.drivers.sqlite.database import check_platform
from statekernel.drivers.sqlite.moved import check_not_moved
from statekernel.drivers.sqlite.recovery import backup as copies
from statekernel.drivers.sqlite.recovery import inspection
from statekernel.outbox.folder import Folder
from statekernel.paths.files import make_private_folder, rename, sync_folder
from statekernel.paths.locations import DATABASE, find_root, home
from statekernel_service.admin import damage
from statekernel_service.admin.backup import (
    archive,
    data_folders,
    extra_tables,
    outbox,
    server_copy,
)
from statekernel_service.admin.file_names import aside_name, scratch_beside
from statekernel_service.admin.locations import StoreLocation


class BackedUp(msgspec.Struct):
    database: str
    file: str
    bytes: int
    instances: int
    data_archive: str | None
    """The archive of the data folders and the outbox, if there is either."""
    outbox: int
    """How many writes that holds."""
    roots: list[str]
    left_out: str | None
    """The store's own root, if it has data folders or staged writes that were not read."""


class Restored(msgspec.Struct):
    database: str
    file: str
    instances: int
    aside: str | None = None
    """What was replaced, if there was anything."""
    data_folders: list[str] = []
    data_aside: list[str] = []
    outbox: int = 0
    """How many of the backup's writes are in the outbox again."""


def back_up(
    place: StoreLocation,
    app: str | None,
    file: str,
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> BackedUp:
    file = os.path.abspath(file)
    with ExitStack() as stack:
        server, location = _reach(stack, place, file)
        if server is None and not damage.is_stored(location):
            raise UnknownState(f"there is no store at {location} to back up")
        if os.path.isdir(file) or not os.path.isdir(os.path.dirname(file)):
            raise InvalidInput(f"{file} must name a file in a folder that exists")
        states = _states(server, location) if place.is_named_store else ()
        roots = covered(place, app, states)
        writes = [write for root in roots for write in outbox.read(root)]
        tar = file + archive.SUFFIX if writes or any(map(data_folders.has_data, roots)) else None
        for name in filter(None, (file, tar)):
            if os.path.isdir(name):
                raise InvalidInput(f"{name} is a folder; choose another name")
            if os.path.lexists(name) and not overwrite:
                raise _taken(name)
        draft = os.path.join(stack.enter_context(scratch_beside(file)), "backup")
        if server is None:
            copies.copy_store(location, draft)
        else:
            server_copy.save(server, draft)
        instances = _verify(draft, f"{location} was not backed up", progress)
        copies.compact(draft)
        extra_tables.save_workspaces(draft)
        copies.seal(draft)
        archive.take_note(draft)  # The store may be an earlier backup, copied into place.
        if tar:
            archive.write(draft, roots, writes)
            _publish(draft + archive.SUFFIX, tar, overwrite)
        _publish(draft, file, overwrite)
    sync_folder(os.path.dirname(file))
    size, omitted = os.path.getsize(file), left_out(place, app, roots)
    return BackedUp(location, file, size, instances, tar, len(writes), roots, omitted)


def _reach(stack: ExitStack, place: StoreLocation, file: str) -> tuple[Driver | None, str]:
    """The store's driver, unless it is a SQLite file, and its location."""
    target = place.target
    if place.database or target is None or target.is_worker or target.scheme == "memory":
        _check_apart(path := place.sqlite(), file)
        return None, path
    server = stack.enter_context(closing(open_driver(target)))
    return server, server.location


def _states(server: Driver | None, location: str) -> set[str]:
    with inspection.inspect(location) if server is None else server.reader() as reader:
        return {address.state for address in damage.names_in(reader)}


def _publish(draft: str, file: str, overwrite: bool) -> None:
    try:
        (rename if overwrite else os.link)(draft, file)
    except FileExistsError:
        raise _taken(file) from None


def _taken(file: str) -> InvalidInput:
    return InvalidInput(f"{file} exists; choose another name, or pass --force")


def restore_store(
    place: StoreLocation,
    file: str,
    confirm: Callable[[list[str]], None],
    *,
    store_only: bool = False,
) -> Restored:
    """If it is killed, running it again finishes it."""
    file, root_for = os.path.abspath(file), partial(_root_for, place)
    with ExitStack() as stack:
        server, location = _reach(stack, place, file)
        if not os.path.isfile(file):
            raise InvalidInput(f"there is no file at {file}")
        if server is None:
            check_platform(path := location)
            check_not_moved(path)
            copies.check_not_foreign(path)
        else:
            path = os.path.join(place.root or home(), DATABASE)
        make_private_folder(os.path.dirname(path))
        draft = os.path.join(stack.enter_context(scratch_beside(path)), "restored")
        copies.copy_backup(file, draft)
        done = Restored(location, file, _verify(draft, f"{file} was not restored", None))
        copies.compact(draft)
        digest, names, writes = archive.take_note(draft), extra_tables.take_workspaces(draft), []
        tar = archive.opened(stack, file, digest) if digest and not store_only else None
        if tar:
            with inspection.inspect(draft) as restored:
                writes = outbox.uncommitted(tar, restored, root_for)
            done.data_folders, done.outbox = data_folders.folders_in(tar, root_for), len(writes)
        confirm(_plan(done))
        folders = data_folders.unpack(stack, tar, root_for) if tar else {}
        if tar:
            outbox.put_back_copies(tar, writes)
        extra_tables.put_back_workspaces(names)
        still_staged: list[outbox.Saved] = []

        def in_turn() -> None:
            """Before it, they could go to the old store. After it, others could overtake them."""
            still_staged.extend(outbox.put_back(writes))

        if server is None:
            with copies.write_turn(path):
                done.aside = set_aside(path) if damage.is_stored(path) else None
                copies.install(draft, path)
                in_turn()
        else:
            done.aside = aside_name(path)
            server_copy.install(draft, server, done.aside, in_turn)
        done.data_aside = data_folders.install(folders)
        outbox.put_back_sent(still_staged)
    return done


def _plan(plan: Restored) -> list[str]:
    return [
        f"Replace all of {plan.database} with the {plan.instances} instance(s) in {plan.file}.",
        *(f"Replace the data folder {folder}." for folder in plan.data_folders),
        *([f"Put {plan.outbox} write(s) back in the outbox."] if plan.outbox else []),
        "What is replaced will be kept aside.",
    ]


def set_aside(path: str) -> str:
    """Keep a copy of the store, whole or not, beside it. The caller holds the turn."""
    aside = aside_name(path)
    copies.copy_as_found(path, aside)
    sync_folder(os.path.dirname(path))
    return aside


def _verify(draft: str, refusal: str, progress: Progress | None) -> int:
    found = damage.in_sqlite(draft, (), progress)
    if faults := found.faults():
        raise Corrupt(f"{refusal}, and nothing was changed: {faults[0]}")
    return found.instances


def _check_apart(path: str, file: str) -> None:
    if os.path.realpath(file) in [path + suffix for suffix in copies.SUFFIXES]:
        raise InvalidInput(f"{file} is one of the store's own files")


def _root_for(place: StoreLocation, name: str) -> str:
    """Of a state or an app. A store that a URL names may hold those of many apps."""
    return place.root if place.root and not place.is_named_store else find_root(name).path


def covered(place: StoreLocation, app: str | None, states: Iterable[str]) -> list[str]:
    roots = {_root_for(place, state) for state in states}
    if not place.is_named_store or app is not None or find_root("").rule != "app":
        roots.add(_root_for(place, app or ""))
    return sorted(roots)


def left_out(place: StoreLocation, app: str | None, roots: list[str]) -> str | None:
    """The root whose own database a URL names, if it has something to lose and was not read."""
    root, name = os.path.split(place.database or "")
    if app is not None or name != DATABASE or not place.is_named_store:
        return None
    was_read = os.path.realpath(root) in map(os.path.realpath, roots)
    return root if not was_read and (data_folders.has_data(root) or Folder(root).slots()) else None
