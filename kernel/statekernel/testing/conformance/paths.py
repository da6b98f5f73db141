"""`changes(path=)` gives the commits that touched a pointer, and pages like any other."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import statekernel as sk
from statekernel.backends.requests import page_query
from statekernel.testing.conformance.harness import Harness
from statekernel.testing.conformance.samples import (
    SHELF,
    TALLY,
    TALLY_2,
    Add,
    Note,
    Put,
    Shelf,
    ShelfEvent,
    Take,
)


def _revisions(page: sk.Page) -> list[int]:
    return [change.revision for change in page.changes]


def _touching(store: sk.Store[Shelf, ShelfEvent], *paths: str) -> list[list[int]]:
    return [_revisions(store.changes(path=path)) for path in paths]


class Paths:
    def test_a_path_has_the_commits_at_under_and_above_it(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        assert _touching(store, "/items/a") == [[]]
        store.dispatch_all([Put("a"), Put("ab"), Put("a", "new"), Put("a", "new", 1), Take()])
        found = _touching(store, "/items/a", "/items/a/text", "/items/ab", "/items", "/item", "")
        assert found == [[1, 3, 4, 5], [1, 3, 5], [2], [1, 2, 3, 4, 5], [], [1, 2, 3, 4, 5]]
        assert store.changes(path="/items/ab").changes == store.changes(after=1, limit=1).changes
        store.reset()
        assert _touching(store, "/items/ab", "/note") == [[2, 6], []]

    def test_keys_are_not_positions_and_may_hold_anything(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        keys = ["7", "3", "-", "a/b", "a", "~1", "", " +%41&#?\u00e9\0"]
        store.dispatch_all([*map(Put, keys), Take()])
        paths = [f"/items/{key.replace('~', '~0').replace('/', '~1')}" for key in keys]
        assert _touching(store, *paths) == [[1, 9], *([n] for n in range(2, 9))]

    def test_a_position_has_the_commits_that_shifted_its_item(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        store.dispatch_all([Put(name) for name in "abcde"])
        assert _touching(store, "/trail/0", "/trail/3", "/trail/5") == [[1], [4], []]
        store.dispatch(Put("f"))  # The trail keeps five.
        assert _touching(store, "/trail/0", "/trail/3", "/trail/6") == [[1, 6], [4, 6], []]

    def test_a_path_has_the_migration_that_touched_it(self, harness: Harness) -> None:
        harness.open(TALLY).dispatch(Add())
        store = harness.open(TALLY_2)
        store.dispatch(Add())
        kinds = [[each.kind for each in store.changes(path=p).changes] for p in ("/total", "/sum")]
        assert kinds == [["event", "migrate"], ["migrate", "event"]]

    def test_a_path_pages_in_both_directions(self, harness: Harness) -> None:
        store, path = harness.open(SHELF), "/items/0"
        receipts = store.dispatch_all([Put(str(n % 2), rank=n) for n in range(10)])
        first = store.changes(path=path, limit=3)
        newest = store.changes(path=path, limit=3, newest_first=True)
        rest = store.changes(path=path, after=first.cursor)
        pages = [
            first,
            rest,
            newest,
            store.changes(path=path, before=newest.cursor, newest_first=True),
            store.changes(path=path, after=3, before=9),
            store.changes(path=path, after=rest.cursor),
        ]
        assert [*map(_revisions, pages)] == [[1, 3, 5], [7, 9], [9, 7, 5], [3, 1], [5, 7], []]
        assert ({page.head for page in pages}, rest.cursor) == ({10}, receipts[-1].cursor)

    def test_a_page_of_a_path_stops_early_and_misses_nothing(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        store.dispatch_all([Note(str(n) * 900_000) for n in range(5)])
        first = store.changes(path="/note")
        rest = store.changes(path="/note", after=first.cursor)
        assert (_revisions(first), _revisions(rest)) == ([1, 2, 3], [4, 5])

    def test_a_wait_on_a_path_passes_over_other_commits(self, harness: Harness) -> None:
        backend, writer = harness.open(SHELF)._handle.backend(), harness.open(SHELF)
        writer.dispatch(Put("a"))
        with ThreadPoolExecutor(1) as pool:
            waiting = pool.submit(backend.changes, page_query(1, None, 10, False, "/items/b"), 20)
            for id in "ab":
                with pytest.raises(TimeoutError):
                    waiting.result(0.1)
                writer.dispatch(Put(id, "new"))
            assert _revisions(waiting.result(20)) == [3]

    def test_a_path_follows_a_prune_and_a_new_history(self, harness: Harness) -> None:
        store, other = harness.open(SHELF), harness.open(SHELF)
        old = store.dispatch_all([Put("a", rank=n) for n in range(4)])[0].cursor
        assert _touching(store, "/items/a") == [[1, 2, 3, 4]]
        other.prune(sk.Retention(revisions=2))
        kept = store.changes(newest_first=True).changes
        assert store.changes(path="/items/a", newest_first=True).changes == kept
        with pytest.raises(sk.RevisionPruned):
            store.changes(path="/items/a")
        other.delete()
        other.dispatch_all([Put(id) for id in "bcdae"])
        assert _touching(store, "/items/a") == [[4]]
        with pytest.raises(sk.CursorInvalid):
            store.changes(path="/items/a", after=old)

    def test_a_path_that_is_no_pointer_is_refused(self, harness: Harness) -> None:
        wrong: list[object] = ["items", "/a~2", "/\ud800", "/" + "x" * 4000, 7, b"/a"]
        for path in wrong:
            with pytest.raises(sk.InvalidInput, match="pointer"):
                harness.open(SHELF).changes(path=path)  # type: ignore[arg-type]
