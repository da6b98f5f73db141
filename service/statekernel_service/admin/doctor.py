"""What `doctor` reports. It changes nothing, and a store that will not open is one more fault."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress

import apsw
import msgspec

from statekernel import Corrupt, CursorInvalid, RevisionPruned, StateError, Unauthorized, clock
from statekernel.backends.connect import open_driver
from statekernel.core.cursor import Position
from statekernel.core.journal import journal
from statekernel.core.journal.changes import PageQuery
from statekernel.core.journal.reports import Progress
from statekernel.core.names import Address
from statekernel.core.work.pending import stuck
from statekernel.drivers.base import Reader
from statekernel.drivers.sqlite import database, disk
from statekernel.drivers.sqlite.failures import disk_fault
from statekernel.drivers.sqlite.recovery import inspection
from statekernel.engine import history
from statekernel.paths import discovery
from statekernel_service.admin import damage
from statekernel_service.admin.file_names import files_of
from statekernel_service.admin.locations import StoreLocation, ask_worker
from statekernel_service.auth import sessions, tokens
from statekernel_service.auth.credentials.files import DOCUMENTS
from statekernel_service.auth.credentials.server import on_server


class File(msgspec.Struct):
    path: str
    bytes: int
    mode: str


class DoctorReport(msgspec.Struct, kw_only=True):
    location: str
    rule: str
    root: str | None
    file_system: str | None = None
    sqlite: str | None = None
    worker: discovery.Announcement | None = None
    files: list[File] = []
    instances: int | None = None
    """How many were verified. None if the data is out of reach."""
    faults: list[str] = []
    waiting: list[str] = []
    """Consumers that lag and work that is stuck. They are not faults."""


def examine(place: StoreLocation, progress: Progress | None = None) -> DoctorReport:
    # Only a URL's scheme is shown here, as the rest may hold a password.
    location = place.database or f"{place.target and place.target.scheme}://"
    report = DoctorReport(location=location, rule=place.rule, root=place.root)
    report.worker = discovery.running_worker(place.root) if place.root else None
    for step in (_look_at_files, _look_at_tokens, _look_at_worker, _look_at_data):
        try:
            step(place, report, progress)
        except StateError as error:
            report.faults.append(error.message)
        except OSError as error:
            report.faults.append(f"cannot read {error.filename}: {error.strerror}")
    report.faults = list(dict.fromkeys(report.faults))  # Each step meets an outage.
    return report


def _look_at_files(place: StoreLocation, report: DoctorReport, _: Progress | None) -> None:
    if place.database is None:
        return
    path = place.sqlite()
    report.sqlite, report.file_system = apsw.sqlite_lib_version(), disk.file_system(path).kind
    if unwritable := disk_fault(path):
        report.faults.append(unwritable)
    root, secrets = place.root, (discovery.TOKEN, *DOCUMENTS)
    own = [root, *(os.path.join(root, name) for name in secrets)] if root else []
    for name in [*own, *files_of(path)]:
        with suppress(FileNotFoundError):
            status = os.stat(name)
            mode, size = stat.S_IMODE(status.st_mode), status.st_size
            is_folder = stat.S_ISDIR(status.st_mode)
            size = _size_within(name) if is_folder and name != root else size * (not is_folder)
            report.files.append(File(name, size, f"{mode:04o}"))
            # A folder that the user chose may be shared, since the files in it are private.
            if mode & 0o077 and (not is_folder or place.rule == "app"):
                report.faults.append(f"{name} is open to other users (mode {mode:04o})")
            if not os.access(name, os.R_OK if unwritable else os.R_OK | os.W_OK):
                report.faults.append(f"{name} cannot be both read and written by this user")
    database.check_platform(path)


def _look_at_tokens(place: StoreLocation, report: DoctorReport, _: Progress | None) -> None:
    with on_server(place.target) as stored:
        if (where := stored or place.root) is not None:
            tokens.listed(where)
            sessions.book_in(tokens.credentials_at(where)).read()


def _look_at_worker(place: StoreLocation, report: DoctorReport, _: Progress | None) -> None:
    degraded = []
    if place.target is not None and place.target.is_worker:
        degraded = ask_worker(place.target.url, place.root).degraded
    elif report.worker is not None:
        with suppress(Unauthorized):  # It answers, and was given a token that is not in the root.
            degraded = ask_worker(report.worker.url, place.root).degraded
    report.faults += [f"the worker says: {fault}" for fault in degraded]


def _look_at_data(place: StoreLocation, report: DoctorReport, progress: Progress | None) -> None:
    if place.database is not None:
        path = place.sqlite()
        found = damage.in_sqlite(path, (), progress) if damage.is_stored(path) else damage.Damage()
        if found.instances:
            with suppress(Corrupt), inspection.inspect(path) as inspector:
                report.waiting = in_reader(inspector, inspector.names())
    elif place.target is not None and not place.target.is_worker:
        with closing(open_driver(place.target)) as driver, driver.reader() as reader:
            report.location, found = driver.location, damage.in_reader(reader)
            report.waiting = in_reader(reader, damage.names_in(reader))
    else:
        return
    report.instances = found.instances
    report.faults += found.faults()


def in_reader(reader: Reader, names: Iterable[Address]) -> list[str]:
    found: list[str] = []
    for address in names:
        with suppress(Corrupt):  # Damage has a report of its own.
            found += [f"{address}: {each}" for each in _of_instance(reader, address)]
    return found


def _of_instance(reader: Reader, address: Address) -> Iterator[str]:
    if (head := history.read_head(reader, address)) is None:
        return
    for name, acked in journal.read_head(address, head).consumers.items():
        at = Position(acked.revision, bytes.fromhex(acked.mark))
        try:
            history.page(reader, address, head, PageQuery(at, before=Position(at.revision)))
        except (CursorInvalid, RevisionPruned):
            yield (
                f"the consumer {name} is at {at}, which is no longer in the history; "
                "`statekernel consumer rm` lets it start again"
            )
        else:
            if lag := head.revision - acked.revision:
                since = f"{journal.to_datetime(acked.at):%Y-%m-%dT%H:%M:%SZ}"
                yield f"the consumer {name} lags by {lag} commit(s), and last moved at {since}"
    yield from stuck(None, history.load(reader, address, head.revision).work_queue, clock.now())


def _size_within(folder: str) -> int:
    with os.scandir(folder) as entries:
        return sum(entry.stat(follow_symlinks=False).st_size for entry in entries)
