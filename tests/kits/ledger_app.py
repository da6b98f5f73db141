import msgspec

import statekernel as sk
from statekernel.kits import ledger


class Plain(msgspec.Struct):
    count: int = 0


board = ledger.define("local.ledger")
plain = sk.define_state(
    "local.plain", schema=Plain, initial=Plain(), events={"note": Plain}, reduce=lambda s, e, c: e
)
