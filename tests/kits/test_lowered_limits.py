"""A kit that was filled under higher limits still drains under lower ones."""

import statekernel as sk
from statekernel.kits import kv, notices


def test_a_kv_deletes_although_the_tombstone_is_larger_than_the_value():
    # Tiny entries are mostly bookkeeping, so these are far larger stored than as live bytes.
    keys = [f"{number:x}" for number in range(350_000)]
    entries = dict.fromkeys(keys, kv.Entry(1, 0, True, 1))
    held = sum(len(key) + 3 for key in keys)
    with sk.open(kv.define("a.kv", live_bytes=8 << 20)) as store:
        store.reset(state=kv.State(sk.Table(entries), live_bytes=held, written=1), timeout=60)
    with sk.open(kv.define("a.kv", live_bytes=1)) as store:
        assert store.dispatch(kv.Delete("0"), timeout=60).reply == {"revision": 2, "deleted": True}


def test_a_mailbox_keeps_room_for_what_the_default_limits_let_in():
    low, default = notices.define("a.mail", max_pending=1), notices.define("a.mail")
    assert low.budgets.state_bytes == default.budgets.state_bytes
