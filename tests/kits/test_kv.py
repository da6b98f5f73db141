"""The kv kit, embedded and through a worker."""

import asyncio
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from uuid import uuid4

import msgspec
import pytest

import statekernel as sk
from statekernel.kits import kv
from statekernel.testing.worker import RunningWorker


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    with RunningWorker(["kv=local.kv"], tmp_path_factory.mktemp("kv") / "root") as worker:
        yield worker


@pytest.fixture(params=["embedded", "remote"])
def where(request):
    worker = request.getfixturevalue("worker") if request.param == "remote" else None
    return {
        "instance": uuid4().hex,
        **({"url": worker.url, "token": worker.token} if worker else {}),
    }


@pytest.fixture
def db(where):
    with sk.open(kv.define("local.kv"), **where) as store:
        yield kv.Kv(store)


@pytest.fixture
def make():
    stores = []

    def make(**settings):
        definition = kv.define("small.kv", lifetime="process", **settings)
        stores.append(sk.open(definition, instance=uuid4().hex))
        return kv.Kv(stores[-1])

    yield make
    for store in stores:
        store.close()


def churn(db, count):
    for _ in range(count):
        db.set(key := uuid4().hex, 0)
        db.delete(key)


def test_each_key_counts_its_own_revisions_through_a_delete(db):
    assert db.entry("a").revision == 0
    assert [db.set("a", 1), db.set("a", 1), db.set("b/~", None)] == [1, 2, 1]
    assert (db.delete("a"), db.entry("a").revision, db.get("a", "gone")) == (True, 3, "gone")
    assert (db.delete("a"), db.delete("never"), db.store.read().revision) == (False, False, 4)
    assert (db.set("a", 2), db.get("b/~", "gone")) == (4, None)
    assert (db.items(), db.items("b")) == ({"a": 2, "b/~": None}, {"b/~": None})


def test_a_transaction_sees_its_own_writes_and_commits_the_last(db):
    class Point(msgspec.Struct):
        x: int

    db.set("old", 0)
    with db.transaction() as tx:
        tx.set("a", 1)
        tx.set("a", value := [2])
        value.append(3)
        tx.set("point", Point(1))
        tx.set("brief", 1)
        tx.delete("brief")
        tx.delete("old")
        assert (tx.get("a"), tx.get("old"), db.get("a")) == ([2], None, None)
    assert (db.items(), db.store.read().revision) == ({"a": [2], "point": {"x": 1}}, 2)
    assert (db.entry("a").revision, db.entry("brief").revision) == (1, 0)
    with pytest.raises(sk.StoreClosed):
        tx.set("late", 1)


def test_a_block_that_raises_commits_nothing(db):
    with pytest.raises(KeyError), db.transaction() as tx:
        tx.set("a", 1)
        raise KeyError
    assert db.store.read().revision == 0


@pytest.mark.parametrize("use", [lambda tx: tx.get("a"), lambda tx: tx.set("a", 5)])
def test_a_recreated_key_conflicts_whether_read_or_written(db, use):
    db.set("a", 1)
    with pytest.raises(sk.RevisionConflict) as caught, db.transaction() as tx:
        db.delete("a")
        db.set("a", 1)
        use(tx)
        tx.set("b", 1)
    assert (caught.value.key, db.items()) == ("a", {"a": 1})


def test_a_view_is_of_one_moment(db):
    db.set("a", 1), db.set("b", 1), db.set("c", 1)
    view = db.view()
    db.set("a", 2), db.delete("b"), db.set("d", 2)
    assert [view.get(key) for key in "abcde"] == [1, 1, 1, None, None]


def test_contending_transactions_lose_nothing_and_others_never_conflict(db):
    def work(own):
        for _ in range(10):
            with db.transaction() as tx:
                tx.set(own, tx.get(own, 0) + 1)
            while True:
                with suppress(sk.RevisionConflict):
                    with db.transaction() as tx:
                        tx.set("shared", tx.get("shared", 0) + 1)
                    break

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, "abc"))
    assert db.items() == {"a": 10, "b": 10, "c": 10, "shared": 30}


def test_bad_input_is_refused_and_loses_nothing(db):
    db.set("k" * 128, "x" * (65536 - 2))
    for key, value in (
        ("", 1),
        ("k" * 129, 1),
        ("\ud800", 1),
        ("a", float("nan")),
        ("a", object()),
    ):
        with pytest.raises(sk.InvalidEvent):
            db.set(key, value)
    for payload in (
        {"seen": {"a": -1}, "ops": []},
        {"seen": {"": 0}, "ops": []},
        {"seen": {}, "ops": [{"op": "set", "key": "a"}]},
        {"seen": {}, "ops": [{"op": "add", "key": "a", "value": 1}]},
    ):
        with pytest.raises(sk.InvalidEvent):
            db.store.dispatch(sk.Event("commit", payload))
    with pytest.raises(sk.BudgetExceeded) as caught, db.transaction() as tx:
        tx.set("a", 1)
        tx.set("b", "x" * 65535)
    assert (caught.value.budget, db.store.read().revision) == ("value_bytes", 1)


def test_the_async_store_reads_a_part(db, where):
    async def read():
        async with sk.open_async(db.store.definition, **where) as store:
            return await store.part("entries", "a", kind=kv.Entry), await store.part("entries", "b")

    db.set("a", 1)
    assert asyncio.run(read()) == (kv.Entry(1, 1, True, 1), None)


def test_a_full_kv_can_shrink_and_swap(make):
    db = make(live_bytes=20)
    db.set("a", "x" * 15)
    with pytest.raises(sk.BudgetExceeded) as caught:
        db.set("b", 1)
    assert (caught.value.budget, caught.value.limit) == ("live_bytes", 20)
    with db.transaction() as tx:
        tx.set("b", "y" * 15)
        tx.delete("a")
    assert db.delete("b") and db.store.part("live_bytes") == 0


@pytest.mark.parametrize("setting", [{"live_bytes": (8 << 20) + 1}, {"tombstones": 0}])
def test_a_setting_out_of_range_is_refused(setting):
    with pytest.raises(sk.InvalidDefinition):
        kv.define("a.kv", **setting)


def test_a_tombstone_forgotten_during_a_transaction_is_no_conflict(make):
    db = make(tombstones=3)
    db.set("a", 1), db.delete("a"), churn(db, 2)
    with db.transaction() as tx:
        tx.set("a", 2)
        churn(db, 3)
        assert db.entry("a").revision == 0
    assert (db.get("a"), db.entry("a").revision > 2) == (2, True)


def test_a_reset_brings_no_revision_back(db):
    first = db.set("a", 1)
    view = db.view()
    db.store.reset()
    assert (view.get("a"), db.view().get("a")) == (1, None)
    assert db.set("a", 2) > first


def test_a_pruned_snapshot_is_a_conflict_only_for_a_changed_key(make):
    db = make()
    db.set("a", 1), db.set("b", 1)
    view = db.view()
    db.set("a", 2)
    db.store.prune(sk.Retention(revisions=1))
    assert (view.get("b"), view.get("c")) == (1, None)
    with pytest.raises(sk.RevisionConflict):
        view.get("a")


@pytest.mark.parametrize("seed", range(4))
def test_stale_readers_agree_with_a_model_while_tombstones_are_forgotten(make, seed):
    chance, db, keys = random.Random(seed), make(tombstones=2), "abcdefghij"
    model, writes, highest, readers = {}, dict.fromkeys(keys, 0), dict.fromkeys(keys, 0), []
    for step in range(300):
        key = chance.choice(keys)
        readers.append((key, db.entry(key).revision, writes[key], db.view(), dict(model)))
        if chance.random() < 0.4:
            revision, model[key] = db.set(key, step), step
            assert revision > highest[key]
            highest[key], writes[key] = revision, writes[key] + 1
        else:
            deleted = db.delete(key)
            assert deleted == (model.pop(key, None) is not None)
            writes[key] += deleted
        key, seen, count, view, then = chance.choice(readers[-60:])
        assert view.get(key) == then.get(key)
        try:
            db.store.dispatch(kv.Commit({key: seen}, []))
        except sk.RevisionConflict:
            assert writes[key] > count or (key not in model and db.entry(key).revision == 0)
        else:
            assert model.get(key) == then.get(key)
            assert writes[key] == count or seen == db.entry(key).revision == 0
        state = db.store.read().state
        assert len(state.entries) - len(model) == len(state.tombstones) <= 2 >= len(state.fading)
        assert state.live_bytes == sum(3 + len(str(value)) for value in model.values())
    assert db.items() == model


@pytest.mark.parametrize("deletes", [0, 3, 4, 9])
@pytest.mark.parametrize("pruned", [False, True])
def test_an_absent_key_that_came_and_went_conflicts_however_long_ago(make, deletes, pruned):
    db = make(tombstones=3)
    with pytest.raises(sk.RevisionConflict) as caught, db.transaction() as tx:
        tx.set("b", tx.get("a"))
        db.set("a", 1), db.delete("a"), churn(db, deletes)
        if pruned:
            db.store.prune(sk.Retention(revisions=1))
    assert db.items() == {}
    assert caught.value.key == "a"


def test_no_number_of_deletes_of_other_keys_is_a_conflict(make):
    db = make(tombstones=2)
    db.set("live", 1), db.set("gone", 1), db.delete("gone")
    with db.transaction() as tx:
        tx.set("new", [tx.get("live"), tx.get("gone"), tx.get("never")])
        churn(db, 9)
    assert db.items() == {"live": 1, "new": [1, None, None]}


def test_a_reset_conflicts_with_a_transaction_under_way_and_not_with_the_next(db):
    db.set("other", 0)
    with pytest.raises(sk.RevisionConflict), db.transaction() as tx:
        tx.set("a", 1)
        db.set("a", 2), db.store.reset()
    with db.transaction() as tx:
        tx.set("a", 3)
    assert db.items() == {"a": 3}


def test_a_state_from_a_longer_history_takes_transactions(make):
    old, db = make(tombstones=1), make(tombstones=1)
    churn(old, 9)
    db.store.reset(state=old.store.read().state)
    db.set("a", 1)
    with db.transaction() as tx:
        tx.set("b", tx.get("a"))
    assert db.items() == {"a": 1, "b": 1}


def test_a_commit_is_stored_as_it_was_sent(db):
    db.store.dispatch(kv.Commit({"a": 0}, [kv.SetOp("a", 1)]))
    [change] = db.store.watch(after=0, timeout=0)
    assert change.payload == {"seen": {"a": 0}, "ops": [{"op": "set", "key": "a", "value": 1}]}


def test_since_does_not_excuse_a_revision_that_the_key_never_had(db):
    db.set("other", 1)
    with pytest.raises(sk.RevisionConflict):
        db.store.dispatch(kv.Commit({"a": 5}, [kv.SetOp("a", 1)], since=1))
