"""Stored collections: each entry as its own bytes, so that one can change without the others.

A published collection never changes. `fork` gives an editable one that shares its entries, and
`seal` publishes that. Edits are folded into a new base once they number about the square root of
the entries, which balances the cost of copying them at each fork against the cost of folding.
"""

from math import isqrt
from typing import Any

from msgspec import Raw

from statekernel.core import raw
from statekernel.core.overlays import MappingOverlay, SequenceOverlay


def _worth_folding(edits: int, entries: int) -> bool:
    return edits > 16 + 2 * isqrt(entries)


class _Weighed:
    """An overlay's size as JSON. `_weight` counts each entry with the comma or bracket after it."""

    __slots__ = ()  # Only one base may have slots, so each subclass declares `_weight`.

    def __init__(self, base: dict[str, Raw] | list[Raw], size: int) -> None:
        super().__init__(base)  # type: ignore[call-arg]
        self._weight: int = size - 1 if base else 0  # type: ignore[misc]

    @property
    def size(self) -> int:
        return 1 + (self._weight or 1)


class Rows(_Weighed, MappingOverlay[Raw]):
    """A JSON object."""

    __slots__ = ("_weight",)

    def __setitem__(self, key: str, value: Raw) -> None:
        if key in self._base and key not in self._gone:
            self._weight += len(value) - len(self._edits.get(key) or self._base[key])
            self._edits[key] = value
        else:
            replaced = self._added.get(key)
            self._weight += len(value) - (len(replaced) if replaced else -len(raw.encode(key)) - 2)
            self._added[key] = value

    def __delitem__(self, key: str) -> None:
        self._weight -= len(self[key]) + len(raw.encode(key)) + 2
        super().__delitem__(key)

    def flat(self) -> dict[str, Raw]:
        members: dict[str, Raw] = self._base.copy()
        members.update(self._edits)
        for key in self._gone:
            del members[key]
        members.update(self._added)
        return members

    def fork(self) -> "Rows":
        twin = Rows.__new__(Rows)
        twin._base, twin._weight = self._base, self._weight
        twin._edits, twin._gone = self._edits.copy(), self._gone.copy()
        twin._added = self._added.copy()
        return twin

    def seal(self) -> "Rows":
        edits = len(self._edits) + len(self._gone) + len(self._added)
        return Rows(self.flat(), self.size) if _worth_folding(edits, len(self._base)) else self


class Lines(_Weighed, SequenceOverlay[Raw]):
    """A JSON array."""

    __slots__ = ("_weight",)

    def _hold(self, index: int, item: Any) -> None:
        self._weight += len(item) - len(self._held(index))
        super()._hold(index, item)

    def _splice(self, start: int, stop: int, items: list[Any]) -> None:
        removed = sum(len(self._held(index)) + 1 for index in range(start, stop))
        self._weight += sum(map(len, items)) + len(items) - removed
        super()._splice(start, stop, items)

    def append(self, value: Raw) -> None:
        self._weight += len(value) + 1
        self._tail.append(value)

    def flat(self) -> list[Raw]:
        return self._window(self._start) + self._tail

    def fork(self) -> "Lines":
        twin = Lines.__new__(Lines)
        twin._base, twin._weight = self._base, self._weight
        twin._start, twin._stop = self._start, self._stop
        twin._edits, twin._tail = self._edits.copy(), self._tail.copy()
        return twin

    def seal(self) -> "Lines":
        dropped = len(self._base) - (self._stop - self._start)
        edits = len(self._edits) + len(self._tail) + dropped
        return Lines(self.flat(), self.size) if _worth_folding(edits, len(self._base)) else self


Node = Raw | Rows | Lines


def expand(node: Node) -> Node:
    """An object or an array as a stored collection; any other value as it is."""
    parts = raw.split(node) if isinstance(node, Raw) else None
    if parts is None:
        return node
    return Rows(parts, len(node)) if isinstance(parts, dict) else Lines(parts, len(node))


def collapse(node: Node) -> Raw:
    return node if isinstance(node, Raw) else Raw(raw.encode(node.flat()))


def size_of(node: Node) -> int:
    return len(node) if isinstance(node, Raw) else node.size
