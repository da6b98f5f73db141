"""Pruning, forking and deleting remove or copy exactly what they say, and announce every gap."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import statekernel as sk
from statekernel.testing.conformance.harness import Harness
from statekernel.testing.conformance.samples import BOUNDED, SHELF, Put, Shelf, ShelfEvent


def fill(store: sk.Store[Shelf, ShelfEvent], count: int) -> list[str]:
    """Commit keyed events that span several snapshots. Gives each revision's cursor."""
    events = [Put(str(n % 7), "x" * 400, n) for n in range(1, count + 1)]
    start = store.read().cursor
    receipts = [store.dispatch(each, key=f"k{each.rank}", by=each.id) for each in events]
    return [start, *(receipt.cursor for receipt in receipts)]


class Maintenance:
    def test_by_default_nothing_is_pruned(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        fill(store, 40)
        assert store.prune() == sk.Pruned(0, 0, 0, [], dry_run=False)
        report = store.verify()
        assert (report.oldest, report.revision, report.commits, report.keys) == (0, 40, 40, 40)
        assert report.snapshots > 1

    def test_a_sibling_is_another_instance_that_ends_with_its_store(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        with store.sibling(f"{harness.instance}other") as sibling:
            fill(sibling, 2)
        assert (store.read().revision, harness.open(SHELF, "other").read().revision) == (0, 2)
        again = sibling.sibling(f"{harness.instance}other")
        assert again.read().revision == 2
        store.close()
        with pytest.raises(sk.StoreClosed):
            again.read()

    def test_pruning_keeps_the_newest_revisions_exact(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        fill(store, 40)
        kept = [store.read(revision=n).json for n in range(31, 41)]
        retention = sk.Retention(revisions=10, keys=25)
        assert store.prune(retention, dry_run=True) == sk.Pruned(31, 15, 31, [], dry_run=True)
        assert store.info().oldest == 0
        assert store.prune(retention) == sk.Pruned(31, 15, 31, [], dry_run=False)
        store = harness.open(SHELF)
        assert [store.read(revision=n).json for n in range(31, 41)] == kept
        with pytest.raises(sk.RevisionPruned) as caught:
            store.read(revision=30)
        assert (caught.value.oldest, store.verify().commits, store.verify().keys) == (31, 9, 25)

    def test_keys_outlive_their_commits_until_they_are_bounded_too(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        first = store.dispatch(Put("a"), key="put")
        store.reset(key="reset")
        fill(store, 3)
        store.prune(sk.Retention(revisions=1))
        again = store.dispatch(Put("a"), key="put", with_state=True)
        assert (again.cursor, again.reply, again.state) == (first.cursor, first.reply, None)
        store.prune(sk.Retention(keys=4))
        assert store.reset(key="reset").replayed
        assert store.dispatch(Put("a"), key="put").revision == 6

    def test_resuming_at_the_edge_of_a_prune(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        cursors = fill(store, 8)
        store.prune(sk.Retention(revisions=4))
        for after in (4, cursors[4]):
            with pytest.raises(sk.RevisionPruned):
                next(store.watch(after=after, timeout=0))
        assert [change.revision for change in store.watch(after=cursors[5], timeout=0)] == [6, 7, 8]
        assert [change.revision for change in store.watch(after=cursors[6], timeout=0)] == [7, 8]
        assert [change.revision for change in store.changes(newest_first=True).changes] == [8, 7, 6]

    def test_later_writes_apply_the_retention(self, harness: Harness) -> None:
        store = harness.open(BOUNDED)
        fill(store, 100)
        report = store.verify()
        assert 81 <= report.oldest <= 91
        assert 20 <= report.keys <= 30
        assert store.dispatch(Put("4", "x" * 400, 81), key="k81").replayed
        assert store.prune().oldest == 91

    def test_a_batch_past_twice_the_retention_loses_its_start(self, harness: Harness) -> None:
        store = harness.open(BOUNDED)
        for head in (50, 100, 150):
            store.dispatch_all([Put("a", "x" * 400)] * 50)
            assert store.verify().oldest == head - 19
            assert store.read(revision=head - 19).state.count == head - 19

    def test_reading_while_pruning_is_exact_or_pruned(self, harness: Harness) -> None:
        writer, reader = harness.open(BOUNDED), harness.open(BOUNDED)
        with ThreadPoolExecutor(1) as pool:
            writing = pool.submit(fill, writer, 150)
            while not writing.done():
                oldest = reader.info().oldest
                try:
                    assert reader.read(revision=oldest).state.count == oldest
                    revisions = [change.revision for change in reader.changes(after=oldest).changes]
                except sk.RevisionPruned:
                    continue
                assert revisions == [oldest + 1 + n for n in range(len(revisions))]
            writing.result()

    def test_a_store_that_slept_through_a_prune_catches_up(self, harness: Harness) -> None:
        sleeper, other = harness.open(SHELF), harness.open(SHELF)
        sleeper.dispatch(Put("first"))
        fill(other, 5)
        other.prune(sk.Retention(revisions=1))
        assert sleeper.dispatch(Put("last")).revision == 7
        assert [change.payload["id"] for change in other.changes(after=6).changes] == ["last"]
        assert other.read().state.count == 7

    def test_a_fork_has_the_history_and_keys_up_to_its_revision(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        cursors = fill(store, 40)
        store.prune(sk.Retention(revisions=38))
        with store.fork(harness.instance + ":2", revision=30) as fork:
            assert (fork.read().cursor, fork.verify().oldest) == (cursors[30], 3)
            assert fork.read(revision=12).json == store.read(revision=12).json
            assert fork.dispatch(Put("2", "x" * 400, 30), key="k30").replayed
            assert fork.dispatch(Put("own"), key="k31").revision == 31
            with pytest.raises(sk.CursorInvalid):
                fork.read(revision=cursors[31])
        assert store.read().cursor == cursors[40]

    def test_a_fork_never_overwrites(self, harness: Harness) -> None:
        store, other = harness.open(SHELF), harness.open(SHELF, ":2")
        store.fork(other.instance).close()
        other.dispatch(Put("theirs"))
        for _ in range(2):
            with pytest.raises(sk.RevisionConflict, match="already exists"):
                store.fork(other.instance)
            store.dispatch(Put("ours"))
        assert list(other.read().state.items) == ["theirs"]

    def test_a_deleted_instance_starts_again_and_old_cursors_know(self, harness: Harness) -> None:
        store, stale = harness.open(SHELF), harness.open(SHELF)
        cursors = fill(stale, 2)
        assert [store.delete(), store.delete()] == [True, False]
        assert store.read().state == Shelf()
        assert [store.dispatch(Put("new"), key=key).replayed for key in ("k1", "k2")] == [False] * 2
        assert list(stale.read().state.items) == ["new"]
        with pytest.raises(sk.CursorInvalid):
            next(stale.watch(after=cursors[1], timeout=0))
        with pytest.raises(sk.RevisionConflict):
            stale.dispatch(Put("late"), expected_revision=cursors[2])

    def test_a_waiting_watch_learns_of_a_delete(self, harness: Harness) -> None:
        store, watcher = harness.open(SHELF), harness.open(SHELF)
        store.dispatch(Put("a"))
        with ThreadPoolExecutor(1) as pool:
            waiting = pool.submit(next, watcher.watch(timeout=5))
            store.delete()
            with pytest.raises(sk.CursorInvalid):
                waiting.result(4)
