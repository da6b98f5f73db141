"""A busy writer on a server, which tries each write without a turn."""

from contextlib import ExitStack

import psycopg
import pytest
import redis

import statekernel as sk
from servers import Postgres, Redis, ReplyDropper
from servers.fixtures import running
from statekernel.drivers.postgres import PostgresDriver, optimistic
from statekernel.drivers.postgres.connection import Connection
from statekernel.drivers.redis import RedisDriver
from statekernel.drivers.redis.server import Server
from statekernel.testing.conformance.samples import SHELF, Note, Put, Take


@pytest.fixture(params=["postgres", "redis_server"])
def server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def url(server):
    return server.fresh_url()


@pytest.fixture
def proxy(server):
    with ReplyDropper(server.port) as dropper:
        yield dropper


@pytest.fixture
def shelf():
    with ExitStack() as stack:
        yield lambda url: stack.enter_context(sk.open(SHELF, instance="a", url=url))


@pytest.fixture
def busy(shelf, fixed_clock):
    """Opens a store that has just written revisions 1 and 2."""

    def busy(url):
        store = shelf(url)
        store.dispatch(Note(1), key="first")
        store.dispatch(Note(2))
        return store

    return busy


@pytest.fixture
def tries(monkeypatch):
    """What each `try_append` gave."""
    results = []
    for kind in (PostgresDriver, RedisDriver):

        def noting(driver, append, real=kind.try_append):
            results.append(real(driver, append))
            return results[-1]

        monkeypatch.setattr(kind, "try_append", noting)
    return results


def just_before_sending(monkeypatch, act):
    """Once, after the driver has found its connection alive."""
    acts = [act]
    for kind, real in ((Connection, Connection.trip), (Server, Server._exchange)):

        def sending(*arguments, real=real):
            if acts:
                acts.pop()()
            return real(*arguments)

        monkeypatch.setattr(kind, real.__name__, sending)


def test_it_takes_no_turn_until_it_pauses(url, busy, shelf, tries, fixed_clock):
    store = busy(url)
    receipts = [store.dispatch(Put("a"), key=key) for key in (None, "k", None)]
    assert ([each.revision for each in receipts], tries) == ([3, 4, 5], [True] * 3)
    fixed_clock.advance(2)
    assert (store.dispatch(Put("b")).revision, len(tries)) == (6, 3)
    assert shelf(url).dispatch(Put("a"), key="k").replayed
    assert list(shelf(url).read().state.items) == ["a", "b"]


def test_it_builds_on_another_writer_and_then_stops_guessing(url, busy, shelf, tries):
    store, other = busy(url), shelf(url)
    for name in "abc":
        other.dispatch(Put(name))
        store.dispatch(Put(name.upper()))
    assert (list(other.read().state.items), tries) == (list("aAbBcC"), [False])


def test_no_skip_or_refusal_rests_on_a_stale_head(url, busy, shelf):
    store = busy(url)
    shelf(url).dispatch(Put("a", "text"))
    assert store.dispatch(Take()).reply == {"text": "text", "rank": 0}
    store.dispatch(Note(5))
    assert shelf(url).dispatch(Note(6)).revision == 6
    assert store.dispatch(Note(7), expected_revision=6).revision == 7


def test_a_stale_expected_revision_is_a_conflict(url, busy, shelf, tries):
    store = busy(url)
    shelf(url).dispatch(Put("a"))
    with pytest.raises(sk.RevisionConflict):
        store.dispatch(Put("b"), expected_revision=2)
    assert (store.read().revision, tries) == (3, [False])


def test_a_used_key_replays_or_conflicts(url, busy, tries):
    store = busy(url)
    receipt = store.dispatch(Note(1), key="first")
    with pytest.raises(sk.IdempotencyConflict):
        store.dispatch(Note("other"), key="first")
    assert (receipt.revision, receipt.replayed, store.read().revision) == (1, True, 2)
    assert tries == [False, False]


def test_a_deleted_instance_starts_again(url, busy, shelf):
    store = busy(url)
    shelf(url).delete()
    assert (store.dispatch(Put("a")).revision, shelf(url).read().state.count) == (1, 1)


def test_a_reference_to_a_missing_payload_is_refused(url, busy):
    with sk.open(SHELF, instance="elsewhere", url=url) as elsewhere:
        locator = elsewhere.put_payload(b"data").locator
    store = busy(url)
    with pytest.raises(sk.NotFound):
        store.dispatch(Note(locator))
    assert store.read().revision == 2


@pytest.mark.parametrize("lost", ["request", "reply"])
def test_a_lost_message_is_one_commit_and_a_success(url, proxy, busy, tries, monkeypatch, lost):
    store = busy(proxy.through(url))
    just_before_sending(monkeypatch, proxy.cut if lost == "request" else proxy.drop_next_reply)
    receipt = store.dispatch(Put("a"))
    assert (receipt.revision, receipt.replayed, store.read().state.count) == (3, False, 3)
    assert (tries, proxy.dropped) == ([True], lost == "reply")


@pytest.mark.parametrize("change", ["commit", "acknowledge"])
def test_a_lost_request_that_another_overtakes_is_decided_again(
    url, proxy, busy, shelf, tries, monkeypatch, change
):
    store, other = busy(proxy.through(url)), shelf(url)

    def overtake():
        proxy.cut()
        if change == "commit":
            other.dispatch(Put("other"))
        else:
            other.consumer("reader").ack(other.read().cursor)

    just_before_sending(monkeypatch, overtake)
    # Without a key, Postgres cannot tell the other commit from this one, redacted.
    key = "k" if change == "commit" and url.startswith("postgres") else None
    revision = store.dispatch(Put("a"), key=key).revision
    assert revision == other.read().state.count == (4 if change == "commit" else 3)
    assert tries == [False]


@pytest.mark.parametrize("change", ["prune", "redact"])
def test_a_lost_reply_whose_commit_is_gone_is_not_made_twice(
    postgres, busy, shelf, monkeypatch, change
):
    url, settle = postgres.fresh_url() + "?stall_timeout=0.5", optimistic.settle

    def late(*arguments):
        other.dispatch_all([Put("b"), Put("c")])
        if change == "prune":
            other.prune(sk.Retention(revisions=1))
        else:
            other.redact("a long secret")
        return settle(*arguments)

    monkeypatch.setattr(optimistic, "settle", late)
    with ReplyDropper(postgres.port) as proxy:
        store, other = busy(proxy.through(url)), shelf(url)
        proxy.drop_next_reply()
        with pytest.raises(sk.OutcomeUnknown):
            store.dispatch(Put("a", "a long secret"))
    assert (list(other.read().state.items), other.read().state.count) == (["a", "b", "c"], 5)


def test_a_lock_on_a_table_leaves_the_write_to_a_turn(postgres, busy, tries):
    url = postgres.fresh_url()
    store = busy(url + "?stall_timeout=0.5")
    with psycopg.connect(url) as vacuum:
        vacuum.execute("LOCK TABLE sk_heads")
        with pytest.raises(sk.StateError, match="nothing was committed"):
            store.dispatch(Put("a"), timeout=0.5)
    assert (store.read().revision, tries) == (2, [False])


def test_a_full_redis_replays_a_key(tmp_path, busy):
    with running(Redis(tmp_path / "server")) as server:
        url = server.fresh_url()
        store = busy(url)
        with redis.Redis.from_url(url.partition("?")[0]) as admin:
            admin.config_set("maxmemory", 1)
        assert store.dispatch(Note(1), key="first").replayed
        with pytest.raises(sk.Unavailable, match="memory"):
            store.dispatch(Put("a"))


@pytest.mark.parametrize("kind", [Postgres, Redis])
def test_a_server_that_has_stopped_leaves_no_doubt(kind, tmp_path, busy):
    with running(kind(tmp_path / "server")) as server:
        store = busy(server.fresh_url())
        server.stop()
        with pytest.raises(sk.Unavailable) as caught:
            store.dispatch(Put("lost"))
        assert caught.value.code == "unavailable"
        server.start()
        assert store.dispatch(Put("a")).revision == 3
