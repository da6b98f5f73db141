"""The files that a tool call names, spelled the same way for every host and locale."""

import os
import re
from collections.abc import Iterator
from typing import Any

_MEMBERS = ("file_path", "notebook_path", "absolute_path", "dir_path", "path", "paths")
_PATCH_HEADER = r"(?m)^[ \t]*\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)"


def on_disk(text: str) -> str:
    """Hosts speak UTF-8, whatever encoding this process's locale gives to file names."""
    return os.fsdecode(text.encode())


def named_paths(tool_input: dict[str, Any], cwd: str, worktree: str) -> tuple[str, ...]:
    real = (os.path.realpath(os.path.join(cwd, on_disk(name))) for name in _names(tool_input))
    relative = (os.fsencode(os.path.relpath(path, worktree)) for path in real)
    return tuple(dict.fromkeys(path.decode(errors="replace") for path in relative))


def _names(tool_input: dict[str, Any]) -> Iterator[str]:
    for member in _MEMBERS:
        value = tool_input.get(member)
        for name in value if isinstance(value, list) else [value]:
            if isinstance(name, str) and name and "\0" not in name:
                yield name
    for member in ("command", "input", "patch"):
        patch = tool_input.get(member)
        if isinstance(patch, str) and "*** Begin Patch" in patch:
            yield from (name.strip() for name in re.findall(_PATCH_HEADER, patch.replace("\0", "")))
