import time
from contextlib import closing

import psycopg
import pytest

import statekernel as sk
from servers import Postgres
from servers.fixtures import running
from statekernel.drivers.postgres import PostgresDriver
from statekernel.drivers.postgres.connection import Connection
from statekernel.testing.conformance.samples import SHELF, Put


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """A server to kill, whose `fsync` is not fixed by its command line."""
    server = Postgres(tmp_path_factory.mktemp("own"))
    del server._settings["fsync"]
    with running(server):
        yield server


def open_at(url):
    return sk.open(SHELF, instance="one", url=url)


def before_commit(monkeypatch, act):
    trip = Connection.trip

    def interrupted(self, steps, *rest):
        if steps[-1][0] == "COMMIT":
            monkeypatch.undo()
            act()
        return trip(self, steps, *rest)

    monkeypatch.setattr(Connection, "trip", interrupted)


def test_a_lost_reply_to_a_commit_is_one_commit_and_a_success(url, proxy):
    with open_at(proxy.through(url) + "&prepare=never") as store:
        store.read()
        proxy.drop_next_reply(after=b"COMMIT\0")
        receipt = store.dispatch(Put("a"))
        assert (proxy.dropped, receipt.revision, store.read().state.count) == (1, 1, 1)


def test_a_commit_that_never_arrived_is_made_again(url, proxy, monkeypatch):
    with open_at(proxy.through(url)) as store:
        store.read()
        before_commit(monkeypatch, proxy.cut)
        assert (store.dispatch(Put("a")).revision, store.read().state.count) == (1, 1)


def test_maintenance_that_never_arrived_blames_the_connection(url, proxy, monkeypatch):
    with open_at(proxy.through(url)) as store:
        store.dispatch(Put("a"))
        before_commit(monkeypatch, proxy.cut)
        with pytest.raises(sk.Unavailable, match=r"lost during a commit; nothing was changed"):
            store.delete()
        assert store.read().revision == 1


def test_a_commit_that_cannot_be_asked_about_is_unknown_and_its_key_settles_it(
    url, proxy, monkeypatch
):
    with open_at(proxy.through(url) + "&stall_timeout=1&connect_timeout=2") as store:
        store.read()
        before_commit(monkeypatch, proxy.stall)
        with pytest.raises(sk.OutcomeUnknown):
            store.dispatch(Put("a"), key="k")
        proxy.resume()
        assert store.dispatch(Put("a"), key="k").replayed
        assert store.read().revision == 1


def test_a_connection_dropped_between_calls_is_replaced(url, proxy):
    with open_at(proxy.through(url)) as store:
        store.dispatch(Put("a"))
        proxy.cut()
        assert store.dispatch(Put("b")).revision == 2
        proxy.cut()
        assert store.read().revision == 2


def test_it_works_through_pgbouncer_and_its_restart(pgbouncer, schema):
    url = f"{pgbouncer.url}?schema={schema}"
    with open_at(url) as first, open_at(url) as second:
        for number in range(5):
            assert first.dispatch(Put("a"), key=f"k{number}").revision == number + 1
            assert second.dispatch(Put("a"), key=f"k{number}").replayed
        with psycopg.connect(pgbouncer.url, prepare_threshold=None) as pooled:
            assert pooled.execute("SELECT FROM pg_prepared_statements").rowcount == 0
        pgbouncer.kill()
        pgbouncer.start()
        assert first.dispatch(Put("a"), key="k4").replayed
        assert second.dispatch(Put("b")).revision == 6


def test_a_store_outlives_a_crash_of_the_server(own, schema, monkeypatch):
    with open_at(f"{own.url}?schema={schema}") as store:
        store.dispatch(Put("a"))
        own.kill()
        with pytest.raises(sk.Unavailable, match="server is running"):
            store.dispatch(Put("lost"))
        own.start()
        before_commit(monkeypatch, lambda: (own.kill(), own.start()))
        assert store.dispatch(Put("b")).revision == 2
        assert list(store.read().state.items) == ["a", "b"]


def set_fsync(server, value):
    with psycopg.connect(server.url, autocommit=True) as admin:
        admin.execute(f"ALTER SYSTEM SET fsync = {value}")
        admin.execute("SELECT pg_reload_conf()")
        ends = time.monotonic() + 30
        while admin.execute("SHOW fsync").fetchone() != (value,):
            assert time.monotonic() < ends


def test_a_server_that_does_not_sync_takes_no_durable_write(own, schema, fixed_clock):
    url = f"{own.url}?schema={schema}"
    with open_at(url) as store:
        store.dispatch(Put("a"))
        store.dispatch(Put("a"))  # The next write will try to do without a turn.
        set_fsync(own, "off")
        try:
            with pytest.raises(
                sk.LifetimeMismatch, match=r"needs `fsync = on` \(it is off\).*durable=true"
            ):
                open_at(url).read()
            with closing(PostgresDriver(url)) as driver:
                assert (driver.durable, driver.location) == (False, store.info().location)
            with pytest.raises(sk.Unavailable, match="fsync"):
                store.dispatch(Put("b"))
            with open_at(f"{url}&durable=true") as vouched:
                assert vouched.dispatch(Put("c")).revision == 3
            with pytest.raises(sk.InvalidInput, match="durable= takes true or false"):
                open_at(f"{url}&durable=maybe").read()
        finally:
            set_fsync(own, "on")
