"""Copies of the payloads that staged writes refer to, which put back one that was removed."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from hashlib import file_digest, sha256
from tempfile import NamedTemporaryFile
from typing import IO

from statekernel.backends.base import Backend
from statekernel.core.journal.blobs import CHUNK_BYTES, GRACE, mentioned_in
from statekernel.core.journal.payload_ref import PayloadRef
from statekernel.engine.blobs.cleanup import staged_locators
from statekernel.errors import NotFound, Unavailable
from statekernel.outbox.entry import Entry, lane_of
from statekernel.outbox.folder import Folder
from statekernel.paths.files import make_private_folder, open_private_file, sync, sync_folder

_DIGEST_BYTES = 32  # A copy is the payload's SHA-256 and then its bytes.
_SWEPT, _SWEEP_SECONDS = "swept", 3600


class _SourceFailed(Exception):
    """The caller's own `OSError`, which is no fault of the outbox."""


def copy_names(entry: Entry) -> dict[str, str]:
    """By locator, the name that each copy for this write has, if there is one."""
    lane = lane_of(entry.url, entry.address)
    return {locator: f"{lane}-{locator}" for locator in mentioned_in(entry.pack())}


def pieces_of(copy: IO[bytes]) -> Iterator[bytes]:
    copy.seek(_DIGEST_BYTES)
    return iter(partial(copy.read, CHUNK_BYTES), b"")


def put_back(folder: Folder, entry: Entry, backend: Backend) -> bool:
    """Put again what the write refers to and the store lacks. Gives whether there was any."""
    any_put = False
    for locator, name in copy_names(entry).items():
        with suppress(FileNotFoundError), open(os.path.join(folder.copies, name), "rb") as copy:
            try:
                backend.describe_payload(locator)
            except NotFound:
                if copy.read(_DIGEST_BYTES) == file_digest(copy, "sha256").digest():
                    backend.put_payload(pieces_of(copy), locator)
                    any_put = True
    return any_put


def put_with_copy(
    folder: Folder, lane: str, pieces: Iterable[bytes], put: Callable[[Iterable[bytes]], PayloadRef]
) -> PayloadRef:
    """For a worker that cannot see this outbox, and so may remove a payload that it waits with."""
    try:
        make_private_folder(folder.copies)
        sweep(folder)
        with NamedTemporaryFile(dir=folder.copies) as copy:
            digest = sha256()
            copy.seek(_DIGEST_BYTES)
            for piece in _told_apart(pieces):
                digest.update(piece)
                copy.write(piece)
            copy.seek(0)
            copy.write(digest.digest())
            copy.flush()
            sync(copy)
            ref = put(pieces_of(copy))
            os.link(copy.name, os.path.join(folder.copies, f"{lane}-{ref.locator}"))
        sync_folder(folder.copies)
    except _SourceFailed as failure:
        raise failure.args[0] from None
    except OSError as error:
        raise Unavailable(f"{folder.copies} cannot be written ({error})") from None
    return ref


def sweep(folder: Folder) -> None:
    """At most once an hour, remove the copies that the worker's clean-up would, if it saw us."""
    stamp, now = os.path.join(folder.copies, _SWEPT), time.time()
    with suppress(OSError, Unavailable):  # The next sweep will do it.
        if os.path.exists(stamp) and 0 <= now - os.path.getmtime(stamp) < _SWEEP_SECONDS:
            return
        os.close(open_private_file(stamp))
        os.utime(stamp)
        old = [f for f in os.scandir(folder.copies) if f.stat().st_mtime < now - GRACE / 1e6]
        wanted = staged_locators(folder.root) if old else set()
        for file in old:
            if file.name.partition("-")[2] not in wanted:
                os.unlink(file)


def _told_apart(pieces: Iterable[bytes]) -> Iterator[bytes]:
    try:
        yield from pieces
    except OSError as error:
        raise _SourceFailed(error) from None
