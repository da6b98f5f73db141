"""A private folder of small records, of which the most recently used are kept.

Nothing is synced, so a record that a power cut has damaged counts as missing.
"""

import os
import stat
from contextlib import AbstractContextManager, suppress
from typing import Generic, TypeVar

import msgspec

from statekernel.paths import files

R = TypeVar("R")

KEPT = 2000
_LOCK_SECONDS = 0.25


class Records(Generic[R]):
    def __init__(self, folder: str, kind: type[R]) -> None:
        self.folder, self._kind = folder, kind

    def path(self, name: str) -> str:
        return os.path.join(self.folder, name)

    def names(self, prefix: str = "") -> list[str]:
        with suppress(OSError):
            self._check_private()
            return [name for name in os.listdir(self.folder) if name.startswith(prefix)]
        return []

    def read(self, name: str) -> R | None:
        with suppress(OSError, ValueError, msgspec.DecodeError):
            self._check_private()
            with open(self.path(name), "rb", buffering=0) as file:
                return msgspec.msgpack.decode(file.read(), type=self._kind)
        return None

    def touch(self, name: str) -> None:
        os.utime(self.path(name))

    def locked(self) -> AbstractContextManager[None]:
        """Keeps other writers out. Raises `OSError` if the folder cannot be used."""
        files.make_private_folder(os.path.dirname(self.folder))
        with suppress(FileExistsError):
            os.mkdir(self.folder, 0o700)
        self._check_private()
        return files.locked_folder(self.folder, _LOCK_SECONDS, TimeoutError)

    def write(self, name: str, record: R) -> None:
        """Call it while `locked`."""
        draft = self.path(files.DRAFT_SUFFIX)
        with open(files.open_private_file(draft), "wb") as file:
            file.truncate()
            file.write(msgspec.msgpack.encode(record))
        files.rename(draft, self.path(name), synced=False)
        if len(names := self.names()) > KEPT:
            for path in sorted(map(self.path, names), key=os.path.getmtime)[: KEPT // 4]:
                os.unlink(path)

    def keep(self, name: str, record: R) -> None:
        """Write the record, or only touch it if it is there already."""
        if self.read(name) == record:
            self.touch(name)
        else:
            with self.locked():
                self.write(name, record)

    def _check_private(self) -> None:
        status = os.lstat(self.folder)
        is_own = stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid()
        if not is_own or status.st_mode & 0o022:
            raise PermissionError(f"{self.folder} is not this user's alone")
