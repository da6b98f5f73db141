"""One revision's state, without its types. A document's value never changes."""

from typing import Any

from msgspec import Raw

from statekernel.core.document import raw
from statekernel.core.document.log import Lines
from statekernel.core.document.table import Rows
from statekernel.errors import InvalidInput

Node = Raw | Rows | Lines

SLASH_HINT = "write a / inside a key as ~1"


def expand(node: Node) -> Node:
    """An object or an array as a stored collection; any other value as it is."""
    parts = raw.split(node) if isinstance(node, Raw) else None
    if parts is None:
        return node
    return Rows(parts, len(node)) if isinstance(parts, dict) else Lines(parts, len(node))


def collapse(node: Node) -> Raw:
    return node if isinstance(node, Raw) else node.json()


def nothing_at(pointer: str) -> InvalidInput:
    return InvalidInput(f"the state has nothing at pointer {pointer[:200]!r}; {SLASH_HINT}")


def size_of(node: Node) -> int:
    return len(node) if isinstance(node, Raw) else node.size


class Document:
    """A JSON object held by top-level field. `outline` is `StateCodec`'s cache."""

    __slots__ = ("fields", "size", "outline")

    def __init__(self, fields: dict[str, Node], size: int | None = None) -> None:
        if size is None:
            size = len(raw.encode(dict.fromkeys(fields, 0))) - len(fields)
            size += sum(map(size_of, fields.values()))
        self.fields = fields
        self.size = size
        self.outline: Any = None

    @classmethod
    def parse(cls, data: bytes) -> "Document":
        return cls({**raw.split_object(data)}, len(data))

    def json(self) -> bytes:
        fields = self.fields.items()
        return raw.encode({k: v if isinstance(v, Raw) else v.flat() for k, v in fields})

    @property
    def is_on_disk(self) -> bool:
        """Whether it reads entries from a read model, and so is good for one call only."""
        return any(
            not isinstance(node, Raw) and node.on_disk() is not None
            for node in self.fields.values()
        )

    def members(self) -> dict[str, Raw]:
        return {name: collapse(node) for name, node in self.fields.items()}

    def pick(self, pointer: str) -> Raw:
        """The part that an RFC 6901 pointer names."""
        part = self.find(pointer)
        if part is None:
            raise nothing_at(pointer)
        return part

    def find(self, pointer: str) -> Raw | None:
        """As `pick`, but None if nothing is there."""
        tokens = raw.pointer_tokens(pointer)
        if not tokens:
            return Raw(self.json())
        try:
            node = self.split(tokens[0]) if tokens[1:] else self.fields[tokens[0]]
            for token in tokens[1:]:
                parent = expand(node)
                if isinstance(parent, Raw):
                    return None
                node = (
                    parent[raw.array_index(token)] if isinstance(parent, Lines) else parent[token]
                )
        except LookupError:
            return None
        return collapse(node)

    def split(self, name: str) -> Node:
        """A field is split once, for this document and for those that are patched from it."""
        node = expand(held := self.fields[name])
        if node is not held:
            self.fields = {**self.fields, name: node}  # Not in place: the outline shares the old.
        return node
