"""Finding stores, and what commands do when one is absent or damaged."""

from contextlib import closing
from pathlib import Path

import apsw
import pytest

from statekernel.paths import locations

N = "desk.notes"


def damage(root, statement):
    with closing(apsw.Connection(str(root / "state.db"))) as connection:
        connection.execute(statement)
        assert connection.changes()


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("ls", 0),
        ("env", 6),
        ("get desk.notes", 3),
        ("log desk.notes", 3),
        ("diff desk.notes 0 1", 3),
        ("wait desk.notes --timeout 0", 7),
        ("verify desk.notes", 3),
        ("export desk.notes --all", 3),
        ("fork desk.notes copy", 3),
        ("rm desk.notes --yes", 3),
        ("prune desk.notes --idle 1d --dry-run", 3),
        ("migrate desk.notes --dry-run -m APP", 3),
        ("reset desk.notes -m APP", 9),
        ("import -", 2),
        ("import missing.jsonl", 2),
        ("get ../up", 2),
        ("get desk.notes --no-such-option", 2),
        ("get desk.notes --url ftp://nowhere", 2),
        ("dispatch desk.unknown noted -m APP", 3),
    ],
)
def test_looking_or_failing_creates_nothing(embedded, state_root, line, status):
    done = embedded(*[embedded.app if word == "APP" else word for word in line.split()], "--json")
    assert done.status == status
    assert status == 0 or done.error["code"]
    assert list(state_root.parent.iterdir()) == []


@pytest.mark.parametrize(
    "words", [["dispatch", N, "noted"], ["reset", N], ["migrate", N], ["prune", N]]
)
def test_a_command_that_needs_code_says_how_to_give_it(embedded, words):
    done = embedded(*words)
    assert done.status == 2
    assert "--module app.py" in done.err


def test_ls_covers_every_app_even_past_a_damaged_one(embedded, monkeypatch):
    monkeypatch.delenv("STATEKERNEL_STATE_ROOT")
    embedded.note("x")
    embedded.note("x", state="shelf.notes")
    assert [row["state"] for row in embedded("ls", "--json").json] == [N, "shelf.notes"]
    assert [row["state"] for row in embedded("ls", "--app", "desk", "--json").json] == [N]
    Path(locations.find_root(N).database).write_bytes(b"")
    done = embedded("ls")
    assert (done.status, "shelf.notes" in done.out, "corrupt" in done.err) == (1, True, True)


def test_import_finds_the_root_from_the_export(embedded, monkeypatch):
    embedded.note("x")
    embedded.note("x", state="shelf.notes")
    desk, shelf = (embedded("export", state).out.encode() for state in (N, "shelf.notes"))
    monkeypatch.delenv("STATEKERNEL_STATE_ROOT")
    assert "several apps" in embedded("import", "-", stdin=desk + shelf).err
    assert embedded("import", "-", "--url", "memory://", stdin=shelf).status == 4
    assert embedded("import", "-", stdin=shelf).status == 0
    assert embedded("get", "shelf.notes").json["count"] == 1


def test_verify_reports_a_store_that_will_not_open_and_leaves_it(embedded, state_root):
    embedded.fill()
    (state_root / "state.db").write_bytes(b"not a database" * 100)
    before = {file.name: file.read_bytes() for file in state_root.iterdir()}
    done = embedded("verify", N, "--json")
    assert done.status == 1
    assert done.out.startswith('{"ok":false,"code":"corrupt"')
    assert {file.name: file.read_bytes() for file in state_root.iterdir()} == before


def test_a_damaged_instance_is_reported_and_can_be_removed(embedded, state_root):
    embedded.fill("-i", "a")
    embedded.fill("-i", "b")
    damage(state_root, "update sk_heads set revision = 2 where instance = 'b'")
    assert [embedded("verify", N, "-i", name).status for name in "ab"] == [0, 1]
    listed = embedded("ls")
    assert (listed.status, len(listed.out.splitlines())) == (1, 2)
    assert "(damaged)" in embedded("rm", N, "-i", "b", "--yes").err
    assert embedded("ls").status == 0


def test_an_export_that_fails_between_instances_will_not_import(embedded, state_root):
    embedded.fill("-i", "a")
    embedded.fill("-i", "b")
    damage(state_root, "update sk_heads set revision = 2 where instance = 'b'")
    partial = embedded("export", N, "--all")
    assert partial.status == 1
    assert embedded("import", "-", stdin=partial.out.encode()).status == 2


def test_a_workers_token_is_found_among_the_apps(served, shared_worker, monkeypatch):
    served.note("x")
    home = Path(locations.home())
    home.mkdir(parents=True)
    (home / "another").mkdir()
    (home / "desk").symlink_to(shared_worker.root)
    monkeypatch.delenv("STATEKERNEL_STATE_ROOT")
    monkeypatch.delenv("STATEKERNEL_URL")
    assert [row["state"] for row in served("ls", "--url", shared_worker.url, "--json").json] == [N]
    assert served("env", "--json").json["token"] == shared_worker.token


def test_every_command_in_the_help_has_its_own_and_is_documented(embedded):
    names = [line.split()[0] for line in embedded().out.split("Commands:\n")[1].splitlines()]
    manual = (Path(__file__).parents[2] / "docs/cli.md").read_text()
    assert {"import", "doctor", "service"} < set(names)
    for name in names:
        assert embedded(name, "--help").out.startswith(f"Usage: statekernel {name} ")
        assert f"`{name}`" in manual or f"`{name} " in manual
