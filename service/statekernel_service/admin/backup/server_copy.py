"""A store on a server, to and from a SQLite file. Cursors, keys and work stay the same."""

from collections.abc import Callable
from contextlib import closing

from statekernel import Corrupt
from statekernel.core.journal.records import HeadRecord
from statekernel.core.names import Address
from statekernel.drivers.base import Driver
from statekernel.drivers.sqlite import SqliteDriver
from statekernel.drivers.sqlite.recovery import backup, inspection
from statekernel.engine import history
from statekernel.engine.engine import Engine
from statekernel.engine.maintenance import verify
from statekernel.engine.maintenance.transfer import copy_instance
from statekernel_service.admin.damage import names_in

HeadCache = dict[Address, HeadRecord]


def save(server: Driver, file: str, saved: HeadCache | None = None) -> HeadCache:
    """Copy each instance, unless the file has it as of the head in `saved`. Gives the heads."""
    heads, saved = {}, saved or {}
    with (
        closing(Engine(SqliteDriver(file), "backup")) as engine,
        engine.turn(()) as turn,
        server.reader() as reader,
    ):
        for address in names_in(reader):
            if head := history.read_head(reader, address):
                heads[address] = head
                if head != saved.get(address):
                    verify.verify(reader, address, head)
                    copy_instance(reader, address, head, turn)
    return heads


def install(draft: str, server: Driver, aside: str, in_turn: Callable[[], None]) -> None:
    """Make the server hold what `draft` does, in one commit. What it held goes to `aside`."""
    try:
        saved = save(server, aside)  # The long part, for which no writer need wait.
    except Corrupt as error:
        advice = "Run `statekernel repair`, which sets the damaged records aside, then restore"
        raise Corrupt(f"{error.message}. {advice}") from None
    engine = Engine(server, "restore")
    with engine.turn(()) as turn, inspection.inspect(draft) as source:
        replaced, names = save(server, aside, saved), source.names()
        backup.seal(aside)
        for address in replaced.keys() - names:
            turn.drop(address)
        for address in names:
            if head := source.head(address):
                copy_instance(source, address, head, turn)
        in_turn()
    engine.remove_read_models(replaced)
