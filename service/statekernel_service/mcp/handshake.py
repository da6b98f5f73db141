"""A client's first request on stdio, answered before the SDK is imported, as that is slow.

It is `server/discover`, which leaves nothing to remember, or before protocol 2026-07-28
`initialize`. That one is repeated to the SDK, whose answer is dropped.
"""

import io
from typing import Any, Literal, TextIO

import msgspec

from statekernel import __version__
from statekernel_service.mcp.arguments import readable

SERVER_NAME = "statekernel"
_IDENTITY = {"name": SERVER_NAME, "version": __version__}
_META = "io.modelcontextprotocol/"
_REPEATED = "statekernel.initialize"


class _Request(msgspec.Struct, tag_field="method"):
    jsonrpc: Literal["2.0"]
    id: int | str


class _Client(msgspec.Struct, frozen=True):
    name: str = ""
    version: str = ""


class _Offer(msgspec.Struct, rename="camel"):
    protocol_version: Literal["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"]
    client_info: _Client = _Client()


class _Initialize(_Request, tag="initialize"):
    params: _Offer


class _Meta(msgspec.Struct):
    version: Literal["2026-07-28"] = msgspec.field(name=f"{_META}protocolVersion")


class _Envelope(msgspec.Struct):
    meta: _Meta = msgspec.field(name="_meta")


class _Discover(_Request, tag="server/discover"):
    params: _Envelope


def answer(source: TextIO, sink: TextIO, instructions: str) -> tuple[Any, Any]:
    """Gives the streams for the SDK. Any other first message is left for it to answer."""
    first = source.readline()
    try:
        request = msgspec.json.decode(first, type=_Initialize | _Discover)
    except (msgspec.DecodeError, RecursionError):
        return _Requests(first, source), sink

    def reply(lists_change: bool, **members: object) -> None:
        lists = {"listChanged": lists_change}
        capabilities = {"tools": lists, "resources": {"subscribe": True, **lists}}
        result = {"capabilities": capabilities, "instructions": instructions, **members}
        sink.write(_line(id=request.id, result=result))
        sink.flush()

    if isinstance(request, _Discover):
        reply(
            lists_change=True,
            supportedVersions=[request.params.meta.version],
            resultType="complete",
            cacheScope="private",
            ttlMs=0,
            _meta={f"{_META}serverInfo": _IDENTITY},
        )
        return _Requests("", source), sink
    version = request.params.protocol_version
    reply(lists_change=False, protocolVersion=version, serverInfo=_IDENTITY)
    # The server asks nothing of a client, so it needs none of its capabilities.
    client = request.params.client_info
    params: object = {"protocolVersion": version, "capabilities": {}, "clientInfo": client}
    repeated = _line(id=_REPEATED, method="initialize", params=params)
    return _Requests(repeated, source), _Answers(sink)


def _line(**message: object) -> str:
    return msgspec.json.encode({"jsonrpc": "2.0", **message}).decode() + "\n"


class _Requests:
    def __init__(self, first: str, source: TextIO) -> None:
        self._first, self._source = io.StringIO(first), source

    def readline(self, size: int = -1) -> str:
        line = self._first.read() or self._source.readline()
        return readable(line.encode(errors="replace")).decode()


class _Answers:
    def __init__(self, sink: TextIO) -> None:
        self._sink, self.flush = sink, sink.flush
        self._has_dropped = False

    def write(self, line: str) -> None:
        if self._has_dropped or msgspec.json.decode(line).get("id") != _REPEATED:
            self._sink.write(line)
        else:
            self._has_dropped = True
