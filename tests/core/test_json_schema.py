"""A schema tells a decimal and a time from other text, whichever library the type is from."""

import dataclasses
from datetime import datetime, time
from decimal import Decimal
from typing import Annotated

import msgspec
import pydantic

from statekernel.core.codec.json_schema import json_schema


class Plain(msgspec.Struct, tag=True):
    at: str


class Timed(msgspec.Struct, tag=True):
    at: datetime | None
    parts: "list[Timed]"


@dataclasses.dataclass
class Diary:
    entry: Plain | Timed | None
    alarms: dict[str, list[time]]
    local: Annotated[datetime, msgspec.Meta(tz=False)]


def test_a_time_that_may_lack_an_offset_has_an_example_that_it_accepts():
    schema = json_schema(Diary)
    members, records = schema["properties"], schema["$defs"]
    parts = {
        datetime: records["Timed"]["properties"]["at"]["anyOf"][0],
        time: members["alarms"]["additionalProperties"]["items"],
        Diary.__annotations__["local"]: members["local"],
    }
    for hint, part in parts.items():
        assert msgspec.convert(part["examples"][0], hint)
    assert records["Plain"]["properties"]["at"] == {"type": "string"}


def test_pydantics_decimal_differs_from_a_float_or_a_string():
    model = pydantic.create_model("Model", exact=Decimal, loose=float | str)
    members = json_schema(model)["properties"]
    assert [part["anyOf"][1].get("format") for part in members.values()] == ["decimal", None]
