"""Backup and restore of a SQLite store. Only a copy that verifies is ever kept or put in place."""

import os
from collections.abc import Callable

import msgspec

from statekernel import Corrupt, InvalidInput, UnknownState
from statekernel.core.reports import Progress
from statekernel.drivers.sqlite import backup as copies
from statekernel.drivers.sqlite.database import check_platform
from statekernel.drivers.sqlite.moved import check_not_moved
from statekernel.locations import make_private_folder, sync_folder
from statekernel_service.care import damage, data_archive
from statekernel_service.care.files import aside_name, scratch_beside


class BackedUp(msgspec.Struct):
    database: str
    file: str
    bytes: int
    instances: int
    data_archive: str | None
    """The archive of the root's data folders, if it has any."""


class Restored(msgspec.Struct):
    database: str
    file: str
    instances: int
    aside: str | None
    """What was replaced, if there was anything."""


def back_up(
    path: str,
    file: str,
    *,
    root: str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> BackedUp:
    file = os.path.abspath(file)
    _check_apart(path, file)
    if not damage.is_stored(path):
        raise UnknownState(f"there is no store at {path} to back up")
    if os.path.isdir(file) or not os.path.isdir(os.path.dirname(file)):
        raise InvalidInput(f"{file} must name a file in a folder that exists")
    archive = file + data_archive.SUFFIX if root and data_archive.has_data(root) else None
    for name in filter(None, (file, archive)):
        if os.path.isdir(name):
            raise InvalidInput(f"{name} is a folder; choose another name")
        if os.path.lexists(name) and not overwrite:
            raise _taken(name)
    with scratch_beside(file) as scratch:
        draft = os.path.join(scratch, "backup")
        copies.copy_store(path, draft)
        instances = _verify(draft, f"{path} was not backed up", progress)
        copies.seal(draft)
        if root and archive:
            data_archive.write(root, draft + data_archive.SUFFIX)
            _publish(draft + data_archive.SUFFIX, archive, overwrite)
        _publish(draft, file, overwrite)
    sync_folder(os.path.dirname(file))
    return BackedUp(path, file, os.path.getsize(file), instances, archive)


def _publish(draft: str, file: str, overwrite: bool) -> None:
    try:
        (os.replace if overwrite else os.link)(draft, file)
    except FileExistsError:
        raise _taken(file) from None


def _taken(file: str) -> InvalidInput:
    return InvalidInput(f"{file} exists; choose another name, or pass --force")


def restore(
    path: str, file: str, confirm: Callable[[list[str]], None], progress: Progress | None = None
) -> Restored:
    file = os.path.abspath(file)
    _check_apart(path, file)
    if not os.path.isfile(file):
        raise InvalidInput(f"there is no file at {file}")
    check_platform(path)
    check_not_moved(path)
    copies.check_not_foreign(path)
    make_private_folder(os.path.dirname(path))
    with scratch_beside(path) as scratch:
        draft = os.path.join(scratch, "restored")
        copies.copy_backup(file, draft)
        instances = _verify(draft, f"{file} was not restored", progress)
        confirm(
            [
                f"Replace all of {path} with the {instances} instance(s) in {file}.",
                "What is there now will be kept in a file beside it.",
            ]
        )
        with copies.write_turn(path):
            aside = set_aside(path) if damage.is_stored(path) else None
            copies.install(draft, path)
    return Restored(path, file, instances, aside)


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
