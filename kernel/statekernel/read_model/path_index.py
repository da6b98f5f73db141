"""Which commits touched each JSON pointer of one instance.

An operation touches its own pointer, those above it and those under it. One that inserts into a
list or removes from it also touches each later position, whose item it shifts. A patch does not
say what is a list, or where `-` falls, so the index also follows the shape of the state's lists.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from msgspec import Raw

from statekernel.core.document import raw
from statekernel.core.document.diff import Op
from statekernel.core.journal.changes import PageQuery
from statekernel.read_model.database import Database

_AT, _UNDER = 0, 1

Shape = Any
"""A value reduced to its lists, and the objects that lead to them. Any other part is 0."""
Shift = tuple[bytes, int, int]
"""A list's pointer, and the first and the last position that got another item or lost its own."""


class PathIndex(Database):
    """Pointers are stored in UTF-8. `lists` has the lists that are in no other list."""

    tables = (
        "CREATE TABLE touches (path BLOB, place INTEGER, revision INTEGER,"
        " PRIMARY KEY (path, place, revision)) WITHOUT ROWID;"
        "CREATE TABLE shifts (path BLOB, revision INTEGER, low INTEGER, high INTEGER,"
        " PRIMARY KEY (path, revision)) WITHOUT ROWID;"
        "CREATE TABLE lists (id INTEGER PRIMARY KEY AUTOINCREMENT, path BLOB UNIQUE, shape BLOB)"
    )

    def revisions(self, query: PageQuery, after: int, last: int) -> list[int]:
        """A page of the revisions in that range that touched the query's path."""
        pointer, limit, newest_first = query.path or "", query.limit, query.newest_first
        order = "DESC" if newest_first else "ASC"
        page = f"revision > ? AND revision <= ? ORDER BY revision {order} LIMIT ?"
        touches = f"SELECT revision FROM touches WHERE path = ? AND place = ? AND {page}"
        shifts = f"SELECT revision FROM shifts WHERE path = ? AND ? BETWEEN low AND high AND {page}"
        *above, path = _prefixes(pointer.encode())
        asked = [(touches, path, _UNDER), *((touches, each, _AT) for each in (*above, path))]
        for parent, token in zip(above, raw.pointer_tokens(pointer), strict=True):
            with suppress(IndexError):
                asked.append((shifts, parent, raw.array_index(token)))
        found = {row[0] for sql, *key in asked for row in self.all(sql, (*key, after, last, limit))}
        return sorted(found, reverse=newest_first)[:limit]

    def start(self, state: bytes) -> None:
        """Begin with the state of the oldest revision."""
        self._replace_lists(b"", Raw(state))

    def add(self, patches: Iterable[tuple[int, list[Op]]]) -> None:
        """Take in the next commits. One that does not fit raises as `apply_patch` does."""
        touches: set[tuple[bytes, int, int]] = set()
        shifts: list[tuple[bytes, int, int, int]] = []
        edited: dict[int, Shape] = {}
        for revision, ops in patches:
            for op in ops:
                path = op.path.encode()
                if shift := self._apply(op, path, edited):
                    parent, low, high = shift
                    path = b"%b/%d" % (parent, low)
                    if high > low:
                        shifts.append((parent, revision, low, high))
                touches.add((path, _AT, revision))
                touches.update((each, _UNDER, revision) for each in _prefixes(path)[:-1])
        self.many("INSERT INTO touches VALUES (?, ?, ?)", sorted(touches))
        # Each shift reaches to the end of its list, so those of one commit leave no gap.
        self.many(
            "INSERT INTO shifts VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE"
            " SET low = min(low, excluded.low), high = max(high, excluded.high)",
            shifts,
        )
        shapes = ((raw.encode(shape), id) for id, shape in edited.items())
        self.many("UPDATE lists SET shape = ? WHERE id = ?", shapes)

    def _apply(self, op: Op, path: bytes, edited: dict[int, Shape]) -> Shift | None:
        above = _prefixes(path)[:-1]
        marks = ",".join("?" * len(above))
        if not (found := self.all(f"SELECT id, path FROM lists WHERE path IN ({marks})", above)):
            self._replace_lists(path, op.value)
            return None
        [(id, outer)] = found
        if id not in edited:
            edited[id] = raw.parse(self.all("SELECT shape FROM lists WHERE id = ?", (id,))[0][0])
        span = _edit(edited[id], raw.pointer_tokens(path[len(outer) :].decode()), op)
        return span and (above[-1], *span)

    def _replace_lists(self, path: bytes, value: Raw) -> None:
        within = "path = ? OR (path >= ? AND path < ?)"  # In ASCII, `0` follows `/`.
        self.all(f"DELETE FROM lists WHERE {within}", (path, path + b"/", path + b"0"))
        if _may_hold_list(value):
            self.many("INSERT INTO lists VALUES (NULL, ?, ?)", _outer_lists(path.decode(), value))


def _prefixes(path: bytes) -> list[bytes]:
    """From the root's pointer to this one."""
    found = [b""]
    for token in path.split(b"/")[1:]:
        found.append(b"%b/%b" % (found[-1], token))
    return found


def _may_hold_list(value: Raw) -> bool:
    return raw.ARRAY in bytes(value)


def _outer_lists(pointer: str, value: Raw) -> Iterator[tuple[bytes, bytes]]:
    if raw.opener(value) == raw.ARRAY:
        yield pointer.encode(), raw.encode(_shape_of(value))
    elif raw.opener(value) == raw.OBJECT:
        for key, member in raw.split_object(value).items():
            if _may_hold_list(member):
                yield from _outer_lists(raw.child_pointer(pointer, key), member)


def _shape_of(value: Raw) -> Shape:
    parts = raw.split(value) if _may_hold_list(value) else None
    if isinstance(parts, dict):
        return {key: shape for key, part in parts.items() if (shape := _shape_of(part)) != 0} or 0
    return 0 if parts is None else [*map(_shape_of, parts)]


def _edit(parent: Shape, tokens: list[str], op: Op) -> tuple[int, int] | None:
    """Apply an operation to a list's shape. Gives the positions of a `Shift`, if it makes one."""
    *steps, token = tokens
    for step in steps:
        key: Any = raw.array_index(step) if isinstance(parent, list) else step
        if (parent[key] if isinstance(parent, list) else parent.get(key, 0)) == 0:
            parent[key] = {}  # It has parts and is no list, so it is an object.
        parent = parent[key]
    if isinstance(parent, dict):
        parent[token] = _shape_of(op.value)
        if parent[token] == 0:
            del parent[token]
        return None
    index = len(parent) if token == "-" else raw.array_index(token)
    if op.op == "remove":
        del parent[index]
        return index, len(parent)
    if op.op == "add":
        parent.insert(index, _shape_of(op.value))
        return index, len(parent) - 1
    parent[index] = _shape_of(op.value)
    return None
