"""Repair keeps all of a batch or none of it, and keeps the whole writes before it."""

from itertools import accumulate, chain

import pytest

from admin.damaging import A, cli, delete, garble, snapshots
from drivers.notes import Add, opened, sql, stored
from statekernel.drivers.sql import expand, shrink
from statekernel.drivers.sqlite import packing


@pytest.fixture
def unpacked(monkeypatch):
    """A row for each commit, as in Postgres, Redis and format 1."""
    monkeypatch.setattr(packing, "pack", lambda appends: zip(chain.from_iterable(appends)))


def write(*sizes, length=1, keyed=()):
    """One write of each size. Gives the revisions at which they end."""
    for place, size in enumerate(sizes):
        with opened() as store:
            key = f"k{place}" if place in keyed else None
            store.dispatch_all([Add("x" * length)] * size, key=key)
    return [0, *accumulate(sizes)]


def kept():
    [repair] = cli("repair", "--yes")["repairs"]
    assert cli("doctor")["healthy"] and len(stored()) == repair["kept"][1]
    return len(stored())


def rewrite(root, revision, change):
    where = f"WHERE stream = {A} AND revision = {revision}"
    [(body,)] = sql(root, f"SELECT body FROM sk_commits {where}")
    sql(root, f"UPDATE sk_commits SET body = ? {where}", (shrink(change(expand(body))),))


HARMS = {
    "its end": lambda body: body[:-9],
    "its time": lambda body: body.replace(b",1,1", b",1,2", 1),
    "its actor": lambda body: body.replace(b"owner", b"owned"),
}


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("revision", range(1, 10))
def test_a_damaged_commit_takes_its_own_write_and_no_earlier(state_root, unpacked, revision, harm):
    ends = write(1, 3, 2, 1, 1, 1)
    rewrite(state_root, revision, HARMS[harm])
    assert kept() == max(end for end in ends if end < revision)


@pytest.mark.parametrize(
    ("sizes", "lost", "keyed", "expected"),
    [
        pytest.param((1, 4, 1), [3], (), 1, id="a later commit of it"),
        pytest.param((1, 4), [3, 4, 5], (), 1, id="the head's time"),
        pytest.param((1, 4, 1), [5], (), 1, id="nothing shows that it is whole"),
        pytest.param((1, 4, 1), [6], (1,), 5, id="its key"),
        pytest.param((1, 4, 1), [6], (2,), 5, id="the next write's key"),
        pytest.param((1, 1, 1), [3], (), 2, id="single writes"),
        pytest.param((1, 3, 1), [2], (), 1, id="a single write before it"),
    ],
)
def test_what_shows_where_a_write_ends(state_root, unpacked, sizes, lost, keyed, expected):
    write(*sizes, keyed=keyed)
    for revision in lost:
        delete(state_root, "sk_commits", revision)
    assert kept() == expected


def test_a_batch_that_lost_its_key_too(state_root, unpacked):
    write(1, 4, keyed=[1])
    delete(state_root, "sk_commits", 4)
    delete(state_root, "sk_keys", 5)
    assert kept() == 1


@pytest.mark.parametrize("harm", [garble, delete])
def test_a_batch_that_fills_several_rows(state_root, harm):
    write(1, 5, length=100_000)
    harm(state_root, "sk_commits", 6)
    assert kept() == 1


def test_a_row_shows_that_its_batch_is_whole(state_root):
    write(1, 4, 3)
    garble(state_root, "sk_commits", 8)
    assert kept() == 5


@pytest.mark.parametrize("keyed", [(), (1,)])
def test_a_snapshot_inside_a_lost_batch_is_given_up(state_root, keyed):
    write(1, 100, keyed=keyed)
    assert 1 < snapshots(state_root)[-1] < 101
    garble(state_root, "sk_commits", 101)
    assert kept() == 1


def test_damage_on_both_sides_of_a_snapshot_inside_a_batch(state_root, unpacked):
    write(1, 100)
    for revision in 3, 100:
        delete(state_root, "sk_commits", revision)
    assert kept() == 1


def test_a_snapshot_is_kept_if_no_commit_is_left(state_root):
    write(*[1] * 60)
    newest = snapshots(state_root)[-1]
    sql(state_root, "DELETE FROM sk_commits")
    assert 0 < kept() == newest
