"""Refusing a redaction whose result the app's types reject. What they rejected before may stay.

Of the revisions from before a migration, only the head is checked.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from msgspec import Raw

from statekernel.core.definition import Definition
from statekernel.core.document import raw
from statekernel.core.document.document import Document, collapse, expand
from statekernel.core.events import accept_event
from statekernel.core.journal.journal import Revision
from statekernel.core.migrate import current_document
from statekernel.core.redaction.secret import refusal
from statekernel.errors import InvalidEvent, MigrationFailure, MigrationMissing

_REJECTIONS = InvalidEvent, MigrationFailure, MigrationMissing


def check_event(definition: Definition[Any, Any] | None, name: str, old: bytes, new: bytes) -> None:
    """Of an event that is yet to be committed."""
    if definition is not None and new != old:
        accept = partial(accept_event, definition, name)
        _compare(f"a pending {name} event", partial(accept, old), partial(accept, new))


def check_state(
    definition: Definition[Any, Any],
    old: Callable[[], Revision],
    new: Revision,
    old_pointers: Iterable[str] = ("",),
    new_pointers: Iterable[str] = ("",),
) -> None:
    """Of its Tables and Logs, only the entries that the pointers touch are decoded."""
    _compare(
        f"revision {new.number}",
        lambda: _decode(definition, current_document(definition, old()), old_pointers),
        lambda: _decode(definition, current_document(definition, new), new_pointers),
    )


def _compare(what: str, old: Callable[[], object], new: Callable[[], object]) -> None:
    try:
        new()
    except _REJECTIONS as rejection:
        try:
            old()
        except _REJECTIONS:
            return
        path = rejection.details.get("path", "$")
        raise refusal(
            f"the schema would reject {what} at {path}, so choose a replacement that fits there"
        ) from None


def _decode(definition: Definition[Any, Any], document: Document, pointers: Iterable[str]) -> None:
    codec = definition.state_codec
    codec.decode_to_commit(document)
    places = Counter(tuple(raw.pointer_tokens(pointer)[:2]) for pointer in pointers)
    for field in codec.large:
        if field.name not in document.fields:
            continue
        entries: Iterable[tuple[Any, Raw | None]]
        if () in places or (field.name,) in places:
            parts = raw.split(collapse(document.fields[field.name])) or []
            entries = parts.items() if isinstance(parts, dict) else enumerate(parts)
        else:
            pointer = raw.child_pointer("", field.name)
            names = [place[1] for place in places if place[0] == field.name]
            end = len(expand(document.fields[field.name]))
            names += map(str, range(end - places[field.name, "-"], end))  # What was appended.
            entries = ((name, document.find(raw.child_pointer(pointer, name))) for name in names)
        for key, entry in entries:
            if entry is not None:
                field.check_holds(entry, key)
