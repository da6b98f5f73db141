"""What a type does not describe: sets under `Any`, and attributes that are not fields."""

import dataclasses
from typing import Any

import msgspec
import pydantic
import pytest

import statekernel as sk


class AsStruct(msgspec.Struct):
    value: Any = None


@dataclasses.dataclass
class AsDataclass:
    value: Any = None


class AsModel(pydantic.BaseModel):
    value: Any = None


class Roomy(msgspec.Struct, dict=True):
    count: int = 0


class HoldsRoomy(msgspec.Struct):
    entries: sk.Table[Roomy] = msgspec.field(default_factory=sk.Table[Roomy])


def define(schema, event, reduce=lambda state, event, ctx: None):
    return sk.define_state(
        "demo.parts", schema=schema, initial=schema(), events={"sent": event}, reduce=reduce
    )


def colliding_sets():
    """Equal sets that iterate in different orders, as sets of text do in different processes."""
    first, second = set([0, 8]), set([8, 0])  # noqa: C405
    assert list(first) != list(second)
    return first, second


@pytest.mark.parametrize("kind", [AsStruct, AsDataclass, AsModel])
@pytest.mark.parametrize(
    "wrap",
    [lambda s: s, lambda s: {"a": [s]}, AsStruct, lambda s: AsModel(value=s)],
    ids=["bare", "nested", "struct", "model"],
)
def test_a_key_replays_whatever_the_order_of_a_set_under_any(kind, wrap):
    if kind is AsModel and wrap is AsStruct:
        wrap = AsDataclass  # pydantic has no JSON form for a Struct.
    first, second = colliding_sets()
    with sk.open(define(kind, kind)) as store:
        store.dispatch(kind(value=wrap(first)), key="k")
        assert store.dispatch(kind(value=wrap(second)), key="k").replayed


@pytest.mark.parametrize("kind", [AsStruct, AsDataclass, AsModel])
def test_a_set_under_any_is_sorted_in_the_state_and_the_reply(kind):
    def reduce(state, event, ctx):
        state.value = colliding_sets()
        ctx.reply(state)

    with sk.open(define(kind, kind, reduce)) as store:
        assert store.dispatch(kind()).reply == {"value": [[0, 8], [0, 8]]}
        assert store.read().json == b'{"value":[[0,8],[0,8]]}'


@pytest.mark.parametrize(
    ("schema", "event"), [(Roomy, AsStruct), (HoldsRoomy, AsStruct), (AsStruct, Roomy)]
)
def test_a_struct_that_takes_attributes_besides_its_fields_is_refused(schema, event):
    with pytest.raises(sk.InvalidDefinition, match="Roomy has dict=True"):
        define(schema, event)
