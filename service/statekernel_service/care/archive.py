"""A backup's second file, a tar of data folders and staged writes. The first holds its SHA-256.

So an archive that is missing, damaged or another backup's is found before anything is restored.
"""

import os
import tarfile
from contextlib import ExitStack, closing
from hashlib import file_digest

import apsw

from statekernel import Corrupt, Unavailable
from statekernel.drivers.sqlite.failures import translated
from statekernel.locations import open_private_file
from statekernel_service.care import data_archive, outbox_archive

SUFFIX = ".data.tar"


def write(draft: str, roots: list[str], writes: list[outbox_archive.Saved]) -> None:
    """Make the archive beside a backup's draft, and note it there."""
    try:
        with open(open_private_file(draft + SUFFIX), "w+b") as file:
            with tarfile.open(fileobj=file, mode="w") as archive:
                for root in roots:
                    data_archive.add(archive, root)
                outbox_archive.add(archive, writes)
            file.seek(0)
            digest = file_digest(file, "sha256").digest()
            os.fsync(file)
    except OSError as error:
        raise Unavailable(f"a file could not be archived, so no backup was made: {error}") from None
    with translated(draft), closing(apsw.Connection(draft)) as connection:
        connection.execute("CREATE TABLE sk_archive AS SELECT ? AS sha256", (digest,))


def take_note(draft: str) -> bytes | None:
    """The SHA-256 of the archive that goes with a backup, which its draft then no longer holds."""
    with translated(draft), closing(apsw.Connection(draft)) as connection:
        if not connection.table_exists(None, "sk_archive"):
            return None
        digest: bytes = connection.execute("SELECT sha256 FROM sk_archive").get
        connection.execute("DROP TABLE sk_archive")
        return digest


def opened(stack: ExitStack, backup: str, digest: bytes) -> tarfile.TarFile:
    fault = "is missing"
    if os.path.isfile(backup + SUFFIX):
        file = stack.enter_context(open(backup + SUFFIX, "rb"))  # noqa: SIM115
        if file_digest(file, "sha256").digest() == digest:
            file.seek(0)
            return stack.enter_context(tarfile.open(fileobj=file, mode="r:"))
        fault = "is damaged, or is another backup's"
    raise Corrupt(
        f"{backup}{SUFFIX}, which holds the data folders and the outbox, {fault}; nothing was "
        "changed. --store-only restores without them"
    )
