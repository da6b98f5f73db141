"""The disk under a database: its kind, its free space, and the reserve that a removal may use."""

import os
import struct
import sys
from contextlib import suppress

import msgspec

from statekernel.paths.files import open_private_file

MOUNTS = "/proc/self/mounts"

# WAL needs memory shared by everyone who opens the file, which these cannot give.
_SHARED = ("nfs", "cifs", "smb", "9p", "virtiofs", "applevirtiofs", "vboxsf", "fuse.sshfs")
# `f_flags` and `f_fstypename` in macOS's `struct statfs` with 64-bit inodes; see statfs(2).
_STATFS, _MNT_LOCAL = struct.Struct("=64xI4x16s2080x"), 0x1000
RESERVE = "-reserve"
PAGE_BYTES = 4096

_LARGEST = 8 << 20
_LEFT_FOR_WRITES = 256 << 10


class FileSystem(msgspec.Struct, frozen=True):
    kind: str | None
    """None where the platform does not say."""
    safe: bool


class Space(msgspec.Struct, frozen=True):
    total: int
    free: int
    read_only: bool


def file_system(path: str) -> FileSystem:
    try:
        kind, local = _on_macos(path) if sys.platform == "darwin" else (_in_mounts(path), True)
    except OSError:
        return FileSystem(None, True)
    return FileSystem(kind, local and not (kind or "").lower().startswith(_SHARED))


def _in_mounts(path: str) -> str | None:
    with open(MOUNTS, encoding="utf-8", errors="surrogateescape") as table:
        mounts = [line.split()[1:3] for line in table]
    found, longest = None, 0
    for escaped, kind in mounts:
        point = escaped.replace("\\040", " ").replace("\\134", "\\").rstrip("/") + "/"
        if path.startswith(point) and len(point) >= longest:
            found, longest = kind, len(point)
    return found


def _on_macos(path: str) -> tuple[str, bool]:
    flags, name = _STATFS.unpack(_statfs(_nearest(path)))
    return name.partition(b"\0")[0].decode(errors="replace"), bool(flags & _MNT_LOCAL)


def _statfs(path: str) -> bytes:
    import ctypes

    system, found = ctypes.CDLL(None, use_errno=True), ctypes.create_string_buffer(_STATFS.size)
    # On x86_64 the plain name fills in an older structure. On arm64 it is the only name.
    call = getattr(system, "statfs$INODE64", None) or system.statfs
    if call(os.fsencode(path), found):
        raise OSError(ctypes.get_errno(), "statfs failed")
    return found.raw


def space(path: str) -> Space | None:
    """None if the system will not say."""
    try:
        status = os.statvfs(_nearest(path))
    except OSError:
        return None
    if not status.f_blocks:
        return None
    blocks = status.f_bavail if os.geteuid() else status.f_bfree
    free = 0 if status.f_files and not status.f_ffree else blocks * status.f_frsize
    return Space(status.f_blocks * status.f_frsize, free, bool(status.f_flag & os.ST_RDONLY))


def _nearest(path: str) -> str:
    """The path, or the folder in which it would be made."""
    while not os.path.exists(path) and path != (parent := os.path.dirname(path)):
        path = parent
    return path


def reserve_bytes(path: str) -> int:
    """What the reserve of the database at `path` should hold."""
    room = space(path)
    return min(_LARGEST, room.total // 4) if room else _LARGEST


def reserve_pages(path: str) -> int:
    return max(8, reserve_bytes(path) // PAGE_BYTES)


def is_disk_full(path: str) -> bool:
    """Whether there is so little room that ordinary writes fail."""
    room = space(path)
    return room is not None and room.free < reserve_bytes(path) // 4


def fill_reserve(path: str) -> None:
    """Take what is missing, as far as the disk has it. The caller holds the turn."""
    held = _held(path)
    if (missing := reserve_bytes(path) - held) <= 0 or (room := space(path)) is None:
        return
    if (missing := min(missing, room.free - _LEFT_FOR_WRITES)) > 0:
        with suppress(OSError), open(open_private_file(path + RESERVE), "wb", buffering=0) as file:
            if allocate := getattr(os, "posix_fallocate", None):
                allocate(file.fileno(), held, missing)
            else:
                os.pwrite(file.fileno(), bytes(missing), held)


def release_reserve(path: str, most: int = _LARGEST) -> bool:
    """Gives whether any room was made."""
    with suppress(OSError):
        if held := _held(path):
            os.truncate(path + RESERVE, max(0, held - most))
            return True
    return False


def _held(path: str) -> int:
    try:
        return os.path.getsize(path + RESERVE)
    except OSError:
        return 0
