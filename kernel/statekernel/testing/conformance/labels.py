"""`by` is recorded with each commit as it was given, and changes nothing else about the write."""

import asyncio

import pytest

import statekernel as sk
from statekernel.testing.conformance.harness import Harness
from statekernel.testing.conformance.samples import (
    SHELF,
    TALLY,
    TALLY_2,
    Add,
    Put,
    Shelf,
    ShelfEvent,
    Sign,
)
from statekernel.testing.conformance.work_samples import DESK, Ask, Plan


def _labels(page: sk.Page) -> list[str | None]:
    return [change.by for change in page.changes]


class Labels:
    def test_each_write_records_who_says_they_made_it(self, harness: Harness) -> None:
        store, longest = harness.open(SHELF), '\u00e9 "\\\U0001f600' + "x" * 123
        assert store.dispatch(Sign()).reply is None
        assert store.dispatch(Sign(), by=longest).reply == longest
        store.dispatch_all([Put("a"), Put("b")], by="batch")
        prepared = store.prepare(Sign(), by="careful")
        assert (prepared.reply, prepared.commit().reply) == ("careful", "careful")
        store.reset(by="reset")
        asyncio.run(_dispatch(harness.open_async(SHELF), "awaited"))
        expected = [None, longest, "batch", "batch", "careful", "reset", "awaited"]
        harness.restart()
        store = harness.open(SHELF)
        assert _labels(store.changes()) == expected
        assert {change.actor for change in store.changes().changes} == {"owner"}
        with store.fork(f"{store.instance}:fork") as fork:
            assert _labels(fork.changes()) == expected

    def test_a_migration_is_by_whoever_brought_it_about(self, harness: Harness) -> None:
        for suffix in ("", ":2"):
            harness.open(TALLY, suffix).dispatch(Add())
        asked, written = harness.open(TALLY_2), harness.open(TALLY_2, ":2")
        asked.migrate(by="ops")
        written.dispatch(Add(), by="agent")
        assert _labels(asked.changes()) == [None, "ops"]
        assert _labels(written.changes()) == [None, "agent", "agent"]

    def test_work_is_by_its_runner_and_a_timer_by_nobody(self, harness: Harness) -> None:
        store = harness.open(DESK)
        store.dispatch(Ask(), by="asker")
        claim = store.work.claim(by="runner")
        assert claim is not None
        store.work.resolve(claim, by="runner")
        store.dispatch(Plan("now", after=0), by="planner")
        store.dispatch(Ask(), by="next")
        assert _labels(store.changes()) == ["asker", "runner", "runner", "planner", None, "next"]

    def test_a_retry_by_another_replays_and_the_first_label_stays(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        store.dispatch(Sign(), key="k", by="first")
        for by in ("second", None):
            again = store.dispatch(Sign(), key="k", by=by)
            assert (again.replayed, again.reply) == (True, "first")
        assert _labels(store.changes()) == ["first"]

    def test_a_label_that_is_not_one_commits_nothing(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        wrong: list[object] = ["", "x" * 129, "a\nb", "\x1b[2J", "\ud800", 7, b"a"]
        for by in wrong:
            with pytest.raises(sk.InvalidInput, match="by is 1 to 128"):
                store.dispatch(Put("a"), by=by)  # type: ignore[arg-type]
        assert store.read().revision == 0


async def _dispatch(store: sk.AsyncStore[Shelf, ShelfEvent], by: str) -> None:
    async with store:
        await store.dispatch(Put("c"), by=by)
