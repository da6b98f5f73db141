"""JSON handled as bytes: split one level at a time, measured and addressed, never reformatted."""

import re

import msgspec
from msgspec import Raw

from statekernel.errors import InvalidInput

NULL = Raw(b"null")
OBJECT, ARRAY = b"{["

encode = msgspec.json.Encoder().encode
parse = msgspec.json.Decoder().decode
split_object = msgspec.json.Decoder(dict[str, Raw]).decode
split_array = msgspec.json.Decoder(list[Raw]).decode

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_ONE_BRACKET = bytes.maketrans(b"{}", b"[]")


def opener(data: bytes) -> int:
    return memoryview(data)[0]


def split(data: bytes) -> dict[str, Raw] | list[Raw] | None:
    """The members of an object or the items of an array; None for any other value."""
    first = opener(data)
    if first == OBJECT:
        return split_object(data)
    return split_array(data) if first == ARRAY else None


def deeper_than(data: bytes, limit: int) -> bool:
    """Whether well-formed JSON nests more than `limit` containers."""
    if len(data) <= 2 * limit:
        return False
    text = data if type(data) is bytes else bytes(data)
    # A search is many times quicker than a count, and most payloads are flat.
    if limit > 0 and ARRAY not in text and text.rfind(b"{") <= 0:
        return False
    if text.count(b"[") + text.count(b"{") <= limit:
        return False
    if b"\\" in text:
        text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = text.translate(_ONE_BRACKET, _NOT_STRUCTURE)
    brackets = b"".join(marks.replace(b'""', b"").split(b'"')[::2])
    for _ in range(limit):
        brackets = brackets.replace(b"[]", b"")  # Each pass strips the innermost level.
    return bool(brackets)


def child_pointer(pointer: str, key: str) -> str:
    return f"{pointer}/{key.replace('~', '~0').replace('/', '~1')}"


def pointer_tokens(pointer: str) -> list[str]:
    """The steps of an RFC 6901 pointer."""
    root, *tokens = pointer.split("/")
    escaped = "~" in pointer
    if root or (escaped and re.search("~(?![01])", pointer)):
        raise InvalidInput("a pointer looks like /tasks/a/title, with ~0 for ~ and ~1 for /")
    return [t.replace("~1", "/").replace("~0", "~") for t in tokens] if escaped else tokens


def array_index(token: str) -> int:
    """The index that a pointer's step names, or IndexError."""
    if not re.fullmatch("0|[1-9][0-9]{0,17}", token):
        raise IndexError(token)
    return int(token)


def least_size(json: bytes) -> int:
    """About the fewest bytes that this JSON can be stored in. 0 if it is malformed."""
    try:
        return len(msgspec.json.format(json, indent=-1)) - 5 * json.count(b"\\u")
    except msgspec.DecodeError:
        return 0
