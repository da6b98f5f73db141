"""A redaction changes the size of a kv kit's values behind the reducer's back."""

import pytest

import statekernel as sk
from statekernel.kits import kv


def test_the_room_that_a_redaction_frees_can_be_used_and_no_more():
    secret = "secret " * 100
    with sk.open(kv.define("acme.kv", live_bytes=1000), instance="a") as store:
        keys = kv.Kv(store)
        keys.set("key", secret)
        store.redact(secret)
        keys.delete("key")
        keys.set("a", "x" * 995)
        with pytest.raises(sk.BudgetExceeded, match="1004 bytes"):
            keys.set("b", 1)
