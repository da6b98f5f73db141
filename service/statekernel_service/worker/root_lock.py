"""A worker's hold on its state root: the lock, the token and `worker.json`.

The lock alone says whether a worker runs. No pid is ever trusted or signalled.
"""

import os
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from math import inf

import msgspec

from statekernel import InvalidInput, Unavailable
from statekernel.paths import discovery, files
from statekernel.paths.files import make_private_folder
from statekernel.paths.locations import setting
from statekernel_service.auth import tokens

_PROBE_SECONDS = 0.25  # Clients hold the lock for an instant, to learn whether a worker has it.


class RootTaken(Unavailable):
    """Another worker holds the root."""


@contextmanager
def claim(root: str) -> Iterator[Callable[[], list[str]]]:
    """Gives a function that says what has gone wrong with the hold since."""
    try:
        make_private_folder(root)
        lock = os.open(os.path.join(root, discovery.LOCK), os.O_CREAT | os.O_RDWR, 0o600)
    except OSError as error:
        raise _unusable(root, error) from None

    def faults() -> list[str]:
        with suppress(OSError):
            if os.path.samestat(os.fstat(lock), os.stat(os.path.join(root, discovery.LOCK))):
                return []
        return [f"{root} was deleted or replaced, so this worker no longer holds it; restart it"]

    try:
        _acquire(lock, root)
        try:
            yield faults
        finally:
            # If the root was replaced meanwhile, the announcement there is another worker's.
            if not faults():
                _withdraw(root)
    finally:
        os.close(lock)


def _acquire(lock: int, root: str) -> None:
    ends = time.monotonic() + _PROBE_SECONDS
    while time.monotonic() < ends:
        # A killed worker's announcement goes first, or our lock would vouch for it.
        if files.try_lock(lock, shared=True):
            _withdraw(root)
            files.unlock(lock)
            if files.try_lock(lock):
                return
        time.sleep(0.002)
    other = discovery.running_worker(root)
    where = f", at {other.url} (pid {other.pid})" if other else ""
    raise RootTaken(f"a worker already serves {root}{where}")


def _withdraw(root: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(os.path.join(root, discovery.ANNOUNCEMENT))


def owner_token(root: str) -> str:
    token = setting("STATEKERNEL_TOKEN") or discovery.read_token(root) or _make_token(root)
    if not discovery.is_token(token):
        raise InvalidInput("the token must be printable ASCII with no spaces")
    if token.startswith(tokens.PREFIX):
        source = "STATEKERNEL_TOKEN" if setting("STATEKERNEL_TOKEN") else "the token file"
        raise InvalidInput(
            f"{source} holds a role token, and a worker would give its holders the owner's "
            "powers; start the worker without it"
        )
    return token


def _make_token(root: str) -> str:
    """Embedded workers do not claim the root, so several may start at once."""
    try:
        make_private_folder(root)
        with files.locked_folder(root, inf, TimeoutError):
            if (token := discovery.read_token(root)) is None:
                token = secrets.token_hex(
                    32
                )  # Unlike base64, it cannot begin as a role token does.
                files.replace(os.path.join(root, discovery.TOKEN), token.encode() + b"\n")
            return token
    except OSError as error:
        raise _unusable(root, error) from None


def _unusable(root: str, error: OSError) -> Unavailable:
    return Unavailable(
        f"a worker cannot use {root}: {error.strerror}. Set STATEKERNEL_STATE_ROOT to a "
        "folder that it can write"
    )


def announce(root: str, announcement: discovery.Announcement) -> None:
    files.replace(
        os.path.join(root, discovery.ANNOUNCEMENT), msgspec.json.encode(announcement) + b"\n"
    )
