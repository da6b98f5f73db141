"""A LangGraph value as a tree of blobs, most of which it shares with the value before it.

A list is split into its items, and a large dict into its entries. A long run of those is put in
groups that end where their content says so, not after a count. So adding, changing or removing an
item anywhere makes only that item's group new, and one small group on each level above it.
"""

from base64 import urlsafe_b64encode
from collections.abc import Callable, Container, Iterator, Mapping
from hashlib import sha256
from typing import Any, TypeVar
from zlib import crc32

import msgspec

from statekernel.integrations.states.thread import Blob, Serialized

T = TypeVar("T")
Load = Callable[[Serialized], Any]

_FEW, _USUAL_PACK, _LARGEST_GROUP, _LARGEST_PACK = 8, 16, 64, 128 << 10
# No serializer's type begins like these.
_LIST, _DICT, _ENTRY, _GROUP, _PACK = "*list", "*dict", "*entry", "*group", "*pack"
_pack, _unpack = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(list[Serialized]).decode


class Splitter:
    """`blobs` gathers all that the values given to `split` are made of, but for the `known`."""

    def __init__(self, dump: Callable[[Any], Serialized], known: Container[str]) -> None:
        self._dump, self._known = dump, known
        self.blobs: dict[str, Blob] = {}

    def split(self, value: Any) -> str:
        """The key of the value's root."""
        if not _is_split(value):
            return self._add(*self._dump(value))
        if type(value) is list:
            return self._container(_LIST, self._items(list(map(self._dump, value))))
        # A copy, as the next step may be editing it while this one is saved.
        return self._container(_DICT, [self._entry(*each) for each in value.copy().items()])

    def _items(self, items: list[Serialized]) -> list[str]:
        """A group is packed in one blob, to be read at once, unless it is at a changing end.

        It is not compressed, so that `redact` can tell that a text is in it.
        """
        groups, keys = list(_groups(items, [data for _, data in items], _USUAL_PACK)), []
        for number, group in enumerate(groups):
            if 0 < number < len(groups) - 1 and len(pack := _pack(group)) <= _LARGEST_PACK:
                keys.append(self._add(_PACK, pack))
            else:
                singles = [self._add(*item) for item in group]
                keys += singles if len(groups) == 1 else [self._add(_GROUP, b"", *singles)]
        return keys

    def _entry(self, key: Any, value: Any) -> str:
        if _is_split(value):
            return self._add(_ENTRY, b"", self._add(*self._dump({key: None})), self.split(value))
        return self._add(*self._dump({key: value}))

    def _container(self, kind: str, keys: list[str]) -> str:
        while len(keys) > _FEW:
            groups = _groups(keys, list(map(str.encode, keys)), _FEW)
            keys = [self._add(_GROUP, b"", *group) for group in groups]
        return self._add(kind, b"", *keys)

    def _add(self, kind: str, data: bytes, *children: str) -> str:
        digest = sha256(f"{kind} {''.join(children)} ".encode() + data).digest()
        key = urlsafe_b64encode(digest[:12]).decode()
        if key not in self._known:
            self.blobs[key] = Blob(kind, msgspec.to_builtins(bytes(data)), [*children])
        return key


def _is_split(value: Any, depth: int = 0) -> bool:
    """A key weighs more than a number or a small entry, so those stay in one blob."""
    if type(value) is list:
        return bool(value) and not isinstance(value[0], int | float)
    if type(value) is not dict or depth > _FEW:
        return False
    return len(value) > _FEW or any(
        _is_split(each, depth + 1) or (isinstance(each, str | bytes) and len(each) > 1000)
        for each in list(value.values())
    )


def _groups(items: list[T], contents: list[bytes], usual: int) -> Iterator[list[T]]:
    """Each but the last has two items or more, so every level is shorter than the one below."""
    start = 0
    for end, checksum in enumerate(map(crc32, contents), 1):
        if (checksum % usual == 0 and end - start > 1) or end - start == _LARGEST_GROUP:
            yield items[start:end]
            start = end
    if start < len(items):
        yield items[start:]


def join(load: Load, blobs: Mapping[str, Blob], key: str) -> Any:
    """A new copy of the value whose root is `key`."""
    return _values(load, blobs, [key])[0]


def _values(load: Load, blobs: Mapping[str, Blob], keys: list[str]) -> list[Any]:
    values: list[Any] = []
    for blob in map(blobs.__getitem__, keys):
        parts = _values(load, blobs, blob.children) if blob.children else []
        data = msgspec.convert(blob.data, bytes)
        if blob.kind == _PACK:
            values += map(load, _unpack(data))
        elif blob.kind == _GROUP:
            values += parts
        elif blob.kind == _LIST:
            values.append(parts)
        elif blob.kind == _DICT:
            values.append({name: value for entry in parts for name, value in entry.items()})
        elif blob.kind == _ENTRY:
            values.append(dict.fromkeys(*parts))
        else:
            values.append(load((blob.kind, data)))
    return values
