"""States with every kind of type, and with text that would break a careless generator."""

import enum
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Any, Generic, Literal, NamedTuple, NotRequired, TypedDict, TypeVar

import msgspec
import pydantic

import statekernel as sk

T = TypeVar("T")
ODD = 'a"; */ export const x = `${1}`; \\ \u2028 \x1b[31m'
print("This is no part of the output.")


class Colour(enum.Enum):
    RED = "red"
    ODD = ODD


class Node(msgspec.Struct):
    """Ends here */ export const broken = ; /*

    @ts-expect-error
    """

    children: list["Node"] = []
    odd: Annotated[int, msgspec.Meta(description=ODD)] = msgspec.field(default=0, name="a */ 'b")


class Cat(msgspec.Struct, tag="cat"):
    lives: int = 9


class Dog(msgspec.Struct, tag="dog", omit_defaults=True):
    tricks: int = 0


class Pair(msgspec.Struct, array_like=True):
    key: str
    count: int = 0


class Point(NamedTuple):
    x: int
    y: int


class Partly(TypedDict):
    a: int
    b: NotRequired[int]


class Box(msgspec.Struct, Generic[T]):
    value: T
    unset: int | msgspec.UnsetType = msgspec.UNSET


@dataclass
class States:
    tags: set[str] = field(default_factory=set)


Item = msgspec.defstruct("Item", [("number", int)])
OtherItem = msgspec.defstruct("Item", [("text", str)])
Keyword = msgspec.defstruct("default", [("__proto__", int, 0)])
Empty = msgspec.defstruct("3 */ é", [])


class Zoo(msgspec.Struct, rename="camel"):
    tree: Node
    pets: list[Cat | Dog]
    pair: Pair
    point: Point
    partly: Partly
    box: Box[int]
    reserved: States
    keyword: Keyword
    item: Item
    by_colour: dict[Colour, int]
    anything: Any = None
    serial: Annotated[int, msgspec.Meta(le=2**63 - 1)] = 0
    items: sk.Table[OtherItem] = msgspec.field(default_factory=sk.Table[OtherItem])
    log: sk.Log[Colour] = msgspec.field(default_factory=sk.Log[Colour])


class Adopted(msgspec.Struct):
    pet: Cat | Dog
    colour: Colour = Colour.RED


def pets(state: Zoo, kind: Literal["cat", "dog"], limit: int = 10) -> list[Cat | Dog]:
    """@ts-expect-error"""
    return state.pets


def both(state: Zoo, a: Item, b: OtherItem) -> None:
    pass


def everything(state: Zoo) -> Zoo:
    return state


zoo = sk.define_state(
    "acme.zoo",
    schema=Zoo,
    initial=Zoo(
        *(Node([Node()]), [Cat(), Dog()], Pair("a"), Point(1, 2), {"a": 1}, Box(1)),
        *(States({"a"}), Keyword(), Item(1), {Colour.ODD: 1}),
        items=sk.Table({"a": OtherItem("b")}),
        log=sk.Log([Colour.ODD]),
    ),
    events={"adopted": Adopted, "a-b.c": Empty},
    reduce=lambda state, event, ctx: None,
    queries={"pets": pets, "both": both, "everything": everything},
)


class Line(pydantic.BaseModel):
    sku: str = pydantic.Field(alias="SKU", description="*/")
    odd: int = pydantic.Field(0, alias=ODD)
    price: Decimal = Decimal(1)
    note: str | None = pydantic.Field(None, exclude_if=lambda note: note is None)


class Labels(pydantic.RootModel[list[str]]):
    pass


class Order(pydantic.BaseModel, extra="allow"):
    lines: list[Line] = [Line(SKU="a")]
    at: datetime = datetime(2030, 1, 1, tzinfo=UTC)
    labels: Labels = Labels([])
    parent: "Order | None" = None
    by_code: dict[Annotated[str, pydantic.Field(pattern="^a")], int] = {"a": 1}


class Ordered(pydantic.BaseModel):
    line: Line


order = sk.define_state(
    "acme.order",
    schema=Order,
    initial=Order(more=1),
    events={"ordered": Ordered},
    reduce=lambda state, event, ctx: None,
)
