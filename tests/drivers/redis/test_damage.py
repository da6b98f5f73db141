import pytest

import statekernel as sk
from statekernel.core.journal.records import Append, HeadRecord
from statekernel.core.names import Address
from statekernel.drivers.redis.records import COMMIT, sortable
from statekernel.testing.conformance.samples import SHELF, Put
from statekernel_service.admin.repair import repair_driver

BASE = f"statekernel:{{{SHELF.name}/a}}:"
START = Address("", "")


@pytest.fixture
def store(url, shelf):
    store = shelf(url)
    for name in "abc":
        store.dispatch(Put(name), key=name)
    return store


@pytest.mark.parametrize(
    "lost", [["head"], ["records"], ["index"], ["head", "records", "index"]], ids="+".join
)
def test_a_deleted_key_is_corrupt(store, url, admin, shelf, connect, lost):
    control = admin(url)
    assert len(control.keys("*{*")) == 3
    assert control.delete(*(BASE + part for part in lost)) == len(lost)
    for each in (store, shelf(url)):
        with pytest.raises(sk.Corrupt, match=lost[0]):
            each.read()
        with pytest.raises(sk.Corrupt):
            each.dispatch(Put("a"), key="a")
    assert shelf(url, "b").dispatch(Put("a")).revision == 1
    assert [at.instance for at, _ in connect(url).reader().instances(START, 9)] == ["a", "b"]


def test_a_deleted_idempotency_key_is_corrupt(store, url, admin):
    assert admin(url).hdel(BASE + "records", "kb") == 1
    with pytest.raises(sk.Corrupt):
        store.dispatch(Put("b"), key="b")


@pytest.mark.parametrize("harm", ["deleted", "garbled"])
def test_repair_keeps_no_part_of_a_batch(store, url, admin, connect, tmp_path, harm):
    before = store.read()
    store.dispatch_all(map(Put, "def"))
    if harm == "deleted":
        assert admin(url).hdel(BASE + "records", COMMIT + sortable(5)) == 1
    else:
        assert admin(url).hset(BASE + "records", COMMIT + sortable(6), bytes(20)) == 0
    repair_driver(connect(url), str(tmp_path), [], lambda plan: True)
    assert store.read().cursor == before.cursor


@pytest.mark.parametrize("lost", ["head", "index"])
def test_repair_keeps_the_history_that_is_left(store, url, admin, connect, tmp_path, lost):
    before = store.read()
    admin(url).delete(BASE + lost)
    repair_driver(connect(url), str(tmp_path), [], lambda plan: True)
    assert (store.read().cursor, store.read().state) == (before.cursor, before.state)
    assert store.dispatch(Put("b"), key="b").revision == 2


@pytest.mark.parametrize("key", [BASE + "index", "statekernel:due", "statekernel:commits"])
def test_an_overwritten_key_stops_a_commit_before_any_write(store, url, admin, key):
    control = admin(url)
    control.set(key, "something else")
    before = [control.hgetall(BASE + part) for part in ("head", "records")]
    with pytest.raises(sk.Corrupt):
        store.dispatch(Put("d"))
    assert [control.hgetall(BASE + part) for part in ("head", "records")] == before


@pytest.mark.parametrize("command", ["zadd", "hset", "zrem", "xadd", "set"])
def test_a_denied_command_stops_a_commit_before_any_write(store, url, admin, shelf, command):
    control = admin(url)
    control.execute_command(f"ACL SETUSER limited reset on >word ~statekernel:* +@all -{command}")
    with pytest.raises(sk.Unavailable, match="denies"):
        shelf(url + "?username=limited&password=word").dispatch(Put("d"))
    assert store.read().revision == 3


@pytest.mark.parametrize("lost", ["instances", "due", "format", "commits"])
def test_a_deleted_shared_key_hides_nothing(url, admin, connect, lost):
    driver, head = connect(url), HeadRecord(0, b"", 0, b"body", due=7)
    stored = [(Address("state", name), head) for name in "ab"]
    for address, _ in stored:
        admin(url).delete(f"statekernel:{lost}")
        with driver.turn([address], 9) as turn:
            turn.append([Append(address, None, head)])
            turn.commit()
    with connect(url).reader() as reader:
        assert reader.instances(START, 9) == reader.due(7) == stored
