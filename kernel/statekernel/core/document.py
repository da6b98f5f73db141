"""One revision's state, without its types. A document's value never changes."""

from typing import Any

from msgspec import Raw

from statekernel.core import raw
from statekernel.core.entries import Lines, Node, collapse, expand, size_of
from statekernel.errors import InvalidInput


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

    def pick(self, pointer: str) -> Raw:
        """The part that an RFC 6901 pointer names."""
        tokens = raw.pointer_tokens(pointer)
        if not tokens:
            return Raw(self.json())
        try:
            node = self.fields[tokens[0]]
            for token in tokens[1:]:
                parent = expand(node)
                if isinstance(parent, Raw):
                    raise KeyError(token)
                node = (
                    parent[raw.array_index(token)] if isinstance(parent, Lines) else parent[token]
                )
        except LookupError:
            raise InvalidInput(f"the state has nothing at pointer {pointer[:200]!r}") from None
        return collapse(node)
