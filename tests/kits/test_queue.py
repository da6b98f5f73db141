"""The queue's order, leases, dead letters and limits."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

import statekernel as sk
from statekernel.kits import queue
from statekernel.kits.queue import Queue, QueueState


@dataclass
class Modelled:
    id: str
    item: int
    priority: int
    due: int
    attempts: int = 0
    taken: queue.Taken | None = None


@pytest.mark.parametrize("seed", range(3))
def test_it_agrees_with_a_plain_list(memory_store, fixed_clock, seed):
    pick = random.Random(seed)
    store = memory_store(queue.define("t.queue", max_attempts=2))
    jobs, model, leases, now = Queue(store), [], [], 0
    for step in range(1200):
        dead = [m for m in model if m.attempts == 2 and m.due <= now]
        live = [m for m in model if m.attempts < 2]
        seconds = pick.choice([0, 0, 1, 3, 20])
        call = pick.choice(["put", "take", "settle"] * 3 + ["tick", "dead"])
        if call == "put":
            priority = pick.choice([-100, -2, 0, 0, 9, 10, 100])
            id = jobs.put(step, priority=priority, delay=seconds)
            model.append(Modelled(id, step, priority, now + seconds))
        elif call == "take":
            first = max((m for m in live if m.due <= now), key=lambda m: m.priority, default=None)
            taken = jobs.take(seconds + 1)
            expected = first and (first.id, first.item, first.attempts + 1)
            assert (taken and (taken.id, taken.item, taken.attempt)) == expected
            if first:
                first.attempts, first.due, first.taken = taken.attempt, now + seconds + 1, taken
                leases.append(taken)
        elif call == "settle" and leases:
            taken, how = pick.choice(leases[-5:]), pick.choice(["ack", "nack", "extend"])
            held = next((m for m in model if m.taken == taken and m.due > now), None)
            if held is None:
                with pytest.raises(sk.Rejected) as refusal:
                    getattr(jobs, how)(taken)
                assert refusal.value.data == {"reason": "stale-lease", "id": taken.id}
            elif how == "ack":
                jobs.ack(taken)
                model.remove(held)
            elif how == "nack":
                jobs.nack(taken, delay=seconds)
                held.taken, held.due = None, now + (seconds if held.attempts < 2 else 0)
            else:
                jobs.extend(taken, seconds + 1)
                held.due = now + seconds + 1
        elif call == "tick":
            fixed_clock.advance(1)
            now += 1
        elif call == "dead":
            assert [letter.item for letter in jobs.dead_letters()] == [m.item for m in dead]
            status = jobs.status()
            assert status.size == len(model)
            assert status.ready_in == min((max(m.due - now, 0) for m in live), default=None)
            if dead and seconds == 1:
                assert jobs.requeue(dead[-1].id) == 1
                dead[-1].attempts, dead[-1].taken = 0, None
            elif dead and seconds == 3:
                assert jobs.clear_dead(limit=1) == 1
                model.remove(dead[0])
    fixed_clock.advance(100)
    while taken := jobs.take():
        jobs.ack(taken)
    jobs.clear_dead(limit=1000)
    assert store.read().json == sk.to_json(QueueState())


def test_order_and_pages_hold_across_thousands_and_patches_stay_small(memory_store, fixed_clock):
    store = memory_store(queue.define("t.queue", max_attempts=1))
    for start in range(0, 3000, 1000):
        store.dispatch_all(queue.Put(n, delay=5.0) for n in range(start, start + 1000))
    fixed_clock.advance(5)
    store.dispatch_all([queue.Take()] * 1000)
    store.dispatch_all([queue.Take()] * 1000)
    store.dispatch_all(queue.Put(n) for n in range(3000, 3200))
    store.dispatch_all([queue.Take()] * 1000)
    store.dispatch_all([queue.Take()] * 199)
    assert Queue(store).take().item == 3199
    assert len(store.changes(newest_first=True, limit=1).changes[0].patch) < 16
    fixed_clock.advance(30)
    assert [letter.item for letter in Queue(store).dead_letters()] == list(range(3200))


def test_calls_that_find_nothing_commit_nothing(memory_store):
    store = memory_store(queue.define("t.queue"))
    jobs = Queue(store)
    id = jobs.put(None, delay=1000)
    assert (jobs.take(), jobs.requeue(id), jobs.clear_dead(id), jobs.clear_dead()) == (
        None,
        0,
        0,
        0,
    )
    assert store.read().revision == 1


@pytest.mark.parametrize("limit", [{"max_items": 2}, {"max_bytes": 6}])
def test_a_full_queue_refuses_a_put_and_drops_no_dead_letter(memory_store, limit):
    jobs = Queue(memory_store(queue.define("t.queue", max_attempts=1, **limit)))
    jobs.put("a"), jobs.put("b")
    taken = jobs.take()
    with pytest.raises(sk.BudgetExceeded, match=next(iter(limit))):
        jobs.put("c")
    jobs.nack(taken)
    with pytest.raises(sk.BudgetExceeded, match="clear-dead"):
        jobs.put("c")
    assert jobs.clear_dead() == 1
    jobs.put("c")
    assert jobs.status() == queue.Status(size=2, bytes=6, ready_in=0)
    assert [jobs.take().item, jobs.take().item] == ["b", "c"]


def test_the_largest_dead_letters_can_be_listed(memory_store):
    jobs = Queue(memory_store(queue.define("t.queue", max_attempts=1)))
    item = "x" * ((256 << 10) - 2)
    for _ in range(5):
        jobs.put(item)
        jobs.nack(jobs.take())
    assert [letter.item == item for letter in jobs.dead_letters()] == [True] * 5
    with pytest.raises(sk.BudgetExceeded, match="item_bytes"):
        jobs.put(item + "x")


@pytest.mark.parametrize(
    ("event", "payload"),
    [
        ("put", {}),
        ("put", {"item": 1, "priority": 101}),
        ("put", {"item": 1, "delay": -1}),
        ("put", {"item": 1, "dealy": 1}),
        ("take", {"lease_seconds": 0}),
        ("list-dead", {"after": "x"}),
    ],
)
def test_a_bad_event_is_invalid(memory_store, event, payload):
    with pytest.raises(sk.InvalidEvent):
        memory_store(queue.define("t.queue")).dispatch(sk.Event(event, payload))


def test_a_lease_from_before_a_delete_is_stale(memory_store, fixed_clock):
    store = memory_store(queue.define("t.queue"))
    jobs = Queue(store)
    jobs.put("old")
    old = jobs.take()
    store.delete()
    fixed_clock.advance(1)
    jobs.put("new")
    assert jobs.take().id == old.id
    with pytest.raises(sk.Rejected):
        jobs.ack(old)


@pytest.mark.parametrize("remote", [False, True])
def test_a_waiting_take_wakes_for_a_put_a_delay_and_an_expired_lease(
    remote, start_worker, tmp_path
):
    where = {}
    if remote:
        app = tmp_path / "app.py"
        app.write_text("from statekernel.kits import queue\njobs = queue.define('t.queue')\n")
        worker = start_worker(app)
        where = {"url": worker.url, "token": worker.token}
    with sk.open(queue.define("t.queue"), **where) as store, ThreadPoolExecutor() as pool:
        jobs = Queue(store)
        waiting = pool.submit(jobs.take, 0.05, wait=60)
        assert jobs.take(wait=0.05) is None
        id = jobs.put({"n": 1}, delay=0.05)
        assert waiting.result(30).item == {"n": 1}
        again = pool.submit(jobs.take, wait=60).result(30)
        assert (again.id, again.attempt) == (id, 2)


def test_a_waiting_take_outlasts_a_redaction(memory_store):
    jobs = Queue(store := memory_store(queue.define("acme.jobs")))
    jobs.put("a long secret")
    jobs.ack(jobs.take())
    notifier = store._handle.backend().engine.notifier
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(jobs.take, wait=60)
        while not notifier.subscribers:
            time.sleep(0.001)
        store.redact("a long secret")
        jobs.put("next")
        assert waiting.result(30).item == "next"
