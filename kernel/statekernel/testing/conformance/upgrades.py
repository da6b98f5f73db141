"""New code neither alters the past nor drops any of it, and old code cannot undo new."""

import pytest

import statekernel as sk
from statekernel.testing.conformance import samples
from statekernel.testing.conformance.harness import Harness
from statekernel.testing.conformance.samples import TALLY, TALLY_2, Add, Labelled, Sum


class Upgrades:
    def test_editing_the_reducer_or_the_initial_state_leaves_the_past(
        self, harness: Harness
    ) -> None:
        harness.open(TALLY).dispatch_all([Add(), Add()])
        store = harness.open(samples.TALLY_EDITED)
        store.dispatch(Add())
        assert [store.read(revision=n).state.total for n in range(4)] == [0, 1, 2, 4]

    def test_a_dropped_field_stops_writes_and_a_new_default_does_not(
        self, harness: Harness
    ) -> None:
        harness.open(TALLY).dispatch(Add())
        store = harness.open(samples.TALLY_DROPPING)
        with pytest.raises(sk.MigrationMissing, match="label") as caught:
            store.dispatch(Add())
        assert (caught.value.path, store.read().state.total) == ("$.label", 1)
        receipt = harness.open(samples.TALLY_GAINING).dispatch(Add(), with_state=True)
        assert (receipt.revision, receipt.state) == (2, Labelled(2))

    def test_reads_migrate_in_memory_and_the_first_write_for_good(self, harness: Harness) -> None:
        old = harness.open(TALLY)
        old.dispatch(Add(5), key="add")
        old.reset(key="reset")
        new = harness.open(TALLY_2)
        snapshot = new.read()
        assert (snapshot.revision, snapshot.version, snapshot.state) == (2, 1, Sum(0, "first"))
        assert snapshot.json == b'{"total":0,"label":"first"}'
        with pytest.raises(sk.Rejected):
            new.dispatch(Add(-1))
        assert new.read().revision == 2

        assert new.dispatch(Add(), expected_revision=2).revision == 4
        kinds = [(change.kind, change.version) for change in new.changes(after=2).changes]
        assert kinds == [("migrate", 2), ("event", 2)]
        assert new.read(revision=1).state == Sum(5, "first")
        assert new.dispatch(Add(5), key="add", with_state=True).state == Sum(5, "first")
        assert new.reset(key="reset").replayed
        for call in (old.read, old.reset, lambda: old.dispatch(Add())):
            with pytest.raises(sk.VersionMismatch, match="restart"):
                call()
        assert new.read().revision == 4

    def test_a_missing_or_failing_step_leaves_the_old_version_whole(self, harness: Harness) -> None:
        harness.open(TALLY).dispatch(Add())
        for definition, error in (
            (samples.TALLY_2_STEPLESS, sk.MigrationMissing),
            (samples.TALLY_2_FAILING, sk.MigrationFailure),
        ):
            store = harness.open(definition)
            with pytest.raises(error, match="version 2"):
                store.dispatch(Add())
            assert store.read().json == b'{"total":1,"label":"first"}'
        assert (store.reset().revision, store.read().state) == (2, Sum())

    def test_migrate_commits_once_and_its_dry_run_commits_nothing(self, harness: Harness) -> None:
        old = harness.open(TALLY)
        old.dispatch(Add(5))
        new = harness.open(TALLY_2)
        planned = new.migrate(dry_run=True)
        assert (planned.from_version, planned.to_version, new.read().revision) == (1, 2, 1)
        done = new.migrate()
        assert (done.revision, done.patch, done.dry_run) == (2, planned.patch, False)
        assert new.read().json == b'{"sum":5,"label":"first"}'
        again = new.migrate()
        assert (again.from_version, again.revision, again.patch) == (2, 2, [])
        for call in (old.migrate, old.prune, old.delete):
            with pytest.raises(sk.VersionMismatch):
                call()
        assert new.verify().revision == 2
