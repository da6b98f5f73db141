"""`instances`: which instances of a state are stored."""

from collections.abc import AsyncIterator, Iterator
from contextlib import closing
from datetime import datetime
from typing import Any

import msgspec

from statekernel.backends import connect
from statekernel.backends.base import rights_in_force
from statekernel.core.definition import Definition
from statekernel.core.journal.reports import InstanceSummary
from statekernel.core.names import check_name
from statekernel.errors import Corrupt
from statekernel.handle import off_loop


class Instance(msgspec.Struct, frozen=True):
    """A stored instance, as `instances` lists it, with its newest revision."""

    name: str
    revision: int
    updated_at: datetime


def instances(
    definition: Definition[Any, Any],
    *,
    prefix: str = "",
    url: str | None = None,
    token: str | None = None,
) -> Iterator[Instance]:
    """List a state's stored instances whose names start with `prefix`, sorted by name.

    `url` and `token` are as for `open`. The list is made at the call, so your loop may write or
    delete. If an instance is damaged, `Corrupt` is raised after all the others were yielded.
    """
    open_database, _ = connect.locate(definition, url, token)
    if prefix != "":
        check_name(prefix, "the start of an instance")
    with closing(open_database()) as database:
        if (callers := rights_in_force.get()) and definition.lifetime != "request":
            callers.check_state(definition.name, is_worker=database.is_worker)
        return _whole([summary for _, summary in database.instances(definition.name, prefix)])


async def instances_async(
    definition: Definition[Any, Any],
    *,
    prefix: str = "",
    url: str | None = None,
    token: str | None = None,
) -> AsyncIterator[Instance]:
    """Like `instances`, for `async for`."""
    for each in await off_loop(instances, definition, prefix=prefix, url=url, token=token):
        yield each


def _whole(summaries: list[InstanceSummary]) -> Iterator[Instance]:
    for each in summaries:
        if each.revision is not None and each.updated_at is not None:
            yield Instance(each.instance, each.revision, each.updated_at)
    for each in summaries:
        if each.damage is not None:
            raise Corrupt(each.damage)
