"""Damage that concerns SQLite's tail, and what repair makes of it."""

import pytest

from admin.damaging import A, cli, fill, leave_in_the_tail, pages, texts, zero_page
from drivers.notes import Add, child, opened, sql, stored, write


def test_a_damaged_end_mark_is_repaired(state_root):
    fill(5)
    sql(state_root, "UPDATE sk_tail SET checksum = 1")
    assert cli("repair", "--yes")["salvaged"]
    assert stored() == texts(5)


def test_a_sound_tail_is_not_called_lost(state_root):
    fill(5)
    with child("""
    store = opened()
    for n in range(20):
        store.consumer(f"c{n}")
    print("opened")
    input()
    """) as process:
        assert process.stdout.readline() == "opened\n"
    sql(state_root, "PRAGMA wal_checkpoint(TRUNCATE)")
    zero_page(state_root, pages(state_root, "sk_parts")[0])
    assert cli("repair", "--yes")["torn_tables"] == ["sk_parts"]


@pytest.mark.parametrize(
    "stray",
    [
        f"INSERT INTO sk_commits VALUES ({A}, 10, x'00', x'00')",
        f"INSERT INTO sk_keys VALUES ({A}, CAST('k7' AS BLOB), 7, 0, x'00')",
        f"INSERT INTO sk_snapshots VALUES ({A}, 0, x'00')",
    ],
    ids=["commit", "key", "snapshot"],
)
def test_a_stray_row_does_not_keep_the_tail_from_being_emptied(state_root, stray):
    if "snapshots" in stray:
        write("first", instance="b")
        with opened("b") as busy:
            for _ in range(20):
                busy.dispatch(Add("first"), key="first")
            busy.sibling("a").dispatch_all([Add(each) for each in texts(10)])
            sql(state_root, stray)
    else:
        fill(5)
        leave_in_the_tail(state_root, 6, 10)
        sql(state_root, stray)
    write("other", instance="c")
    assert (stored("c"), stored()) == (["other"], texts(10))
    cli("doctor")


def test_an_upgrade_that_is_only_in_the_log_is_salvaged(state_root):
    with child("""
    store = opened()
    for n in range(30):
        store.dispatch(Add(str(n)))
    print("written")
    input()
    """) as process:
        assert process.stdout.readline() == "written\n"
    (state_root / "state.db").write_bytes(b"")
    cli("repair", "acme.notes", "-i", "a", "--yes")
    assert stored() == [str(n) for n in range(30)]
