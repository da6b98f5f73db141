"""The name of the repository or folder that a process works in. No `git` process is started.

A name is made from a path. A repository keeps its name when it moves, and leaves it to whatever
repository is seen at its path before it is itself seen elsewhere, as a fresh clone would be,
unless their remotes named `origin` tell the two apart. A plain folder leaves its name to the
repository that is made in it.
"""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import count

from statekernel.errors import InvalidInput, Unavailable
from statekernel.paths.locations import path_digest
from statekernel.paths.workspace_register import Entry, Register

# Git writes the first two only once. It replaces the last, but that alone needs no template.
_BIRTHMARKS = ("commondir", "description", "config")


def workspace_id(path: str | os.PathLike[str] | None = None, *, per_worktree: bool = False) -> str:
    """Return the instance name for the git repository around `path`, or the current folder.

    All of a repository's worktrees and subfolders share the name, unless `per_worktree` is set. The
    name stays when the repository is moved or renamed. Outside a repository, it names the folder
    itself.
    """
    folder, identity, origin = _locate(path, per_worktree)
    name = _name(folder, identity, origin, may_create=True)
    if identity is None and not per_worktree:  # A worktree is named by the same path anyway.
        Register().note_folder(name, folder)
    return name


def continue_workspace_id(path: str, name: str, named: str) -> str:
    """For a real path that once had this `name`, and `named` as its `workspace_folder`.

    The name holds if a repository has come or gone since. One made at the path itself takes it on.
    """
    folder, identity, origin = _locate(path, per_worktree=False)
    is_new = named == path and folder == os.path.join(path, ".git")
    if identity is None and folder == named:
        Register().note_folder(name, folder)
    if identity is None or not (folder == named or is_new):
        return name
    return _name(folder, identity, origin, may_create=True)


def peek_workspace_id() -> str:
    """`workspace_id()` for a command that only looks: it starts no register."""
    return _name(*_locate(None, per_worktree=False), may_create=False)


def predict_workspace_id(path: str) -> str:
    """What `workspace_id(path)` would give now. It writes nothing and waits for nobody."""
    return _name(*_locate(path, per_worktree=False), may_create=False, may_update=False)


def workspace_folder(path: str | None = None) -> str:
    """The same for all paths in one workspace, whichever register a process uses."""
    return _locate(path, per_worktree=False)[0]


def default_instance(lifetime: str, workspace: Callable[[], str] = workspace_id) -> str:
    """The instance of a caller that names none. `workspace` is called only if it decides."""
    return workspace() if lifetime == "workspace-durable" else "default"


def find_worktree(folder: str) -> str | None:
    """The top of the git checkout that holds a real path."""
    while True:
        marker = os.path.join(folder, ".git")
        if os.path.isfile(os.path.join(marker, "HEAD")) or os.path.isfile(marker):
            return folder
        if folder == (folder := os.path.dirname(folder)):
            return None


def _locate(path: str | os.PathLike[str] | None, per_worktree: bool) -> tuple[str, str | None, str]:
    """The folder to be named, and its identity and origin if it is git's."""
    try:
        folder = os.path.realpath(os.getcwd() if path is None else path)
    except (FileNotFoundError, ValueError):
        raise InvalidInput("the working folder does not exist; pass instance=") from None
    if (worktree := find_worktree(folder)) is None:
        return folder, None, ""
    directory = os.path.join(worktree, ".git")
    if linked := _read_link(directory).removeprefix("gitdir: "):
        directory = os.path.join(worktree, linked)
        _check_link(worktree, directory)
    common = _read_link(os.path.join(directory, "commondir"))
    folder = os.path.realpath(os.path.join(directory, common))
    if per_worktree:
        return worktree, _identity(worktree, directory), _origin(folder)
    return folder, _identity(folder, folder), _origin(folder)


def _origin(git_directory: str) -> str:
    """A digest of the remote's host and path, which are the same over HTTPS and SSH."""
    section = ""
    with suppress(OSError), open(os.path.join(git_directory, "config"), "rb") as config:
        for line in os.fsdecode(config.read()).lower().splitlines():
            key, _, value = (part.strip() for part in line.partition("="))
            if key.startswith("["):
                section = key
            elif key == "url" and section.startswith('[remote "origin"]'):
                scheme, _, address = value.strip('"').rpartition("://")
                host, _, path = address.partition("/" if scheme or address[:1] == "/" else ":")
                host = host.rpartition("@")[2].partition(":")[0]
                return path_digest(f"{host}/{path.strip('/')}".rstrip("/").removesuffix(".git"))
    return ""


def _check_link(worktree: str, directory: str) -> None:
    """A link may lead nowhere in a container too, so it is refused only for a known repository."""
    if not os.path.isdir(directory):
        common, _, _ = os.path.realpath(directory).rpartition("/worktrees/")
        if common and Register().knows(next(_names(common)), common):
            raise InvalidInput(
                f"the worktree {worktree} has lost its repository; where that now is, run "
                "`git worktree repair` with the worktree's path"
            )


def _identity(folder: str, git_directory: str) -> str | None:
    """What a rename keeps. A copy has other inodes, and a reused inode has another ctime."""
    for name in _BIRTHMARKS:
        with suppress(OSError):
            mark, top = os.stat(os.path.join(git_directory, name)), os.stat(folder)
            return f"{top.st_dev}:{top.st_ino}:{mark.st_ino}:{mark.st_ctime_ns}"
    return None


def _name(
    folder: str, identity: str | None, origin: str, may_create: bool, may_update: bool = True
) -> str:
    register = Register()
    if identity is None:
        return next(name for name in _names(folder) if not register.has_left(name, folder))
    if name := register.settled(identity, origin, folder):
        return name
    choose = partial(_choose, folder, identity, origin)
    if not may_update:
        return choose(register.entries()).name
    cause = None
    if may_create or register.exists():
        try:
            return register.enter(choose).name
        except OSError as error:  # State that a server holds needs no disk that can be written.
            cause = error.strerror
    entries = register.entries()
    # Unless a move is recorded, what now stands at the old path is given the same name.
    if any(e.identity == identity and e.path != folder and os.path.exists(e.path) for e in entries):
        raise Unavailable(
            f"{folder} has moved, and {register.path} cannot be written to say so: {cause}"
        )
    return choose(entries).name


def _choose(folder: str, identity: str, origin: str, entries: list[Entry]) -> Entry:
    names = [entry.name for entry in entries if entry.identity == identity]
    earlier = [entry for entry in reversed(entries) if entry.path == folder]
    names += [entry.name for entry in earlier if entry.origin == origin]
    names += [entry.name for entry in earlier if not (entry.origin and origin)]
    names += [e.name for e in entries if e.is_folder() and os.path.join(e.path, ".git") == folder]
    taken = {entry.name for entry in entries}
    unused = next(name for name in _names(folder) if name not in taken)
    return Entry(names[0] if names else unused, identity, folder, origin)


def _names(folder: str) -> Iterator[str]:
    """The path's own name, then others for when a repository took that away with it."""
    parent, stem = os.path.split(folder)
    stem = os.path.basename(parent) if stem == ".git" else stem.removesuffix(".git")
    stem = re.sub("[^A-Za-z0-9._-]+", "-", stem).strip("._-")[:64] or "workspace"
    return (f"{stem}-{path_digest(folder + '/' * tries)}" for tries in count())


def _read_link(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.readline(8192).rstrip(b"\r\n"))
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        return ""
