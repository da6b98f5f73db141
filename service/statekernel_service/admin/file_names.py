"""The names of the files that these commands leave beside a database, so that purge knows them."""

import os
import re
import secrets
import time
from tempfile import TemporaryDirectory

from statekernel.drivers.sqlite import moved
from statekernel.drivers.sqlite.recovery.backup import SUFFIXES
from statekernel.paths.locations import read_models_beside

_ASIDE = r"-aside-\d{8}T\d{6}Z-[0-9a-f]{8}(-wal|-shm|-gate|-turn|\.jsonl)?"
_MOVED = f"{moved.MARKER}|({moved.UNFINISHED}|{moved.FINISHED})(-wal|-shm)?"
_SCRATCH = "-scratch-[a-z0-9_]{8}"


def aside_name(database: str) -> str:
    moment = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    return f"{database}-aside-{moment}-{secrets.token_hex(4)}"


def scratch_beside(path: str) -> "TemporaryDirectory[str]":
    """A private folder on the same disk, from which a file can be moved into place at once."""
    folder, name = os.path.split(path)
    return TemporaryDirectory(prefix=f"{name}-scratch-", dir=folder)


def files_of(database: str) -> list[str]:
    """All that belongs to a database. A symlink never does."""
    folder, name = os.path.split(database)
    if not os.path.isdir(folder):
        return []
    file = re.escape(name) + f"({'|'.join([*SUFFIXES, _ASIDE, _MOVED])})"
    folders = f"{re.escape(name)}{_SCRATCH}|{re.escape(read_models_beside(name))}"
    with os.scandir(folder) as entries:
        return sorted(
            entry.path
            for entry in entries
            if (entry.is_file(follow_symlinks=False) and re.fullmatch(file, entry.name))
            or (entry.is_dir(follow_symlinks=False) and re.fullmatch(folders, entry.name))
        )
