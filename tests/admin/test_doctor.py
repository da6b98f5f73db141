import os

import pytest

import statekernel as sk
from admin.damaging import cli, contents, delete, fill, garble, invoke, pages, snapshots, zero_page
from drivers.notes import Add, opened, run, stored, write


def cut_short(root):
    os.truncate(root / "state.db", (root / "state.db").stat().st_size - 3000)


DAMAGE = {
    "a file cut short": (cut_short, "is damaged"),
    "a zeroed page": (lambda r: zero_page(r, pages(r, "sk_commits")[1]), "file is damaged"),
    "a zeroed first page": (lambda r: zero_page(r, 1), "file is damaged"),
    "an emptied file": (lambda r: (r / "state.db").write_bytes(b""), "emptied"),
    "a middle commit": (lambda r: delete(r, "sk_commits", 10), "a is damaged: commit 10 is miss"),
    "the last commit": (lambda r: delete(r, "sk_commits", 60), "a is damaged: commit 60 is miss"),
    "a snapshot": (lambda r: garble(r, "sk_snapshots", snapshots(r)[1]), "a is damaged"),
    "a key": (lambda r: delete(r, "sk_keys", 7), "59 of its 60 keys"),
    "the head": (lambda r: delete(r, "sk_instances", 60), "no head"),
}


@pytest.mark.parametrize("case", DAMAGE)
def test_damage_is_named_and_nothing_changes(state_root, case):
    fill()
    harm, named = DAMAGE[case]
    harm(state_root)
    before = contents(state_root)
    result = invoke("doctor")
    assert result.exit_code == 1
    assert named in result.stdout
    assert contents(state_root) == before
    with pytest.raises(sk.Corrupt), opened() as store:
        store.verify()


def test_a_missing_store_is_no_fault_and_is_not_created(state_root):
    [store] = cli("doctor")["stores"]
    assert (store["rule"], store["instances"]) == ("STATEKERNEL_STATE_ROOT", 0)
    assert not state_root.exists()


def test_a_log_left_by_a_crash_is_read_and_left_alone(state_root):
    run("s = opened(); s.dispatch(Add('x')); os._exit(0)")
    before = contents(state_root)
    assert cli("doctor")["stores"][0]["instances"] == 1
    after = contents(state_root)
    assert [after[n] == before[n] for n in ("state.db", "state.db-wal")] == [True, True]


def test_every_app_is_covered_but_none_is_guessed_for_a_change(state_root, monkeypatch):
    monkeypatch.delenv("STATEKERNEL_STATE_ROOT")
    write("x")
    home = state_root.parent / "xdg" / "statekernel"
    (home / "other").mkdir(mode=0o700)
    (home / "acme" / "state.db").chmod(0o644)
    acme, other = cli("doctor", exits=1)["stores"]
    assert acme["faults"] == [f"{home}/acme/state.db is open to other users (mode 0644)"]
    assert other["faults"] == []
    assert cli("doctor", "--app", "other")["healthy"]
    with pytest.raises(sk.InvalidInput, match="acme, other"):
        invoke("purge", "--yes")


@pytest.mark.parametrize("command", ["doctor", "backup"])
def test_a_process_that_holds_the_store_keeps_its_locks(tmp_path, command):
    with opened() as store:
        store.dispatch(Add("before"))
        cli(command, *[tmp_path / "copy"] * (command == "backup"))
        run("stored()")
        store.dispatch(Add("after"))
        assert run("print(*stored())") == "before after"
    assert stored() == ["before", "after"]
