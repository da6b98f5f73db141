"""A consumer resumes where it acknowledged, and pruning waits for it."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

import statekernel as sk
from statekernel.testing.conformance.harness import Harness
from statekernel.testing.conformance.samples import BOUNDED, SHELF, Put


def _revisions(page: sk.Page) -> list[int]:
    return [change.revision for change in page.changes]


class Consumers:
    def test_a_consumer_resumes_where_it_acknowledged(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        consumer = store.consumer("index")
        store.dispatch_all([Put(id) for id in "abcde"])
        assert _revisions(consumer.changes(limit=2)) == _revisions(consumer.changes())[:2] == [1, 2]
        consumer.ack(consumer.changes(limit=2))
        consumer.ack(1)
        store = harness.open(SHELF)
        resumed = store.consumer("index", after=5)
        assert (resumed.status.revision, resumed.status.lag) == (2, 3)
        for change in resumed.watch(timeout=0):
            resumed.ack(change)
        store.consumer("late", after=4)
        assert [(each.name, each.lag) for each in store.consumers()] == [("index", 0), ("late", 1)]
        assert store.read().revision == store.verify().revision == 5

    def test_pruning_waits_for_the_slowest_consumer(self, harness: Harness) -> None:
        store = harness.open(BOUNDED)
        slow, quick = store.consumer("slow"), store.consumer("quick")
        for _ in range(3):
            quick.ack(store.dispatch_all([Put("a")] * 10)[-1].cursor)
        assert store.prune().oldest == 0
        slow.ack(7)
        assert (store.prune().oldest, _revisions(slow.changes())) == (7, [*range(8, 31)])
        assert [slow.delete(), slow.delete(), store.prune().oldest] == [True, False, 21]
        with pytest.raises(sk.NotFound):
            slow.ack(30)
        with pytest.raises(sk.RevisionPruned):
            store.consumer("slow", after=7)
        assert store.consumer("slow").status.revision == 21

    def test_a_consumer_takes_only_places_in_its_history(self, harness: Harness) -> None:
        store, other = harness.open(SHELF), harness.open(SHELF, ":2")
        store.dispatch(Put("a"))
        consumer = store.consumer("index")
        with pytest.raises(sk.RevisionUnknown):
            consumer.ack(2)
        with pytest.raises(sk.CursorInvalid):
            consumer.ack(other.dispatch(Put("a")).cursor)
        with pytest.raises(sk.InvalidInput):
            consumer.ack("nonsense")
        with pytest.raises(sk.InvalidInput):
            store.consumer("no name")
        assert [(each.name, each.revision) for each in store.consumers()] == [("index", 0)]

    def test_acknowledgements_and_writes_never_undo_each_other(self, harness: Harness) -> None:
        def follow(name: str) -> int:
            store = harness.open(SHELF)
            consumer = store.consumer(name)
            for _ in range(8):
                consumer.ack(last := store.dispatch(Put(name)).revision)
            return last

        with ThreadPoolExecutor(3) as pool:
            reached = dict(zip("abc", pool.map(follow, "abc"), strict=True))
        store = harness.open(SHELF)
        assert {each.name: each.revision for each in store.consumers()} == reached
        assert store.verify().revision == 24

    def test_a_fork_or_a_new_start_has_no_consumers(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        store.dispatch(Put("a"))
        store.consumer("index").ack(1)
        with store.fork(harness.instance + ":2") as fork:
            assert (fork.consumers(), len(store.consumers())) == ([], 1)
        store.delete()
        assert store.consumers() == []

    def test_a_consumer_can_be_awaited(self, harness: Harness) -> None:
        async def use() -> None:
            async with harness.open_async(SHELF) as store:
                consumer = await store.consumer("index")
                await store.dispatch_all([Put("a"), Put("b")])
                await consumer.ack(await consumer.changes(limit=1))
                assert [change.revision async for change in consumer.watch(timeout=0)] == [2]
                assert await store.consumers() == [consumer.status]
                assert (await consumer.delete(), await store.consumers()) == (True, [])

        asyncio.run(use())
