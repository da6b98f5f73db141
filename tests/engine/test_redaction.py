"""What a redaction leaves in the files, beside other writers, and when it is killed.

`REDACTION_KILLS=200` tries more kills.
"""

import os
import random
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import closing
from io import BytesIO, TextIOWrapper
from pathlib import Path
from uuid import uuid4

import apsw
import pytest

import statekernel as sk
from engine import vault as app
from engine.vault import Noted, vault
from hooks.hosts import launch, sent
from statekernel.backends import connect, redacting
from statekernel.clock import Deadline
from statekernel.core.journal.blobs import CHUNK_BYTES
from statekernel.core.names import Address
from statekernel.core.redaction.secret import Secret
from statekernel.outbox.folder import Folder
from statekernel.testing.worker import RunningWorker
from statekernel_client.outbox import RemoteSender
from statekernel_service.cli import run as cli

SECRET = "zq8vtk3xwm5r7bn2"  # One word that has no ending, so that a text index keeps it whole.
GONE = "[removed]"
KILLS = int(os.environ.get("REDACTION_KILLS", "4"))


def holders(root):
    """In another process, as closing a file here would drop our locks on it."""
    found = subprocess.run(["grep", "-rlF", SECRET[2:-2], root], capture_output=True, text=True)
    return sorted(os.path.relpath(path, root) for path in found.stdout.split())


def fill(store, count=300):
    for first in range(0, count, 100):
        store.dispatch_all([Noted(str(n), f"note {n} " * 30) for n in range(first, first + 100)])


def plant(store):
    ref = store.put_payload(f"{SECRET} ".ljust(CHUNK_BYTES - 8, ".") + SECRET)
    store.dispatch(Noted(SECRET, f"token {SECRET}", ref, with_work=True), key="k", by=SECRET)
    fill(store)


def stage(store, event, **options):
    with pytest.raises(sk.Staged):
        store.dispatch(event, timeout=0, **options)


@pytest.mark.parametrize("through", ["the files", "the worker"])
def test_the_text_is_in_no_file_and_no_log(through, state_root, start_worker, tmp_path):
    worker = start_worker(app.__file__, options=["--log-level", "debug"])
    nowhere = {"url": f"unix://{tmp_path}/absent", "token": "t", "outbox": True}
    with (
        sk.open(vault, instance="a") as direct,
        sk.open(vault, instance="b") as other,
        sk.open(vault, instance="a", url=worker.url) as remote,
        sk.open(vault, instance="a", **nowhere) as staging,
    ):
        fill(other)
        plant(remote)
        hook = sent("claude", "PostToolUse", tool_input={"id": "h", "text": SECRET})
        assert launch([f"{app.__file__}:recorder"], hook).stderr == b""
        stage(staging, Noted("staged", SECRET), by=SECRET)
        answers = remote.watch_query("search", text="token")
        assert next(answers).value == [f"token {SECRET}"]
        assert remote.changes(path=f"/notes/{SECRET}").changes
        (state_root / "outbox/draft").write_text(SECRET)
        direct.dispatch(Noted("last", SECRET))
        places = {path.partition("/")[0] for path in holders(state_root)}
        assert places >= {"outbox", "state.db-wal", "state.db-read-models"}

        report = (direct if through == "the files" else remote).redact(SECRET)
        assert holders(state_root) == []
        assert SECRET not in worker.output
        assert (report.staged, len(report.unreached)) == (1, 1)
        with closing(answers):
            assert next(answers).value == [f"token {GONE}"]
        assert remote.query("search", text=SECRET).value == []
        assert remote.changes(path=f"/notes/{GONE}").changes
        assert holders(state_root) == []


def test_a_second_machine_loses_its_read_models_under_any_url(
    redis_server, state_root, tmp_path, monkeypatch
):
    url = redis_server.fresh_url()
    for instance, spelt in ("a", url), ("b", url), ("c", url.replace("127.0.0.1", "localhost")):
        with sk.open(vault, instance=instance, url=spelt) as store:
            plant(store)
            assert store.query("search", text=SECRET).value
            assert store.changes(path=f"/notes/{SECRET}").changes
    assert len(holders(state_root)) >= 6
    for root in tmp_path / "first machine", state_root:
        monkeypatch.setenv("STATEKERNEL_STATE_ROOT", str(root))
        monkeypatch.setattr(sys, "stdin", TextIOWrapper(BytesIO(SECRET.encode())))
        assert cli(["redact", vault.name, "--all", "--yes", "--url", url]) == 0
    assert holders(state_root) == []


def test_a_read_model_that_cannot_be_removed_is_no_success(state_root):
    with sk.open(vault, instance="a") as store:
        plant(store)
        assert store.changes(path="/notes").changes
        [log] = state_root.glob("*/*-paths.db-wal")
        log.unlink()
        log.mkdir()  # Unlike a file's mode, this stops root too.
        with pytest.raises(sk.OutcomeUnknown, match=log.name):
            store.redact(SECRET)


def test_what_an_earlier_release_left_in_unused_pages_goes_too(state_root):
    with sk.open(vault, instance="a") as store:
        store.put_payload(random.Random(1).randbytes(3 << 20))
    with closing(apsw.Connection(str(state_root / "state.db"))) as sqlite:
        sqlite.execute(
            "PRAGMA secure_delete=off; CREATE TABLE old (text); "
            f"INSERT INTO old VALUES ('stays'), ('{SECRET}'), ('stays'); "
            "DELETE FROM old WHERE rowid = 2"
        ).fetchall()
    assert holders(state_root) == ["state.db"]
    with sk.open(vault, instance="a") as store:
        assert store.redact(SECRET).occurrences == 0
        assert holders(state_root) == []


def test_it_lists_what_keeps_a_copy(state_root, monkeypatch):
    monkeypatch.setattr(redacting, "_ERASE_SECONDS", 0.2)
    with sk.open(vault, instance="a") as store:
        store.dispatch(Noted("a", "clean"))
        store.fork("before").close()
        store.dispatch(Noted("a", SECRET))
        store.fork("after").close()
        (aside := state_root / "state.db-aside-1").touch()
        (state_root / "outbox").mkdir()
        (damaged := state_root / f"outbox/{'0' * 16}-{'0' * 17}-{'0' * 12}-1.damaged").write_text(
            SECRET
        )
        with closing(store._handle.backend().export()) as export:
            next(export)
            report = store.redact(SECRET)
    assert report.forks == ["after"]
    kept = f"what {state_root}/state.db keeps of removed data"
    assert report.unreached[:-1] == [str(damaged), kept, str(aside)]


def test_staged_writes_keep_their_order_and_their_payloads(state_root, tmp_path):
    folder = Folder(str(state_root))
    with (
        RunningWorker([app.__file__], tmp_path / "far") as worker,
        sk.open(vault, instance="a", url=worker.url, token=worker.token, outbox=True) as store,
    ):
        kept, removed = (store.put_payload("." * 3000 + SECRET) for _ in range(2))
        store.put_payload(f"never used {SECRET}")
        store.delete_payload(removed)
        for event in Noted("1", SECRET, kept), Noted("2", "clean"), Noted("3", "", removed):
            stage(store, event)
        assert store.redact(SECRET, dry_run=True).staged == 2
        assert len(holders(state_root)) == 4
        assert store.redact(SECRET).staged == 2
        assert holders(state_root) == holders(worker.root) == []
        assert RemoteSender(folder, worker.token).send_all(Deadline(60)).sent == 3
        notes = store.read().state.notes
        assert [(id, note.text) for id, note in notes.items()] == [
            ("1", GONE),
            ("2", "clean"),
            ("3", ""),
        ]
        for id in "13":
            assert store.load_payload(notes[id].file) == b"." * 3000 + GONE.encode()


def test_a_staged_write_that_was_committed_goes_and_a_staged_key_refuses(state_root, tmp_path):
    nowhere = {"url": f"unix://{tmp_path}/absent", "token": "t", "outbox": True}
    with sk.open(vault, instance="a") as store, sk.open(vault, instance="a", **nowhere) as staging:
        store.dispatch(Noted("a", SECRET), key="k")
        stage(staging, Noted("a", SECRET), key="k")
        store.redact(SECRET)
        assert Folder(str(state_root)).slots() == []
        cursor = store.dispatch(Noted("b", SECRET)).cursor
        stage(staging, Noted("c", ""), key=SECRET)
        with pytest.raises(sk.InvalidInput, match="key of a staged write"):
            store.redact(SECRET)
        assert store.read().cursor == cursor


def test_hooks_that_cannot_wait_lose_nothing_and_bring_nothing_back(state_root):
    with sk.open(vault, instance="a") as store:
        ref = store.put_payload("." * 3000 + SECRET)
        store.dispatch(Noted("first", SECRET))
        ends = []

        def while_it_copies(done, total):
            if total and not ends:
                for id, text in ("a", SECRET), ("b", "clean"), ("c", SECRET):
                    hook = sent(
                        "claude", "PostToolUse", tool_input={"id": id, "text": text}, call=id
                    )
                    ends.append(launch([f"{app.__file__}:recorder"], hook))

        backend = store._handle.backend()
        backend.redact(Secret(SECRET, GONE), dry_run=False, progress=while_it_copies)
        assert [end.stderr.split()[1] for end in ends] == [b"staged:"] * 3
        deadline = Deadline(60)
        while Folder(str(state_root)).slots():
            deadline.check()
            time.sleep(0.02)
        texts = [(id, note.text) for id, note in store.read().state.notes.items()]
        assert texts == [("first", GONE), ("a", GONE), ("b", "clean"), ("c", GONE)]
        assert store.load_payload(ref.locator).endswith(GONE.encode())
        assert holders(state_root) == []


def test_a_write_that_waited_with_an_old_reference_is_put_right(monkeypatch):
    with sk.open(vault, instance="a") as store:
        ref, run = store.put_payload("." * 3000 + SECRET), redacting.StagedRedaction.run

        def after_a_write(self, values, *, dry_run):
            if not dry_run:
                store.dispatch(Noted("a", "", ref))
            return run(self, values, dry_run=dry_run)

        monkeypatch.setattr(redacting.StagedRedaction, "run", after_a_write)
        store.redact(SECRET)
        assert store.load_payload(store.read().state.notes["a"].file).endswith(GONE.encode())


def test_an_upload_goes_on_unless_it_holds_the_text(state_root):
    with sk.open(vault, instance="a") as store:
        clean, holding = (store._handle.backend().upload() for _ in range(2))
        clean.add(b"." * (4 * CHUNK_BYTES))
        holding.add(SECRET.encode().ljust(4 * CHUNK_BYTES))
        assert store.redact(SECRET).payloads == 1
        assert holders(state_root) == []
        assert len(store.load_payload(clean.finish())) == 4 * CHUNK_BYTES
        with pytest.raises(sk.Unavailable, match="Put the payload again"):
            holding.finish()
        assert store.verify().payloads == 1


def test_a_subscriber_is_told_at_once(state_root):
    with sk.open(vault, instance="a") as store:
        store.dispatch(Noted("a", SECRET))
        changes = store.watch(timeout=60)
        (redaction := threading.Thread(target=store.redact, args=[SECRET])).start()
        with pytest.raises(sk.CursorInvalid):
            next(changes)
        redaction.join()


REDACT = f"""
import sys, statekernel as sk, statekernel.backends.redacting
from engine.vault import vault
store = sk.open(vault, instance="a", url=sys.argv[1])
exec(sys.argv[2])
print(flush=True)
store.redact({SECRET!r})
print(flush=True)
"""


def start(url, setup=""):
    env = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])}
    command = [sys.executable, "-c", REDACT, url, setup]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, env=env)
    assert process.stdout.readline()
    return process


def test_a_redaction_that_was_killed_after_its_commit_is_finished_by_the_next(state_root):
    with sk.open(vault, instance="a") as store:
        plant(store)
        assert store.query("search", text=SECRET).value
        die = "from statekernel.drivers.sqlite.erasing import Eraser, os\n"
        die += "Eraser.erase = lambda *_, **__: os.kill(os.getpid(), 9)"
        with start(f"sqlite://{state_root}/state.db", die) as process:
            assert process.wait() == -signal.SIGKILL
        assert holders(state_root) in (["state.db"], ["state.db", "state.db-wal"])
        assert store.redact(SECRET).occurrences == 0
        assert holders(state_root) == []


@pytest.mark.parametrize("kind", ["sqlite", "postgres", "redis"])
def test_a_kill_leaves_the_old_history_or_the_new_one(kind, request, state_root):
    url, rng = f"sqlite://{state_root}/state.db", random.Random(KILLS)
    if kind == "postgres":
        url = f"{request.getfixturevalue('postgres').url}?schema=s{uuid4().hex}"
    elif kind == "redis":
        url = request.getfixturevalue("redis_server").fresh_url()
    database = connect.open_database(connect.configured_target(url), "")
    with closing(database), sk.open(vault, instance="a", url=url) as store:

        def exported():
            store.verify()
            return b"".join(database.open(Address(vault.name, "a"), None).export())

        plant(store)
        fill(store, 1000)
        store.consumer("mirror").ack(500)
        old = exported()
        with start(url) as process:
            began = time.monotonic()
            assert process.stdout.readline()
            seconds = time.monotonic() - began
        names, left = {old: "old", exported(): "new"}, Counter()
        assert len(names) == 2
        while left.total() < KILLS:
            database.import_file(BytesIO(old), None, replace=True)
            with start(url) as process:
                time.sleep(rng.uniform(0, seconds))
                process.kill()
                had_ended = bool(process.stdout.readline())
            name = names.get(exported(), "neither")
            assert name == "new" if had_ended else name != "neither"
            left[name] += not had_ended
    print(f"\n{kind}: {KILLS} kills left {dict(left)}")
