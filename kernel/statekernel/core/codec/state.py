"""A state's type joined to its documents: a private copy going in, a document and patch coming out.

The author's own type validates the whole state, with each `Table` and `Log` standing in as an
index (see `entries.BOUND`), so that validators see every field while large ones stay unread.
"""

import copy
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, Generic, TypeVar

import msgspec

from statekernel.core.codec.codec import Codec, check_known
from statekernel.core.codec.errors import CodecError
from statekernel.core.codec.type_info import fields_of, force_set
from statekernel.core.document import raw
from statekernel.core.document.diff import Op, diff, diff_documents
from statekernel.core.document.document import Document, Node, collapse, expand
from statekernel.core.document.entries import BOUND, EntryCheck, Purpose, migration_missing
from statekernel.core.document.large_fields import large_field

S = TypeVar("S")
R = TypeVar("R")

_pointer = lru_cache(maxsize=1024)(partial(raw.child_pointer, ""))


class _Outline(msgspec.Struct):
    """A document as one codec sees it: plain fields as bytes, large ones as collections."""

    codec: object
    fields: dict[str, Any]
    json: bytes  # with an index in place of each large field
    held: bool  # whether the schema is known to hold all of `json`
    # The copy that validated the commit: the next caller's, once.
    spare: list[tuple[Any, EntryCheck]] = []


class StateCodec(Generic[S]):
    def __init__(self, schema: type[S]) -> None:
        self.schema = schema
        self._codec: Codec[S] = Codec(schema)
        self.large = [large for f in fields_of(schema) or () if (large := large_field(f, schema))]
        self.has_indexes = False
        self._shallow_copy = getattr(schema, "__copy__", copy.copy)

    def scans(self) -> int:
        """It grows whenever a long loop stands in for a declared index."""
        return sum(field.scans for field in self.large)

    def decode(self, document: Document, purpose: Purpose = "read") -> S:
        """A copy of the state that shares nothing changeable with any other."""
        return self._decode(document, purpose)[0]

    def decode_to_commit(self, document: Document) -> tuple[S, EntryCheck]:
        """As `decode`, but refuse a document that a commit under this schema would lose a part of.

        An entry of a `Table` or a `Log` is refused when it is read, and the check remembers that.
        """
        return self._decode(document, "commit")

    def _decode(self, document: Document, purpose: Purpose) -> tuple[S, EntryCheck]:
        codec = self._codec
        try:
            outline = document.outline
            if outline is None or outline.codec is not self:
                outline = self._outline(document)
            if purpose == "commit" and not outline.held:
                self._bound(outline.fields, EntryCheck(purpose), codec.check_holds, outline.json)
                outline.held = True
            try:
                state, check = outline.spare.pop()
                check.purpose = purpose
            except IndexError:
                check = EntryCheck(purpose)
                in_doubt = purpose == "query" and not outline.held
                decode = codec.decode_unless_renamed if in_doubt else codec.decode
                state = self._bound(outline.fields, check, decode, outline.json)
        except CodecError as mismatch:
            raise migration_missing(mismatch) from None
        return state, check

    def commit(self, old: Document | None, state: S) -> tuple[Document, list[Op]]:
        """The document for what a reducer left, and the patch that leads there from `old`."""
        if type(state) is not self.schema:
            raise CodecError(f"expected {self.schema.__name__}, got {type(state).__name__}")
        before = self._outline(old).fields if old else {}
        ops: list[Op] = []
        large: dict[str, Any] = {}
        check = EntryCheck("commit")
        for field in self.large:
            value = getattr(state, field.attribute)
            large[field.name] = field.commit(value, before.get(field.name), ops)
        if large:
            json, spare = self._bound(large, check, self._dump, state)
        else:
            json, spare = self._codec.dump_with_copy(state)
        fields: dict[str, Any] = raw.split_object(json)
        new = Document(fields, len(json) + _put_in(fields, large) if large else len(json))
        new.outline = _Outline(self, fields, json, True, [] if spare is None else [(spare, check)])
        if old is None or [*before] != [*fields]:
            return new, diff_documents(old, new) if old else []
        for name, value in fields.items():
            if name not in large and value != before[name]:
                diff(before[name], value, _pointer(name), ops)
        return new, ops

    def accept(self, sent: bytes) -> Document:
        """The document for a whole state from outside. Unknown fields are refused."""
        try:
            outline = self._outline(Document.parse(sent))
        except msgspec.DecodeError:
            raise CodecError("expected a JSON object") from None
        for field in self.large:
            if field.name in outline.fields:
                outline.fields[field.name] = field.accept(outline.fields[field.name])
        check = EntryCheck("commit")
        state = self._bound(outline.fields, check, self._accept_outline, outline.json)
        return self.commit(Document(outline.fields), state)[0]

    def _bound(
        self, fields: dict[str, Any], check: EntryCheck, call: Callable[[Any], R], argument: Any
    ) -> R:
        if not self.large:
            return call(argument)
        views = [f.view(fields[f.name], check) if f.name in fields else None for f in self.large]
        token = BOUND.set(tuple(views))
        try:
            return call(argument)
        finally:
            BOUND.reset(token)
            check.raise_if_failed()

    def _dump(self, state: S) -> tuple[bytes, S | None]:
        state = self._shallow_copy(state)
        for field, view in zip(self.large, BOUND.get(), strict=True):
            force_set(state, field.attribute, view)
        return self._codec.dump_with_copy(state)

    def _accept_outline(self, json: bytes) -> S:
        state = self._codec.decode_sent(json)
        if (kept := self._codec.encode(state)) != json:
            check_known(json, kept)
        return state

    def _outline(self, document: Document) -> _Outline:
        outline: _Outline | None = document.outline
        if outline is not None and outline.codec is self:
            return outline
        fields: dict[str, Node] = dict(document.fields)
        indexes: dict[str, int] = {}
        for index, field in enumerate(self.large):
            if field.name in fields:
                fields[field.name], indexes[field.name] = expand(fields[field.name]), index
                if not isinstance(fields[field.name], field.stored_as):
                    raise CodecError(f"not the JSON of a {field.shown_as.__name__}").under(
                        field.name
                    )
        fields = {k: v if k in indexes else collapse(v) for k, v in fields.items()}
        outline = _Outline(self, fields, raw.encode(fields | indexes), held=False)
        # The same value in a handier form: the next patch finds the large fields already split.
        document.fields, document.outline = fields, outline
        return outline


def _put_in(fields: dict[str, Any], large: dict[str, Any]) -> int:
    """Replace each large field's index with its collection. Gives how many bytes that adds."""
    added = 0
    for name, stored in large.items():
        if name not in fields:
            raise CodecError("the field is left out of the JSON").under(name)
        if raw.opener(fields[name]) in (raw.OBJECT, raw.ARRAY):
            raise CodecError("a validator must keep the Table or Log that it is given").under(name)
        added += stored.size - len(fields[name])
        fields[name] = stored
    return added
