import json
from pathlib import Path

import pytest

import statekernel as sk
from admin.damaging import (
    A,
    cli,
    contents,
    delete,
    fill,
    garble,
    invoke,
    leave_in_the_tail,
    pages,
    snapshots,
    texts,
    zero_page,
)
from drivers.notes import Add, items, notes, opened, sql, stored
from statekernel.core.journal.records import Append
from statekernel.core.names import Address
from statekernel.drivers.memory import MemoryDriver
from statekernel.testing.stores import open_on
from statekernel_service.admin import repair as mending
from statekernel_service.cli.output import NotConfirmed


def repaired(*arguments):
    done = cli("repair", *arguments, "--yes")
    assert Path(done["aside"]).stat().st_mode & 0o777 == 0o600
    assert cli("doctor")["healthy"]
    return done["repairs"]


def cursor(instance="a"):
    with opened(instance) as store:
        return store.read().cursor


LOSSLESS = {
    "a bad snapshot": lambda r: garble(r, "sk_snapshots", snapshots(r)[-1]),
    "a mistyped snapshot": lambda r: sql(
        r, f"UPDATE sk_snapshots SET body=7 WHERE stream={A} AND revision>0"
    ),
    "a bad head": lambda r: garble(r, "sk_instances", 60),
    "a missing head": lambda r: delete(r, "sk_instances", 60),
    "a renamed head": lambda r: sql(r, f"UPDATE sk_instances SET instance='z' WHERE stream={A}"),
    "a moved head": lambda r: sql(r, f"UPDATE sk_instances SET stream=1 WHERE stream={A}"),
    "a bad digest": lambda r: garble(r, "sk_commits", 59, "digest"),
    "a zeroed first page": lambda r: zero_page(r, 1),
    "zeroed heads": lambda r: zero_page(r, pages(r, "sk_instances")[0]),
    "a zeroed index": lambda r: zero_page(r, pages(r, "sqlite_autoindex_sk_instances_1")[0]),
}


@pytest.mark.parametrize("case", LOSSLESS)
def test_what_the_journal_proves_is_rebuilt_whole(state_root, case):
    cursors, other = fill(), fill(3, "b")
    LOSSLESS[case](state_root)
    for repair in repaired("acme.notes", "-i", "a"):
        assert repair["lost"] == repair["lost_keys"] == repair["blocked_keys"] == []
    assert (cursor(), cursor("b"), stored()) == (cursors[-1], other[-1], texts(60))
    with opened() as store:
        assert store.dispatch(Add(texts(1)[0]), key="k1").replayed
        assert store.read(revision=1).cursor == cursors[1]


@pytest.mark.parametrize("case", ["a zeroed first page", "zeroed heads", "a zeroed index"])
@pytest.mark.parametrize("rewrite", ["delete", "restore"])
def test_a_file_that_was_rewritten_is_salvaged_whole(state_root, tmp_path, rewrite, case):
    cursors = fill()
    if rewrite == "delete":
        fill(1, "b")
        with opened("b") as store:
            store.delete()
    else:
        cli("backup", tmp_path / "backup")
        cli("restore", tmp_path / "backup", "--yes")
    LOSSLESS[case](state_root)
    repaired("acme.notes", "-i", "a")
    assert (cursor(), stored()) == (cursors[-1], texts(60))
    with opened() as store:
        assert store.dispatch(Add(texts(1)[0]), key="k1").replayed


def test_a_bad_old_commit_costs_only_the_history_before_the_next_snapshot(state_root):
    cursors = fill()
    following = snapshots(state_root)[1]
    garble(state_root, "sk_commits", 5)
    [repair] = repaired()
    assert (repair["kept"], repair["lost"]) == ([following, 60], [[0, following - 1]])
    assert (cursor(), stored(), repair["lost_keys"]) == (cursors[-1], texts(60), [])


def test_a_lost_end_goes_back_and_an_open_store_follows(state_root):
    cursors = fill()
    with opened() as store:
        store.read()
        delete(state_root, "sk_commits", 59)
        [repair] = repaired()
        assert (repair["lost"], repair["lost_keys"]) == ([[59, 60]], ["k59", "k60"])
        assert items(store) == texts(58)
        assert [store.dispatch(Add("new"), key=k).revision for k in ("k59", "k60")] == [59, 60]
        with pytest.raises(sk.CursorInvalid):
            store.changes(after=cursors[60])


def test_a_keyed_batch_is_kept_whole_or_not_at_all(state_root):
    with opened() as store:
        store.dispatch(Add("a"))
        store.dispatch_all([Add(letter * 200_000) for letter in "bcd"], key="batch")
    assert sql(state_root, "SELECT count(*) FROM sk_commits WHERE revision > 1") == [(3,)]
    delete(state_root, "sk_commits", 4)
    [repair] = repaired()
    assert (repair["lost"], repair["lost_keys"], stored()) == ([[2, 4]], ["batch"], ["a"])


@pytest.mark.parametrize("harm", [garble, delete])
def test_a_batch_with_no_key_is_kept_whole_or_not_at_all(state_root, harm):
    with opened() as store:
        store.dispatch(Add("a"))
        store.dispatch_all(map(Add, texts(9)))
    harm(state_root, "sk_commits", 10)
    [repair] = repaired()
    assert (repair["lost"], stored()) == ([[2, 10]], ["a"])


@pytest.mark.parametrize(
    ("harm", "kept"),
    [
        ("UPDATE sk_tail SET checksum = 1 WHERE position = 3", 5),
        ("DELETE FROM sk_tail WHERE position = 1", 3),
        ("DELETE FROM sk_tail WHERE position >= 5", 7),
        ("DELETE FROM sk_tail WHERE position = 6", 8),
        ("DELETE FROM sk_tail", 3),
    ],
)
def test_damage_to_the_tail_is_noticed_and_its_loss_announced(state_root, harm, kept):
    cursors = fill(3) + leave_in_the_tail(state_root, 4, 8)
    sql(state_root, harm)
    with pytest.raises(sk.Corrupt, match="of its tail"):
        stored()
    assert "the newest writes" in invoke("repair", "--dry-run").stdout
    repaired()
    assert (cursor(), stored()) == (cursors[kept], texts(kept))


@pytest.mark.parametrize("case", ["a zeroed first page", "zeroed heads"])
def test_salvage_keeps_a_sound_tail(state_root, case):
    cursors = fill(3) + leave_in_the_tail(state_root, 4, 8)
    LOSSLESS[case](state_root)
    assert "sk_tail" not in cli("repair", "--yes")["torn_tables"]
    assert (cursor(), stored(), cli("doctor")["healthy"]) == (cursors[-1], texts(8), True)


@pytest.mark.parametrize("harm", [garble, delete])
def test_a_key_that_lost_its_receipt_never_commits_twice(state_root, harm):
    fill(9)
    harm(state_root, "sk_keys", 4)
    [repair] = repaired()
    assert (repair["blocked_keys"], repair["lost"], repair["untraced_keys"]) == (["k4"], [], 0)
    with opened() as store, pytest.raises(sk.IdempotencyConflict):
        store.dispatch(Add(texts(4)[-1]), key="k4")


def test_salvage_reads_past_zeroed_pages(state_root):
    cursors, other = fill(150), fill(3, "b")
    leaves = pages(state_root, "sk_commits")
    for page in (leaves[1], leaves[3]):
        zero_page(state_root, page)
    [repair] = repaired()
    assert repair["lost"] == [[0, repair["kept"][0] - 1]]
    assert (cursor(), cursor("b"), stored()) == (cursors[-1], other[-1], texts(150))


@pytest.mark.parametrize(
    "harm", [lambda r: garble(r, "sk_snapshots", 0), lambda r: (r / "state.db").write_bytes(b"")]
)
def test_starting_again_is_announced_and_needs_consent(state_root, harm):
    fill(3)
    harm(state_root)
    before = contents(state_root)
    plan = invoke("repair", "--dry-run")
    assert (plan.exit_code, "starts again from its initial state" in plan.stdout) == (1, True)
    with pytest.raises(NotConfirmed):
        invoke("repair")
    assert contents(state_root) == before
    repaired()
    assert stored() == []


def test_rows_with_no_name_stay_corrupt_until_dropped(state_root):
    fill(3)
    delete(state_root, "sk_instances", 3)
    assert cli("repair", "--yes", exits=1)["nameless_left"] == 1
    with pytest.raises(sk.Corrupt):
        stored()
    repaired("--drop-nameless")
    assert stored() == []


def test_a_healthy_store_is_left_alone(state_root):
    fill(3)
    before = contents(state_root)
    assert cli("repair")["aside"] is None
    assert contents(state_root) == before


def test_another_driver_is_repaired_the_same_way(state_root):
    driver, address = MemoryDriver(), Address("acme.notes", "a")
    with open_on(lambda: driver, notes, instance="a") as store:
        store.dispatch_all(map(Add, "abc"))
        with driver.turn([address], 5) as turn:
            head = turn.head(address)
            turn.append([Append(address, head, type(head)(3, head.digest, 0, b"bad"), [], [], [])])
            turn.commit()
        done = mending.repair_driver(driver, str(state_root), [], lambda plan: True)
        assert (done.repairs[0].kept, items(store), store.verify().revision) == (
            (0, 3),
            list("abc"),
            3,
        )
    kinds = [json.loads(line)[1] for line in Path(done.aside).read_text().splitlines()]
    assert kinds == ["HeadRecord", "SnapshotRecord", *["CommitRecord"] * 4]


def test_a_keyed_batch_that_pruning_left_no_way_back_from_cannot_commit_twice(state_root):
    with opened() as store:
        store.dispatch_all(map(Add, "abc"), key="batch")
        store.prune(sk.Retention(revisions=3))
    delete(state_root, "sk_commits", 3)
    [repair] = repaired()
    assert (repair["lost_keys"], repair["blocked_keys"], stored()) == ([], ["batch"], ["a"])
    with opened() as store, pytest.raises(sk.IdempotencyConflict):
        store.dispatch_all(map(Add, "abc"), key="batch")
