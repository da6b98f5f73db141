"""`PayloadRef`: what events and states hold in place of a large value. Its repr shows no value."""

import re
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from statekernel.core.journal.records import LOCATOR_PREFIX
from statekernel.errors import InvalidInput

LOCATOR = LOCATOR_PREFIX.decode() + "[0-9a-f]{32}"
PREVIEW_BYTES = 2 << 10

Locator = Annotated[str, Meta(pattern=f"^{LOCATOR}$", max_length=len(LOCATOR_PREFIX) + 32)]
_SHA256 = "^[0-9a-f]{64}$"


class PayloadRef(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A reference to a payload, to keep in an event or a state. Only its instance can load it."""

    locator: Locator
    """The payload's id."""
    sha256: Annotated[str, Meta(pattern=_SHA256, max_length=64)]
    size: Annotated[int, Meta(ge=0)]
    preview: Annotated[str, Meta(max_length=PREVIEW_BYTES)]
    """The first 2 KiB, as text. Bytes that are not UTF-8 show as U+FFFD."""

    def __repr__(self) -> str:
        return f"<PayloadRef {self.locator}, {self.size} bytes>"

    def __rich_repr__(self) -> list[tuple[str, Any]]:
        return [("locator", self.locator), ("size", self.size)]

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema as schema

        members: dict[str, schema.CoreSchema] = {
            "locator": schema.str_schema(pattern=f"^{LOCATOR}$"),
            "sha256": schema.str_schema(pattern=_SHA256),
            "size": schema.int_schema(ge=0),
            "preview": schema.str_schema(max_length=PREVIEW_BYTES),
        }
        as_json = schema.typed_dict_schema(
            {name: schema.typed_dict_field(member) for name, member in members.items()},
            extra_behavior="forbid",
        )
        parsed = schema.no_info_after_validator_function(lambda given: cls(**given), as_json)
        written = schema.plain_serializer_function_ser_schema(
            msgspec.structs.asdict, return_schema=as_json
        )
        in_python = schema.union_schema([schema.is_instance_schema(cls), parsed])
        return schema.json_or_python_schema(parsed, in_python, serialization=written)


def check_locator(locator: object) -> str:
    if not isinstance(locator, str) or not re.fullmatch(LOCATOR, locator):
        prefix = LOCATOR_PREFIX.decode()
        raise InvalidInput(f"a payload's locator is {prefix} and 32 hexadecimal digits")
    return locator


def preview_of(start: bytes) -> str:
    # Three bytes more, so that a character which the limit cuts is not taken for bad text.
    text = start[: PREVIEW_BYTES + 3].decode(errors="replace")
    return text.encode()[:PREVIEW_BYTES].decode(errors="ignore")
