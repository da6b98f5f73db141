"""`prepare` shows what an event would do and holds nothing. Its commit is a compare-and-swap."""

import asyncio

import pytest

import statekernel as sk
from statekernel.testing.conformance.harness import Harness
from statekernel.testing.conformance.work_samples import DESK, FAR, Ask, Cancel, Plan, Ring


class Previews:
    def test_a_preview_commits_nothing_and_its_commit_matches_it(self, harness: Harness) -> None:
        store = harness.open(DESK)
        head = store.dispatch(Ring("first"))
        prepared = store.prepare(event := Ask(payload=["a"]))
        [effect] = prepared.effects
        assert (prepared.cursor, prepared.reply, effect.payload) == (head.cursor, effect.id, ["a"])
        assert (store.read().cursor, store.work.claim()) == (head.cursor, None)
        for shared in (event.payload, effect.payload):
            shared.append("edited")
        assert prepared.commit(key="k").reply == prepared.reply
        assert store.changes(after=1).changes[0].patch == prepared.patch != []
        assert [(e.id, e.payload) for e in store.work.pending().effects] == [(effect.id, ["a"])]
        assert prepared.commit(key="k").replayed

    def test_only_one_preview_of_a_head_commits(self, harness: Harness) -> None:
        store = harness.open(DESK)
        first, second = store.prepare(Ring("a")), harness.open(DESK).prepare(Ring("b"))
        assert second.commit().revision == 1
        for late in (first, second):
            with pytest.raises(sk.RevisionConflict):
                late.commit()
        stale = store.prepare(Ring("c"))
        store.delete()
        store.dispatch(Ring("b"))
        with pytest.raises(sk.RevisionConflict):
            stale.commit()

    def test_a_timer_that_fires_first_defeats_a_preview(self, harness: Harness) -> None:
        store = harness.open(DESK)
        store.dispatch(Plan("timer", 0))
        prepared = store.prepare(Ring("prepared"))
        if prepared.cursor.startswith("1-"):  # Or else a worker has fired it already.
            with pytest.raises(sk.RevisionConflict):
                prepared.commit()
        assert store.read().state.heard == ["timer"]

    def test_a_preview_shows_timers_skips_and_refusals(self, harness: Harness) -> None:
        store = harness.open(DESK)
        store.dispatch(Plan("a", FAR, "a"))
        assert [timer.id for timer in store.prepare(Plan("b", FAR, "b")).timers] == ["b"]
        assert [store.prepare(Cancel(id)).cancelled for id in "ab"] == [["a"], []]
        skipped = store.prepare(Ask(then="skip"))
        assert (skipped.skipped, skipped.patch, skipped.effects) == (True, [], [])
        with pytest.raises(sk.Rejected):
            store.prepare(Ring("reject"))
        with pytest.raises(sk.InvalidEvent):
            store.prepare(sk.Event("ring", {"word": 1}))
        assert (store.read().revision, store.work.pending().timer_count) == (1, 1)

    def test_a_preview_can_be_awaited(self, harness: Harness) -> None:
        async def use() -> None:
            async with harness.open_async(DESK) as store:
                prepared = await store.prepare(Ring("a"))
                assert (len(prepared.patch), (await prepared.commit()).revision) == (1, 1)
                with pytest.raises(sk.RevisionConflict):
                    await prepared.commit()

        asyncio.run(use())
