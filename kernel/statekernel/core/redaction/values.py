"""Removing a secret from strings, JSON and payloads, and counting where it was.

Only strings and the keys of objects change, and a reference to a payload that changed. Whatever
does not change keeps its bytes.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec import Raw

from statekernel.core.document import raw
from statekernel.core.journal.blobs import CHUNK_BYTES, mentioned_in
from statekernel.core.journal.payload_ref import PayloadRef, preview_of
from statekernel.core.redaction.secret import Secret, refusal
from statekernel.errors import InvalidInput

MOST_PATHS = 100
REF_FIELDS = frozenset(PayloadRef.__struct_fields__)
_QUOTE = ord('"')


class Redactor:
    """A `path` says where a value is, for the plan and for errors. It never holds the secret."""

    def __init__(self, secret: Secret) -> None:
        self.secret = secret
        self.refs: dict[str, PayloadRef] = {}
        """By locator, what references to each changed payload become."""
        self.old_refs: dict[str, PayloadRef] = {}
        self.counts = Counter[str]()
        """By the names that `Redacted` has for them."""
        self.paths: dict[str, None] = {}

    def touches(self, data: bytes) -> bool:
        """If not, no value in these bytes would change."""
        mentions = self.refs and not self.refs.keys().isdisjoint(mentioned_in(data))
        return bool(mentions) or self.secret.is_in(data)

    def note(self, path: str, occurrences: int) -> None:
        self.counts["occurrences"] += occurrences
        if occurrences and len(self.paths) < MOST_PATHS:
            self.paths[self.masked(path)] = None

    def masked(self, text: str) -> str:
        """Without counting it."""
        return self.secret.replace(text.encode())[0].decode()

    def text(self, text: str, path: str) -> str:
        data, count = self.secret.replace(text.encode())
        self.note(path, count)
        return data.decode()

    def json(self, value: bytes, path: str) -> Raw:
        if not self.touches(data := bytes(value)):
            return Raw(data)
        if data[0] == _QUOTE:
            text = self.text(old := raw.parse(data), path)
            return Raw(data if text == old else raw.encode(text))
        parts = raw.split(data)
        new: Any = None
        if isinstance(parts, dict):
            new = self.members(parts, path)
        elif parts is not None:
            new = [self.json(item, f"{path}/{index}") for index, item in enumerate(parts)]
        return Raw(data if new == parts else raw.encode(new))

    def members(self, members: dict[str, Raw], path: str) -> dict[str, Raw]:
        new: dict[str, Raw] = {}
        ref = ref_in(members)
        for key, value in members.items():
            name = self.masked(key)
            at = raw.child_pointer(path, name)
            if name != key:
                self.text(key, at)
            if name in new:
                raise self.equal_keys(at)
            new[name] = self.json(value, at)
        if ref is not None:
            preview = preview_of(self.masked(ref.preview).encode())  # It may have grown.
            now = self.refs.get(ref.locator) or msgspec.structs.replace(ref, preview=preview)
            if now != ref:
                new |= members_of(now)
        return new

    def equal_keys(self, path: str) -> InvalidInput:
        return refusal(
            f"two keys would both become {self.masked(path)}, so choose another replacement"
        )

    def chunks(self, chunks: Iterable[bytes], path: str | None = None) -> Iterator[bytes]:
        """A payload's. Each is of full size, but for the last. With no path, nothing is counted."""
        loose = bytearray()
        for piece, count in self.secret.replace_across(chunks):
            if path is not None:
                self.note(path, count)
            loose += piece
            while len(loose) >= CHUNK_BYTES:
                yield bytes(loose[:CHUNK_BYTES])
                del loose[:CHUNK_BYTES]
        if loose:
            yield bytes(loose)


def ref_in(members: dict[str, Raw]) -> PayloadRef | None:
    if not members.keys() >= REF_FIELDS:
        return None
    try:
        data = raw.encode({name: members[name] for name in REF_FIELDS})
        return msgspec.json.decode(data, type=PayloadRef)
    except msgspec.ValidationError:
        return None


def members_of(ref: PayloadRef) -> dict[str, Raw]:
    return raw.split_object(raw.encode(ref))
