"""Files that vanish, fill up or are damaged give the right value or a typed error."""

import shutil

import pytest

import statekernel as sk
from drivers.notes import Add, child, items, opened, run, sql, stored, write
from statekernel.core.names import Address
from statekernel.drivers.sql import stream_of
from statekernel.drivers.sqlite import disk

OF_A = f"stream = {stream_of(Address('acme.notes', 'a'))}"


@pytest.fixture
def store():
    with opened() as store:
        store.dispatch(Add("first"))
        yield store


@pytest.fixture
def other_root(tmp_path):
    with opened(url=f"sqlite://{tmp_path}/other/state.db") as other:
        other.dispatch(Add("other"))
    return tmp_path / "other"


@pytest.mark.parametrize("remove", [shutil.rmtree, lambda root: (root / "state.db").unlink()])
def test_a_deleted_database_takes_no_write(store, state_root, remove):
    remove(state_root)
    for call in (store.read, lambda: store.dispatch(Add("lost"))):
        with pytest.raises(sk.Unavailable, match="deleted"):
            call()


def test_a_replaced_root_gets_the_next_write(store, state_root, other_root):
    shutil.rmtree(state_root)
    other_root.rename(state_root)
    store.dispatch(Add("next"))
    assert run("print(*stored())") == "other next"


def test_a_replaced_database_is_refused_until_the_old_log_is_gone(store, state_root, other_root):
    (other_root / "state.db").rename(state_root / "state.db")
    for _ in range(2):
        with pytest.raises(sk.Corrupt, match="replaced"):
            store.dispatch(Add("lost"))
    for suffix in ("wal", "shm"):
        (state_root / f"state.db-{suffix}").unlink()
    store.dispatch(Add("next"))
    assert run("print(*stored())") == "other next"


def test_a_log_deleted_under_an_open_store_loses_nothing(store, state_root):
    with opened("idle"):
        (state_root / "state.db-wal").unlink()
        assert run("try: write('lost')\nexcept sk.Corrupt: print('refused')") == "refused"
        with pytest.raises(sk.OutcomeUnknown):
            store.dispatch(Add("second"), key="k")
        store.dispatch(Add("second"), key="k")
        assert run("print(*stored())") == "first second"


def test_a_log_deleted_after_a_crash_is_not_the_initial_state(state_root):
    with child("write('first', 'hold')") as writer:
        writer.stdout.readline()
    (state_root / "state.db-wal").unlink()
    with pytest.raises(sk.Corrupt, match="log was deleted"):
        stored()


def test_a_file_emptied_under_an_open_store_takes_no_write(store, state_root):
    (state_root / "state.db").write_bytes(b"")
    with pytest.raises(sk.Corrupt):
        store.dispatch(Add("lost"))


@pytest.mark.parametrize("content", [b"", b"short", b"no database " * 999], ids=len)
def test_a_file_that_is_no_database_is_corrupt_and_left_alone(state_root, content):
    write("first")
    (state_root / "state.db").write_bytes(content)
    with pytest.raises(sk.Corrupt):
        stored()
    assert (state_root / "state.db").read_bytes() == content


@pytest.mark.parametrize(
    ("pragma", "error"), [("application_id=0", sk.Corrupt), ("user_version=3", sk.VersionMismatch)]
)
def test_a_foreign_or_newer_database_is_refused_and_left_alone(state_root, pragma, error):
    write("first")
    sql(state_root, f"PRAGMA journal_mode=delete; PRAGMA {pragma}")
    before = (state_root / "state.db").read_bytes()
    with pytest.raises(error):
        stored()
    assert (state_root / "state.db").read_bytes() == before


def test_a_read_only_root_is_unavailable():
    output = run("""
    import tempfile
    write("loads every module")
    if os.getuid() == 0:
        os.setuid(65534)
    with tempfile.TemporaryDirectory(dir="/tmp") as root:
        os.environ["STATEKERNEL_STATE_ROOT"] = root
        write("first")
        os.chmod(root, 0o500)
        for path in (root, root + "/new"):
            os.environ["STATEKERNEL_STATE_ROOT"] = path
            try:
                write("second")
            except sk.Unavailable:
                print("refused")
        os.chmod(root, 0o700)
    """)
    assert output.split() == ["refused"] * 2


def test_a_full_disk_refuses_the_write_and_keeps_the_rest():
    count = run("""
    from resource import RLIMIT_FSIZE, getrlimit, setrlimit
    store, limits = opened(), getrlimit(RLIMIT_FSIZE)
    setrlimit(RLIMIT_FSIZE, (300_000, limits[1]))
    try:
        for count in range(1000):
            store.dispatch(Add("x" * 1000))
    except sk.Unavailable:
        print(count)
    setrlimit(RLIMIT_FSIZE, limits)
    store.dispatch(Add("after"))
    os._exit(0)
    """)
    assert stored() == ["x" * 1000] * int(count) + ["after"]


@pytest.mark.parametrize("kind", ["nfs", "nfs4", "cifs", "9p", "virtiofs"])
def test_a_network_file_system_is_refused(state_root, tmp_path, monkeypatch, kind):
    mounts = tmp_path / "mounts"
    mounts.write_text(f"disk / ext4 rw 0 0\nshare {state_root} {kind} rw 0 0\n")
    monkeypatch.setattr(disk, "MOUNTS", str(mounts))
    with pytest.raises(sk.Unavailable, match=kind):
        opened()
    assert not state_root.exists()
    with opened(url=f"sqlite://{state_root}-local/state.db") as beside:
        assert items(beside) == []


def test_no_zeroed_page_gives_a_wrong_value(state_root):
    texts = [f"{n:0500}" for n in range(30)]
    write(*texts)
    path, refused = state_root / "state.db", 0
    whole = path.read_bytes()
    for start in range(0, len(whole), 4096):
        path.write_bytes(whole[:start] + bytes(4096) + whole[start + 4096 :])
        try:
            assert stored() == texts
        except sk.Corrupt:
            refused += 1
    assert refused >= 3


EDIT = "body = CAST(replace(CAST(body AS TEXT), 'two', 'owt') AS BLOB)"


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM sk_commits WHERE revision = 2 AND",
        "DELETE FROM sk_commits WHERE revision = 3 AND",
        "DELETE FROM sk_instances WHERE",
        "DELETE FROM sk_snapshots WHERE",
        f"UPDATE sk_commits SET {EDIT} WHERE",
        "UPDATE sk_commits SET body = 7 WHERE",
        "UPDATE sk_snapshots SET body = CAST(body || ' ' AS BLOB) WHERE",
        "UPDATE sk_instances SET revision = 2 WHERE",
        "UPDATE sk_instances SET digest = zeroblob(32) WHERE",
        "UPDATE sk_instances SET body = 'text' WHERE",
    ],
)
def test_damaged_rows_are_corrupt_and_spare_other_instances(state_root, damage):
    write("one", "two", "three")
    sql(state_root, f"{damage} {OF_A}")
    for call in (stored, lambda: write("four")):
        with pytest.raises(sk.Corrupt):
            call()
    write("fine", instance="b")
    assert stored("b") == ["fine"]


def test_an_old_head_put_back_is_corrupt(state_root):
    write("one")
    [old] = sql(state_root, "SELECT revision, digest, body FROM sk_instances")
    write("two")
    sql(state_root, "UPDATE sk_instances SET revision = ?, digest = ?, body = ?", old)
    with pytest.raises(sk.Corrupt):
        stored()


def test_an_edited_key_is_corrupt(state_root):
    write("one")
    sql(state_root, "UPDATE sk_keys SET body = CAST(x'00' || body AS BLOB)")
    with pytest.raises(sk.Corrupt):
        write("one")
    assert stored() == ["one"]
