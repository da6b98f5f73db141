"""`AsyncStore` gives what `Store` gives."""

import asyncio

import pytest

import statekernel as sk
from statekernel.testing.conformance.harness import Harness
from statekernel.testing.conformance.samples import SHELF, Misbehave, Put, Shelf


class Awaiting:
    def test_every_call_can_be_awaited(self, harness: Harness) -> None:
        async def use() -> None:
            async with harness.open_async(SHELF) as store:
                await store.dispatch(Put("a"), key="k")
                replay = await store.dispatch(Put("a"), key="k", with_state=True)
                assert (replay.replayed, replay.state) == (True, (await store.read()).state)
                await store.dispatch_all([Put("b"), Put("c")], expected_revision=1)
                with pytest.raises(sk.RevisionConflict):
                    await store.reset(expected_revision=1)
                assert (await store.reset()).revision == (await store.info()).revision == 4
                assert (await store.read(revision=4)).state == Shelf()
                assert len((await store.changes(after=1)).changes) == 3

        asyncio.run(use())

    def test_one_refusal_does_not_touch_writes_awaited_with_it(self, harness: Harness) -> None:
        events = [Misbehave("reject") if n % 4 == 0 else Put(str(n)) for n in range(20)]

        async def use() -> list[object]:
            async with harness.open_async(SHELF) as store:
                writes = [store.dispatch(event, timeout=60) for event in events]
                return [*await asyncio.gather(*writes, return_exceptions=True)]

        results = asyncio.run(use())
        assert [isinstance(r, sk.Rejected) for r in results] == [n % 4 == 0 for n in range(20)]
        assert sorted(r.revision for r in results if isinstance(r, sk.Receipt)) == [*range(1, 16)]
        assert "half-done" not in harness.open(SHELF).read().state.items

    def test_an_async_watch_follows_another_writer(self, harness: Harness) -> None:
        writer = harness.open(SHELF)
        writer.dispatch(Put("before"))

        async def use() -> None:
            async with harness.open_async(SHELF) as store:
                watch = store.watch(timeout=5)
                for revision in (2, 3, 4):
                    waiting = asyncio.ensure_future(anext(watch))
                    await asyncio.to_thread(writer.dispatch, Put("a"))
                    assert (await waiting).revision == revision
                assert [change.revision async for change in store.watch(after=3, timeout=0.05)] == [
                    4
                ]

        asyncio.run(use())
