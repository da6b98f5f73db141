"""Events that are hard for a form, and queries, for the Workbench to show."""

from datetime import date, datetime, time
from decimal import Decimal
from typing import Annotated, Any, Literal

import msgspec
import pydantic
from pydantic import BaseModel, Field

import statekernel as sk


class Priced(BaseModel):
    price: Decimal
    serial: int = 2**63 - 1
    discount: Decimal | None = None
    weight: float = 0.5
    stock: int = Field(1, gt=0)
    extra: Any = None


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    name: str = ""


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"
    name: str = ""


class Box(BaseModel):
    width: int = 1


class Tube(BaseModel):
    length: int = 1


class Adopted(BaseModel):
    pet: Cat | Dog
    friend: Annotated[Cat | Dog, Field(discriminator="kind")] = Cat()
    carrier: Box | Tube = Box()


class Booked(msgspec.Struct):
    """Reserve some seats."""

    day: date
    starts: datetime
    seats: list[int]
    doors: time | None = None
    notes: dict[str, str] = {}
    minutes_before_the_doors_open: int | None = None


Surveyed = pydantic.create_model("Surveyed", **{f"q{n}": (int, n) for n in range(40)})


class Item(msgspec.Struct):
    serial: int = 2**63 - 1
    price: Decimal = Decimal(0)
    tags: list[str] = []


class Shop(msgspec.Struct):
    items: list[Item] = []
    events: int = 0
    stock: sk.Table[Any] = msgspec.field(default_factory=sk.Table[Any])
    sales: sk.Log[str] = msgspec.field(default_factory=sk.Log[str])


def reduce(shop: Shop, event: Any, ctx: sk.Context) -> None:
    shop.events += 1
    if isinstance(event, Priced):
        shop.items.append(Item(event.serial, event.price))


def dearest(shop: Shop, limit: int = 10) -> list[Item]:
    """The items, by falling price."""
    return sorted(shop.items, key=lambda item: -item.price)[:limit]


def price(shop: Shop, serial: int) -> Decimal:
    for item in shop.items:
        if item.serial == serial:
            return item.price
    raise sk.Rejected("no such item")


def numbered(shop: Shop, start: int = 2**53 + 1) -> list[tuple[int, Item]]:
    return list(enumerate(shop.items, start))


def stocked(shop: Shop) -> list[tuple[str, Any]]:
    return list(shop.stock.items())


shop = sk.define_state(
    "acme.shop",
    schema=Shop,
    initial=Shop(),
    events={"priced": Priced, "adopted": Adopted, "booked": Booked, "surveyed": Surveyed},
    reduce=reduce,
    queries={"dearest": dearest, "price": price, "numbered": numbered, "stocked": stocked},
)
