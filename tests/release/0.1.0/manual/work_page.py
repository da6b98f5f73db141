import msgspec

import statekernel as sk


class Order(msgspec.Struct):
    status: str = "new"


class Placed(msgspec.Struct):
    cents: int


class Expired(msgspec.Struct):
    pass


def reduce(order: Order, event: Placed | Expired | sk.EffectOutcome, ctx: sk.Context) -> None:
    match event:
        case Placed(cents):
            order.status = "charging"
            ctx.effect("charge", {"cents": cents})
            ctx.schedule(Expired(), after=900, id="expiry")
        case sk.EffectOutcome():
            order.status = "paid" if event.ok else "declined"
            ctx.cancel("expiry")
        case Expired():
            order.status = "expired"


orders = sk.define_state(
    "acme.order",
    schema=Order,
    initial=Order(),
    events={"placed": Placed, "expired": Expired},
    reduce=reduce,
)


@sk.effect_handler(orders, "charge")
def charge(claim: sk.Claim) -> dict[str, str]:
    if claim.payload["cents"] > 50_000:
        raise sk.Rejected("over the limit")
    return {"reference": claim.id}


with sk.open(orders, instance="1001") as store:
    store.dispatch(Placed(1200))
    sk.run_effects(store, [charge], until=lambda order: order.status != "charging")
    assert store.read().state.status == "paid"

with sk.open(orders, instance="1002") as store:
    prepared = store.prepare(Placed(900))
    assert prepared.patch == [{"op": "replace", "path": "/status", "value": "charging"}]
    assert [effect.name for effect in prepared.effects] == ["charge"]
    assert store.read().revision == 0
    prepared.commit()

with sk.open(orders, instance="1002") as store:
    ledger = store.consumer("ledger")
    for change in ledger.watch(timeout=0):
        print(change.revision, change.event)
        ledger.ack(change)
    assert not store.consumer("ledger").changes().changes
