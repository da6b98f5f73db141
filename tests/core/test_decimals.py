"""A number that is sent to a `Decimal` keeps all of its digits, whichever library reads it."""

from decimal import Decimal
from typing import Any

import msgspec
import pydantic
import pytest

import statekernel as sk
from statekernel.clock import Deadline
from statekernel.core.writes import Write

LONG = "0.12345678901234567890123"


class Price(pydantic.BaseModel):
    exact: Decimal = Decimal(0)
    rough: float = 0.0
    untyped: Any = None
    many: set[Decimal] = set()
    short: Decimal = pydantic.Field(Decimal(0), max_digits=18)


class Order(msgspec.Struct):
    price: Price = msgspec.field(default_factory=Price)


class Prices(pydantic.BaseModel):
    rows: sk.Table[Decimal] = pydantic.Field(default_factory=sk.Table[Decimal])


def define(schema, event):
    return sk.define_state(
        "demo.prices",
        schema=schema,
        initial=schema(),
        events={"sent": event},
        reduce=lambda state, event, ctx: event,
    )


def send(store, json, **options):
    """As over HTTP: Python's own floats cannot hold these numbers."""
    write = Write("events", Deadline(30), [("sent", json.encode())], **options)
    return store._handle.backend().write(write)[0]


@pytest.mark.parametrize(("kind", "around"), [(Price, "%s"), (Order, '{"price": %s}')])
def test_a_long_number_reaches_a_decimal_whole_and_a_float_as_a_float(kind, around):
    json = f'{{"exact": {LONG}, "rough": {LONG}, "untyped": {LONG}, "many": [9.5, {LONG}, 1e-400]}}'
    with sk.open(define(kind, kind)) as store:
        send(store, around % json, key="k")
        state = store.read().state
        assert getattr(state, "price", state) == Price(
            exact=Decimal(LONG),
            rough=float(LONG),
            untyped=float(LONG),
            many={Decimal("9.5"), Decimal(LONG), Decimal("1e-400")},
        )
        assert send(store, around % json.replace(LONG, f'"{LONG}"', 1), key="k").replayed
        with pytest.raises(sk.IdempotencyConflict):
            send(store, around % json.replace(LONG, LONG + "4", 1), key="k")


def test_a_number_keeps_its_trailing_zeros():
    with sk.open(define(Price, Price)) as store:
        send(store, '{"exact": 10.10, "rough": 10.10, "untyped": 10.10}')
        state = store.read().state
    assert (str(state.exact), state.rough, state.untyped) == ("10.10", 10.1, 10.1)


def test_a_limit_on_digits_counts_those_that_were_sent():
    with sk.open(define(Price, Price)) as store, pytest.raises(sk.InvalidEvent) as caught:
        send(store, f'{{"short": {LONG}}}')
    assert caught.value.path == "$.short"


def test_a_table_from_outside_keeps_its_digits():
    document = define(Prices, Price).state_codec.accept(f'{{"rows": {{"a": {LONG}}}}}'.encode())
    assert document.json() == f'{{"rows":{{"a":"{LONG}"}}}}'.encode()


def test_a_whole_state_from_outside_keeps_its_digits():
    document = define(Order, Price).state_codec.accept(f'{{"price": {{"exact": {LONG}}}}}'.encode())
    assert f'"exact":"{LONG}"'.encode() in document.json()
