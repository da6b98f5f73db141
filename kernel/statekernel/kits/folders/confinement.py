"""From a caller's path to a directory descriptor and a name, both inside the folder.

The system is only ever given one name at a time. Symlinks are read and resolved here.
"""

import os
import stat
from contextlib import ExitStack

import msgspec

import statekernel as sk
from statekernel.kits.folders.descriptors import enter, look, quoted

BOOKS = ".statekernel"
"""Holds the tally, the drafts and the marker. No path reaches it."""
DEEPEST = 64
_PATH_BYTES, _NAME_BYTES, _MOST_LINKS = 4096, 255, 40


class Spot(msgspec.Struct):
    """Where a path leads."""

    parent: int
    missing: list[str]
    """The directories between `parent` and `name` that do not exist."""
    name: str
    found: os.stat_result | None
    depth: int

    @property
    def is_folder(self) -> bool:
        return self.found is not None and stat.S_ISDIR(self.found.st_mode)

    def make_parents(self, stack: ExitStack) -> None:
        while self.missing:
            self.parent = enter(stack, self.parent, self.missing.pop(0), create=True)


def text_bytes(text: object, what: str) -> bytes:
    if not isinstance(text, str):
        raise sk.InvalidInput(f"{what} must be a string, not {type(text).__name__}")
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise sk.InvalidInput(f"{what} holds a lone surrogate") from None


def parse(path: str, home: str) -> list[str]:
    """The names in a path, which is relative to the folder at `home` or absolute and inside it."""
    encoded = text_bytes(path, "a path")
    if b"\0" in encoded:
        raise sk.InvalidInput("a path cannot hold NUL")
    if len(encoded) > _PATH_BYTES or max(map(len, encoded.split(b"/"))) > _NAME_BYTES:
        raise sk.InvalidInput(f"a path has at most {_PATH_BYTES} bytes, and a name {_NAME_BYTES}")
    if ".." in path.split("/"):
        raise sk.Forbidden(f"{quoted(path)}: a path cannot hold `..`")
    names = _beneath(path, home)
    if names is None:
        raise sk.Forbidden(f"{quoted(path)} is outside the folder")
    check_depth(len(names))
    return names


def check_depth(depth: int) -> None:
    if depth > DEEPEST:
        raise sk.InvalidInput(f"nothing may lie more than {DEEPEST} levels deep")


def check_file_name(path: str) -> None:
    """Whoever ends a path so means a place inside that folder, not a file of its name."""
    if path.endswith(("/", "/.")):
        raise sk.InvalidInput(f"{quoted(path)} names a folder; add the file's name")


def _names(path: str) -> list[str]:
    return [name for name in path.split("/") if name not in ("", ".")]


def _beneath(path: str, home: str) -> list[str] | None:
    names = _names(path)
    if not path.startswith("/"):
        return names
    for prefix in map(_names, (home, os.path.realpath(home))):
        if names[: len(prefix)] == prefix:
            return names[len(prefix) :]
    return None


def resolve(stack: ExitStack, top: int, home: str, path: str, *, follow: bool = True) -> Spot:
    """Creates nothing. Without `follow`, a symlink at the end is itself the answer."""
    trail, links = [top], 0
    ahead = [(name, False) for name in parse(path, home)]  # With whether a link gave the name.
    while ahead:
        name, linked = ahead.pop(0)
        if name == "..":
            if len(trail) == 1:
                raise _bad_link(path, "leads out of the folder")
            trail.pop()
            continue
        if len(trail) == 1 and name.casefold() == BOOKS:
            raise sk.Forbidden(f"{BOOKS} is reserved")
        found = look(trail[-1], name)
        if found is None:
            if linked:
                raise _bad_link(path, "dangles")
            *missing, name = [name, *(each for each, _ in ahead)]
            return Spot(trail[-1], missing, name, None, len(trail) + len(missing))
        if stat.S_ISLNK(found.st_mode) and (ahead or follow):
            if (links := links + 1) > _MOST_LINKS:
                raise _bad_link(path, "loops")
            target = os.readlink(name, dir_fd=trail[-1])
            if (names := _beneath(target, home)) is None:
                raise _bad_link(path, "leads out of the folder")
            if target.startswith("/"):
                del trail[1:]
            ahead[:0] = [(each, True) for each in names]
        elif ahead:
            trail.append(enter(stack, trail[-1], name))
        else:
            return Spot(trail[-1], [], name, found, len(trail))
    return Spot(trail[-1], [], ".", os.fstat(trail[-1]), len(trail) - 1)


def _bad_link(path: str, fault: str) -> sk.Forbidden:
    return sk.Forbidden(f"{quoted(path)} goes through a symlink that {fault}")
