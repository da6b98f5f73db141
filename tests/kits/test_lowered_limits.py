"""A kit that was filled under higher limits still drains under lower ones."""

import pytest

import statekernel as sk
from statekernel.kits import kv, notices, queue


def test_a_kv_deletes_although_the_tombstone_is_larger_than_the_value():
    # Tiny entries are mostly bookkeeping, so these are far larger stored than as live bytes.
    keys = [f"{number:x}" for number in range(350_000)]
    entries = dict.fromkeys(keys, kv.Entry(1, 0, True, 1))
    held = sum(len(key) + 3 for key in keys)
    with sk.open(kv.define("a.kv", live_bytes=8 << 20)) as store:
        store.reset(state=kv.State(sk.Table(entries), live_bytes=held, written=1), timeout=60)
    with sk.open(kv.define("a.kv", live_bytes=1)) as store:
        assert store.dispatch(kv.Delete("0"), timeout=60).reply == {"revision": 2, "deleted": True}


def test_a_queue_far_past_the_default_limits_drains_under_the_lowest(memory_store):
    held, item = 280, "x" * 250_000
    filled = memory_store(queue.define("a.jobs", max_bytes=100 << 20, max_attempts=2))
    filled.dispatch_all([queue.Put(item)] * held, timeout=60)
    store = memory_store(queue.define("a.jobs", max_items=1, max_bytes=1, max_attempts=2))

    def send(event):
        return store.dispatch(event, timeout=60).reply

    for _ in range(2):
        taken = send(queue.Take(600))
        send(queue.Extend(taken["id"], taken["lease"], 600))
        send(queue.Nack(taken["id"], taken["lease"]))
    assert send(queue.Requeue()) == {"count": 1}
    taken = send(queue.Take(600))
    send(queue.Ack(taken["id"], taken["lease"]))
    assert (taken["id"], taken["item"], send(queue.GetStatus())["size"]) == ("1", item, held - 1)
    with pytest.raises(sk.BudgetExceeded, match="max_items"):
        send(queue.Put(1))


def test_a_mailbox_far_past_its_limits_drains(memory_store, monkeypatch):
    monkeypatch.setattr(notices.reducer, "_NOTICE_BYTES", 10)  # So that few notices are too many.
    to = notices.Recipient(session="s")
    filled = memory_store(notices.define("a.mail", max_pending=100_000))
    filled.dispatch_all([notices.Send(to, "x" * 2000, max_attempts=2)] * 20, timeout=60)
    mailbox = notices.Notices(memory_store(notices.define("a.mail", max_pending=1)))
    assert [notice.id for notice in mailbox.take(to)] == list(range(1, 21))
    assert (mailbox.acknowledge(1).status, mailbox.withdraw(2).status) == (
        "acknowledged",
        "withdrawn",
    )
    with pytest.raises(sk.BudgetExceeded, match="max_pending"):
        mailbox.send(to, "more")
