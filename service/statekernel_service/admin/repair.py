"""Repairing a whole store: plan, ask, set the damaged data aside, rebuild, and account for it.

The plan is worked out again inside the write turn, so the result says what was really done.
"""

import os
from collections.abc import Callable, Collection, Iterable
from contextlib import closing
from itertools import chain

import msgspec

from statekernel.backends.connect import Target, open_driver
from statekernel.core.names import Address
from statekernel.drivers.base import Driver, Reader
from statekernel.drivers.sqlite import SqliteDriver
from statekernel.drivers.sqlite.recovery import backup, inspection, salvage
from statekernel.engine.engine import Engine
from statekernel.engine.maintenance import repair
from statekernel.engine.maintenance.repair import Repair
from statekernel.engine.maintenance.salvage import SalvageReader
from statekernel.paths.files import make_private_folder, open_private_file, sync, sync_folder
from statekernel.paths.locations import DATABASE
from statekernel_service.admin import damage
from statekernel_service.admin.backup.backup import set_aside
from statekernel_service.admin.file_names import aside_name, scratch_beside


class Repaired(msgspec.Struct, kw_only=True):
    faults: list[str] = []
    salvaged: bool = False
    """The rows that could be read were moved into a fresh database."""
    torn_tables: list[str] = []
    repairs: list[Repair] = []
    nameless_dropped: int = 0
    nameless_left: int = 0
    aside: str | None = None
    """Where the damaged data is kept. None if nothing was changed."""

    @property
    def changes_anything(self) -> bool:
        return self.salvaged or bool(self.repairs)


Consent = Callable[[Repaired], bool]
"""Shown a plan that changes something, and says whether to carry it out."""


def repair_sqlite(
    path: str, hints: Collection[Address], consent: Consent, *, drop_nameless: bool = False
) -> Repaired:
    if not damage.is_stored(path):
        return Repaired()
    backup.check_not_foreign(path)
    found = damage.in_sqlite(path, hints)
    if found.in_file or (drop_nameless and found.nameless):
        with scratch_beside(path) as scratch:
            plan = _rebuild(path, os.path.join(scratch, "plan"), hints, drop_nameless)
            plan.faults = found.faults()
            if not consent(plan):
                return plan
            with backup.write_turn(path):
                aside, draft = set_aside(path), os.path.join(scratch, "draft")
                done = _rebuild(path, draft, hints, drop_nameless)
                backup.install(draft, path)
        return msgspec.structs.replace(done, faults=plan.faults, aside=aside)
    with inspection.inspect(path) as reader:
        plan = _plan(reader, found)
    if not (plan.changes_anything and consent(plan)):
        return plan
    with closing(SqliteDriver(path)) as driver:
        return _carry_out(driver, plan, list(found.in_instances), lambda _: set_aside(path))


def repair_url(target: Target, root: str, hints: Collection[Address], consent: Consent) -> Repaired:
    with closing(open_driver(target)) as driver:
        return repair_driver(driver, root, hints, consent)


def repair_driver(
    driver: Driver, root: str, hints: Collection[Address], consent: Consent
) -> Repaired:
    """Any driver: the damaged instances' records are set aside in `root`, as JSON Lines."""
    with driver.reader() as reader:
        found = damage.in_reader(reader, hints)
        plan = _plan(reader, found)
    if not (plan.changes_anything and consent(plan)):
        return plan
    damaged = list(found.in_instances)
    return _carry_out(driver, plan, damaged, lambda reader: _dump(reader, damaged, root))


def _plan(reader: Reader, found: damage.Damage) -> Repaired:
    repairs = [repair.repair(reader, None, address) for address in found.in_instances]
    return Repaired(faults=found.faults(), repairs=repairs, nameless_left=len(found.nameless))


def _carry_out(
    driver: Driver, plan: Repaired, addresses: list[Address], keep: Callable[[Reader], str | None]
) -> Repaired:
    engine = Engine(driver, "repair")
    with engine.turn(addresses) as turn, driver.reader() as reader:
        aside = keep(reader)
        repairs = [repair.repair(reader, turn, address) for address in addresses]
    engine.remove_read_models(addresses)
    return msgspec.structs.replace(plan, repairs=repairs, aside=aside)


def _rebuild(path: str, draft: str, hints: Iterable[Address], drop_nameless: bool) -> Repaired:
    """Make `draft` a sound database of all that the store at `path` still proves."""
    backup.copy_as_found(path, draft + "-damaged")
    rows = salvage.salvage(draft + "-damaged", draft)
    found = damage.in_sqlite(draft, [*hints, *rows.names, *rows.guesses])
    with inspection.inspect(draft) as reader:
        vanished = rows.names - {*reader.names(), *found.in_instances}
    done = Repaired(salvaged=True, torn_tables=rows.torn, nameless_left=len(found.nameless))
    if drop_nameless:
        salvage.drop_streams(draft, found.nameless)
        done.nameless_dropped, done.nameless_left = done.nameless_left, 0
    addresses = sorted({*found.in_instances, *vanished})
    with closing(SqliteDriver(draft)) as driver:
        return _carry_out(driver, done, addresses, lambda _: None)


def _dump(reader: Reader, addresses: list[Address], root: str) -> str:
    make_private_folder(root)
    aside = aside_name(os.path.join(root, DATABASE)) + ".jsonl"
    with open(open_private_file(aside), "wb") as file:
        for address in addresses:
            salvaged = SalvageReader(reader, address)
            heads = filter(None, [salvaged.stored_head()])
            records = salvaged.snapshots(), salvaged.commits(0), salvaged.keys(), salvaged.parts()
            for record in chain(heads, *records):
                line = [str(address), type(record).__name__, record]
                file.write(msgspec.json.encode(line) + b"\n")
        file.flush()
        sync(file)
    sync_folder(root)
    return aside
