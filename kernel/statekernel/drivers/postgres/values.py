"""Parameters and rows in Postgres's binary format, for the few types that the tables use."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from struct import Struct
from typing import Any, NamedTuple

from psycopg.pq.abc import PGresult

from statekernel.drivers.sql import Row

BYTEA, INT8, TEXT = 17, 20, 25
_BOOL, _INT4 = 16, 23
_ARRAY_OF = {BYTEA: 1001, INT8: 1016, TEXT: 1009}
_TYPE_OF = {bytes: BYTEA, int: INT8, str: TEXT, type(None): INT8}
_header, _sized_int, _size = Struct("!5i").pack, Struct("!iq").pack, Struct("!i").pack
_NULL = _size(-1)
_integer = partial(int.from_bytes, signed=True)
_DECODERS: dict[int, Callable[[bytes], Any]] = {
    BYTEA: bytes,
    INT8: _integer,
    _INT4: _integer,
    _BOOL: any,
    TEXT: bytes.decode,
}


class Array(NamedTuple):
    oid: int
    data: bytes


def array(element: int, items: Sequence[Any]) -> Array:
    """Only an array of integers may hold None."""
    pieces = [_header(1, 0, element, len(items), 1)]
    if element == INT8:
        pieces += [_NULL if item is None else _sized_int(8, item) for item in items]
    else:
        for item in map(str.encode, items) if element == TEXT else items:
            pieces += _size(len(item)), item
    return Array(_ARRAY_OF[element], b"".join(pieces))


def types_of(parameters: Row) -> list[int]:
    return [each.oid if type(each) is Array else _TYPE_OF[type(each)] for each in parameters]


_ENCODERS: dict[type, Callable[[Any], bytes | None]] = {
    bytes: bytes.__bytes__,
    int: Struct("!q").pack,
    str: str.encode,
    Array: attrgetter("data"),
    type(None): lambda _: None,
}


def encode(parameters: Row) -> list[bytes | None]:
    return [_ENCODERS[type(each)](each) for each in parameters]


def rows_of(result: PGresult) -> list[Row]:
    if not result.ntuples:
        return []
    get = result.get_value
    # A column of any other type, such as `void`, stays as it came.
    columns = [(at, _DECODERS.get(result.ftype(at), bytes)) for at in range(result.nfields)]
    return [
        tuple([None if (raw := get(row, at)) is None else decode(raw) for at, decode in columns])
        for row in range(result.ntuples)
    ]
