"""Where an instance lives and how it stands."""

import os
from typing import Any

from statekernel import clock
from statekernel.core.definition import Definition, Lifetime
from statekernel.core.journal.records import HeadRecord
from statekernel.core.journal.reports import Info, Opening
from statekernel.core.names import Address
from statekernel.core.work.pending import stuck
from statekernel.drivers.base import Reader
from statekernel.engine.engine import Engine
from statekernel.engine.instance import Instance
from statekernel.engine.large_states import outline
from statekernel.paths import discovery
from statekernel.paths.locations import find_root

_runtime_ids: dict[int, str] = {}


def runtime_id() -> str:
    """This process's id, new at each start and after a `fork`."""
    return _runtime_ids.setdefault(os.getpid(), os.urandom(8).hex())


def info_of(instance: Instance) -> Info:
    driver, definition = instance.engine.driver, instance.definition
    with driver.reader() as reader:
        head = outline(instance, reader)
        opening = _opening(reader, instance.address, head.record)
    revision = head.revision
    degraded = instance.engine.faults() + stuck(definition, revision.work_queue, clock.now())
    if definition and definition.version != revision.version:
        degraded.append(f"stored at version {revision.version}, defined at {definition.version}")
    if definition and definition.durable and not driver.durable:
        degraded.append("a durable definition is on storage that is not durable")
    return Info(
        state=instance.address.state,
        instance=instance.address.instance,
        lifetime=effective_lifetime(definition, instance.engine),
        durable=driver.durable,
        location=driver.location,
        rule=instance.engine.rule,
        runtime_id=runtime_id(),
        revision=revision.number,
        cursor=revision.cursor,
        oldest=head.record.oldest,
        version=revision.version,
        size=revision.document.size,
        opening=opening,
        timers="worker" if _has_worker(instance) else "next-write",
        degraded=degraded,
    )


def _has_worker(instance: Instance) -> bool:
    driver, state = instance.engine.driver, instance.address.state
    if instance.engine.fires_timers or not driver.durable:
        return instance.engine.fires_timers
    # A store that was opened by URL may lie in a root that is not this process's own.
    roots = {find_root(state).path, os.path.dirname(driver.location)}
    return any(discovery.serves(root, state, driver.location) for root in roots)


def _opening(reader: Reader, address: Address, head: HeadRecord) -> Opening:
    snapshot = reader.snapshot(address, head.revision)
    if snapshot is None:
        return Opening(0, 0, 0)
    commits = reader.commits(address, snapshot.revision + 1, head.revision)
    size = len(snapshot.body) + sum(len(commit.body) for commit in commits)
    return Opening(snapshot.revision, len(commits), size)


def effective_lifetime(definition: Definition[Any, Any] | None, engine: Engine) -> Lifetime:
    if definition is not None and definition.durable == engine.driver.durable:
        return definition.lifetime
    return "workspace-durable" if engine.driver.durable else "process"
