"""Whether a write to a large state is decided on its read model or in memory."""

from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from statekernel.core.definition import Definition
from statekernel.core.journal.journal import Summary
from statekernel.core.journal.records import HeadRecord
from statekernel.core.names import Address
from statekernel.drivers.base import Turn
from statekernel.engine import loop_guard
from statekernel.engine.engine import Engine
from statekernel.engine.head_cache import Head, head_of

R = TypeVar("R")


def decide_large(
    engine: Engine,
    turn: Turn,
    address: Address,
    definition: Definition[Any, Any],
    stored: tuple[HeadRecord, Summary],
    decide: Callable[[Head], R],
) -> tuple[R, bool]:
    """What `decide`, which may be called twice, gave; and whether the read model needs a build."""
    (record, summary), codec, models = stored, definition.state_codec, engine.read_models
    is_loaded = engine.heads.is_near(address, record)
    wants_model = codec.has_indexes or not is_loaded
    if wants_model := wants_model and not models.prefers_memory(address, summary.size, is_loaded):
        loop_guard.leave_loop()
        if found := models.for_write(turn, address, definition, record):
            model = found[0]
            head = msgspec.structs.replace(head_of(record, summary, found[1]), is_on_disk=True)
            if answer := models.use(address, model, lambda: (decide(head), model.index_use())):
                [(decided, (used_index, lacked_index))] = answer
                if used_index:
                    models.prefer_model(address)
                return decided, lacked_index
    scans = codec.scans()
    decided = decide(engine.heads.at(turn, address, record))
    if has_scanned := codec.scans() != scans:
        models.prefer_model(address)
    return decided, wants_model or has_scanned
