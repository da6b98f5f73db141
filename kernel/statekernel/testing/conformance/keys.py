"""A key applies its input once."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import statekernel as sk
from statekernel.testing.conformance.harness import Harness
from statekernel.testing.conformance.samples import SHELF, Item, Note, Put, Shelf, Take


class Keys:
    def test_a_replay_gives_the_first_receipt_before_any_other_check(
        self, harness: Harness
    ) -> None:
        store = harness.open(SHELF)
        store.dispatch(Put("a", "one"))
        first = store.dispatch(Take(), key="take", expected_revision=1)
        store.dispatch(Put("b"))
        again = store.dispatch(Take(), key="take", expected_revision=1, with_state=True)
        assert (again.replayed, again.cursor) == (True, first.cursor)
        assert again.reply_as(Item) == Item("one")
        assert again.state == store.read(revision=2).state
        assert store.read().revision == 3

    def test_keys_outlive_restarts_and_resets(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        store.dispatch(Put("a"), key="put")
        store.reset(key="reset")
        harness.restart()
        store = harness.open(SHELF)
        replays = [store.dispatch(Put("a"), key="put"), store.reset(key="reset")]
        assert [(r.revision, r.replayed) for r in replays] == [(1, True), (2, True)]

    def test_the_spelling_of_the_input_makes_no_difference(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        store.dispatch(Put("a", "one"), key="put")
        store.dispatch(Note({"x": 1, "y": 2}), key="note")
        assert store.dispatch(sk.Event("put", {"text": "one", "id": "a"}), key="put").replayed
        assert store.dispatch_all([Put("a", "one", 0)], key="put")[0].replayed
        assert store.dispatch(Note({"y": 2, "x": 1}), key="note").replayed

    def test_other_input_under_a_key_is_a_conflict(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        store.dispatch(Note(1), key="k")
        store.reset(key="r", state=Shelf(1))
        for other in (Note(2), Note(1.0), Note(True), Take(), sk.Event("gone")):
            with pytest.raises(sk.IdempotencyConflict):
                store.dispatch(other, key="k")
        for key, state in (("k", None), ("r", None), ("r", Shelf(2))):
            with pytest.raises(sk.IdempotencyConflict):
                store.reset(key=key, state=state)
        assert store.read().revision == 2

    def test_a_batch_replays_whole(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        first = store.dispatch_all([Take(), Put("a"), Take()], key="k")
        again = store.dispatch_all([Take(), Put("a"), Take()], key="k")
        assert [(r.cursor, r.reply, r.skipped, True) for r in first] == [
            (r.cursor, r.reply, r.skipped, r.replayed) for r in again
        ]

    def test_without_a_key_each_call_commits(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        assert [store.dispatch(Put("a")).revision for _ in range(3)] == [1, 2, 3]

    def test_one_key_sent_together_commits_once(self, harness: Harness) -> None:
        stores = [harness.open(SHELF) for _ in range(4)]

        def send(writer: int, key: str) -> bool:
            return stores[writer].dispatch(Put(key), key=key, timeout=60).replayed

        with ThreadPoolExecutor(4) as pool:
            for key in "abcde":
                assert sorted(pool.map(send, range(4), [key] * 4)) == [False, True, True, True]
        assert stores[0].read().revision == 5

    def test_a_key_is_compared_exactly(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        keys = ["a", "A", "a ", "a\0", "a\0b", "a%", "a'b", "../a", "\u00e9", "e\u0301", "k" * 512]
        assert not any(store.dispatch(Put("a"), key=key).replayed for key in keys)
        assert all(store.dispatch(Put("a"), key=key).replayed for key in keys)
        assert [change.key for change in store.changes().changes] == keys

    def test_a_key_that_is_not_text_is_refused(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        for key in ("", "\ud800"):
            with pytest.raises(sk.InvalidInput, match="key"):
                store.dispatch(Put("a"), key=key)
        assert store.read().revision == 0
