"""Where scratch folders lie, and their removal. Only a marked one goes, and no link is followed."""

import os
import stat
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

import statekernel as sk
from statekernel.kits.folders import descriptors
from statekernel.kits.folders.confinement import BOOKS
from statekernel.kits.folders.descriptors import enter_private, look
from statekernel.paths.files import try_lock
from statekernel.paths.locations import path_digest, setting

MARKER = "scratch"
FALLBACK = "scratch"
IDLE_SECONDS = 7 * 24 * 3600
PAUSE_SECONDS = 3600
_CS_DARWIN_USER_TEMP_DIR = 65537  # From <unistd.h>; Python has no name for it.
_STAMP = ".swept"
_LEFT_ALONE = (OSError, RecursionError, sk.Forbidden)


def shared_place() -> tuple[str, str]:
    """The temporary directory, and the name of this user's shared root in it.

    TMPDIR has no say: a host gives it to hooks and not to MCP servers, and they must agree.
    """
    chosen = os.path.expanduser(setting("STATEKERNEL_SCRATCH_ROOT") or "")
    if sys.platform == "darwin" and not os.path.isabs(chosen):
        with suppress(OSError):
            chosen = os.confstr(_CS_DARWIN_USER_TEMP_DIR) or ""
    return chosen if os.path.isabs(chosen) else "/tmp", f"statekernel-{os.geteuid()}"


def prefix_of(root: str) -> str:
    """How the names of a state root's scratch folders begin."""
    return path_digest(os.path.realpath(root)) + "-"


def sweep(root: str) -> list[str]:
    """Remove the scratch folders that have been idle for 7 days, and return their paths.

    `root` is a state root. A worker sweeps each hour, and so may the creation of a scratch folder.
    """
    return _visit(root, "", _remove_if_idle)


def sweep_if_due(shelf: int, root: str) -> None:
    with suppress(OSError):
        stamp = look(shelf, _STAMP)
        if stamp is None or not 0 <= time.time() - stamp.st_mtime < PAUSE_SECONDS:
            touch(shelf, _STAMP)
            sweep(root)


def touch(parent: int, name: str) -> None:
    with ExitStack() as stack:
        file = descriptors.open_file(parent, name, os.O_WRONLY | os.O_CREAT)
        os.utime(descriptors.held(stack, file))


def scratches_of(root: str) -> list[str]:
    return _visit(root, prefix_of(root), lambda shelf, name, top: True)


def remove_scratches_of(root: str) -> list[str]:
    """Idle or not."""
    removed = _visit(root, prefix_of(root), _remove)
    with suppress(*_LEFT_ALONE), ExitStack() as stack:
        anchor = descriptors.open_anchor(stack, root)
        shelf = enter_private(stack, anchor, FALLBACK)
        if os.listdir(shelf) == [_STAMP]:
            descriptors.remove(anchor, FALLBACK)
    return removed


def _visit(root: str, prefix: str, act: Callable[[int, str, int], bool]) -> list[str]:
    """The marked folders on which `act` succeeded. One that fails does not stop the rest."""
    done = []
    for anchor, level in (shared_place(), (root, FALLBACK)):
        with suppress(*_LEFT_ALONE), ExitStack() as outer:
            shelf = enter_private(outer, descriptors.open_anchor(outer, anchor), level)
            for name in sorted(name for name in os.listdir(shelf) if name.startswith(prefix)):
                with suppress(*_LEFT_ALONE), ExitStack() as stack:
                    top = enter_private(stack, shelf, name)
                    marker = look(enter_private(stack, top, BOOKS), MARKER)
                    if marker and stat.S_ISREG(marker.st_mode) and act(shelf, name, top):
                        done.append(os.path.join(anchor, level, name))
    return done


def _remove_if_idle(shelf: int, name: str, top: int) -> bool:
    """Agents write here directly, so every entry's time counts, and not the marker's alone."""
    since = time.time() - IDLE_SECONDS
    if os.fstat(top).st_mtime > since or not try_lock(top):
        return False
    idle = all(found.st_mtime <= since for _, found in descriptors.walk(top))
    return idle and _remove(shelf, name, top)


def _remove(shelf: int, name: str, top: int) -> bool:
    descriptors.empty(top, last=BOOKS)  # If this is cut short, the folder is still marked.
    os.rmdir(name, dir_fd=shelf)
    return True
