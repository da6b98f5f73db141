"""A revision always reads the same, and cursors deliver every commit once, in order."""

from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pytest

import statekernel as sk
from statekernel.testing.conformance.harness import Harness
from statekernel.testing.conformance.samples import (
    SHELF,
    TALLY,
    TALLY_2,
    Add,
    Item,
    Note,
    Put,
    Take,
)


class History:
    def test_every_revision_reads_the_same_bytes_later(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        seen = [store.read()]
        for n in range(120):  # Enough to pass several snapshots.
            store.dispatch(Take() if n % 3 == 2 else Put(f"{n % 17}/~", "x" * 300, n))
            seen.append(store.read())
        harness.restart()
        store = harness.open(SHELF)
        for then in seen:
            now = store.read(revision=then.revision)
            assert (now.json, now.cursor) == (then.json, then.cursor)

    def test_awkward_values_come_back_as_they_were_left(self, harness: Harness) -> None:
        values: list[object] = [[], {}, None, 2**53 + 1, 2**80, 1.0, 1, True, -0.0]
        values += ["\0", "\u2028\U0001f600"]
        values += [{"b": 1, "a": 2}, {"a": 2, "b": 1}, {"__class__": "os.system"}, "<script>"]
        harness.open(SHELF).dispatch_all([Note(value) for value in values])
        store = harness.open(SHELF)
        notes = [store.read(revision=n + 1).state.note for n in range(len(values))]
        assert repr(notes) == repr(values)
        assert repr([change.payload["value"] for change in store.changes().changes]) == repr(values)

    def test_a_snapshot_is_the_callers_own_copy(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        store.dispatch(Put("a", "one"))
        edited, kept = store.read(), store.read()
        edited.state.items["a"].text = "changed"
        store.dispatch(Put("a", "two"))
        assert kept.state.items == {"a": Item("one")}
        assert store.read(revision=1).state.items == {"a": Item("one")}

    def test_a_store_that_slept_catches_up(self, harness: Harness) -> None:
        sleeper, other = harness.open(SHELF), harness.open(SHELF)
        sleeper.dispatch(Put("first"))
        for behind in (3, 200):
            other.dispatch_all([Put(f"{behind}.{n}") for n in range(behind)])
            sleeper.dispatch(Put(f"after {behind}"))
            assert sleeper.read().json == harness.open(SHELF).read().json
        assert len(sleeper.read().state.items) == 206

    def test_a_place_outside_the_history_is_refused(self, harness: Harness) -> None:
        store, other = harness.open(SHELF), harness.open(SHELF, ":2")
        store.dispatch_all([Put("a"), Put("b")])
        foreign = [receipt.cursor for receipt in other.dispatch_all([Put("a"), Put("b"), Put("c")])]
        with pytest.raises(sk.RevisionUnknown):
            store.read(revision=3)
        for cursor in foreign:
            with pytest.raises(sk.CursorInvalid):
                store.read(revision=cursor)
            with pytest.raises(sk.CursorInvalid):
                next(store.watch(after=cursor, timeout=1))
        for malformed in (-1, True, "soon", "1-xyz"):
            with pytest.raises(sk.InvalidInput):
                store.changes(after=malformed)

    def test_a_change_describes_its_commit(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        receipt = store.dispatch(sk.Event("put", {"id": "a/b"}), key="k")
        [change] = store.changes().changes
        assert (change.revision, change.cursor, change.version) == (1, receipt.cursor, 1)
        assert (change.kind, change.event, change.key, change.actor) == (
            "event",
            "put",
            "k",
            "owner",
        )
        assert change.payload == {"id": "a/b", "text": "", "rank": 0}
        assert sorted(change.patch, key=lambda op: op["path"]) == [
            {"op": "replace", "path": "/count", "value": 1},
            {"op": "add", "path": "/items/a~1b", "value": {"text": "", "rank": 0}},
            {"op": "add", "path": "/trail/-", "value": "a/b"},
        ]

    def test_changes_page_in_both_directions(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        assert (store.changes().changes, store.changes(newest_first=True).head) == ([], 0)
        store.dispatch_all([Put(str(n)) for n in range(5)])
        first = store.changes(limit=3)
        newest = store.changes(limit=3, newest_first=True)
        pages = [
            first,
            store.changes(after=first.cursor),
            newest,
            store.changes(before=newest.cursor, newest_first=True),
            store.changes(after=1, before=4),
            store.changes(after=5),
        ]
        revisions = [[change.revision for change in page.changes] for page in pages]
        assert revisions == [[1, 2, 3], [4, 5], [5, 4, 3], [2, 1], [2, 3], []]
        assert {page.head for page in pages} == {5}

    def test_a_page_of_large_commits_stops_early(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        store.dispatch_all([Note(str(n) * 900_000) for n in range(6)])
        assert [change.revision for change in store.changes().changes] == [1, 2, 3]
        assert [change.revision for change in store.changes(newest_first=True).changes] == [6, 5]
        assert [change.revision for change in store.watch(after=0, timeout=0)] == [1, 2, 3, 4, 5, 6]

    def test_a_watch_starts_at_the_head_and_ends_when_quiet(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        store.dispatch(Put("before"))
        watch = store.watch(timeout=0.05)
        store.dispatch(Put("after"))
        assert [change.revision for change in watch] == [2]

    def test_a_watch_gives_the_backlog_then_other_writers_commits(self, harness: Harness) -> None:
        watcher, writer = harness.open(SHELF), harness.open(SHELF)
        writer.dispatch_all([Put(str(n)) for n in range(10)])
        watch = watcher.watch(after=4, timeout=5)
        with ThreadPoolExecutor(1) as pool:
            writing = pool.submit(lambda: [writer.dispatch(Put(str(n))) for n in range(40)])
            assert [change.revision for change in islice(watch, 46)] == list(range(5, 51))
            writing.result()

    def test_a_waiting_watch_is_woken(self, harness: Harness) -> None:
        watcher, writer = harness.open(SHELF), harness.open(SHELF)
        watch = watcher.watch(timeout=5)
        with ThreadPoolExecutor(1) as pool:
            for revision in (1, 2):
                waiting = pool.submit(next, watch)
                with pytest.raises(TimeoutError):
                    waiting.result(0.1)
                writer.dispatch(Put("a"))
                assert waiting.result(4).revision == revision

    def test_a_request_scope_reads_one_revision(self, harness: Harness) -> None:
        store, other = harness.open(SHELF), harness.open(SHELF)
        store.dispatch(Put("a"), key="old")
        with sk.request_scope(), ThreadPoolExecutor(1) as outside:
            assert store.read().revision == 1
            outside.submit(other.dispatch, Put("b")).result()
            assert store.read().revision == 1
            store.dispatch(Put("c"))
            outside.submit(other.dispatch, Put("d")).result()
            store.dispatch(Put("a"), key="old")
            assert store.read().revision == 3
        assert store.read().revision == 4

    def test_a_part_is_that_of_the_head_or_of_a_revision(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        assert (store.part("count"), store.part("items", "a")) == (0, None)
        ids = ["a/~1 +%41&#?\u00e9\0", "", "0", "x" * 70_000]
        first = store.dispatch_all([Put(id, "old") for id in ids])[-1]
        store.dispatch_all([Put(id, "new") for id in ids])
        for id in ids:
            assert store.part("items", id, kind=Item) == Item("new")
            assert store.part("items", id, "text", revision=first.cursor) == "old"
        assert store.part("trail", 1, kind=str) == ids[0]
        paths: list[list[str | int]] = [
            ["absent"],
            ["items", "b"],
            ["trail", 5],
            ["count", 0],
            ["note"],
        ]
        for path in paths:
            assert store.part(*path, kind=Item) is None
        with pytest.raises(sk.RevisionUnknown):
            store.part("count", revision=9)
        paths = [["count"], ["trail", -1], ["trail", True], ["items", "\ud800"]]
        for wrong in paths:
            with pytest.raises(sk.InvalidInput):
                store.part(*wrong, kind=Item)

    def test_a_part_keeps_to_the_request_scope(self, harness: Harness) -> None:
        store, other = harness.open(SHELF), harness.open(SHELF)
        with sk.request_scope(), ThreadPoolExecutor(1) as outside:
            assert store.part("items", "a") is None
            outside.submit(other.dispatch, Put("a")).result()
            assert (store.part("count"), store.read().revision, store.part("count")) == (0, 0, 0)
            store.dispatch(Put("b"))
            outside.submit(other.dispatch, Put("c")).result()
            assert store.part("count") == 2
        assert store.part("count") == 3

    def test_a_part_is_migrated_in_memory(self, harness: Harness) -> None:
        harness.open(TALLY).dispatch(Add(5))
        new = harness.open(TALLY_2)
        assert (new.part("sum"), new.part("total"), new.read().version) == (5, None, 1)
        new.dispatch(Add())
        assert (new.part("sum"), new.part("sum", revision=1)) == (6, 5)

    def test_info_says_how_the_instance_stands(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        store.dispatch(Put("a"))
        info, head = store.info(), store.read()
        assert (info.state, info.instance) == (SHELF.name, harness.instance)
        assert (info.cursor, info.oldest, info.size) == (head.cursor, 0, len(head.json))
        assert info.lifetime == ("workspace-durable" if info.durable else "process")
