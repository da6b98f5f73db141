"""What differs between two states, for a person to read. Bytes are compared, so 1 is not 1.0.

Unlike a patch, it gives what each value was, and never rewrites a whole object to save room.
"""

from collections.abc import Iterator, Mapping
from typing import Literal

import msgspec
from msgspec import UNSET, Raw, UnsetType

from statekernel.core.document import raw
from statekernel.core.document.align import find_gaps
from statekernel.core.document.diff import pair_up
from statekernel.core.document.document import Document, Node, collapse, size_of

Kind = Literal["added", "changed", "removed", "reordered"]
_Parts = dict[str, Node] | dict[str, Raw] | list[Raw] | None
_LARGE_BYTES = 100_000


class Difference(msgspec.Struct, omit_defaults=True, gc=False):
    """`reordered` is of an object's keys. A list's `removed` item has the index that it had."""

    kind: Kind
    pointer: str
    before: Raw | UnsetType = UNSET
    after: Raw | UnsetType = UNSET


def differences(old: Document, new: Document) -> Iterator[Difference]:
    return _of_members(old.fields, new.fields, "")


def _parts(node: Node) -> _Parts:
    return raw.split(node) if isinstance(node, Raw) else node.flat()


def _of_values(old: Node, new: Node, pointer: str) -> Iterator[Difference]:
    before, after = _parts(old), _parts(new)
    if isinstance(before, dict) and isinstance(after, dict):
        yield from _of_members(before, after, pointer)
    elif isinstance(before, list) and isinstance(after, list):
        yield from _of_items(before, after, pointer)
    elif _is_large(old) or _is_large(new):
        yield from _of_whole("removed", old, pointer)
        yield from _of_whole("added", new, pointer)
    else:
        yield Difference("changed", pointer, collapse(old), collapse(new))


def _of_members(
    old: Mapping[str, Node], new: Mapping[str, Node], pointer: str
) -> Iterator[Difference]:
    for key, value in new.items():
        if (was := old.get(key)) is None:
            yield from _of_whole("added", value, raw.child_pointer(pointer, key))
        elif not (isinstance(was, Raw) and was == value):
            yield from _of_values(was, value, raw.child_pointer(pointer, key))
    for key, was in old.items():
        if key not in new:
            yield from _of_whole("removed", was, raw.child_pointer(pointer, key))
    if [key for key in old if key in new] != [key for key in new if key in old]:
        yield Difference("reordered", pointer)


def _of_items(old: list[Raw], new: list[Raw], pointer: str) -> Iterator[Difference]:
    for gap in find_gaps(old, new):
        for a, b, c, d in pair_up(old, new, gap):
            paired = min(b - a, d - c)
            for n in range(paired):
                if old[a + n] != new[c + n]:
                    yield from _of_values(old[a + n], new[c + n], f"{pointer}/{c + n}")
            for at in range(a + paired, b):
                yield from _of_whole("removed", old[at], f"{pointer}/{at}")
            for at in range(c + paired, d):
                yield from _of_whole("added", new[at], f"{pointer}/{at}")


def _is_large(node: Node) -> bool:
    """Whether it is an object or an array that is too large for one page."""
    return size_of(node) > _LARGE_BYTES and (not isinstance(node, Raw) or raw.opener(node) in b"{[")


def _of_whole(kind: Kind, node: Node, pointer: str) -> Iterator[Difference]:
    if _is_large(node) and (parts := _parts(node)):
        for key, value in parts.items() if isinstance(parts, dict) else enumerate(parts):
            yield from _of_whole(kind, value, raw.child_pointer(pointer, str(key)))
    elif kind == "added":
        yield Difference(kind, pointer, after=collapse(node))
    else:
        yield Difference(kind, pointer, before=collapse(node))
