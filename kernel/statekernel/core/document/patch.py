"""Applying our RFC 6902 patches, to the byte: `add` appends a key and `replace` keeps its place."""

from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Raw

from statekernel.core.document import raw
from statekernel.core.document.diff import Op
from statekernel.core.document.document import Document, expand
from statekernel.core.document.log import Lines
from statekernel.core.document.table import Rows

parse_patch = msgspec.json.Decoder(list[Op]).decode


class KeyTaken(Exception):
    def __init__(self, path: str) -> None:
        self.path = path


def apply_patch(document: Document, ops: Iterable[Op], adds_new_keys: bool = False) -> Document:
    """A new document. Operations that do not fit it raise LookupError, TypeError or ValueError.

    With `adds_new_keys`, an `add` of a key that is there raises `KeyTaken`. No diff has one.
    """
    fields: dict[str, Any] = dict(document.fields)
    editing: dict[str, _Collection] = {}
    for op in ops:
        tokens = raw.pointer_tokens(op.path)
        if not tokens:
            fields, editing = raw.split_object(op.value), {}
            continue
        name = tokens[0]
        if len(tokens) == 1:
            editing.pop(name, None)
            _edit(fields, name, op, adds_new_keys)
            continue
        if name not in editing:
            editing[name] = _Collection(fields[name])
        editing[name].apply(tokens, op, adds_new_keys)
    for name, collection in editing.items():
        fields[name] = collection.seal()
    return Document(fields)


class _Collection:
    """A field under edit. An entry edited inside is split once, however many edits follow."""

    def __init__(self, node: Any) -> None:
        entries = expand(node)
        if isinstance(entries, Raw):
            raise TypeError("the path leads into a value that has no parts")
        self._entries: Any = entries.fork()
        self._split: dict[Any, Any] = {}

    def apply(self, tokens: list[str], op: Op, adds_new_keys: bool) -> None:
        if len(tokens) == 2:
            if isinstance(self._entries, Rows):
                self._split.pop(tokens[1], None)
            else:
                self._join()  # The edit may shift the indexes that `_split` is keyed by.
            _edit(self._entries, tokens[1], op, adds_new_keys)
            return
        key = _key(self._entries, tokens[1])
        if key not in self._split:
            self._split[key] = raw.split(self._entries[key])
        parent = self._split[key]
        for token in tokens[2:-1]:
            key = _key(parent, token)
            if isinstance(parent[key], Raw):
                parent[key] = raw.split(parent[key])
            parent = parent[key]
        _edit(parent, tokens[-1], op, adds_new_keys)

    def _join(self) -> None:
        for key, parts in self._split.items():
            self._entries[key] = Raw(raw.encode(parts))
        self._split.clear()

    def seal(self) -> Any:
        self._join()
        return self._entries.seal()


def _key(parent: Any, token: str) -> Any:
    return token if type(parent) in (dict, Rows) else raw.array_index(token)


def _edit(parent: Any, token: str, op: Op, adds_new_keys: bool) -> None:
    if op.op == "remove":
        del parent[_key(parent, token)]
        return
    # A copy, so that a small value does not keep its whole commit in memory.
    value = op.value.copy()
    if not value:
        raise ValueError("the operation has no value")
    if op.op == "add" and type(parent) in (list, Lines):
        if token == "-":
            parent.append(value)
        else:
            parent.insert(raw.array_index(token), value)
    elif adds_new_keys and op.op == "add" and token in parent:
        raise KeyTaken(op.path)
    else:
        parent[_key(parent, token)] = value
