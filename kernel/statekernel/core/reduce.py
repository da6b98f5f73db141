"""One event against one document. Whatever goes wrong, the document that came in is untouched."""

from typing import Any

import msgspec

from statekernel.core import raw
from statekernel.core.codec import dump_untyped
from statekernel.core.context import Context
from statekernel.core.definition import Definition
from statekernel.core.document import Document
from statekernel.core.misfit import Misfit
from statekernel.core.patch import Op
from statekernel.errors import (
    InvalidEvent,
    InvalidState,
    MigrationMissing,
    ReducerFailure,
    Rejected,
    origin_of,
)

# Escapes and indentation can make sent JSON this much longer than its compact form.
SPELLING_ALLOWANCE = 6


class Accepted(msgspec.Struct, gc=False):
    """A validated event."""

    name: str
    value: Any
    payload: bytes  # in its stored form
    sent: bytes


def invalid_event(name: str, misfit: Misfit) -> InvalidEvent:
    return InvalidEvent(f"event {name} is not valid: {misfit}", path=misfit.path)


def accept_event(definition: Definition[Any, Any], name: str, sent: bytes) -> Accepted:
    codec = definition.event_codecs.get(name)
    if codec is None:
        raise definition.unknown_event(name)
    try:
        value, payload = codec.accept(sent)
    except (Misfit, RecursionError) as problem:
        if isinstance(problem, RecursionError) or raw.deeper_than(sent, definition.budgets.depth):
            raise definition.budgets.too_deep(f"event {name}") from None
        raise invalid_event(name, problem) from None
    return Accepted(name, value, payload, sent)


def reduce_event(
    definition: Definition[Any, Any], document: Document, event: Accepted, ctx: Context
) -> tuple[Document, list[Op], bytes]:
    """The next document, the patch that leads to it, and the reply."""
    codec = definition.state_codec
    state = codec.decode(document, to_commit=True)
    try:
        returned = definition.reduce(state, event.value, ctx)
    except Rejected as rejection:
        data = _answer(definition, rejection.data, f"the rejection of {event.name}")
        rejection.data = raw.parse(data) if data else None
        raise
    except MigrationMissing:
        raise
    except (Exception, SystemExit) as error:
        what = f"the reducer of {definition.name} failed on {event.name}"
        raise ReducerFailure(f"{what}: {origin_of(error)}; nothing was committed") from None
    reply = b""
    if ctx._reply is not None:
        reply = _answer(definition, ctx._reply, f"the reply to {event.name}")
    if ctx._skipped:
        return document, [], reply
    try:
        after, ops = codec.commit(document, state if returned is None else returned)
    except Misfit as misfit:
        message = f"the state after {event.name} cannot be stored: {misfit}"
        raise InvalidState(message, path=misfit.path) from None
    except RecursionError:
        raise definition.budgets.too_deep("the state") from None
    return after, ops, reply


def _answer(definition: Definition[Any, Any], value: Any, what: str) -> bytes:
    try:
        data = dump_untyped(value)
    except Misfit as misfit:
        raise InvalidState(f"{what} cannot be stored: {misfit}", path=misfit.path) from None
    except RecursionError:
        raise definition.budgets.too_deep(what) from None
    definition.budgets.check_value(data, what)
    return data
