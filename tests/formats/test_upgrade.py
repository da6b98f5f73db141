"""What upgrades a SQLite store from format 1, and what leaves it as it is."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import apsw
import pytest

import statekernel as sk
from admin.damaging import cli, pages, zero_page
from drivers.notes import sql
from formats import sample
from statekernel.drivers.sqlite import generated
from statekernel_service.cli import run

RELEASED = Path(__file__).parent / "1"
NOTES = ["sample.notes", "-i", "whole"]


@pytest.fixture
def root(state_root):
    state_root.mkdir(0o700)
    Path(shutil.copy(RELEASED / "state.db", state_root)).chmod(0o600)
    return state_root


def format_of(root):
    return sql(root, "PRAGMA user_version")[0][0]


def test_commands_leave_the_format_as_it_is(root, tmp_path):
    backup, module = str(tmp_path / "backup"), f"{sample.__name__}:SECOND"
    for words in (
        ["ls"],
        ["doctor"],
        ["dispatch", *NOTES, "noted", '{"id": "a"}', "--module", module],
        ["fork", *NOTES, "copy"],
        ["prune", *NOTES, "--revisions", "3", "--yes"],
        ["rm", "sample.notes", "-i", "pruned", "--yes"],
        ["backup", backup],
        ["restore", backup, "--yes"],
    ):
        assert (run(words), format_of(root)) == (0, 1), words
    zero_page(root, pages(root, "sk_heads")[0])
    assert (run(["repair", *NOTES, "--yes"]), format_of(root)) == (0, 1)
    assert sql(root, "SELECT DISTINCT typeof(digest) FROM sk_commits") == [("blob",)]


def test_only_a_write_that_commits_upgrades(root):
    with sk.open(sample.SECOND, instance="whole") as store:
        store.read(), store.verify()
        assert store.dispatch(sample.Noted("a/7", "7"), key="k7").replayed
        with pytest.raises(sk.RevisionConflict):
            store.dispatch(sample.Noted("a"), expected_revision=1)
        assert format_of(root) == 1
        store.dispatch(sample.Noted("a"))
        assert format_of(root) == 2


def test_the_command_upgrades_under_an_open_store_and_changes_no_record(root, capsys):
    with sk.open(sample.SECOND, instance="whole") as store:
        cursor = store.read().cursor
        for is_first in True, False:
            assert run(["upgrade", "--json"]) == 0
            assert json.loads(capsys.readouterr().out)["upgraded"] is is_first
        assert (format_of(root), store.read().cursor, store.verify().keys) == (2, cursor, 47)
    assert sample.export(root / "state.db") == (RELEASED / "export.jsonl").read_bytes()


def test_an_open_store_follows_a_restore_of_the_older_format(root, tmp_path):
    assert run(["backup", str(tmp_path / "backup")]) == 0
    with sk.open(sample.SECOND, instance="whole") as store:
        cursor = store.read().cursor
        for n in range(30):
            store.dispatch(sample.Noted(str(n)))
        assert run(["restore", str(tmp_path / "backup"), "--yes"]) == 0
        assert (store.read().cursor, format_of(root)) == (cursor, 1)
        assert store.dispatch(sample.Noted("a")).revision == 50


def test_a_connection_that_knows_only_format_1_can_no_longer_read_a_head(root):
    with closing(apsw.Connection(str(root / "state.db"))) as old:
        assert old.execute(generated.INSTANCES, ("", "", 9)).fetchall()
        assert run(["upgrade"]) == 0
        with pytest.raises(apsw.SQLError, match="no such table"):
            old.execute(generated.INSTANCES, ("", "", 9)).fetchall()


def test_there_is_nothing_to_upgrade_in_an_empty_root(state_root, capsys):
    assert run(["upgrade"]) != 0
    assert "there is no store" in capsys.readouterr().err
    assert not (state_root / "state.db").exists()


def test_a_store_that_lost_its_first_page_is_repaired_in_its_own_format(root):
    zero_page(root, 1)
    assert (cli("repair", "--yes")["torn_tables"], format_of(root)) == ([], 1)
