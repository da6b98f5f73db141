"""Finding all the damage in a store, by verifying every instance. Nothing is written."""

from collections.abc import Iterable, Iterator

import msgspec

from statekernel import Corrupt
from statekernel.core.cursor import MAX_REVISION
from statekernel.core.journal.journal import Reserved, damaged
from statekernel.core.journal.reports import Progress
from statekernel.core.names import Address
from statekernel.drivers.base import Reader
from statekernel.drivers.sql import stream_of
from statekernel.drivers.sqlite import database, moved
from statekernel.drivers.sqlite.recovery import inspection
from statekernel.engine import history
from statekernel.engine.maintenance import verify
from statekernel.paths.workspace import peek_workspace_id


class Damage(msgspec.Struct):
    instances: int = 0
    """How many were looked at."""
    in_file: list[str] = []
    in_instances: dict[Address, str] = {}
    nameless: set[object] = set()
    """Streams of rows whose head is gone. Only the head holds an instance's name."""

    def faults(self) -> list[str]:
        faults = [f"the database file is damaged: {fault}" for fault in self.in_file]
        faults += [f"{at} is damaged: {fault}" for at, fault in self.in_instances.items()]
        if self.nameless:
            faults.append(
                f"{len(self.nameless)} instance(s) have rows but no head, and so no name; "
                "`statekernel repair STATE --instance NAME` rebuilds one"
            )
        return faults


def in_sqlite(path: str, hints: Iterable[Address] = (), progress: Progress | None = None) -> Damage:
    """`hints` are names that rows without a head may have."""
    if database.identity(path) is None:
        return Damage(in_file=["it is missing, but its log is there"])
    damage = Damage()
    try:
        with inspection.inspect(path) as inspector:
            try:
                damage.in_file += inspector.structural_faults()
            except Corrupt as error:
                damage.in_file.append(_fault(error))
            names = inspector.names()
            _verify_all(inspector, names, damage, progress)
            damage.nameless = inspector.streams() - set(map(stream_of, names))
            for address in _likely([*names, *hints]) if damage.nameless else ():
                if stream_of(address) in damage.nameless:
                    damage.nameless.remove(stream_of(address))
                    _verify_all(inspector, [address], damage, None)
    except Corrupt as error:
        damage.in_file = list(dict.fromkeys([*damage.in_file, _fault(error)]))
    return damage


def in_reader(reader: Reader, hints: Iterable[Address] = ()) -> Damage:
    damage = Damage()
    stored = {address for address in hints if reader.snapshot(address, MAX_REVISION) is not None}
    _verify_all(reader, sorted({*names_in(reader), *stored}), damage, None)
    return damage


def names_in(reader: Reader) -> list[Address]:
    return [address for address, _ in history.heads(reader, None)]


def is_stored(path: str) -> bool:
    """A log without its database is a damaged store, not the lack of one. A moved one raises."""
    moved.check_not_moved(path)
    return any(database.identity(path + suffix) is not None for suffix in ("", "-wal"))


def _verify_all(
    reader: Reader, names: list[Address], damage: Damage, progress: Progress | None
) -> None:
    for done, address in enumerate(names, 1):
        damage.instances += 1
        try:
            if (head := history.read_head(reader, address)) is None:
                raise damaged(address, "its head is missing")
            verify.verify(reader, address, head)
        except Reserved:
            raise  # Repairing it would start a second history.
        except Corrupt as error:
            damage.in_instances[address] = _fault(error)
        if progress is not None:
            progress(done, len(names))


def _likely(known: list[Address]) -> Iterator[Address]:
    """A stream is a hash of the name, so a guess that matches one is right."""
    instances = {"default", peek_workspace_id(), *(address.instance for address in known)}
    for state in sorted({address.state for address in known}):
        yield from (Address(state, instance) for instance in sorted(instances))


def _fault(error: Corrupt) -> str:
    return str(vars(error).get("fault") or vars(error).get("file_fault") or error.message)
