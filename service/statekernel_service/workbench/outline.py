"""A state of any size in an answer of bounded size: small values whole, large ones by the page."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import islice
from typing import Literal

import msgspec
from msgspec import UNSET, Raw, UnsetType

from statekernel import Change
from statekernel.core.document import raw
from statekernel.core.document.document import Document, Node, collapse, expand, size_of
from statekernel.core.document.log import Lines

PAGE = 25
_WHOLE_STATE, _WHOLE_FIELD, _WHOLE_ENTRY = 100_000, 10_000, 2_000
_UNASKED_BYTES = 200_000  # Past this, a page is listed only if it was asked for.
_TEXT_START, _TEXT_ASKED = 200, 200_000


class OutlineNode(msgspec.Struct, omit_defaults=True):
    """A small `value`, or else a large one's `type`, `length` and `bytes`, and some of it.

    A string has the `text` that it starts with. An object or an array has `members`, each with its
    `key`: those revealed, after a page of up to `page_size` from `offset` if that is given.
    """

    key: str | None = None
    value: Raw | UnsetType = UNSET
    type: Literal["object", "array", "string"] | None = None
    length: int | None = None
    bytes: int | None = None
    text: str | None = None
    offset: int | None = None
    page_size: int | None = None
    members: "list[OutlineNode] | None" = None


class Omitted(msgspec.Struct):
    """The size of some JSON that was left out, and its start."""

    bytes: int
    text: str


class ClippedChange(Change, frozen=True):
    """A `payload` or a `patch` that `omitted` names is null or empty here."""

    omitted: dict[str, Omitted] = {}


def clipped(change: Change, most_bytes: int) -> ClippedChange:
    """`change` is from a page that is not `parsed`."""
    members, omitted = msgspec.structs.asdict(change), {}
    for name in ("payload", "patch"):
        if len(json := members[name]) <= most_bytes:
            members[name] = raw.parse(json)
        else:
            omitted[name] = Omitted(
                len(json), str(memoryview(json)[:_TEXT_START], "utf-8", "ignore")
            )
            members[name] = [] if name == "patch" else None
    return ClippedChange(**members, omitted=omitted)


def outline_of(document: Document, pages: Mapping[str, int], reveal: Iterable[str]) -> OutlineNode:
    """`pages` has an offset for each large value to open. In `reveal`, `-` is a list's last item,
    and each repeat is the one before.
    """
    outliner = _Outliner(pages, reveal)
    if document.size <= _WHOLE_STATE:
        return OutlineNode(value=Raw(document.json()))
    fields = {
        name: node if size_of(node) <= _WHOLE_FIELD else document.split(name)
        for name, node in document.fields.items()
    }
    return outliner.container(None, fields, document.size, "")


class _Outliner:
    def __init__(self, pages: Mapping[str, int], reveal: Iterable[str]) -> None:
        self._pages, self._sent = pages, 0
        self._revealed: dict[str, list[str]] = defaultdict(list)
        for pointer in (*reveal, *pages):
            parent = ""
            for key in raw.pointer_tokens(pointer):
                self._revealed[parent].append(key)
                parent = raw.child_pointer(parent, key)

    def container(
        self, key: str | None, members: Mapping[str, Node] | Lines, size: int, pointer: str
    ) -> OutlineNode:
        kind: Literal["object", "array"] = "array" if isinstance(members, Lines) else "object"
        node = OutlineNode(key, type=kind, length=len(members), bytes=size)
        starts_open = pointer.count("/") <= 1 or pointer in self._revealed
        listed: dict[str, Node] = {}
        if pointer in self._pages or (starts_open and self._sent < _UNASKED_BYTES):
            last_page = max(0, len(members) - 1) // PAGE * PAGE
            node.offset, node.page_size = min(self._pages.get(pointer, 0), last_page), PAGE
            listed = _page(members, node.offset)
        listed |= _named(members, self._revealed.get(pointer, []))
        node.members = [self._member(name, value, pointer) for name, value in listed.items()]
        return node

    def _member(self, key: str, value: Node, parent: str) -> OutlineNode:
        size, pointer = size_of(value), raw.child_pointer(parent, key)
        has_room = not parent and self._sent < _UNASKED_BYTES
        if size > (_WHOLE_FIELD if has_room else _WHOLE_ENTRY):
            if not isinstance(parts := expand(value), Raw):
                return self.container(key, parts, size, pointer)
            most = _TEXT_ASKED if pointer in self._pages else _TEXT_START
            if raw.opener(parts) == ord('"') and len(text := raw.parse(parts)) > most:
                self._sent += most
                return OutlineNode(
                    key, type="string", length=len(text), bytes=size, text=text[:most]
                )
        self._sent += size + len(key)
        return OutlineNode(key, collapse(value))


def _page(members: Mapping[str, Node] | Lines, offset: int) -> dict[str, Node]:
    if isinstance(members, Lines):
        return {str(at): item for at, item in enumerate(members[offset : offset + PAGE], offset)}
    # On disk, each entry that is passed over is read, so start from the nearer end.
    left = len(members) - offset
    if left < offset:
        keys = [*islice(reversed(members), max(0, left - PAGE), left)][::-1]  # type: ignore[arg-type]
    else:
        keys = [*islice(members, offset, offset + PAGE)]
    return {key: members[key] for key in keys}


def _named(members: Mapping[str, Node] | Lines, keys: list[str]) -> dict[str, Node]:
    if not isinstance(members, Lines):
        return {key: members[key] for key in keys if key in members}
    indexes = set(range(max(0, len(members) - keys.count("-")), len(members)))
    for key in keys:
        with suppress(IndexError):
            indexes.add(raw.array_index(key))
    return {str(at): members[at] for at in sorted(indexes) if at < len(members)}
