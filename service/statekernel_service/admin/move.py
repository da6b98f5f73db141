"""Moving a SQLite store to a server. At no moment can both be written, and a rerun finishes.

First the instances' names are reserved on the server, so that no program on any machine takes them
for new. One rename then closes the old store before the copy, whose work is live at once.
"""

import os
from collections.abc import Callable
from contextlib import closing, suppress

import msgspec

from statekernel import (
    Corrupt,
    InvalidInput,
    LifetimeMismatch,
    StateError,
    Unavailable,
    UnknownState,
)
from statekernel.backends.connect import Target, open_driver
from statekernel.core.journal import journal
from statekernel.core.journal.records import Append, HeadRecord
from statekernel.core.names import Address
from statekernel.drivers.base import Reader
from statekernel.drivers.sqlite import moved
from statekernel.drivers.sqlite.recovery import backup, inspection
from statekernel.engine import history
from statekernel.engine.engine import Engine
from statekernel.engine.maintenance import transfer
from statekernel.paths.files import rename
from statekernel.paths.locations import remove_read_models_beside
from statekernel_service.admin import damage


class Moved(msgspec.Struct):
    database: str
    location: str
    instances: int | None
    """None if an earlier run had finished the move."""
    aside: str | None
    """The old database, unless it has been removed since."""


def move_store(path: str, target: Target, confirm: Callable[[list[str]], None]) -> Moved:
    if target.is_worker or target.scheme == "sqlite":
        raise InvalidInput(
            "move needs the URL of a server such as Postgres or Redis; for a worker or another "
            "SQLite file, use `statekernel export` and `import`"
        )
    if moved.destination(path) is None and not damage.is_stored(path):
        raise UnknownState(f"there is no store at {path} to move")
    with closing(Engine(open_driver(target), target.rule)) as server:
        location, aside = server.driver.location, path + moved.FINISHED
        if not server.driver.durable:
            reason = server.driver.why_not_durable or "use other storage"
            raise LifetimeMismatch(f"{location} is not durable; {reason}")
        if moved.destination(path) != location:
            confirm(_plan(path, server))
            _begin(path, server)
        with backup.write_turn(path):
            instances = _finish(path, server) if moved.is_unfinished(path) else None
    return Moved(path, location, instances, aside if os.path.exists(aside) else None)


def _plan(path: str, server: Engine) -> list[str]:
    """Refuses whatever can be foreseen, while the old store still works."""
    moved.check_not_moved(path)
    for name in (path + moved.UNFINISHED, path + moved.FINISHED):
        if os.path.lexists(name):
            raise InvalidInput(f"{name} is left from an earlier move; put it elsewhere first")
    location, names = server.driver.location, _names(path)
    with server.driver.reader() as reader:
        _unreserved(reader, names, location)
    return [
        f"Move the {len(names)} instance(s) in {path} to {location}.",
        f"The file will be kept as {path}{moved.FINISHED}, and programs will need STATEKERNEL_URL.",
    ]


def _names(path: str) -> list[Address]:
    with inspection.inspect(path) as source:
        return source.names()


def _unreserved(server: Reader, names: list[Address], location: str) -> list[Address]:
    others = [address for address in names if server.head(address) != journal.RESERVED]
    if taken := [address for address in others if history.read_head(server, address)]:
        raise InvalidInput(
            f"{location} already has {len(taken)} of these instances, such as {taken[0]}; "
            "nothing was changed. Remove them there with `statekernel rm`, or use another URL"
        )
    return others


def _begin(path: str, server: Engine) -> None:
    """Close the old store. If that is refused, the server is left as it was."""
    location, reserved = server.driver.location, list[Address]()

    def reserve() -> None:
        names = _names(path)
        with server.turn(()) as turn:
            reserved.extend(new := _unreserved(turn, names, location))
            turn.append([Append(address, None, journal.RESERVED) for address in new])

    try:
        reserve()
        if faults := damage.in_sqlite(path).faults():
            raise Corrupt(f"{path} was not moved, and nothing was changed: {faults[0]}")
        with backup.write_turn(path):
            if moved.destination(path) != location:
                reserve()  # Those that were made while the store was being verified.
                _close(path, location)
    except (StateError, OSError):
        if moved.destination(path) != location:
            with suppress(StateError), server.turn(()) as turn:
                for address in reserved:
                    if turn.head(address) == journal.RESERVED:
                        turn.drop(address)
        raise


def _close(path: str, location: str) -> None:
    backup.fold_log(path)
    with backup.sole_use(path):
        if os.path.exists(path + "-wal"):  # Its commits would be left behind.
            raise Unavailable(f"a program was using {path} just now; stop it first")
        moved.mark(path, location)
        rename(path, path + moved.UNFINISHED)


def _finish(path: str, server: Engine) -> int:
    closed = path + moved.UNFINISHED
    try:
        with inspection.inspect(closed) as source, server.turn(()) as turn:
            names = source.names()
            for address in names:
                if (head := source.head(address)) and not _has_arrived(turn, address, head):
                    transfer.copy_instance(source, address, head, turn)
        backup.fold_log(closed)
    except StateError as error:
        raise type(error)(f"{error.message}. So {moved.advice(path)}", **error.details) from None
    remove_read_models_beside(path)
    rename(closed, path + moved.FINISHED)
    return len(names)


def _has_arrived(server: Reader, address: Address, head: HeadRecord) -> bool:
    """The server may have gone on from an earlier run's copy, and even have pruned past it."""
    if (there := server.head(address)) is None or there == journal.RESERVED:
        return False
    digests = [commit.digest for commit in server.commits(address, head.revision, head.revision)]
    if there.oldest <= head.revision and digests != [head.digest]:
        raise InvalidInput(
            f"the server has another history of {address}; export it if it matters, and remove it "
            "there with `statekernel rm`"
        )
    return True
