"""Events between their typed form and their bytes."""

from typing import Any

import msgspec

from statekernel.core.codec.codec import dump_untyped
from statekernel.core.codec.errors import CodecError
from statekernel.core.definition import Definition
from statekernel.core.document import raw
from statekernel.errors import InvalidEvent

# Escapes and indentation can make sent JSON this much longer than its compact form.
SPELLING_ALLOWANCE = 6


class Event(msgspec.Struct, frozen=True):
    """An event given by its name and its JSON form, for a caller that lacks the event's class."""

    name: str
    payload: Any = {}

    def __repr__(self) -> str:
        return f"<Event {self.name}>"


class EffectOutcome(msgspec.Struct, frozen=True):
    """The event that tells the reducer how an effect ended. No caller can send one."""

    id: str
    name: str
    payload: Any
    """What the reducer gave to `ctx.effect`, in its JSON form."""
    ok: bool
    result: Any
    """What the handler returned, if `ok`."""
    error: str | None
    """Why the effect failed, if it did."""
    attempt: int

    def __repr__(self) -> str:
        return f"<EffectOutcome of {self.name} {self.id}, ok={self.ok}>"


class Accepted(msgspec.Struct, gc=False):
    """A validated event."""

    name: str
    value: Any
    payload: bytes  # in its stored form
    sent: bytes


def encode_event(definition: Definition[Any, Any], event: object) -> tuple[str, bytes, Any]:
    """The name, the payload, and the private copy that proved the encoding, if there is one."""
    name = definition.event_names.get(type(event))
    try:
        if name is not None:
            payload, copy = definition.event_codecs[name].dump_with_copy(event)
            return name, payload, copy
        if isinstance(event, Event) and isinstance(event.name, str):
            name = event.name.encode(errors="replace").decode()
            return name, dump_untyped(event.payload), None
    except CodecError as mismatch:
        raise invalid_event(str(name), mismatch) from None
    except RecursionError:
        raise definition.budgets.too_deep("the event") from None
    known = ", ".join(kind.__name__ for kind in definition.event_names)
    kind = type(event).__name__
    raise InvalidEvent(f"{kind} is not an event of {definition.name}; its events are: {known}")


def accept_event(definition: Definition[Any, Any], name: str, sent: bytes) -> Accepted:
    codec = definition.event_codecs.get(name)
    if codec is None:
        raise definition.unknown_event(name)
    try:
        value, payload = codec.accept(sent)
    except (CodecError, RecursionError) as problem:
        if isinstance(problem, RecursionError) or raw.deeper_than(sent, definition.budgets.depth):
            raise definition.budgets.too_deep(f"event {name}") from None
        raise invalid_event(name, problem) from None
    return Accepted(name, value, payload, sent)


def invalid_event(name: str, mismatch: CodecError) -> InvalidEvent:
    return InvalidEvent(f"event {name} is not valid: {mismatch}", path=mismatch.path)
