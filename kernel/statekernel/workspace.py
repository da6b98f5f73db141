"""The name of the repository or folder that a process works in. No `git` process is started."""

import os
import re
from collections.abc import Callable

from statekernel.errors import InvalidInput
from statekernel.locations import path_digest


def workspace_id(path: str | os.PathLike[str] | None = None, *, per_worktree: bool = False) -> str:
    """An instance name for the git repository around `path` (by default, the current folder).

    All of a repository's worktrees and subfolders share it, unless `per_worktree` is set. Outside
    a repository it names the folder itself.
    """
    try:
        folder = os.path.realpath(os.getcwd() if path is None else path)
    except (FileNotFoundError, ValueError):
        raise InvalidInput("the working folder does not exist; pass instance=") from None
    worktree = find_worktree(folder)
    if worktree is not None:
        folder = worktree if per_worktree else _common_directory(worktree)
    parent, name = os.path.split(folder)
    name = os.path.basename(parent) if name == ".git" else name.removesuffix(".git")
    name = re.sub("[^A-Za-z0-9._-]+", "-", name).strip("._-")[:64] or "workspace"
    return f"{name}-{path_digest(folder)}"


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


def _common_directory(worktree: str) -> str:
    directory = os.path.join(worktree, ".git")
    if linked := _read_link(directory).removeprefix("gitdir: "):
        directory = os.path.join(worktree, linked)
    common = _read_link(os.path.join(directory, "commondir"))
    return os.path.realpath(os.path.join(directory, common))


def _read_link(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.readline(8192).rstrip(b"\r\n"))
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        return ""
