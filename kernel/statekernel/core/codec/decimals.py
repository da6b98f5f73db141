"""pydantic reads a JSON number as a float, even for a `Decimal`. As text it keeps every digit."""

from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any

import msgspec
from msgspec import Raw

from statekernel.core.document import raw

_parse = msgspec.json.Decoder(float_hook=lambda spelt: Raw(spelt.encode())).decode

_Place = tuple[str | None, ...]
"""The keys that lead to a value. All of an array's items share one, as a set is stored sorted."""


def quote_rounded(sent: bytes, kept: bytes) -> bytes:
    """`sent`, with quotes around each number that `kept`, its stored form, has as rounded text.

    A lost trailing zero counts, as `10.10` and `10.1` are stored as different decimals.
    """
    return raw.encode(_quoted(_parse(sent), (), set(_decimals(raw.parse(kept), ()))))


def _decimals(value: Any, place: _Place) -> Iterator[tuple[_Place, Decimal]]:
    if isinstance(value, dict):
        for key, child in value.items():
            yield from _decimals(child, (*place, key))
    elif isinstance(value, list):
        for child in value:
            yield from _decimals(child, (*place, None))
    elif isinstance(value, str):
        with suppress(InvalidOperation):
            if (number := Decimal(value)).is_finite():
                yield place, number


def _quoted(value: Any, place: _Place, kept: set[tuple[_Place, Decimal]]) -> Any:
    if isinstance(value, dict):
        return {key: _quoted(child, (*place, key), kept) for key, child in value.items()}
    if isinstance(value, list):
        return [_quoted(child, (*place, None), kept) for child in value]
    if isinstance(value, Raw):
        spelt = bytes(value).decode()
        rounded = Decimal(repr(float(spelt)))
        with suppress(InvalidOperation):  # The exponent is past any that a Decimal holds.
            if (place, rounded) in kept and str(rounded) != str(Decimal(spelt)):
                return spelt
    return value
