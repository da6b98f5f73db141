"""The steps of a redaction: the history, the staged writes, and then what the storage has kept."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from statekernel.backends.base import Backend
from statekernel.clock import Deadline
from statekernel.core import keys
from statekernel.core.journal.reports import Progress, Redacted
from statekernel.core.names import Address
from statekernel.core.redaction.secret import Secret, refusal
from statekernel.core.redaction.values import MOST_PATHS, Redactor
from statekernel.engine.derived_files import stem_of
from statekernel.engine.instance import Instance
from statekernel.engine.maintenance.redaction import HistoryRedaction
from statekernel.errors import OutcomeUnknown, StateError, Unavailable
from statekernel.outbox.entry import Entry
from statekernel.outbox.folder import Folder
from statekernel.outbox.redaction import StagedRedaction
from statekernel.paths.locations import READ_MODELS, find_root, read_model_folder

IN_BASE64 = "which has it in base64, in a `bytes` field that redact cannot change"
_ERASE_SECONDS = 10
_COUNTS = "occurrences", "commits", "replies", "payloads", "staged"
_SET_ASIDE = "-aside-*", "-scratch-*", "-moved", "-moving"
_ELSEWHERE = (
    "earlier backups and exports, other instances, logs, and what other programs have read or kept"
)


def check_name(address: Address, secret: Secret) -> None:
    """First, as errors name the instance."""
    if secret.is_in(str(address).encode()):
        raise refusal("the text is in the name of the instance, so fork it and delete this one")


def redact(
    instance: Instance,
    backend: Backend,
    secret: Secret,
    *,
    dry_run: bool,
    more: bool,
    progress: Progress | None,
) -> Redacted:
    engine, address, values = instance.engine, instance.address, Redactor(secret)
    check_name(address, secret)
    root = find_root(address.state)

    def is_committed(entry: Entry) -> bool:
        with engine.driver.reader() as reader:
            found = reader.keys(address, [entry.key.encode()])
        sent = keys.literal_fingerprint(entry.write(Deadline(0)))
        return any(keys.read_key(address, each).literal == sent for each in found)

    stored = HistoryRedaction(instance, values, progress)
    staged = StagedRedaction(Folder(root.path), backend, address, instance.definition, is_committed)
    with before_any_change():
        forks, in_base64 = [] if more else stored.forks(), stored.holds_base64()
        if not dry_run:
            staged.run(Redactor(secret), dry_run=True)
        stored.run(dry_run=dry_run)
        unreached = staged.run(values, dry_run=True) if dry_run else []
    if not dry_run:
        try:
            with after_the_history():
                unreached = staged.run(values, dry_run=False)
                stored.run(dry_run=False)  # A staged write may have been sent in between.
        finally:
            engine.remove_read_models([address])
        with after_the_history():
            _remove_derived_files(address, engine.driver.location, root.path)
            if not more and not engine.driver.erase(_ERASE_SECONDS):
                unreached.append(f"what {engine.driver.location} keeps of removed data")
    if in_base64:
        unreached.append(f"the history of {address}, {IN_BASE64}")
    unreached += _set_aside(engine.driver.location, root.database)
    if engine.driver.durable and not os.path.isabs(engine.driver.location):
        unreached.append("the read models and outboxes of other machines")
    unreached += filter(os.path.isdir, (os.path.join(root.path, n) for n in ("data", "scratch")))
    report = Redacted(
        state=address.state,
        instance=address.instance,
        first_changed=stored.first_changed,
        cursor=stored.cursor,
        forks=forks,
        dry_run=dry_run,
    )
    return added(report, values, [*unreached, _ELSEWHERE])


def added(report: Redacted, values: Redactor, unreached: list[str]) -> Redacted:
    """The report, with what else was found."""
    counts = {name: getattr(report, name) + values.counts[name] for name in _COUNTS}
    paths = [*dict.fromkeys([*report.paths, *values.paths])][:MOST_PATHS]
    unreached = [*dict.fromkeys([*map(values.masked, unreached), *report.unreached])]
    return replace(report, paths=paths, unreached=unreached, **counts)


@contextmanager
def before_any_change() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unavailable(f"a file cannot be used ({error}); nothing was changed") from None


@contextmanager
def after_the_history() -> Iterator[None]:
    try:
        yield
    except (OSError, StateError) as error:
        reason = str(error).removesuffix("; nothing was changed")
        raise OutcomeUnknown(
            f"the history was redacted, but other files or later writes may still hold the text, "
            f"so run it again. It stopped because {reason}"
        ) from None


def _remove_derived_files(address: Address, location: str, root: str) -> None:
    """Each spelling of a server's URL has its own folder. Unlike the engine, this fails aloud."""
    own, servers = read_model_folder(location, address.state), os.path.join(root, READ_MODELS)
    for folder in glob.escape(own), os.path.join(glob.escape(servers), "*"):
        for path in sorted(glob.glob(os.path.join(folder, f"{stem_of(address)}*"))):
            with suppress(FileNotFoundError):
                os.unlink(path)


def _set_aside(*databases: str) -> list[str]:
    """They are compressed or damaged, so a search of them would prove nothing."""
    patterns = {glob.escape(os.path.realpath(db)) + end for db in databases for end in _SET_ASIDE}
    return sorted(path for pattern in patterns for path in glob.glob(pattern))
