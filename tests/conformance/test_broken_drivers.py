"""Each driver here has one fault, and the suite must catch it."""

import inspect
import time
from contextlib import closing

import pytest
from msgspec.structs import replace

import statekernel as sk
from statekernel.drivers.memory import MemoryDriver
from statekernel.testing.conformance import DriverConformance, DriverHarness


class Tampered(MemoryDriver):
    """Lets a subclass change each reader and turn that it gives out."""

    def tamper(self, view):
        raise NotImplementedError

    def reader(self):
        self.tamper(reader := super().reader())
        return reader

    def turn(self, addresses, timeout):
        if turn := super().turn(addresses, timeout):
            self.tamper(turn)
        return turn


class RewritesAppends(Tampered):
    def tamper(self, view):
        if append := getattr(view, "append", None):
            view.append = lambda appends: append([self.rewrite(view, each) for each in appends])


class ForgetsKeys(RewritesAppends):
    def rewrite(self, turn, append):
        return replace(append, keys=[])


class IgnoresTheExpectedHead(RewritesAppends):
    def rewrite(self, turn, append):
        return replace(append, expected=turn.head(append.address))


class CutsKeysAtNul(RewritesAppends):
    def rewrite(self, turn, append):
        return replace(append, keys=[replace(k, key=k.key.split(b"\0")[0]) for k in append.keys])


class StoresBodiesAsText(RewritesAppends):
    def rewrite(self, turn, append):
        commits = [
            replace(c, body=c.body.decode(errors="replace").encode()) for c in append.commits
        ]
        return replace(append, commits=commits)


class LosesEveryTenthCommit(Tampered):
    asked = 0

    def tamper(self, view):
        if hasattr(view, "commit"):
            self.asked += 1
            if self.asked % 10 == 0:
                view.commit = lambda: None


class ShowsWritesBeforeTheCommit(Tampered):
    def tamper(self, view):
        if append := getattr(view, "append", None):
            commit, view.commit = view.commit, lambda: None
            view.append = lambda appends: (append(appends), commit())


class GivesTheNewestSnapshot(Tampered):
    def tamper(self, view):
        snapshot = view.snapshot
        view.snapshot = lambda address, revision: snapshot(address, 2**62)


class HasNoConsistentView(Tampered):
    def tamper(self, view):
        view._instance = self.instances.get


class NeverAnnouncesAChange(MemoryDriver):
    def wait(self, mark, timeout):
        time.sleep(timeout)
        return mark


class ForgetsAllWhenClosed(MemoryDriver):
    def close(self):
        self.instances.clear()


@pytest.mark.parametrize(
    ("broken", "check"),
    [
        (ForgetsKeys, "test_keys_outlive_restarts_and_resets"),
        (IgnoresTheExpectedHead, "test_one_stale_head_fails_the_whole_append"),
        (CutsKeysAtNul, "test_a_key_is_compared_exactly"),
        (StoresBodiesAsText, "test_records_come_back_unchanged"),
        (LosesEveryTenthCommit, "test_racing_writers_all_commit_with_no_gap"),
        (ShowsWritesBeforeTheCommit, "test_nothing_shows_without_a_commit"),
        (GivesTheNewestSnapshot, "test_every_revision_reads_the_same_bytes_later"),
        (HasNoConsistentView, "test_a_reader_keeps_its_view"),
        (NeverAnnouncesAChange, "test_a_waiting_watch_is_woken"),
        (ForgetsAllWhenClosed, "test_a_commit_outlives_a_restart"),
    ],
)
def test_the_suite_catches_a_broken_driver(broken, check):
    run(check, MemoryDriver())
    with pytest.raises((AssertionError, pytest.fail.Exception, sk.StateError, TimeoutError)):
        run(check, broken())


def run(name, driver):
    check = getattr(DriverConformance(), name)
    with closing(DriverHarness(lambda: driver)) as harness:
        fixtures = {"harness": harness, "connect": lambda: driver}
        check(*[fixtures[parameter] for parameter in inspect.signature(check).parameters])
