"""Which name each repository was given, so that it keeps the name when it moves.

A plain folder has an entry too, which passes to the repository that is made in it.

No name or identity is in two entries, so no two repositories have one name. The file is
replaced whole, under a lock, and is synced before the name is used. Each line has a checksum, and
while one is damaged only repositories with a sound line of their own get an answer.

Plugins bring their own versions of statekernel, which share this file. So an entry's line never
changes its form: an origin has a second line of that form, under a name that no repository has.
"""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import partial

import msgspec

from statekernel.errors import Corrupt, Unavailable
from statekernel.paths import files, locations

FILE = ".workspaces"  # No app's name starts with a dot.
_LOCK_SECONDS = 10
_ORIGIN, _FOLDER = "@origin", "folder:"


class Entry(msgspec.Struct, frozen=True):
    name: str
    identity: str
    path: str
    """Where it was last seen, or nothing once a repository like it was seen there."""
    origin: str = ""
    """A digest of its remote `origin`, if it has one."""

    def is_folder(self) -> bool:
        return self.identity.startswith(_FOLDER)

    def gives_way_to(self, new: "Entry") -> bool:
        """One of another origin keeps its path, for a clone of it that may come there later."""
        return self.path == new.path and self.origin in ("", new.origin)


class Register:
    def __init__(self) -> None:
        self._folder = locations.common_folder()
        self.path = os.path.join(self._folder, FILE)

    def exists(self) -> bool:
        return os.path.exists(self.path)

    def settled(self, identity: str, origin: str, path: str) -> str | None:
        """The name of a repository that is where and as it was last seen."""
        entry = self._find(_ending(identity, path) + b"\n")
        if entry is None or entry.identity != identity:
            return None
        recorded = self._find(f" {entry.name}{_ORIGIN} ".encode())
        return entry.name if origin == (recorded.identity if recorded else "") else None

    def has_left(self, name: str, path: str) -> bool:
        """Whether a repository has taken this name away from this path."""
        entry = self._find(f" {name} ".encode())
        here = path, os.path.join(path, ".git")
        return entry is not None and entry.name == name and entry.path not in here

    def knows(self, name: str, path: str) -> bool:
        """Whether a repository is at this path, or was until it moved with this name."""
        return self.has_left(name, path) or self._find(_ending(path) + b"\n") is not None

    def note_folder(self, name: str, path: str) -> None:
        """A plain folder's name comes from its path, so it can be used even if this fails."""
        if self._find(f" {name} ".encode()) is None:
            new = Entry(name, _FOLDER + name, path)
            with suppress(OSError, Corrupt, Unavailable):
                self.enter(lambda entries: next((e for e in entries if e.name == name), new))

    def entries(self) -> list[Entry]:
        if (data := self._read()) is None:
            return []
        entries = [_parse(line) for line in data.removesuffix(b"\n").split(b"\n")]
        if None in entries:
            raise Corrupt(
                f"line {entries.index(None) + 1} of {self.path} is damaged; remove the line, or "
                "the file if it has no other. If that line's repository had moved, carry its "
                "state over with `statekernel fork`"
            )
        identities = {entry.name: entry.identity for entry in entries if entry}
        return [
            msgspec.structs.replace(entry, origin=identities.get(entry.name + _ORIGIN, ""))
            for entry in entries
            if entry and not entry.name.endswith(_ORIGIN)
        ]

    def enter(self, choose: Callable[[list[Entry]], Entry]) -> Entry:
        """Record what `choose` makes of the entries. `OSError` means that it cannot be written."""
        files.make_private_folder(self._folder)
        with self._locked():
            entries = self.entries()
            if (new := choose(entries)) not in entries:
                # A repository that was last seen at this path may yet turn up at another.
                others = [
                    msgspec.structs.replace(old, path="") if old.gives_way_to(new) else old
                    for old in entries
                    if old.name != new.name
                ]
                files.replace(
                    self.path, b"".join(_lines(entry) for entry in [*others, new]), secret=False
                )
            return new

    def _find(self, text: bytes) -> Entry | None:
        """The entry whose line holds `text`. No other is parsed, as every hook comes here."""
        with suppress(Unavailable):  # Whoever must be sure goes on to `entries`.
            if (at := (data := self._read() or b"").find(text)) >= 0:
                return _parse(data[data.rfind(b"\n", 0, at) + 1 : data.find(b"\n", at)])
        return None

    def _read(self) -> bytes | None:
        try:
            with open(self.path, "rb") as file:
                return file.read()
        except OSError as error:
            if isinstance(error, FileNotFoundError) or not self.exists():
                return None
            raise Unavailable(f"{self.path} cannot be read: {error.strerror}") from None

    def _locked(self) -> AbstractContextManager[None]:
        stuck = partial(Unavailable, f"another process is stuck while it writes {self.path}")
        return files.locked_folder(self._folder, _LOCK_SECONDS, stuck)


def _ending(*members: str) -> bytes:
    return " ".join(["", *members]).encode("unicode_escape")


def _checksum(body: bytes) -> bytes:
    return locations.path_digest(os.fsdecode(body)).encode()


def _lines(entry: Entry) -> bytes:
    origin = _line(entry.name + _ORIGIN, entry.origin, "") if entry.origin else b""
    return _line(entry.name, entry.identity, entry.path) + origin


def _line(name: str, identity: str, path: str) -> bytes:
    body = name.encode() + _ending(identity, path)
    return b"%b %b\n" % (_checksum(body), body)


def _parse(line: bytes) -> Entry | None:
    checksum, _, body = line.partition(b" ")
    if checksum != _checksum(body):
        return None
    return Entry(*body.decode("unicode_escape").split(" ", 2))
