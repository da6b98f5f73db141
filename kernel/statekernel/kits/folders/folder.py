"""What can be done in a folder. Every call opens and checks each level anew, and holds nothing."""

import os
import re
import stat
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from heapq import nsmallest
from itertools import chain
from typing import BinaryIO, Literal, Self

import msgspec

import statekernel as sk
from statekernel.backends.base import rights_in_force
from statekernel.kits.folders import descriptors, quota
from statekernel.kits.folders.confinement import (
    BOOKS,
    Spot,
    check_depth,
    check_file_name,
    parse,
    resolve,
    text_bytes,
)
from statekernel.kits.folders.descriptors import enter, locked, quoted, typed_errors
from statekernel.kits.folders.draft import Draft, not_a_file
from statekernel.paths.files import make_private_folder, rename_between, sync
from statekernel.paths.locations import find_root

QUOTA = 256 << 20
"""The default limit on the bytes in one folder: 256 MiB."""
DATA = "data"
MOST_ENTRIES = 10_000

Kind = Literal["file", "folder", "link", "other"]
_KINDS: dict[int, Kind] = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}


class Entry(msgspec.Struct, frozen=True):
    """One file, folder or link in a listing."""

    name: str
    kind: Kind
    size: int
    modified: float
    """Seconds since 1970."""


class Listing(msgspec.Struct, frozen=True):
    """One page of a folder's entries."""

    entries: list[Entry]
    next: str | None
    """If there is more, what to pass as `after`."""


class Folder:
    """A private folder, made by `data` or `scratch`. Threads may share it.

    A path is relative to the folder, or absolute and inside it. One that leads out raises
    `Forbidden`, as does the reserved name `.statekernel`. A missing file raises `NotFound`, and a
    write past the quota raises `BudgetExceeded`.
    """

    notice: str | None = None
    """Why the folder is not in its usual place."""

    def __init__(
        self, app: str, area: str, anchor: str, levels: tuple[str, str], limit: int
    ) -> None:
        if type(limit) is not int or limit < 0:
            raise sk.InvalidInput("a quota is a whole number of bytes, 0 or more")
        self._anchor, self._levels, self.quota = anchor, levels, limit
        self._app, self._area, self._opened_with = app, area, rights_in_force.get()

    @property
    def path(self) -> str:
        """The folder's absolute path. A caller without the right to the folder gets `Forbidden`."""
        if callers := rights_in_force.get() or self._opened_with:
            callers.check_folder(self._app, self._area)
        return os.path.join(self._anchor, *self._levels)

    def create(self) -> Self:
        """Make the folder, so that `path` can be used directly. `write` does this by itself."""
        with typed_errors(self.path) as stack:
            self._open(stack, create=True)
        return self

    def open(self, path: str) -> BinaryIO:
        """Open a file for reading. Later calls to `write` do not change what it gives."""
        with typed_errors(path) as stack:
            spot = self._existing(stack, self._top(stack, path), path)
            if spot.found is not None and stat.S_ISREG(spot.found.st_mode):
                file = descriptors.open_file(spot.parent, spot.name, os.O_RDONLY)
                if stat.S_ISREG(os.fstat(file).st_mode):  # It may have been swapped meanwhile.
                    return os.fdopen(file, "rb")
                os.close(file)
            raise not_a_file(path)

    def read(self, path: str) -> bytes:
        """Return a file's bytes."""
        with typed_errors(path), self.open(path) as file:
            return file.read()

    def write(self, path: str, content: str | bytes | Iterable[bytes]) -> int:
        """Create or replace a whole file, with its parent folders. Return its size."""
        if isinstance(content, str):
            content = text_bytes(content, "the text")
        if isinstance(content, bytes | bytearray):
            content = [content]
        elif hasattr(content, "read"):  # Iterating would give lines, of any length.
            read = content.read
            content = iter(lambda: read(1 << 20) or None, None)
        elif not isinstance(content, Iterable):
            raise sk.InvalidInput("a file is written from text, bytes, or a stream of bytes")
        with ExitStack() as stack:
            draft = self.draft(stack, path)
            for piece in content:
                draft.add(piece)
            return draft.commit()

    def draft(self, stack: ExitStack, path: str) -> Draft:
        """A write in steps: `add` pieces, then `commit`. Closing `stack` ends it."""
        with typed_errors(path):
            return Draft(stack, self._top(stack, path, create=True), self.path, path, self.quota)

    def list(self, path: str = "", *, after: str = "", limit: int = 1000) -> Listing:
        """One folder's entries in order of name. A symlink is shown, not followed."""
        text_bytes(after, "after")
        if type(limit) is not int or not 1 <= limit <= MOST_ENTRIES:
            raise sk.InvalidInput(f"limit is from 1 to {MOST_ENTRIES}")
        with typed_errors(path) as stack:
            try:
                top = self._top(stack, path)
            except FileNotFoundError:
                if parse(path, self.path):
                    raise
                return Listing([], None)
            spot = self._existing(stack, top, path)
            folder = enter(stack, spot.parent, spot.name)
            names = (
                (os.fsencode(each.name).decode(errors="replace"), each.name)
                for each in stack.enter_context(os.scandir(folder))
                if spot.depth or each.name != BOOKS
            )
            page = nsmallest(limit + 1, (pair for pair in names if pair[0] > after))
            entries = [
                _entry(shown, found)
                for shown, name in page[:limit]
                if (found := descriptors.look(folder, name))
            ]
            return Listing(entries, page[limit - 1][0] if len(page) > limit else None)

    def move(self, source: str, to: str, *, replace: bool = False) -> None:
        """Rename a file, a folder or a link. With `replace`, a file may take another's place."""
        with typed_errors(source) as stack:
            top = self._top(stack, source)
            stack.enter_context(locked(top))
            self._existing(stack, top, source)  # A link that leads out or dangles is refused.
            old, new = self._entry_at(stack, top, source), resolve(stack, top, self.path, to)
            if new.found is not None and (not replace or old.is_folder or new.is_folder):
                raise sk.InvalidInput(f"{quoted(to)} exists; `replace` puts a file over a file")
            if new.found is not None and _leads_to(resolve(stack, top, self.path, source), new):
                raise sk.InvalidInput(f"{quoted(source)} and {quoted(to)} are the same file")
            check_depth(new.depth)
            if old.is_folder:
                _check_folder_move(stack, old, new)
            else:
                check_file_name(to)
            new.make_parents(stack)
            rename_between(old.parent, old.name, new.parent, new.name)
            sync(new.parent)
            sync(old.parent)

    def delete(self, path: str, *, recursive: bool = False) -> None:
        """Remove a file, an empty folder or a link itself; with `recursive`, a whole tree."""
        with typed_errors(path) as stack:
            top = self._top(stack, path)
            stack.enter_context(locked(top))
            spot = self._entry_at(stack, top, path)
            if spot.is_folder and not recursive:
                os.rmdir(spot.name, dir_fd=spot.parent)
            else:
                descriptors.remove(spot.parent, spot.name)
            sync(spot.parent)

    def used(self) -> int:
        """Count the bytes in all the files."""
        with typed_errors(self.path) as stack, suppress(FileNotFoundError):
            return quota.count(self._open(stack, create=False))[0]
        return 0

    def _open(self, stack: ExitStack, *, create: bool) -> int:
        if create:
            make_private_folder(self._anchor)
        folder = descriptors.open_anchor(stack, self._anchor)
        for level in self._levels:
            folder = descriptors.enter_private(stack, folder, level, create=create)
        return folder

    def _top(self, stack: ExitStack, path: str, *, create: bool = False) -> int:
        parse(path, self.path)  # A bad path is refused alike whether or not the folder exists.
        return self._open(stack, create=create)

    def _existing(self, stack: ExitStack, top: int, path: str, *, follow: bool = True) -> Spot:
        spot = resolve(stack, top, self.path, path, follow=follow)
        if spot.found is None:
            raise sk.NotFound(f"the folder has no {quoted(path)}")
        return spot

    def _entry_at(self, stack: ExitStack, top: int, path: str) -> Spot:
        spot = self._existing(stack, top, path, follow=False)
        if not spot.depth:
            raise sk.InvalidInput("the folder itself cannot be moved or deleted")
        return spot


def data(app: str, *, quota: int = QUOTA) -> Folder:
    """An app's durable folder, in its state root. Nothing is created yet."""
    return Folder(app, DATA, root_of(app), (DATA, app), quota)


def root_of(app: str) -> str:
    if not isinstance(app, str) or not re.fullmatch("[A-Za-z0-9][A-Za-z0-9_:-]{0,127}", app):
        raise sk.InvalidInput(f"{quoted(app)} is no app: that is a state's name up to its dot")
    return find_root(app).path


def _entry(name: str, found: os.stat_result) -> Entry:
    kind = _KINDS.get(stat.S_IFMT(found.st_mode), "other")
    return Entry(name, kind, found.st_size if kind == "file" else 0, found.st_mtime)


def _leads_to(one: Spot, other: Spot) -> bool:
    return bool(one.found and other.found and os.path.samestat(one.found, other.found))


def _check_folder_move(stack: ExitStack, old: Spot, new: Spot) -> None:
    """Before any parent is made, so that a refusal leaves nothing behind."""
    if new.depth > old.depth:
        folder, landing = enter(stack, old.parent, old.name), os.fstat(new.parent)
        for depth, found in chain([(0, os.fstat(folder))], descriptors.walk(folder)):
            check_depth(new.depth + depth)
            if os.path.samestat(found, landing):
                raise sk.InvalidInput("a folder cannot be moved into itself")
