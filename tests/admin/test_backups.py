import shutil
from pathlib import Path

import pytest

import statekernel as sk
from admin.damaging import cli, delete, fill, invoke, pages, texts, zero_page
from drivers import notes
from drivers.notes import Add, child, items, opened, stored, write
from statekernel.kits import folders
from statekernel_service.cli.output import NotConfirmed


@pytest.fixture
def file(tmp_path):
    return tmp_path / "backup.db"


@pytest.mark.parametrize("through_worker", [False, True])
def test_open_stores_carry_on_and_a_later_cursor_is_foreign(
    file, start_worker, monkeypatch, through_worker
):
    if through_worker:
        monkeypatch.setenv("STATEKERNEL_URL", start_worker(f"{notes.__file__}:notes").url)
    with opened() as store:
        fifth = store.dispatch_all(map(Add, "abcde"))[-1].cursor
        cli("backup", file)
        tenth = store.dispatch_all(map(Add, "fghij"))[-1].cursor
        aside = cli("restore", file, "--yes")["aside"]
        assert store.read().cursor == fifth
        store.dispatch_all(map(Add, "tuvwxyz"))
        with pytest.raises(sk.CursorInvalid):
            next(store.watch(after=tenth, timeout=5))
        assert len(store.changes(after=fifth).changes) == 7
        assert cli("doctor")["healthy"]
        cli("restore", aside, "--yes")
        assert items(store) == list("abcdefghij")


def test_backups_under_a_writer_hold_every_commit_acknowledged_before(tmp_path):
    with child("s = opened()\nfor n in range(10**5): print(s.dispatch(Add(str(n))).revision)") as w:
        for number in range(3):
            acknowledged = [int(w.stdout.readline()) for _ in range(5)][-1]
            cli("backup", tmp_path / f"{number}.db")
            with opened(url=f"sqlite://{tmp_path}/{number}.db") as copy:
                found = items(copy)
            assert len(found) >= acknowledged
            assert found == list(map(str, range(len(found))))


def test_a_backup_is_one_private_file_and_replaces_nothing_unasked(file, state_root):
    write("a")
    cli("backup", file)
    assert list(file.parent.iterdir()) == [file]
    assert file.stat().st_mode & 0o777 == 0o600
    write("b")
    first = file.read_bytes()
    for arguments in [(file,), (state_root / "state.db", "--force"), (file.parent, "--force")]:
        with pytest.raises(sk.InvalidInput):
            invoke("backup", *arguments)
    with pytest.raises(NotConfirmed):
        invoke("restore", file)
    assert (file.read_bytes(), stored()) == (first, ["a", "b"])
    cli("backup", file, "--force")
    second = file.read_bytes()
    assert second != first
    delete(state_root, "sk_commits", 1)
    with pytest.raises(sk.Corrupt, match="commit 1 is missing"):
        invoke("backup", file, "--force")
    assert file.read_bytes() == second


@pytest.mark.parametrize("spoil", [lambda b: b"", lambda b: b"x" * 5000, lambda b: b[:-8192]])
def test_a_bad_backup_is_refused(file, spoil):
    fill(20)
    cli("backup", file)
    file.write_bytes(spoil(file.read_bytes()))
    with pytest.raises(sk.Corrupt):
        invoke("restore", file, "--yes")
    assert stored() == texts(20)


@pytest.mark.parametrize(
    "harm",
    [
        lambda root: zero_page(root, 1),
        lambda root: zero_page(root, 2),
        lambda root: zero_page(root, pages(root, "sk_instances")[0]),
        lambda root: (root / "state.db").write_bytes(b""),
        lambda root: (root / "state.db").rename(root / "state.db-wal"),
        shutil.rmtree,
    ],
)
def test_restore_replaces_a_damaged_or_missing_store(file, state_root, harm):
    fill(20)
    cli("backup", file)
    harm(state_root)
    aside = cli("restore", file, "--yes")["aside"]
    assert (aside is None) == (harm is shutil.rmtree)
    assert stored() == texts(20)
    assert cli("doctor")["healthy"]


def test_an_open_store_follows_a_restore_of_its_deleted_file(file, state_root):
    with opened() as store:
        store.dispatch(Add("a"))
        cli("backup", file)
        store.dispatch(Add("b"))
        (state_root / "state.db").unlink()
        cli("restore", file, "--yes")
        store.dispatch(Add("c"))
        assert notes.run("print(*stored())") == "a c"


def test_storage_that_is_no_local_file_points_to_export(file):
    with pytest.raises(sk.InvalidInput, match="export"):
        invoke("backup", file, "--url", "memory://")


def test_a_restore_under_a_writer_leaves_one_whole_history(file):
    write("kept")
    cli("backup", file)
    code = "s = opened()\nfor n in range(10**5): print(s.dispatch(Add(str(n))).revision)"
    with child(code) as writer:
        revisions = [int(writer.stdout.readline()) for _ in range(5)]
        cli("restore", file, "--yes")
        while (revision := int(writer.stdout.readline())) != 2:
            revisions.append(revision)
    kept, *later = stored()
    assert kept == "kept"
    assert later == [str(len(revisions) + n) for n in range(len(later))] != []
    assert cli("doctor")["healthy"]


def test_the_data_folders_are_backed_up_and_no_link_is_followed(file, state_root, tmp_path):
    write("a")
    data = folders.data("acme")
    data.write("reports/a.md", "kept")
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/secret").touch()
    (state_root / "data/acme/link").symlink_to(tmp_path / "outside")
    archive = Path(cli("backup", file)["data_archive"])
    assert archive.stat().st_mode & 0o777 == 0o600
    file.unlink()
    with pytest.raises(sk.InvalidInput, match=r"data\.tar exists"):
        invoke("backup", file)
    assert not file.exists()
    cli("backup", file, "--force")
    shutil.rmtree(state_root / "data")
    cli("restore", file, "--yes")
    assert data.read("reports/a.md") == b"kept"
    assert (state_root / "data/acme/link").is_symlink()
