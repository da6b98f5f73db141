"""The text to remove, and every spelling of it in bytes.

A character may stand as itself, as a JSON escape, or as an escape in JSON that is inside other
JSON. `/` and `~` may stand as they do in a pointer, and a line may end in either way.
"""

import re
from base64 import b64encode
from collections.abc import Iterable, Iterator
from functools import cached_property

from statekernel.core.document import raw
from statekernel.errors import InvalidInput

SHORTEST, LONGEST, LONGEST_REPLACEMENT = 8, 10_000, 256

_DEPTH = 4  # The stored JSON, and three more levels of it inside a string.
_BACKSLASHES = rb"\\{1,%d}" % 2**_DEPTH
_BYTES_PER_CHARACTER = 2 * (2**_DEPTH + len("u0000"))
_SHORT_ESCAPES = {"\b": b"b", "\f": b"f", "\n": b"n", "\r": b"r", "\t": b"t", "/": b"/"}
_IN_POINTERS = {"/": b"~1", "~": b"~0"}
_NOT_PLAIN = re.compile(r'[^ -~]|["\\/~]')
_has_escaped_ascii = re.compile(rb"\\u00[2-7]").search


def refusal(reason: str) -> InvalidInput:
    return InvalidInput(f"{reason}; nothing was changed")


class Secret:
    """No error of it, and no repr, shows the text."""

    def __init__(self, text: str, replacement: str) -> None:
        if not _is_text(text) or not SHORTEST <= len(text) <= LONGEST:
            raise refusal(f"the text to remove is a string of {SHORTEST} to {LONGEST} characters")
        if not _is_text(replacement) or len(replacement) > LONGEST_REPLACEMENT:
            raise refusal(
                f"the replacement is a string of at most {LONGEST_REPLACEMENT} characters"
            )
        self.text, self.replacement = text, replacement
        self._literal = text.encode()
        self._plain = max(_NOT_PLAIN.split(text), key=len).encode()
        if self.is_in(replacement.encode()):
            raise refusal("the replacement holds the text to remove")

    @cached_property
    def _pattern(self) -> re.Pattern[bytes]:
        text = self.text.replace("\r\n", "\n")
        deepest_first = range(_DEPTH, -1, -1) if {*text} & {*'"\\'} else [0]
        spellings = (b"".join(_spelt(each, depth) for each in text) for depth in deepest_first)
        return re.compile(b"|".join(spellings))

    def is_in(self, data: bytes) -> bool:
        return self._may_be_in(data) and (self._literal in data or bool(self._pattern.search(data)))

    def _may_be_in(self, data: bytes) -> bool:
        """Many times quicker than the pattern. Few encoders escape plain ASCII."""
        return data.find(self._plain) >= 0 or bool(_has_escaped_ascii(data))

    def is_encoded_in(self, data: bytes) -> bool:
        """In base64, which has three spellings of it, by where in a group of bytes it starts."""
        middles = (self._literal[skip:] for skip in range(3))
        return any(b64encode(each[: len(each) // 3 * 3]) in data for each in middles)

    def replace(self, data: bytes) -> tuple[bytes, int]:
        """Also gives how often it was there."""
        if not self._may_be_in(data):
            return data, 0
        data, count = self._pattern.subn(self._replacing, data)
        self._check_gone(data)
        return data, count

    def replace_across(self, chunks: Iterable[bytes]) -> Iterator[tuple[bytes, int]]:
        """As `replace` would for the chunks joined, in pieces of about their size."""
        longest, rest, before = _BYTES_PER_CHARACTER * (len(self.text) + 1), b"", b""
        for chunk in chunks:
            data, pieces, done = rest + chunk, [], 0
            sure = len(data) - longest  # What starts later may go on in the next chunk.
            for found in self._pattern.finditer(data) if self._may_be_in(data) else ():
                if found.start() >= sure:
                    break
                pieces.append(data[done : found.start()] + self._replacing(found))
                done = found.end()
            count, end = len(pieces), max(done, sure)
            piece, rest = b"".join([*pieces, data[done:end]]), data[end:]
            self._check_gone(before := before[-longest:] + piece)
            yield piece, count
        piece, count = self.replace(rest)
        self._check_gone(before[-longest:] + piece)
        yield piece, count

    def _replacing(self, found: re.Match[bytes]) -> bytes:
        is_escaped = found[0] != self._literal and b"\\" in found[0]
        return raw.encode(self.replacement)[1:-1] if is_escaped else self.replacement.encode()

    def _check_gone(self, data: bytes) -> None:
        if self.is_in(data):
            raise refusal(
                "the replacement and what is beside it would spell the text again, so choose "
                "another replacement"
            )


def _is_text(value: object) -> bool:
    return isinstance(value, str) and value.encode(errors="replace").decode() == value


def _spelt(character: str, depth: int) -> bytes:
    ending = b"%b?" % _spelt("\r", depth) if character == "\n" else b""
    # Each level of JSON doubles the backslashes, and puts one before a quote.
    backslashes = 2**depth - 1 if character in '"\\' else 0
    ways = [rb"\\" * backslashes + re.escape(character.encode())]
    units = character.encode("utf-16-be").hex(" ", 2).encode().split()
    ways.append(b"".join(b"%bu(?i:%b)" % (_BACKSLASHES, unit) for unit in units))
    if character in _SHORT_ESCAPES:
        ways.append(_BACKSLASHES + _SHORT_ESCAPES[character])
    if character in _IN_POINTERS:
        ways.insert(0, _IN_POINTERS[character])
    return b"%b(?:%b)" % (ending, b"|".join(ways))
