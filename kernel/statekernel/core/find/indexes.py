"""What an author declares and asks with, and the rows that each index holds for an entry."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from enum import Enum
from hashlib import sha256
from itertools import pairwise
from typing import Any, Literal

import msgspec

from statekernel.core.document.entries import LargeField
from statekernel.core.find.columns import Column, column, sql_value
from statekernel.core.find.signatures import of_decoding
from statekernel.errors import InvalidInput

_RULES = 2  # Raise it when keys or words are made in another way, so that indexes are built again.
_MOST_WORDS = 4096
_CJK = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U000323af"
_ACCENTS, _WORD = re.compile("[\u0300-\u036f]"), re.compile(r"[^\W_]+")
_HUMP = re.compile(
    "(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z](?!s(?![a-z]))[a-z])"
)  # Not in `URLs`.
_HAS_HUMP = re.compile(r"\B[A-Z]")


class _Declared:
    __slots__ = ("fields",)

    def __init__(self, *fields: str) -> None:
        self.fields = fields

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.fields))})"


class Index(_Declared):
    """Makes `find` fast for these fields, and never changes its result.

    List the fields that you compare for equality first, then the field that you sort by. At most
    one of the fields may be a list or a set.
    """


class TextIndex(_Declared):
    """Names the fields that `search` looks in. A `Table` or a `Log` can have one."""


class Between(msgspec.Struct, frozen=True):
    """A range in a `where`, with both ends included. `None` leaves an end open."""

    low: Any = None
    high: Any = None


class BoundIndex(msgspec.Struct, frozen=True, eq=False):
    """A declaration, checked against its entries' type. Equal names mean equal rows."""

    name: str
    columns: tuple[Column, ...]
    is_text: bool

    def is_same(self, old: Any, new: Any) -> bool:
        """Whether two entries have the same rows, found without making those of a text."""
        return all(each.keys(old) == each.keys(new) for each in self.columns)

    def rows(self, entry: Any) -> list[tuple[Any, ...]] | None:
        """None if SQLite could not compare the entry's values as Python does."""
        if self.is_text:
            values = (value for each in self.columns for value in each.values(entry))
            texts = (value.value if isinstance(value, Enum) else value for value in values)
            return [(searchable("\n".join(text for text in texts if isinstance(text, str))),)]
        rows: list[tuple[Any, ...]] = [()]
        for each in self.columns:
            keys = dict.fromkeys(map(sql_value, each.keys(entry)))
            if None in keys or (len(keys) != 1 and not each.many):
                return None
            rows = [(*row, key) for row in rows for key in keys]
        return rows


def declare(large: list[LargeField], indexes: Any) -> None:
    """Give each Table and Log its indexes. Raises what `define_state` reports."""
    fields = {field.attribute: field for field in large}
    if not isinstance(indexes, Mapping):
        raise TypeError("indexes maps the name of a Table or a Log to a list of indexes")
    for name, declared in indexes.items():
        if name not in fields:
            known = ", ".join(fields) or "none"
            raise ValueError(f"indexes names {name!r}, but the Tables and Logs are: {known}")
        if not isinstance(declared, Sequence) or not all(
            isinstance(i, _Declared) for i in declared
        ):
            raise TypeError(f"the indexes of {name} are a list of Index(...) and TextIndex(...)")
        field = fields[name]
        decoding = of_decoding(field.entry_hint, field.pydantic_schema)
        bound = {index.name: index for index in (_bind(field, d, decoding) for d in declared)}
        if sum(index.is_text for index in bound.values()) > 1:
            raise ValueError(f"{name} can have one TextIndex; name all of its fields in that one")
        field.indexes = bound


def _bind(field: LargeField, declared: _Declared, decoding: str) -> BoundIndex:
    try:
        columns = tuple(column(field.entry_hint, name) for name in declared.fields)
    except InvalidInput as error:
        raise ValueError(f"in {declared!r} of {field.attribute}, {error.message}") from None
    is_text = isinstance(declared, TextIndex)
    if not columns or len(set(declared.fields)) < len(columns):
        raise ValueError(f"{declared!r} of {field.attribute} must name fields, each of them once")
    if not is_text and sum(each.many for each in columns) > 1:
        raise ValueError(f"{declared!r} of {field.attribute} can have one list or set at most")
    for each in columns if is_text else ():
        if not any(cls in (Any, Literal) or issubclass(cls, str | Enum) for cls in each.classes):
            raise ValueError(f"in {declared!r} of {field.attribute}, {each.name} is not text")
    described = repr((_RULES, field.name, is_text, decoding, [each.signature for each in columns]))
    return BoundIndex(f"index_{sha256(described.encode()).hexdigest()[:16]}", columns, is_text)


def _plain(text: str) -> str:
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))


def _with_parts(text: str) -> str:
    """`parseConfig` is a word, and so are `parse` and `Config`."""
    if not _HAS_HUMP.search(text):
        return text
    words = (word for word in _WORD.findall(text) if not word.islower())
    return " ".join([text, *(parts for w in words if (parts := _HUMP.sub(" ", w)) != w)])


def searchable(text: str) -> str:
    """Text as the index is given it, which then splits it at anything but letters and digits."""
    text = _with_parts(_plain(text)).replace("\0", " ")
    # Chinese and Japanese have no spaces, so each character is a word.
    return text if text.isascii() else re.sub(f"[{_CJK}]", r" \g<0> ", text).casefold()


def match_any(text: object) -> str:
    """An FTS5 query for any word of the text, of which nothing is syntax. Empty if it has none."""
    if not isinstance(text, str):
        raise InvalidInput(f"search takes text, not {type(text).__name__}")
    terms: dict[str, None] = {}
    for word in _WORD.findall(_with_parts(_plain(text)).casefold()):
        for place, run in enumerate([word] if word.isascii() else re.split(f"([{_CJK}]+)", word)):
            in_pairs = place % 2 and len(run) > 1
            found = map(" ".join, pairwise(run)) if in_pairs else filter(None, [run])
            terms.update(dict.fromkeys(found))
    if len(terms) > _MOST_WORDS:
        raise InvalidInput(f"search takes at most {_MOST_WORDS} different words")
    return " OR ".join(f'"{term}"' for term in terms)
