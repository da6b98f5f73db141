"""An agent session's folder. A shared root that fails the check is neither changed nor followed."""

import os
import warnings
from contextlib import ExitStack, suppress
from hashlib import sha256
from typing import Self

import statekernel as sk
from statekernel.kits.folders import sweeping
from statekernel.kits.folders.confinement import BOOKS, text_bytes
from statekernel.kits.folders.descriptors import (
    enter,
    enter_private,
    locked,
    look,
    open_anchor,
    typed_errors,
)
from statekernel.kits.folders.folder import QUOTA, Folder, root_of
from statekernel.kits.folders.sweeping import FALLBACK, MARKER

_PARTS = ("scratchpad", "tasks")
_SESSION_BYTES = 1024


class Scratch(Folder):
    """One session's temporary folder, made by `scratch`.

    It is in `statekernel-UID` under `STATEKERNEL_SCRATCH_ROOT`, or else under `/tmp` (on macOS,
    your own temporary folder). If that is not private, it is in the state root, and `notice` says
    why.
    """

    def __init__(self, app: str, root: str, name: str, limit: int) -> None:
        temporary, shared = sweeping.shared_place()
        super().__init__(app, "scratch", temporary, (shared, name), limit)
        self._root, self._shared = root, os.path.join(temporary, shared)
        with ExitStack() as stack:
            self._check_shared_root(stack, create=False)
        if self.notice is None and os.path.isdir(os.path.join(root, FALLBACK, name)):
            self._fall_back("it could not be used when the session began")

    @property
    def scratchpad(self) -> str:
        """The path of a subfolder for the agent's working files."""
        return os.path.join(self.path, "scratchpad")

    @property
    def tasks(self) -> str:
        """The path of a subfolder for the agent's task files."""
        return os.path.join(self.path, "tasks")

    def create(self) -> Self:
        """Make the folder, with `scratchpad` and `tasks` in it."""
        with typed_errors(self.path) as stack:
            top = self._open(stack, create=True)
            for part in _PARTS:
                enter(stack, top, part, create=True)
        return self

    def _open(self, stack: ExitStack, *, create: bool) -> int:
        if self.notice is None:
            self._check_shared_root(stack, create=create)
        top = super()._open(stack, create=create)
        if not create:
            with suppress(OSError):  # A folder that is only read is not idle.
                os.utime(MARKER, dir_fd=enter(stack, top, BOOKS), follow_symlinks=False)
            return top
        try:
            with locked(top):
                made = _mark(stack, top)
        except FileNotFoundError:  # A sweep took the folder while we waited for its lock.
            top = super()._open(stack, create=True)
            made = _mark(stack, top)
        if made:
            sweeping.sweep_if_due(enter(stack, top, ".."), self._root)
            if self.notice:
                warnings.warn(self.notice, stacklevel=2)
        return top

    def _check_shared_root(self, stack: ExitStack, *, create: bool) -> None:
        temporary, shared = os.path.split(self._shared)
        try:
            anchor = open_anchor(stack, temporary)
            if create or look(anchor, shared):
                enter_private(stack, anchor, shared, create=create)
        except sk.Forbidden as refusal:
            self._fall_back(refusal.message)
        except OSError as error:
            self._fall_back(str(error.strerror))

    def _fall_back(self, reason: str) -> None:
        self._anchor, self._levels = self._root, (FALLBACK, self._levels[1])
        self.notice = f"{self._shared} is not used: {reason}. The scratch folder is {self.path}"


def scratch(app: str, session: str, *, quota: int = QUOTA) -> Scratch:
    """A session's temporary folder. `session` is any text. Nothing is created yet."""
    root, name = root_of(app), text_bytes(session, "a session's name")
    if not 1 <= len(name) <= _SESSION_BYTES:
        raise sk.InvalidInput(f"a session's name has 1 to {_SESSION_BYTES} bytes")
    digest = sha256(app.encode() + b"/" + name).hexdigest()[:32]
    return Scratch(app, root, sweeping.prefix_of(root) + digest, quota)


def _mark(stack: ExitStack, top: int) -> bool:
    """Renew the marker, and tell whether the folder is new."""
    books = enter_private(stack, top, BOOKS, create=True)
    if made := look(books, MARKER) is None:
        for part in _PARTS:
            enter(stack, top, part, create=True)
    sweeping.touch(books, MARKER)
    return made
