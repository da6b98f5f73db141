"""What the release stored opens whole, on each driver. `make.py` had the release write it."""

import json
import shutil
from contextlib import ExitStack, closing
from math import inf
from pathlib import Path

import psycopg
import pytest
import redis
from msgspec.structs import replace

import statekernel as sk
from release import sample
from statekernel.backends import connect
from statekernel.clock import Deadline
from statekernel.kits import folders
from statekernel.outbox.folder import DAMAGED, Folder
from statekernel.outbox.local import commit
from statekernel.outbox.sender import Sender
from statekernel_service.cli import run

RELEASE = Path(__file__).parent / "0.1.0"
DRIVERS = ["sqlite", "postgres", "redis"]


@pytest.fixture
def use(request, monkeypatch):
    """Configures an empty store of that driver, and gives its URL."""

    def configure(driver):
        if driver == "sqlite":
            return None
        server = request.getfixturevalue({"redis": "redis_server"}.get(driver, driver))
        monkeypatch.setenv("STATEKERNEL_URL", url := server.fresh_url())
        return url

    return configure


def load(driver, url, root):
    if driver == "sqlite":
        shutil.copytree(RELEASE / "sqlite/root", root)
        for path in root, *root.rglob("*"):
            path.chmod(0o700 if path.is_dir() else 0o600)
    elif driver == "postgres":
        with psycopg.connect(url) as connection:
            connection.execute((RELEASE / "postgres/dump.sql").read_text())
    else:
        with redis.Redis.from_url(url) as server, server.pipeline() as pipeline:
            for line in (RELEASE / "redis/dump.jsonl").read_text().splitlines():
                pipeline.execute_command(*(word.encode("latin-1") for word in json.loads(line)))
            pipeline.execute()


def check_store(source):
    """Every revision, commit and key is as the release read it, and each instance takes writes."""
    expected = json.loads((RELEASE / source / "expected.json").read_text())
    assert sample.describe() == expected["instances"]
    for instance, receipts in expected["receipts"].items():
        with sk.open(sample.notes, instance=instance) as store:
            assert sample.keyed_writes(store) == receipts
            state, pending, [consumer] = store.read().state, store.work.pending(), store.consumers()
            assert (store.load_payload(state.files[0]), state.tags) == (sample.PAYLOAD, {"a", "b"})
            assert [effect.payload for effect in pending.effects] == [state.files[0].locator]
            assert ([timer.id for timer in pending.timers], consumer.revision) == (["far"], 8)
            assert store.dispatch(sample.Noted("new")).reply == 7
    with ExitStack() as stack:
        kits = sample.open_kits(stack)
        assert kits["kv"].items() == {"ann": {"owes": 1.0}}
        assert kits["queue"].take(lease_seconds=60).item == {"deploy": "v2"}
        assert kits["ledger"].item("build", "docs").status == "done"
        assert kits["notices"].acknowledge(1).status == "acknowledged"
        with kits["executions"].hold("session-2") as held:
            assert [each.id for each in kits["executions"].active()] == [held.id]


class ToTheStore(Sender):
    """The worker that the writes were staged for has gone, with its port."""

    def deliver(self, entry, deadline):
        target = connect.storage_target(sample.notes, connect.configured_target(None))
        with closing(connect.open_database(target, root="")) as database:
            backend = database.open(entry.address, sample.notes)
            self.send_with_payloads(entry, backend, lambda: commit(backend, sample.notes, entry, 9))


def check_root(root):
    """The data folder, and the staged writes with their payload."""
    assert folders.data("sample").read("reports/today.md") == b"All green"
    report = ToTheStore(Folder(str(root))).send_all(Deadline(inf))
    assert (report.sent, report.set_aside, report.stopped) == (2, 0, [])
    with sk.open(sample.notes, instance="whole") as store:
        state = store.read().state
        assert store.load_payload(state.files[1]) == sample.STAGED_PAYLOAD
        assert list(state.seen)[-2:] == ["first", "second"]


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_store_opens_whole(driver, use, state_root, capsys):
    load(driver, use(driver), state_root)
    assert run(["token", "list"]) == 0
    assert "reviewer" in capsys.readouterr().out
    check_store(driver)
    if driver == "sqlite":
        check_root(state_root)


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_backup_is_restored_whole(driver, use, state_root):
    use(driver)
    assert run(["restore", str(RELEASE / driver / "backup.db"), "--yes"]) == 0
    check_store(driver)
    check_root(state_root)


@pytest.mark.parametrize("driver", DRIVERS)
def test_an_export_is_imported_whole(driver, use):
    use(driver)
    assert run(["import", str(RELEASE / driver / "export.jsonl")]) == 0
    check_store(driver)


def test_a_write_with_a_label_is_sent_though_the_release_took_it_for_damaged(state_root):
    load("sqlite", None, state_root)
    folder = Folder(str(state_root))
    damaged, labelled = folder.slots()
    content = replace(folder.read(labelled), by="an agent").pack()
    for slot, held in (damaged, content[1:]), (labelled, content):
        Path(folder.path, slot.name).write_bytes(held)
        folder.set_aside(slot, DAMAGED)
    assert ToTheStore(folder).send_all(Deadline(inf)).sent == 1
    assert folder.slots() == [replace(damaged, status=DAMAGED)]
    with sk.open(sample.notes, instance="whole") as store:
        assert store.changes(newest_first=True).changes[0].by == "an agent"
