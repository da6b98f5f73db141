"""What is removed leaves the database's files, while other programs have them open."""

import random
import time
from contextlib import closing

import pytest

import statekernel as sk
from drivers.notes import Add, Notes, child, opened, sql, stored, write
from statekernel.drivers.sqlite import SqliteDriver
from statekernel.drivers.sqlite.turn import SqliteTurn
from statekernel_service.cli import run as cli

# Random, so that compression leaves it as it is, and long enough for overflow pages.
SECRET = random.Random(1).randbytes(10_000).hex()
PIECES = [SECRET[at : at + 16].encode() for at in range(0, len(SECRET), 500)]


def holders(folder, pattern="state.db*"):
    """This drops our locks on the database, which is harmless while it is `kept_open`."""
    files = {file.name: file.read_bytes() for file in folder.glob(pattern)}
    return sorted(name for name, data in files.items() if any(p in data for p in PIECES))


@pytest.fixture(autouse=True)
def kept_open(state_root):
    write("other", instance="other")
    with child("store = opened('other'); print(items(store)); sys.stdin.readline()") as process:
        process.stdout.readline()
        yield


def latest(**retention):
    def reduce(state, event, ctx):
        state.items = sk.Log([event.text])
        ctx.reply(event.text)

    return sk.define_state(
        "acme.latest",
        schema=Notes,
        initial=Notes(),
        events={"add": Add},
        reduce=reduce,
        retention=sk.Retention(**retention),
    )


def eventually_gone(root):
    ends = time.monotonic() + 20
    while holders(root) and time.monotonic() < ends:
        time.sleep(0.05)
    return not holders(root)


@pytest.mark.parametrize("text", [SECRET[:100], SECRET], ids=len)
@pytest.mark.parametrize("how", ["delete", "prune", "idle", "replace", "restore"])
def test_a_removal_leaves_nothing_in_the_files(how, text, state_root, tmp_path, fixed_clock, capfd):
    export, backup = str(tmp_path / "export"), str(tmp_path / "backup")
    with sk.open(latest(), instance="a") as store:
        store.dispatch(Add("first"))
        assert cli(["export", "acme.latest", "-i", "a"]) == 0
        (tmp_path / "export").write_text(capfd.readouterr().out)
        assert cli(["backup", backup]) == 0
        store.dispatch(Add(text), key="k")
        store.dispatch(Add("last"), key="later")
    assert holders(state_root)
    with sk.open(latest(), instance="a") as store:
        if how == "delete":
            store.delete()
        elif how == "prune":
            store.prune(sk.Retention(revisions=1, keys=1))
        elif how == "idle":
            fixed_clock.advance(100)
            with sk.open(latest(idle=10), instance="b") as neighbour:
                neighbour.dispatch(Add("x"))
        elif how == "replace":
            assert cli(["import", export, "--replace", "--yes"]) == 0
        else:
            assert cli(["restore", backup, "--yes"]) == 0
        assert [name for name in holders(state_root) if "-aside-" not in name] == []


def test_an_unused_payload_leaves_nothing_in_the_files(state_root, fixed_clock):
    with opened() as store:
        store.dispatch(Add("first"))
        store.put_payload(SECRET)
        fixed_clock.advance(2 * 24 * 3600)
        assert store.prune().payloads == 1
    assert holders(state_root) == []


def test_a_deleted_payload_leaves_nothing_in_the_files(state_root):
    with opened() as store:
        ref = store.put_payload("x" * 1000 + SECRET * 100)
        store.dispatch(Add(ref.locator))
        assert holders(state_root)
        assert store.delete_payload(ref)
        assert holders(state_root) == []


def test_retention_on_writes_erases_without_a_checkpoint_for_each(state_root, monkeypatch):
    calls, real = [], SqliteTurn.empty_log
    monkeypatch.setattr(SqliteTurn, "empty_log", lambda *a: calls.append(1) or real(*a))
    with sk.open(latest(revisions=2, keys=2), instance="a") as store:
        for number in range(60):
            store.dispatch(Add(SECRET if number == 30 else "plain"), key=str(number))
        assert len(calls) < 15
        assert eventually_gone(state_root)


def test_a_long_reader_delays_the_erasing_and_no_writer(state_root):
    write(SECRET[:100])
    with closing(SqliteDriver(str(state_root / "state.db"))) as driver:
        with driver.reader() as reader:
            reader.due(0)
            with opened() as store:
                store.delete()
            write("meanwhile", instance="b")
            assert "state.db-wal" in holders(state_root, "*-wal")
        write("afterwards", instance="b")
        assert holders(state_root) == []


def test_what_was_deleted_without_erasing_is_in_no_backup_and_goes_with_a_prune(
    state_root, tmp_path
):
    sql(
        state_root,
        "PRAGMA secure_delete=off; INSERT INTO sk_parts VALUES (1, x'00', ?), (1, x'01', ?);"
        "DELETE FROM sk_parts; PRAGMA wal_checkpoint(TRUNCATE)",
        (SECRET[:100], SECRET),
    )
    assert holders(state_root) == ["state.db"]
    assert cli(["backup", str(tmp_path / "backup")]) == 0
    assert holders(tmp_path, "backup") == []
    with opened("other") as store:
        store.prune()
    assert (holders(state_root), stored("other")) == ([], ["other"])


@pytest.mark.parametrize("is_moved", [False, True], ids=["in the tail", "in a row of several"])
@pytest.mark.parametrize("how", ["delete", "prune", "redact"])
def test_what_a_busy_writer_stored_leaves_the_files_too(how, is_moved, state_root):
    with sk.open(latest(), instance="a") as store:
        for text in [*map(str, range(20)), SECRET[:1000], "later", "last"]:
            store.dispatch(Add(text))
        if is_moved:
            write("moves the tail", instance="other")
        assert holders(state_root)
        match how:
            case "delete":
                store.delete()
            case "prune":
                store.prune(sk.Retention(revisions=1))
            case "redact":
                store.redact(SECRET[:1000])
        assert eventually_gone(state_root)
        assert list(store.read().state.items) == ([] if how == "delete" else ["last"])
