"""Retention by time. The clock decides what is old, and never what came first."""

from datetime import timedelta

import pytest

import statekernel as sk
from statekernel.testing.conformance.harness import Harness
from statekernel.testing.conformance.samples import SHELF, Put, define_shelf
from statekernel.testing.fixed_clock import FixedClock

DAY = timedelta(days=1)


class Ageing:
    def test_a_frozen_or_rewound_clock_changes_no_order(
        self, harness: Harness, fixed_clock: FixedClock
    ) -> None:
        store = harness.open(SHELF)
        for expected, step in enumerate((0, 0, -3600, 0)):
            fixed_clock.advance(step)
            store.dispatch(Put(str(expected)), expected_revision=expected)
        assert [change.payload["id"] for change in store.changes().changes] == list("0123")

    def test_age_keeps_what_was_current_within_it(
        self, harness: Harness, fixed_clock: FixedClock
    ) -> None:
        store = harness.open(SHELF)
        for day in range(6):
            store.dispatch(Put(str(day)), key=str(day))
            fixed_clock.advance(DAY)
        report = store.prune(sk.Retention(age=2.5 * DAY, keys=3.5 * DAY))
        assert (report.oldest, report.keys) == (4, 3)
        assert store.dispatch(Put("3"), key="3").replayed
        fixed_clock.advance(100 * DAY)
        assert store.prune(sk.Retention(age=DAY)).oldest == 6
        assert store.read().state.count == 6

    def test_a_write_after_a_pause_prunes_by_age(
        self, harness: Harness, fixed_clock: FixedClock
    ) -> None:
        store = harness.open(define_shelf(harness.instance, retention=sk.Retention(age=DAY)))
        store.dispatch_all([Put("a"), Put("b")])
        fixed_clock.advance(2 * DAY)
        store.dispatch(Put("c"))
        with pytest.raises(sk.RevisionPruned):
            store.read(revision=1)
        assert store.verify().oldest == 2

    def test_older_code_never_deletes_what_newer_code_stored(
        self, harness: Harness, fixed_clock: FixedClock
    ) -> None:
        newer = harness.open(define_shelf(harness.instance, version=2), ":2")
        newer.dispatch(Put("a"))
        fixed_clock.advance(2 * DAY)
        older = harness.open(define_shelf(harness.instance, retention=sk.Retention(idle=DAY)))
        older.dispatch(Put("a"))
        assert (older.prune().instances, newer.read().revision) == ([], 1)

    def test_only_idle_instances_of_the_state_are_deleted(
        self, harness: Harness, fixed_clock: FixedClock
    ) -> None:
        definition = define_shelf(harness.instance, retention=sk.Retention(idle=3 * DAY))
        first, second, third = (harness.open(definition, suffix) for suffix in (":1", ":2", ":3"))
        bystander = harness.open(define_shelf(harness.instance + ".other"))
        for store in (bystander, first, second):
            store.dispatch(Put("a"))
            fixed_clock.advance(2 * DAY)
        assert second.prune(dry_run=True).instances == [first.instance]
        assert first.read().revision == 1
        assert second.prune().instances == [first.instance]
        assert [store.read().revision for store in (first, second)] == [0, 1]
        fixed_clock.advance(2 * DAY)
        third.dispatch(Put("a"))
        assert [store.read().revision for store in (second, third, bystander)] == [0, 1, 1]
