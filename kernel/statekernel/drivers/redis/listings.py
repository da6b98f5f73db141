"""The lists of all instances and of those that are due.

They only repeat what the heads say, so one that was deleted is made again from the heads.
"""

import msgspec

from statekernel.core.names import Address
from statekernel.core.stored import HeadRecord
from statekernel.drivers.redis import records, scripts
from statekernel.drivers.redis.server import Argument, Server

Listed = list[tuple[Address, HeadRecord]]
_PAGE = 1000
_UNREADABLE = HeadRecord(0, b"", 0, b"", due=0)
"""Stands for a damaged head. The engine finds it corrupt, and it hides no other instance."""


def due(server: Server, until: int) -> Listed:
    # A score is a float, which may round a later time down to `until`.
    found = _list(server, "due", "-inf", until, "BYSCORE")
    return [(at, head) for at, head in found if head.due is not None and head.due <= until]


def instances(server: Server, after: Address, limit: int) -> Listed:
    found: Listed = []
    while (most := min(limit - len(found), _PAGE)) > 0:
        start = f"({after.state} {after.instance}"
        found += (page := _list(server, "instances", start, "+", "BYLEX", "LIMIT", 0, most))
        if len(page) < most:
            break
        after = page[-1][0]
    return found


def _list(server: Server, *arguments: Argument) -> Listed:
    while (rows := server.run(scripts.LIST, *arguments)) is None:
        _rebuild(server)
    return [(Address(*name.decode().split("/", 1)), _head(record)) for name, record in rows]


def _head(record: bytes) -> HeadRecord:
    try:
        return records.read_head(record)
    except msgspec.DecodeError:
        return _UNREADABLE


def _rebuild(server: Server) -> None:
    prefix, cursor = server.url.prefix, b"0"
    while True:
        cursor, keys = server.call("SCAN", (cursor, "MATCH", prefix + "{*/*}:*", "COUNT", _PAGE))
        server.run(scripts.RELIST, *{key[len(prefix) + 1 : key.index(b"}")] for key in keys})
        if cursor == b"0":
            break
    server.call("ZADD", (f"{prefix}instances", 0, ""))
    server.call("ZADD", (f"{prefix}due", "+inf", ""))
