"""The tools' arguments. Each type both checks a call and gives the tool's JSON Schema."""

import json
import re
from contextlib import suppress
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

from statekernel import InvalidInput
from statekernel.core.codec.causes import find_bad_scalar
from statekernel.core.codec.codec import dump_untyped
from statekernel.core.codec.errors import CodecError
from statekernel.core.codec.json_schema import json_schema
from statekernel.core.queries.query import Query
from statekernel.core.queries.schemas import arguments_schema

A = TypeVar("A", bound=msgspec.Struct)
At = int | str | None

_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
_REFUSED = "statekernel.refused"


class Arguments(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    instance: Annotated[str | None, Meta(description="Another instance than the default.")] = None


class Send(Arguments):
    # The event's fields stay under `payload`, where none can clash with ours.
    payload: dict[str, Any] = {}
    key: Annotated[
        str | None,
        Meta(description="A name for this write. A retry with the same key commits nothing new."),
    ] = None
    expected_revision: Annotated[
        At, Meta(description="Write only if this revision or cursor is still the latest.")
    ] = None
    dry_run: Annotated[bool, Meta(description="Show what would change; commit nothing.")] = False

    def __post_init__(self) -> None:
        if self.dry_run and (self.key, self.expected_revision) != (None, None):
            raise ValueError("a dry run takes no key and no expected_revision")


class AtRevision(Arguments):
    revision: Annotated[At, Meta(description="A revision or a cursor; by default the latest.")] = (
        None
    )


class Read(AtRevision):
    pointer: Annotated[str, Meta(description="A JSON pointer to one part, such as /tasks/a.")] = ""
    offset: Annotated[int, Meta(ge=0, description="Where an outline starts.")] = 0
    work: Annotated[
        bool, Meta(description="Give the pending effects and timers in place of the state.")
    ] = False

    def __post_init__(self) -> None:
        if self.work and (self.revision is not None or self.pointer or self.offset):
            raise ValueError("work goes with no revision, pointer or offset")


class Changes(Arguments):
    after: Annotated[At, Meta(description="A revision or a cursor to start after.")] = None
    before: Annotated[At, Meta(description="A revision or a cursor to stop short of.")] = None
    limit: Annotated[int, Meta(ge=1, le=200)] = 20
    newest_first: bool = False
    path: Annotated[
        str | None,
        Meta(description="Only the commits that changed this JSON pointer, such as /tasks/a."),
    ] = None


def readable(message: bytes) -> bytes:
    """A JSON-RPC message, with arguments that hold a lone surrogate replaced by their refusal.

    The SDK would answer only "Parse error". This way the call reaches its tool, and `parse`.
    """
    if _SURROGATE.search(message):
        with suppress(ValueError, RecursionError, LookupError, TypeError):
            request = json.loads(message)
            if mismatch := find_bad_scalar(request["params"]["arguments"]):
                request["params"]["arguments"] = {_REFUSED: str(mismatch)}
                return json.dumps(request).encode()
    return message


def parse(kind: type[A], given: dict[str, Any]) -> A:
    if _REFUSED in given:
        raise InvalidInput(f"the arguments are not valid: {str(given[_REFUSED])[:1000]}")
    try:
        return msgspec.convert(given, kind)
    except (msgspec.ValidationError, UnicodeError) as error:
        known = ", ".join(name for name in kind.__struct_fields__ if name != "instance")
        raise InvalidInput(f"{str(error)[:300]}; this tool takes {known}") from None


def parse_query(query: Query, given: dict[str, Any]) -> tuple[AtRevision, bytes]:
    """The tool's own arguments, and the query's in JSON."""
    ours = {k: v for k, v in given.items() if k in (*AtRevision.__struct_fields__, _REFUSED)}
    try:
        return parse(AtRevision, ours), dump_untyped({k: given[k] for k in given if k not in ours})
    except CodecError as mismatch:
        raise query.invalid(mismatch) from None


def schema_of_query(query: Query, *, roams: bool) -> dict[str, Any]:
    schema = arguments_schema(query)
    schema["properties"] |= schema_of(AtRevision, roams=roams)["properties"]
    return schema


def schema_of(kind: type[Arguments], *, roams: bool, event: type | None = None) -> dict[str, Any]:
    schema = json_schema(kind)
    del schema["title"]
    if not roams:
        del schema["properties"]["instance"]
    if event is not None:
        payload = schema["properties"]["payload"] = json_schema(event)
        if "$defs" in payload:  # References start from the top of the whole schema.
            schema["$defs"] = payload.pop("$defs")
        if payload.get("required"):
            schema["required"] = ["payload"]
    return schema
