"""Writes are atomic and ordered."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

import statekernel as sk
from statekernel.testing.conformance.harness import Harness
from statekernel.testing.conformance.samples import SHELF, Item, Misbehave, Put, Shelf, Take


class Writes:
    def test_a_new_instance_is_the_initial_state_at_revision_0(self, harness: Harness) -> None:
        snapshot = harness.open(SHELF).read()
        assert (snapshot.revision, snapshot.version, snapshot.state) == (0, 1, Shelf())
        assert snapshot.json == b'{"count":0,"items":{},"trail":[],"note":null}'

    def test_a_commit_outlives_a_restart(self, harness: Harness) -> None:
        receipt = harness.open(SHELF).dispatch(Put("a", "one"))
        assert (receipt.revision, receipt.replayed, receipt.skipped) == (1, False, False)
        harness.restart()
        snapshot = harness.open(SHELF).read()
        assert (snapshot.cursor, dict(snapshot.state.items)) == (receipt.cursor, {"a": Item("one")})

    def test_instances_have_histories_of_their_own(self, harness: Harness) -> None:
        first, second = harness.open(SHELF), harness.open(SHELF, ":2")
        first.dispatch(Put("a"), key="k")
        assert second.read().revision == 0
        assert not second.dispatch(Put("b"), key="k").replayed
        assert [list(store.read().state.items) for store in (first, second)] == [["a"], ["b"]]

    def test_the_reducer_learns_its_revision_actor_and_time(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        store.dispatch(Put("a"))
        reply = store.dispatch(Put("b")).reply
        assert (reply["revision"], reply["actor"]) == (2, "owner")
        assert datetime.fromisoformat(reply["now"]) == store.changes().changes[1].committed_at

    def test_a_receipt_has_the_reply_and_the_state_if_asked(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        assert store.dispatch(Put("a", "one")).state is None
        receipt = store.dispatch(Take(), with_state=True)
        assert receipt.reply_as(Item) == Item("one")
        assert receipt.state == Shelf(count=2, trail=sk.Log(["a"]))

    def test_a_skip_commits_nothing_and_leaves_its_key_unused(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        receipt = store.dispatch(Take(), key="take")
        assert (receipt.skipped, receipt.revision, receipt.reply) == (True, 0, None)
        assert store.read().state == Shelf()
        store.dispatch(Put("a"))
        assert store.dispatch(Take(), key="take").revision == 2

    def test_a_rejection_reaches_the_caller_whole(self, harness: Harness) -> None:
        with pytest.raises(sk.Rejected) as caught:
            harness.open(SHELF).dispatch(Misbehave("reject", "mine"))
        assert (caught.value.message, caught.value.data) == ("not today", {"why": ["mine"]})

    def test_a_refused_write_changes_nothing_and_keeps_its_key(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        store.dispatch(Put("a"))
        before = store.read().json
        refusals = {"reject": sk.Rejected, "raise": sk.ReducerFailure, "nan": sk.InvalidState}
        for how, error in refusals.items():
            with pytest.raises(error):
                store.dispatch(Misbehave(how), key="k")
            assert store.read().json == before
        assert store.dispatch(Put("b"), key="k").revision == 2

    def test_a_failing_reducer_is_located_and_not_quoted(self, harness: Harness) -> None:
        with pytest.raises(sk.ReducerFailure, match=r"ValueError at .*samples\.py:\d+") as caught:
            harness.open(SHELF).dispatch(Misbehave("raise", "hunter2"))
        assert "hunter2" not in repr(caught.value)

    def test_an_invalid_event_is_refused_by_name(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        for event, named in [
            (sk.Event("shelve", {}), "shelve"),
            (sk.Event("put", {"id": "a", "colour": "red"}), "colour"),
            (sk.Event("put", {"id": "a", "rank": "high"}), "rank"),
            (sk.Event("put", {}), "id"),
        ]:
            with pytest.raises(sk.InvalidEvent, match=named):
                store.dispatch(event)
        assert store.read().revision == 0

    def test_a_stale_expected_revision_learns_the_head(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        first = store.dispatch(Put("a"), expected_revision=store.read().cursor)
        second = store.dispatch(Put("b"), expected_revision=1)
        for stale in (1, 3, first.cursor, "2-0123456789abcdef"):
            with pytest.raises(sk.RevisionConflict) as caught:
                store.dispatch(Put("c"), expected_revision=stale)
            assert (caught.value.head, caught.value.cursor) == (2, second.cursor)

    def test_racing_writers_all_commit_with_no_gap(self, harness: Harness) -> None:
        stores = [harness.open(SHELF) for _ in range(3)] * 2  # Each is shared by two threads.

        def write(writer: int) -> list[int]:
            events = [Put(f"{writer}.{n}") for n in range(20)]
            return [stores[writer].dispatch(event, timeout=60).revision for event in events]

        with ThreadPoolExecutor(6) as pool:
            revisions = [revision for each in pool.map(write, range(6)) for revision in each]
        assert sorted(revisions) == list(range(1, 121))
        assert len(harness.open(SHELF).read().state.items) == 120

    def test_exactly_one_racer_wins_a_compare_and_swap(self, harness: Harness) -> None:
        stores = [harness.open(SHELF) for _ in range(6)]

        def attempt(writer: int, expected: int) -> bool:
            try:
                stores[writer].dispatch(Put(str(writer)), expected_revision=expected, timeout=60)
            except sk.RevisionConflict:
                return False
            return True

        with ThreadPoolExecutor(6) as pool:
            for expected in range(5):
                assert sum(pool.map(attempt, range(6), [expected] * 6)) == 1

    def test_a_batch_has_a_revision_and_a_receipt_for_each_event(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        receipts = store.dispatch_all([Put("a", "one"), Take(), Take(), Put("b")])
        assert [(r.revision, r.skipped) for r in receipts] == [
            (1, False),
            (2, False),
            (2, True),
            (3, False),
        ]
        assert receipts[1].reply_as(Item) == Item("one")
        assert store.dispatch_all([]) == []
        assert store.read().revision == 3

    def test_a_batch_is_all_or_nothing(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        store.dispatch(Put("a"))
        before = store.read().json
        with pytest.raises(sk.Rejected):
            store.dispatch_all([Put("b"), Take(), Misbehave("reject")])
        assert [store.read().json, harness.open(SHELF).read().json] == [before, before]

    def test_a_reset_is_a_revision_and_keeps_the_history(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        store.dispatch(Put("a"))
        given = Shelf(7, sk.Table(z=Item("last")))
        assert store.reset(expected_revision=1).revision == 2
        assert store.reset(state=given).revision == 3
        assert [store.read(revision=n).state for n in (2, 3)] == [Shelf(), given]
        assert list(store.read(revision=1).state.items) == ["a"]
        assert [change.kind for change in store.changes().changes] == ["event", "reset", "reset"]

    def test_a_closed_store_says_so(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        store.close()
        with pytest.raises(sk.StoreClosed):
            store.dispatch(Put("a"))
