"""Calls on a state with a Table or a Log, which load only the entries that they touch.

What makes that possible is done after a call and outside any turn: building the read model, and
taking the snapshot that a write from a read model has left. A hook leaves both to another process.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from statekernel.core.cursor import Position
from statekernel.core.document.entries import Stored
from statekernel.core.journal import journal
from statekernel.core.journal.journal import Revision
from statekernel.core.journal.records import Append, HeadRecord
from statekernel.drivers.base import Reader
from statekernel.engine import history, loop_guard
from statekernel.engine.commit import may_have_read_model
from statekernel.engine.head_cache import Head, head_of
from statekernel.engine.instance import Instance
from statekernel.errors import StateError

R = TypeVar("R")

_BUILT_PER_SECOND = 2 << 20  # bytes of state, on a slow machine


def use_revision(
    instance: Instance, at: Position | None, use: Callable[[Revision], R], *, finds: bool = False
) -> R:
    """`use` must be done with the revision when it returns, and may be called again.

    If it `finds` entries, it gets the read model's indexes even where the state is in memory.
    """
    finds = finds and instance.defined().state_codec.has_indexes
    # Building the indexes costs little more than one search without them. A hook has no time.
    builds_first = finds and instance.engine.deferred is None
    answer = _from_model(instance, at, use, finds, needs_indexes=builds_first)
    if answer == [] and builds_first:
        refresh(instance, waits=True)
        answer = _from_model(instance, at, use, finds, needs_indexes=False)
    if answer:
        return answer[0]
    try:
        return use(instance.read(at))
    finally:
        if answer is not None and not builds_first:
            refresh(instance)


def _from_model(
    instance: Instance,
    at: Position | None,
    use: Callable[[Revision], R],
    finds: bool,
    *,
    needs_indexes: bool,
) -> list[R] | None:
    """What `use` gave. Empty if the read model could not serve, and None if it is not wanted."""
    engine, address, definition = instance.engine, instance.address, instance.defined()
    with engine.driver.reader() as reader:
        record = reader.head(address)
        if record is None:
            engine.remove_read_models([address])  # Another machine may have deleted the instance.
            return None
        if (summary := _on_disk(instance, record, finds=finds)) is None:
            return None
        if at and not (at.revision == record.revision and record.digest.startswith(at.mark)):
            return None
        models = engine.read_models
        if (found := models.open(reader, address, definition, record)) is None:
            return []
    model, revision = found

    def serve() -> tuple[list[R], bool]:
        is_built = not (needs_indexes and model.lacks_index(definition.state_codec.large))
        is_head = revision.digest == record.digest
        if not (is_built and (is_head or (at is None and models.confirm(address, revision)))):
            return [], False
        return [use(head_of(record, summary, revision).revision)], model.index_use()[1]

    [(answer, lacked_index)] = models.use(address, model, serve) or [([], False)]
    if lacked_index:
        refresh(instance)
    return answer


def outline(instance: Instance, reader: Reader) -> Head:
    """The head, for its size, version and pending work. Its entries must not be read."""
    engine, address, definition = instance.engine, instance.address, instance.definition
    record = reader.head(address) if definition and definition.state_codec.large else None
    if definition and record and (summary := _on_disk(instance, record, finds=False)):
        found = engine.read_models.open(reader, address, definition, record)
        if found is not None:
            engine.read_models.release(address, found[0])
        if found is not None and found[1].digest == record.digest:
            return head_of(record, summary, found[1])
    return instance.head(reader)


def _on_disk(instance: Instance, record: HeadRecord, *, finds: bool) -> journal.Summary | None:
    """The head's summary, if the read model is the place to look."""
    if not finds and instance.engine.heads.is_near(instance.address, record):
        return None
    summary = journal.read_head(instance.address, record)
    if not may_have_read_model(instance.defined(), summary):
        return None
    loop_guard.leave_loop()
    return summary


def refresh(instance: Instance, *, waits: bool = False) -> None:
    """Take a snapshot that is overdue, and make the read model current. Neither need succeed.

    If it `waits` for another builder, that is for about as long as its own build would take.
    """
    engine, address, definition = instance.engine, instance.address, instance.defined()
    loop_guard.leave_loop()
    with suppress(StateError, OSError):  # TimeoutError is one: another process is at it.
        with engine.driver.reader() as reader:
            record = history.read_head(reader, address)
        if record is None or not may_have_read_model(
            definition, summary := journal.read_head(address, record)
        ):
            return
        models, overdue = engine.read_models, _is_overdue(instance, summary)
        as_file = models.can_store(address, summary.size)
        # In memory, a read model gives nothing but its indexes, and only to this process.
        is_of_use = as_file or (definition.state_codec.has_indexes and engine.deferred is None)
        behind = (
            is_of_use
            and _is_mostly_entries(instance)
            and not models.is_current(address, definition)
        )
        if not (behind or overdue):
            return
        with models.sole_builder(address, 1 + summary.size / _BUILT_PER_SECOND if waits else 0):
            if engine.deferred is not None:
                engine.deferred.add(address)
                return
            if behind and not (waits and models.is_current(address, definition)):
                models.build(address, definition, as_file=as_file)
            if overdue:
                _take_snapshot(instance)


def _is_overdue(instance: Instance, summary: journal.Summary) -> bool:
    """A head does not say how large its pending work is, which a snapshot holds too."""
    cached = instance.engine.heads.peek(instance.address)
    return journal.snapshot_due(summary.backlog, cached.revision.size if cached else summary.size)


def _is_mostly_entries(instance: Instance) -> bool:
    """Plain fields are stored whole at each step. It is known only of a state that is in memory."""
    if (cached := instance.engine.heads.peek(instance.address)) is None:
        return True
    document, codec = cached.revision.document, instance.defined().state_codec
    nodes = (document.fields.get(field.name, b"") for field in codec.large)
    entries = sum(node.size if isinstance(node, Stored) else len(node) for node in nodes)
    return entries >= document.size // (8 if codec.has_indexes else 2)


def _take_snapshot(instance: Instance) -> None:
    engine, address = instance.engine, instance.address
    with engine.driver.reader() as reader:
        if (record := history.read_head(reader, address)) is None:
            return
        revision = history.load(reader, address, record.revision)
    weight = journal.read_head(address, record).backlog
    if not journal.snapshot_due(weight, revision.size):
        return
    snapshot = journal.write_snapshot(address, revision)
    with engine.turn([address]) as turn:
        head = history.read_head(turn, address)
        if not head or head.oldest >= revision.number:
            return
        # If less is owed now, another writer has taken one meanwhile.
        backlog = journal.read_head(address, head).backlog - weight
        if backlog >= 0 and history.has_digest(turn, address, revision.number, revision.digest):
            amended = journal.amend_head(address, head, backlog=backlog)
            turn.append([Append(address, head, amended, snapshots=[snapshot])])
