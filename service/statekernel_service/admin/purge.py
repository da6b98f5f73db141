"""Removing a store. Only our own files go, no symlink is followed, and nobody may be using it.

The root's scratch folders go with it. The data folders hold users' files, and stay.
"""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import msgspec

from statekernel import InvalidInput, Unavailable
from statekernel.drivers.sqlite import moved
from statekernel.drivers.sqlite.recovery import backup
from statekernel.hooks import projects, runs
from statekernel.kits.folders import sweeping
from statekernel.kits.folders.folder import DATA
from statekernel.outbox.folder import Folder
from statekernel.paths import discovery, workspace_register
from statekernel.paths.files import DRAFT_SUFFIX, try_lock
from statekernel.paths.locations import READ_MODELS
from statekernel_service.admin.file_names import files_of
from statekernel_service.admin.locations import StoreLocation
from statekernel_service.auth.credentials.files import FILES


class Purged(msgspec.Struct):
    removed: list[str]
    left: list[str]
    """What else the root holds."""


def purge_store(place: StoreLocation, confirm: Callable[[list[str]], None]) -> Purged:
    if place.target is not None and place.target.is_worker:
        raise Unavailable("purge cannot act through a worker; stop it, and purge without its URL")
    if place.target is not None and place.database is None:
        raise InvalidInput(
            f"purge removes only files, and the URL from {place.rule} names none; remove instances "
            "with `statekernel rm`, or the database, schema or keys with the server's own tools"
        )
    path, root = place.database or place.sqlite(), place.root
    if root is not None and os.path.islink(root):
        raise InvalidInput(f"{root} is a symlink; set STATEKERNEL_STATE_ROOT to the folder itself")
    with _unused(path, root) as planned:
        pass  # Nobody is kept waiting while a person makes up their mind.
    scratches = sweeping.scratches_of(root) if root else []
    if planned or scratches:
        confirm(_plan(planned + scratches, root))
    with _unused(path, root) as ours:
        removed = ours if planned else []
        # The database goes after its log, which left alone would look like damage.
        for name in sorted(removed, key=lambda name: (name == path, name.endswith("-wal"))):
            (shutil.rmtree if os.path.isdir(name) else os.unlink)(name)
        if root and scratches:
            removed = removed + sweeping.remove_scratches_of(root)
    if root is None or not os.path.isdir(root):
        return Purged(removed, [])
    if removed:
        with suppress(OSError):  # It stays if it is a symlink, or holds what is not ours.
            os.rmdir(Folder(root).path)
    if removed and place.rule != "STATEKERNEL_STATE_ROOT" and not os.listdir(root):
        os.rmdir(root)
        return Purged(removed, [])
    return Purged(removed, sorted(os.path.join(root, name) for name in os.listdir(root)))


def _plan(doomed: list[str], root: str | None) -> list[str]:
    lines = ["Remove these for good:", *(f"  {name}" for name in doomed)]
    if root and os.path.isdir(data := os.path.join(root, DATA)):
        lines.append(f"The files in {data} are kept.")
    return lines


@contextmanager
def _unused(path: str, root: str | None) -> Iterator[list[str]]:
    """Gives our files, while no worker can start and no program can open the database."""
    ours = files_of(path)
    register = [workspace_register.FILE, f"{workspace_register.FILE}.new"]
    if moved.destination(path) is not None:
        if moved.is_unfinished(path):
            raise Unavailable(moved.advice(path))
        # Without the marker, a program that lacks the URL would start a second history here.
        ours = [name for name in ours if name != path + moved.MARKER]
        register = []  # It still names the instances on the server.
    ours += runs.files_about(root, os.path.realpath(path))
    with ExitStack() as stack:
        if root is not None:
            written = (discovery.ANNOUNCEMENT, discovery.TOKEN)
            drafts = (name + DRAFT_SUFFIX for name in written)
            names = (discovery.LOCK, *written, *drafts, *FILES, *register)
            lock, *_ = workers = [os.path.join(root, name) for name in names]
            ours += [name for name in workers if os.path.exists(name) and not os.path.islink(name)]
            ours += Folder(root).files()
            # These read models are those of stores on a server.
            for name in (READ_MODELS, projects.SESSIONS, runs.RUNS):
                if os.path.isdir(folder := os.path.join(root, name)) and not os.path.islink(folder):
                    ours = [*(each for each in ours if os.path.dirname(each) != folder), folder]
            if lock in ours and not try_lock(stack.enter_context(open(lock, "rb"))):
                raise Unavailable(f"a worker is serving {root}; stop it first")
        if path in ours:
            backup.check_not_foreign(path)
            stack.enter_context(backup.sole_use(path))
        yield ours
