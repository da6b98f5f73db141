"""A timer commits once. These cases hold whether a worker or the next write fires it."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from statekernel.testing.conformance.harness import Harness
from statekernel.testing.conformance.work_samples import DESK, FAR, Cancel, Plan, Ring, history


class Timers:
    def test_a_due_timer_fires_as_info_says(self, harness: Harness) -> None:
        store = harness.open(DESK)
        store.dispatch(Plan("past", at=datetime(2001, 1, 1, tzinfo=UTC)))
        if store.info().timers == "worker":
            assert next(store.watch(after=1, timeout=30)).event == "ring"
        else:
            assert (store.read().revision, store.work.pending().timers[0].status) == (1, "due")
        assert store.dispatch(Ring("write"), key="k").revision == 3
        fired = store.changes().changes[1]
        assert (fired.actor, fired.key, fired.payload) == ("@timer", None, {"word": "past"})
        assert store.read().state.heard == ["past", "write"]

    def test_a_timer_commits_once_however_many_race(self, harness: Harness) -> None:
        stores = [harness.open(DESK) for _ in range(4)]
        stores[0].dispatch_all([Plan(word, 0) for word in "abc"])
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda store: store.work.fire_timers(), stores))
        assert (stores[1].read().state.heard, stores[1].read().revision) == (["a", "b", "c"], 6)

    def test_an_id_replaces_or_cancels_a_timer(self, harness: Harness) -> None:
        store = harness.open(DESK)
        events = [Plan("old", 0, "a"), Plan("new", FAR, "a"), Plan("gone", 0, "b")]
        store.dispatch_all([*events, Cancel("b"), Cancel("never there")])
        store.work.fire_timers()
        [timer] = store.work.pending().timers
        assert (timer.id, timer.payload, timer.status) == ("a", {"word": "new"}, "waiting")
        assert (timer.due_at - store.changes().changes[1].committed_at).total_seconds() == FAR
        assert store.read().state.heard == []

    def test_a_timer_can_cancel_one_that_is_due_with_it(self, harness: Harness) -> None:
        store = harness.open(DESK)
        store.dispatch_all([Plan("hush", 0), Plan("loud", 0, "hushed")])
        store.work.fire_timers()
        assert (store.read().state.heard, store.work.pending().timer_count) == (["hush"], 0)

    def test_a_refused_timer_is_recorded_and_blocks_nothing(self, harness: Harness) -> None:
        store = harness.open(DESK)
        store.dispatch_all([Plan(word, 0) for word in ("reject", "raise", "skip", "fine")])
        store.dispatch(Ring("write"))
        assert store.read().state.heard == ["fine", "write"]
        assert history(store)[4:7] == ["delivery.refused", "delivery.refused", "delivery.skipped"]
        notes = [change.payload for change in store.changes(after=4, limit=2).changes]
        assert [note["code"] for note in notes] == ["rejected", "reducer-failure"]
        assert "secret" not in str(notes)
        [kept] = store.work.pending().timers
        assert (kept.status, kept.error) == ("failed", "reducer-failure")
        assert any("failed on 1 deliveries of ring" in each for each in store.info().degraded)
        assert store.dispatch(Ring("next")).revision == 10
