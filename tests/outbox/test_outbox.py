"""Writes outlive a worker that is down and a sender that is killed, once each and in order."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

import statekernel as sk
from hooks.app import Journal, Seen, define, journal
from hooks.hosts import APP, denies, launch, sent
from statekernel.clock import Deadline
from statekernel.hooks import hook_handler
from statekernel.outbox import folder as folders
from statekernel.outbox.folder import Folder
from statekernel.testing.worker import RunningWorker
from statekernel_client.outbox import RemoteSender
from statekernel_service import cli
from statekernel_service.auth import tokens


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    """Its root is not the tests', so it leaves their outboxes alone."""
    with RunningWorker([APP], tmp_path_factory.mktemp("outbox") / "root") as running:
        yield running


@pytest.fixture
def store(worker, monkeypatch):
    monkeypatch.setenv("STATEKERNEL_TOKEN", worker.token)
    with sk.open(journal, instance=os.urandom(4).hex(), url=worker.url, outbox=True) as opened:
        yield opened


def stage(store, *texts, **settings):
    for text in texts:
        with pytest.raises(sk.Staged) as raised:
            store.dispatch(Seen(text), timeout=0, **settings)
    return raised.value


def until(condition):
    deadline = Deadline(60)
    while not condition():
        deadline.check()
        time.sleep(0.01)


def statuses(root):
    return [slot.status for slot in Folder(str(root)).slots()]


def test_an_answered_write_leaves_nothing(store, state_root):
    assert store.dispatch(Seen("a"), with_state=True).state.seen == ["a"]
    with pytest.raises(sk.Rejected):
        store.dispatch(Seen("reject-SECRET"))
    assert os.listdir(state_root / "outbox") == []


def test_a_staged_write_keeps_its_label(store):
    stage(store, "a", by="early")
    stage(store, "b")
    store.dispatch(Seen("c"), by="late")
    assert [change.by for change in store.changes().changes] == ["early", None, "late"]


def test_staged_writes_go_first_and_keep_their_keys(store, state_root, worker):
    with pytest.raises(sk.Staged):
        store.reset(timeout=0)
    key = stage(store, "a", "b").key
    for file in (state_root / "outbox").iterdir():
        assert file.stat().st_mode & 0o777 == 0o600
        assert worker.token.encode() not in file.read_bytes()
    assert "3 staged" in store.info().degraded[-1]
    assert store.dispatch(Seen("c")).revision == 4
    assert store.dispatch(Seen("b"), key=key).replayed
    assert store.read().state.seen == ["a", "b", "c"]


def test_refused_and_damaged_writes_are_kept_and_block_nothing(store, state_root, capsys):
    stage(store, "torn")
    next((state_root / "outbox").iterdir()).write_bytes(b"torn")
    stage(store, "reject-SECRET", "a")
    stage(store, "stale", expected_revision=0)
    assert store.dispatch(Seen("b")).revision == 2
    assert statuses(state_root) == ["damaged", "rejected", "revision-conflict"]
    assert "2 refused" in store.info().degraded[-1]
    assert cli.run(["outbox", "list", "--json"]) == 0
    listed = json.loads(capsys.readouterr().out)
    assert listed[2]["events"] == [{"event": "seen", "payload": {"text": "stale"}}]
    assert cli.run(["outbox", "list"]) == cli.run(["outbox", "send", "--refused"]) == 0
    assert "set 2 aside" in capsys.readouterr().out
    assert cli.run(["outbox", "drop", "--refused"]) == 9
    assert cli.run(["outbox", "drop", listed[0]["id"], "--refused", "--yes"]) == 0
    assert statuses(state_root) == []


def test_a_write_for_a_newer_worker_waits(store, worker, state_root):
    newer = define(journal.name, version=2, migrations={2: lambda state: state})
    with sk.open(newer, instance=store.instance, url=worker.url, outbox=True) as early:
        stage(early, "a")
    with pytest.raises(sk.Staged):
        store.dispatch(Seen("b"))
    assert cli.run(["outbox", "send"]) == 6
    assert statuses(state_root) == ["staged", "staged"]


def test_a_write_is_not_sent_with_another_token(store, worker):
    with sk.open(journal, instance=store.instance, url=worker.url, token="x", outbox=True) as other:
        stage(other, "a")
    with pytest.raises(sk.Staged, match="another token"):
        store.dispatch(Seen("b"))
    assert store.read().revision == 0


@pytest.mark.parametrize("bound, limit", [("MAX_ENTRIES", 2), ("MAX_BYTES", 3000)])
def test_a_full_outbox_stages_nothing_and_recovers(store, state_root, monkeypatch, bound, limit):
    monkeypatch.setattr(folders, bound, limit)
    stage(store, "a" * 1000, "b" * 1000)
    with pytest.raises(sk.BudgetExceeded, match="nothing was staged"):
        store.dispatch(Seen("c" * 1000), timeout=0)
    assert statuses(state_root) == ["staged", "staged"]
    assert store.dispatch(Seen("d" * 1000)).revision == 3


def test_a_write_gives_up_behind_a_busy_sender(store, state_root):
    stage(store, "a")
    folder = Folder(str(state_root))
    with folder.hold(folder.slots()[0], Deadline(5)), pytest.raises(sk.Staged, match="busy"):
        store.dispatch(Seen("b"), timeout=0.05)
    assert cli.run(["outbox", "send"]) == 0
    assert store.read().state.seen == ["a", "b"]


def test_concurrent_writers_each_get_their_own_receipt(store, worker):
    async def write():
        opened = sk.open_async(journal, instance=store.instance, url=worker.url, outbox=True)
        async with opened:
            calls = (opened.dispatch(Seen(str(n)), timeout=60) for n in range(20))
            return await asyncio.gather(*calls)

    receipts, seen = asyncio.run(write()), store.read().state.seen
    assert [seen[receipt.revision - 1] for receipt in receipts] == list(map(str, range(20)))
    assert not any(receipt.replayed for receipt in receipts)


KILLED = """
import os, sys, statekernel as sk
from hooks.app import Seen, journal
from statekernel_client import outbox
from statekernel.outbox.folder import Folder
store = sk.open(journal, url=sys.argv[1], instance=sys.argv[2], outbox=True)
{point} = lambda *_, **__: os.kill(os.getpid(), 9)
store.dispatch(Seen("killed"), timeout=60)
"""


@pytest.mark.parametrize(
    "point, kept",
    [
        ("os.rename", []),
        ("os.fsync", ["killed"]),
        ("outbox.attempt", ["killed"]),
        ("Folder.remove", ["killed"]),
    ],
)
def test_a_killed_sender_leaves_no_lock_and_no_double(store, worker, state_root, point, kept):
    stage(store, "a")
    command = [sys.executable, "-c", KILLED.format(point=point), worker.url, store.instance]
    assert subprocess.run(command, cwd=Path(APP).parents[1]).returncode == -signal.SIGKILL
    store.dispatch(Seen("b"), timeout=60)
    assert store.read().state.seen == ["a", *kept, "b"]
    assert os.listdir(state_root / "outbox") == []


def test_hooks_lose_nothing_while_the_worker_is_down(start_worker, state_root, tmp_path):
    worker = start_worker(APP)
    worker.kill()
    env = {**os.environ, "STATEKERNEL_URL": worker.url}
    bodies = [sent("gemini", "UserPromptSubmit", tmp_path, prompt=str(n)) for n in range(3)]
    with ThreadPoolExecutor(3) as pool:
        ends = list(pool.map(lambda body: launch("paths", body, env=env), bodies))
    assert {(end.returncode, end.stdout) for end in ends} == {(0, b"{}\n")}
    guarded = launch("guard", sent("claude", "PreToolUse", tmp_path, "write"), env=env)
    assert denies(json.loads(guarded.stdout))
    worker.start()
    until(lambda: not statuses(state_root))
    with sk.open(journal, instance=sk.workspace_id(tmp_path), url=worker.url) as store:
        *prompts, last = store.read().state.seen
    assert (sorted(prompts), last) == (["0", "1", "2"], "written")


def test_a_worker_drains_only_its_own_and_raises_no_rights(start_worker, state_root):
    worker, root = start_worker(APP), str(state_root)
    agent, _ = tokens.create(root, "agent")
    reader, _ = tokens.create(root, "agent", read_only=True)
    revoked, grant = tokens.create(root, "agent")
    for token in (agent, reader, revoked):
        if token is revoked:
            tokens.revoke(root, grant.id)
        with sk.open(journal, instance="i", url=worker.url, token=token, outbox=True) as store:
            stage(store, "a")
            if token is agent:
                with pytest.raises(sk.Staged):
                    store.reset(timeout=0)
    with sk.open(journal, instance="i", url=f"{worker.url}/other", outbox=True) as elsewhere:
        stage(elsewhere, "b")
    until(lambda: statuses(root).count("staged") == 1)
    assert sorted(statuses(root)) == ["forbidden", "forbidden", "staged", "unauthorized"]
    with sk.open(journal, instance="i", url=worker.url) as store:
        assert [change.actor for change in store.changes().changes] == ["agent"]


def test_a_worker_keeps_draining(start_worker):
    worker = start_worker(APP)
    with sk.open(journal, instance="i", url=worker.url, outbox=True) as store:
        stage(store, "a")
        assert next(store.watch(after=0, timeout=60)).revision == 1
        assert store.read().state.seen == ["a"]


UPGRADED = """
import time
from hooks.app import Journal, Seen, reduce, sk

def slowly(state, event, ctx):
    if event.text == "slow":
        with open(__file__ + ".runs", "a") as runs:
            runs.write("x")
        time.sleep(0.6)
    reduce(state, event, ctx)

journal = sk.define_state(
    "hooked.journal", schema=Journal, initial=Journal(), events={"seen": Seen}, reduce=slowly,
    version=2, migrations={2: lambda state: None},
)
"""


@pytest.mark.parametrize("sender", ["the worker", "a command"])
def test_an_upgrade_or_a_slow_write_strands_nothing(sender, state_root, tmp_path, monkeypatch):
    (app := tmp_path / "upgraded.py").write_text(UPGRADED)
    root = state_root if sender == "the worker" else tmp_path / "elsewhere"
    old = define(journal.name, budgets=sk.Budgets(seconds=0.3))
    monkeypatch.setenv("PYTHONPATH", str(Path(APP).parents[1]))
    with RunningWorker([f"{app}:journal"], root) as worker:
        monkeypatch.setenv("STATEKERNEL_TOKEN", worker.token)
        with sk.open(old, instance="i", url=worker.url, outbox=True) as store:
            stage(store, "a", "slow")
            with pytest.raises(sk.Staged):
                store.reset(state=Journal(["not migrated"]), timeout=0)
            with pytest.raises(sk.Staged):
                store.dispatch(sk.Event("seen", {"text": "b"}), timeout=0)
        if sender == "a command":
            until(lambda: cli.run(["outbox", "send"]) == 0)
        until(lambda: statuses(state_root) == ["version-mismatch"])
        new = define(journal.name, version=2, migrations={2: lambda state: None})
        with sk.open(new, instance="i", url=worker.url) as store:
            assert store.read().state.seen == ["a", "slow", "b"]
    assert Path(f"{app}.runs").read_text() == "x"


def test_a_silent_worker_costs_a_handler_none_of_its_events(state_root, monkeypatch):
    @hook_handler("twice", timeout=0.3)
    def twice(hook):
        for text in "ab":
            with suppress(sk.Staged):
                hook.open(journal).dispatch(Seen(text), key=hook.key_for(text))

    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("STATEKERNEL_URL", f"http://127.0.0.1:{silent.getsockname()[1]}")
        twice.run(sent("claude", "Stop"))
    assert statuses(state_root) == ["staged", "staged"]


def test_an_unwritable_outbox_says_that_nothing_was_staged(store, state_root):
    state_root.mkdir()
    (state_root / "outbox").touch()
    with pytest.raises(sk.Unavailable, match="nothing was staged"):
        store.dispatch(Seen("a"))
    assert store.read().revision == 0


def test_purge_removes_the_outbox(store, state_root):
    stage(store, "a")
    assert cli.run(["purge", "--yes"]) == 0
    assert os.listdir(state_root) == []


def test_embedded_storage_has_no_outbox(state_root):
    with sk.open(journal, outbox=True) as store:
        assert store.dispatch(Seen("a")).revision == 1
    assert not (state_root / "outbox").exists()


def test_info_reports_an_outbox_that_cannot_be_read(store, state_root):
    state_root.mkdir(exist_ok=True)
    (state_root / "outbox").touch()
    assert store.info().degraded[-1].startswith("the outbox cannot be read")


def test_an_unreadable_file_stops_only_its_own_instance(store, state_root, worker):
    stage(store, "a")
    [file] = (state_root / "outbox").iterdir()
    (file.parent / ("0" * 16 + file.name[16:])).mkdir()
    report = RemoteSender(Folder(str(state_root)), worker.token).send_all(Deadline(30))
    assert (report.sent, len(report.stopped)) == (1, 1)
    assert store.read().state.seen == ["a"]


def test_a_refused_write_whose_file_stays_is_reported_as_staged(store, state_root, monkeypatch):
    def fail(*arguments, **options):
        raise PermissionError

    monkeypatch.setattr(Folder, "remove", fail)
    with pytest.raises(sk.Staged, match="rejected"):
        store.dispatch(Seen("reject-SECRET"))
    assert statuses(state_root) == ["staged"]
