"""The read model is only ever a quicker way to the journal's answer."""

import os
import random
import shutil
import signal
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import msgspec
import pytest

import statekernel as sk
from engine import indexed
from engine.indexed import Fill, Remove, Take, notes, search, top
from hooks.hosts import launch, sent
from statekernel.core.queries.query import Query
from statekernel.engine import history, read_models
from statekernel.paths.files import locked_folder
from statekernel.read_model import database, writing
from statekernel.read_model.model import ReadModel
from statekernel_service.cli import run

PAGE = 4096
SECRET = "xylophonist"


def opened(definition=notes, **settings):
    return sk.open(definition, instance="a", **settings)


def models(root):
    return sorted(root.rglob("*read-models/**/*.db"))


def bytes_in_models(root):
    return b"".join(path.read_bytes() for path in root.rglob("*read-models/**/*.db*"))


def in_journal(store, query, **args):
    return store.read().query(query, **args).value


def wait_for(condition):
    ends = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < ends
        time.sleep(0.02)


@pytest.fixture
def model(state_root):
    with opened() as store:
        store.dispatch(Fill(0, 400))
    [path] = models(state_root)
    return path


@pytest.fixture
def loads(monkeypatch):
    """The revisions that have been loaded whole from the journal."""
    seen, load_head = [], history.load_head
    monkeypatch.setattr(history, "load_head", lambda *a: seen.append(a[2]) or load_head(*a))
    return seen


def test_a_new_store_loads_no_whole_state(model, loads):
    with opened() as store:
        assert store.part("notes", "n3", "rank") == 21
        assert store.prepare(Remove("n1")).patch == [{"op": "remove", "path": "/notes/n1"}]
        assert store.dispatch(Take()).reply[0] == "n0"
        assert [id for id, _ in store.query(top, limit=2).value] == ["n101", "n202"]
        assert store.query(search, "399").value == ["n399"]
        with sk.request_scope():
            store.dispatch(Take())
            assert store.part("notes", "n101") is None
        assert (store.info().revision, store.work.pending().timers) == (3, [])
        assert loads == []
        assert len(store.read().state.notes) == 398
        assert loads == [3]


def test_a_worker_serves_parts_and_writes_from_it(model, start_worker):
    worker = start_worker(indexed.__file__)
    with opened(url=worker.url) as store:
        assert store.part("notes", "n3", "rank") == 21
        assert store.part("notes", "absent") is None
        assert store.dispatch(Take()).reply[0] == "n0"


def test_a_receipts_state_outlives_the_call(model):
    with opened() as store:
        receipt = store.dispatch(Take(), with_state=True)
        store.dispatch(Remove("n5"))
    shutil.rmtree(model.parent)
    assert receipt.state.notes["n5"].rank == 35


def test_a_small_state_has_none(state_root):
    with opened() as store:
        store.dispatch(Fill(0, 10))
        assert store.query(search, "7").value == ["n7"]
    assert not list(state_root.rglob("*read-models"))


def test_it_is_private(model):
    with opened() as store:
        store.query(top)
        modes = {stat.S_IMODE(path.stat().st_mode) for path in model.parent.iterdir()}
    assert (stat.S_IMODE(model.parent.stat().st_mode), modes) == (0o700, {0o600})


def flip(data, at):
    data[at] ^= 0x10


def zero(data, at):
    data[at // PAGE * PAGE : (at // PAGE + 1) * PAGE] = bytes(PAGE)


def cut(data, at):
    del data[at:]


@pytest.mark.parametrize("damage", [flip, zero, cut])
def test_damage_changes_no_answer_and_no_commit(model, state_root, tmp_path, damage, loads):
    with opened() as store:
        expected = in_journal(store, top), in_journal(store, search, text="plain")
    shutil.copytree(state_root, tmp_path / "whole", ignore=shutil.ignore_patterns("*-reserve"))
    choose, noticed = random.Random(1), 0
    for round in range(14):
        shutil.rmtree(state_root)
        shutil.copytree(tmp_path / "whole", state_root)
        data = bytearray(model.read_bytes())
        damage(data, choose.randrange(len(data) if round > 5 else PAGE * (round + 1)))
        model.write_bytes(data)
        loads.clear()
        with opened() as store:
            if round % 2:
                assert (store.query(top).value, store.query(search, "plain").value) == expected
            for id, note in expected[0][:3]:
                assert store.dispatch(Take()).reply == [id, note.text]
            assert store.query(top).value == expected[0][3:]
            noticed += bool(loads)
            store.verify()
    assert noticed >= 4


def test_a_reducer_that_hides_the_damage_is_run_again(model):
    data = bytearray(model.read_bytes())
    data[data.index(b"plain 0 filler filler", data.index(b'{"text":"plain 0 '))] ^= 1
    model.write_bytes(data)
    with opened() as store:
        assert store.dispatch(Take()).reply == ["n0", "plain 0 " + "filler " * 100]


def test_deleting_its_files_at_any_moment_is_harmless(model):
    def take_some():
        with opened() as store:
            return [store.dispatch(Take(), timeout=30).reply[0] for _ in range(40)]

    with opened() as store:
        order, choose = [id for id, _ in in_journal(store, top)], random.Random(2)
    with ThreadPoolExecutor(2) as pool:
        takers = [pool.submit(take_some) for _ in range(2)]
        while not all(taker.done() for taker in takers):
            model.with_name(model.name + choose.choice(["", "-wal", "-shm"])).unlink(True)
            time.sleep(choose.uniform(0, 0.05))
    assert sorted(takers[0].result() + takers[1].result()) == sorted(order[:80])
    with opened() as store:
        assert [id for id, _ in store.query(top).value] == order[80:]


def test_one_from_another_history_at_the_same_revision_is_not_used(model, tmp_path):
    shutil.copy(model, tmp_path / "old")
    with opened() as store:
        store.delete()
        store.dispatch(Fill(1000, 400))
    shutil.copy(tmp_path / "old", model)
    with opened() as store:
        assert store.part("notes", "n3") is None
        assert store.query(top).value == in_journal(store, top)


@pytest.mark.parametrize("steps", [1, 3, 6])
def test_a_killed_build_goes_on_from_its_last_step(model, steps, monkeypatch):
    shutil.rmtree(model.parent)
    script = f"""
import os, itertools, statekernel as sk
from engine.indexed import notes, top
from statekernel.read_model import database, writing
writing.STEP_ENTRIES, count, commit = 100, itertools.count(), database.Database.commit
die = lambda: os.kill(os.getpid(), 9)
database.Database.commit = lambda *a: commit(*a) if next(count) < {steps} else die()
sk.open(notes, instance="a").query(top)"""
    env = {**os.environ, "PYTHONPATH": os.path.dirname(os.path.dirname(__file__))}
    assert subprocess.run([sys.executable, "-c", script], env=env).returncode == -signal.SIGKILL
    monkeypatch.setattr(writing, "start", None)
    with opened() as store:
        store.dispatch(Take())
        assert store.query(top).value == in_journal(store, top)
        assert len(store.query(search, "plain").value) == 399


def test_a_hook_leaves_the_build_to_another_process(model, state_root, loads):
    shutil.rmtree(model.parent)
    done = launch([indexed.__file__], sent("claude", "PostToolUse"))
    assert (done.returncode, b'"n0"' in done.stdout) == (0, True)
    wait_for(lambda: models(state_root))
    with opened() as store:
        assert store.query(top, limit=1).value[0][0] == "n101"


def test_writes_from_a_read_model_still_get_snapshots(model):
    with opened() as store:
        for round in range(12):
            store.dispatch(Fill(0, 100, f"round{round}" * 100))
            store.dispatch(Take())
        assert store.info().opening.snapshot >= 8
        store.verify()


def test_a_volatile_store_has_its_indexes_in_memory(memory_store, state_root):
    store = memory_store(notes)
    store.dispatch(Fill(0, 400))
    assert [store.dispatch(Take()).reply[0] for _ in range(3)] == ["n0", "n101", "n202"]
    assert store.query(search, "303").value == ["n303"]
    assert store.query(top).value == in_journal(store, top)
    assert not state_root.exists()


def test_where_no_file_can_be_made_it_is_in_memory(model):
    shutil.rmtree(model.parent)
    model.parent.write_text("in the way")
    with opened() as store:
        assert store.dispatch(Take()).reply[0] == "n0"
        assert store.query(search, "303").value == ["n303"]


def by_command(*arguments):
    return lambda files: run([each.format(**files) for each in arguments])


def by_call(call, **settings):
    def remove(files):
        with opened(indexed.define(**settings)) as store:
            call(store)

    return remove


def write_past_retention(store):
    for _ in range(80):
        store.dispatch(Take())


REMOVALS = {
    "delete": by_call(lambda store: store.delete()),
    "prune": by_call(lambda store: store.prune(sk.Retention(revisions=1))),
    "idle": by_call(lambda store: store.prune(sk.Retention(idle=timedelta(microseconds=1)))),
    "retention": by_call(write_past_retention, retention=sk.Retention(revisions=2)),
    "rm": by_command("rm", "test.notes", "--instance", "a", "--yes"),
    "import": by_command("import", "{export}", "--replace", "--yes"),
    "restore": by_command("restore", "{backup}", "--yes"),
}


@pytest.mark.parametrize("storage", ["sqlite", "postgres"])
@pytest.mark.parametrize("removal", REMOVALS)
def test_what_leaves_the_journal_leaves_the_read_model(
    removal, storage, state_root, tmp_path, request, monkeypatch, capfdbinary
):
    if storage == "postgres":
        monkeypatch.setenv("STATEKERNEL_URL", request.getfixturevalue("postgres").fresh_url())
    files = {"export": str(tmp_path / "export"), "backup": str(tmp_path / "backup")}
    with opened() as store:
        store.dispatch(Fill(0, 400))
    assert not run(["export", "test.notes", "--instance", "a"])
    (tmp_path / "export").write_bytes(capfdbinary.readouterr().out)
    assert not run(["backup", files["backup"]])
    with opened() as store:
        store.dispatch(Fill(500, 1, SECRET))
        assert store.query(search, SECRET).value == ["n500"]
        store.dispatch(Remove("n500"))
        store.dispatch(Take())
    assert SECRET[2:].encode() in bytes_in_models(state_root)
    assert not REMOVALS[removal](files)
    assert SECRET[2:].encode() not in bytes_in_models(state_root)


def test_purge_removes_it(model, state_root):
    assert not run(["purge", "--yes"])
    assert not model.parent.exists()


def test_reading_the_whole_state_does_not_cost_a_reducer_its_indexes(model, loads):
    with opened() as store:
        scans = notes.state_codec.scans()
        for _ in range(3):
            store.dispatch(Take())
            store.read()
    assert (notes.state_codec.scans(), len(loads)) == (scans, 1)


def before_it_is_created(monkeypatch, act):
    """Once, when a build has loaded the state."""

    def create(*arguments, **options):
        monkeypatch.setattr(read_models, "ReadModel", ReadModel)
        act()
        return ReadModel(*arguments, **options)

    monkeypatch.setattr(read_models, "ReadModel", create)


def test_a_build_stores_nothing_of_an_instance_that_was_replaced(model, state_root, monkeypatch):
    def replace():
        with opened() as other:
            other.delete()
            other.dispatch(Fill(0, 1, "new"))

    shutil.rmtree(model.parent)
    before_it_is_created(monkeypatch, replace)
    with opened() as store:
        assert store.query(search, "filler").value == ["n0"]
    assert b"plain" not in bytes_in_models(state_root)


def test_one_that_is_in_use_when_its_store_closes_is_closed_after(model, monkeypatch):
    def closing(state: indexed.Notes) -> int:
        store.close()
        return len(state.notes)

    closed, close = [], ReadModel.close
    monkeypatch.setattr(ReadModel, "close", lambda self: closed.append(self.path) or close(self))
    store = opened(indexed.define(queries={"closing": closing}))
    assert store.query(closing).value == 400
    assert closed == [str(model)]


def test_a_query_gives_up_on_a_builder_that_has_stopped(model):
    database.remove(str(model))
    another_builder = locked_folder(model.parent, 0, TimeoutError)
    with opened() as store, ThreadPoolExecutor() as pool, another_builder:
        assert pool.submit(store.query, search, "303").result(30).value == ["n303"]


@pytest.mark.parametrize("server", ["postgres", "redis_server"])
@pytest.mark.parametrize("use", [lambda s: s.query(top), lambda s: s.dispatch(Fill(0, 1))])
def test_it_goes_once_another_machine_has_deleted_the_instance(
    server, use, state_root, tmp_path, request, monkeypatch
):
    url = request.getfixturevalue(server).fresh_url()
    with opened(url=url) as store:
        store.dispatch(Fill(0, 400))
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("STATEKERNEL_STATE_ROOT", str(tmp_path / "elsewhere"))
        with opened(url=url) as store:
            store.delete()
    assert models(state_root)
    with opened(url=url) as store:
        use(store)
    assert not models(state_root)


def test_a_table_that_is_kept_after_its_call_refuses_to_be_read(model):
    kept = []

    def keep(state: indexed.Notes) -> None:
        kept.append(state.notes)

    definition = msgspec.structs.replace(notes, queries={"keep": Query("keep", keep)})
    with opened(definition) as store:
        store.query(keep)
        store.dispatch(Fill(3, 1, "later"))
        for _ in range(2):
            with pytest.raises(sk.InvalidInput, match="after its query or reducer"):
                kept[0]["n3"]
