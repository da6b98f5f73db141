"""From what was typed or piped to values. A refusal names the argument and never quotes it."""

import re
import sys
from datetime import timedelta
from typing import BinaryIO

import msgspec

from statekernel import InvalidInput
from statekernel.core.codec.causes import find_in_json

_LONGEST_INPUT = 256 << 20
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def text(argument: str, what: str) -> str:
    """In the C locale, an argument's UTF-8 bytes arrive as surrogates."""
    return _decode(argument.encode(errors="surrogateescape"), what)


def json_value(argument: str, what: str) -> bytes:
    """One JSON value as it was spelt, from the argument or, for `-`, from standard input."""
    if argument == "-":
        return json_in(sys.stdin.buffer, what)
    return _checked_json(text(argument, what), what)


def json_in(file: BinaryIO, what: str) -> bytes:
    return _checked_json(text_in(file, what), what)


def text_in(file: BinaryIO, what: str) -> str:
    if len(data := file.read(_LONGEST_INPUT + 1)) > _LONGEST_INPUT:
        raise InvalidInput(f"{what} is longer than {_LONGEST_INPUT} bytes")
    return _decode(data, what)


def _checked_json(spelt: str, what: str) -> bytes:
    try:
        return bytes(msgspec.json.decode(spelt, type=msgspec.Raw))
    except RecursionError:
        raise InvalidInput(f"{what} is nested too deeply") from None
    except msgspec.DecodeError as error:
        if mismatch := find_in_json(spelt):
            raise InvalidInput(f"{what} is not valid: {mismatch}") from None
        raise InvalidInput(
            f"{what} must be one JSON value in UTF-8, with strings in double quotes: {error}"
        ) from None


def duration(argument: str, what: str) -> timedelta:
    """The unit is required: 30 meant as days and read as seconds would delete too much."""
    found = re.fullmatch(r"([0-9]{1,8}(?:\.[0-9]+)?)([smhdw])", argument)
    if not found or not (length := timedelta(**{_UNITS[found[2]]: float(found[1])})):
        raise InvalidInput(f"{what} is a positive time with its unit: 90s, 15m, 12h, 30d or 2w")
    return length


def count_or_duration(argument: str, what: str) -> int | timedelta:
    return int(argument) if re.fullmatch("[1-9][0-9]{0,17}", argument) else duration(argument, what)


def _decode(data: bytes, what: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidInput(f"{what} is not UTF-8 (byte {error.start}); save it as UTF-8") from None
