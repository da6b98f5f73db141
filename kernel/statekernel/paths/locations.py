"""Where state lives on disk. Every surface finds the state root through `find_root`."""

import os
import re
import sys
import warnings
from hashlib import sha256

import msgspec

from statekernel.core.names import check_name

DATABASE, OUTBOX, READ_MODELS = "state.db", "outbox", "read-models"

_warned: set[str] = set()


class Root(msgspec.Struct, frozen=True):
    path: str
    rule: str
    """What chose the path: a variable's name, or `app`."""

    @property
    def database(self) -> str:
        return os.path.join(self.path, DATABASE)


def setting(name: str) -> str | None:
    """An environment variable, unless it is blank or a placeholder that a host left unexpanded."""
    value = os.environ.get(name, "").strip()
    if "${" in value and "}" in value:
        if name not in _warned:
            _warned.add(name)
            warnings.warn(f"{name} holds an unexpanded ${{...}} and is ignored", stacklevel=2)
        return None
    return value or None


def ignored_settings() -> list[str]:
    """A message for each variable that `setting` has passed over."""
    names = sorted(name for name in _warned if "${" in os.environ.get(name, ""))
    return [f"{name} is ignored: it holds an unexpanded ${{...}}" for name in names]


def home() -> str:
    """The folder that holds the default state roots."""
    base = os.environ.get("XDG_STATE_HOME", "")
    if not os.path.isabs(base):
        platform = "~/Library/Application Support" if sys.platform == "darwin" else "~/.local/state"
        base = os.path.expanduser(platform)
    return os.path.join(base, "statekernel")


def find_root(state: str) -> Root:
    """The state root for a state's name. Looking creates nothing."""
    if chosen := setting("STATEKERNEL_STATE_ROOT"):
        return Root(os.path.abspath(os.path.expanduser(chosen)), "STATEKERNEL_STATE_ROOT")
    if code := setting("STATEKERNEL_CODE_ROOT"):
        real = os.path.realpath(os.path.expanduser(code))
        name = os.path.basename(real)
        name = name if re.fullmatch("[A-Za-z0-9][A-Za-z0-9._-]{0,127}", name) else "plugin"
        return Root(os.path.join(home(), f"{name}-{path_digest(real)}"), "STATEKERNEL_CODE_ROOT")
    return Root(os.path.join(home(), state.partition(".")[0]), "app")


def common_folder() -> str:
    """Where the files that serve every app are kept."""
    root = find_root("")
    return root.path if root.rule == "STATEKERNEL_STATE_ROOT" else home()


def read_model_folder(location: str, state: str) -> str:
    """Beside a SQLite store. For any other, in this machine's state root."""
    if os.path.isfile(location):
        return read_models_beside(location)
    return os.path.join(find_root(state).path, READ_MODELS, path_digest(location))


def read_models_beside(database: str) -> str:
    return f"{database}-{READ_MODELS}"


def remove_read_models_beside(database: str) -> None:
    import shutil  # No hook needs it.

    shutil.rmtree(read_models_beside(database), ignore_errors=True)


def every_root(name: str | None) -> list[Root]:
    """The root of a state or an app. With no name, the configured root or else every app's."""
    root = find_root("" if name is None else check_name(name, "state or app"))
    if name is not None or root.rule != "app":
        return [root]
    names = sorted(os.listdir(home())) if os.path.isdir(home()) else []
    paths = (os.path.join(home(), name) for name in names)
    return [Root(path, "app") for path in paths if os.path.isdir(path)]


def path_digest(path: str) -> str:
    return sha256(os.fsencode(path)).hexdigest()[:16]
