"""A tar file of a root's data folders. Each file in it is one whole version; no link is followed.

The kit replaces files by renaming, so a file's size and its bytes are read from one descriptor.
"""

import os
import stat
import tarfile
from contextlib import suppress

from statekernel import Unavailable
from statekernel.kits.folders.folder import DATA
from statekernel.locations import open_private_file

SUFFIX = ".data.tar"


def has_data(root: str) -> bool:
    return os.path.isdir(os.path.join(root, DATA))


def write(root: str, file: str) -> None:
    """Unpacking `file` in a root brings the folders back, with their modes."""
    top = os.path.join(root, DATA, "")
    try:
        with open(open_private_file(file), "wb") as target:
            with tarfile.open(fileobj=target, mode="w") as archive:
                for folder, folders, files in os.walk(top, onerror=_unless_gone):
                    with suppress(FileNotFoundError):
                        archive.add(folder, os.path.relpath(folder, root), recursive=False)
                    links = [name for name in folders if os.path.islink(f"{folder}/{name}")]
                    for name in sorted(files + links):
                        with suppress(FileNotFoundError):
                            _add(archive, os.path.join(folder, name), root)
            target.flush()
            os.fsync(target)
    except OSError as error:
        raise Unavailable(f"{top} could not be archived, so no backup was made: {error}") from None


def _add(archive: tarfile.TarFile, path: str, root: str) -> None:
    name = os.path.relpath(path, root)
    if not stat.S_ISREG(os.lstat(path).st_mode):
        return archive.add(path, name, recursive=False)
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as source:
        # Never a hard link: the kit's renames free inodes for reuse while this runs.
        facts, member = os.fstat(source.fileno()), tarfile.TarInfo(name)
        member.size, member.mtime = facts.st_size, facts.st_mtime
        member.mode, member.uid, member.gid = facts.st_mode, facts.st_uid, facts.st_gid
        return archive.addfile(member, source)


def _unless_gone(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error
