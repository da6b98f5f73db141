import signal
import subprocess
import sys
import time

import psycopg
import pytest
import redis

from servers import ReplyDropper


def test_postgres_syncs_and_keeps_a_commit_through_a_kill(postgres):
    url = postgres.fresh_url()
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("CREATE TABLE kept AS SELECT current_setting('fsync')")
        postgres.kill()
        postgres.start()
        with pytest.raises(psycopg.OperationalError):
            connection.execute("SELECT 1")
    with psycopg.connect(url) as connection:
        assert connection.execute("SELECT * FROM kept").fetchall() == [("on",)]


def test_the_pooler_asks_for_the_password(pgbouncer):
    with psycopg.connect(pgbouncer.fresh_url()) as connection:
        assert connection.execute("SELECT 1").fetchone() == (1,)
    with pytest.raises(psycopg.OperationalError, match="authentication failed"):
        psycopg.connect(pgbouncer.url, password="wrong")


def test_a_request_whose_reply_is_dropped_has_taken_effect(redis_server):
    url = redis_server.fresh_url()
    with ReplyDropper(redis_server.port) as proxy, redis.from_url(proxy.through(url)) as client:
        link = client.connection_pool.get_connection()
        proxy.drop_next_reply(after=b"INCR")
        link.send_command("INCR", "n")
        with pytest.raises(redis.ConnectionError):
            link.read_response()
        assert (client.get("n"), proxy.dropped) == (b"1", 1)


def test_a_server_ends_when_its_owner_is_killed(redis_server, tmp_path, pytestconfig):
    script = """if True:
        import os, servers, sys
        print(servers.Redis(sys.argv[1]).__enter__().url, flush=True)
        os.kill(os.getpid(), 9)"""
    tests = pytestconfig.rootpath / "tests"
    owner = subprocess.run([sys.executable, "-c", script, tmp_path], cwd=tests, capture_output=True)
    assert owner.returncode == -signal.SIGKILL
    with (
        redis.from_url(owner.stdout.decode().strip()) as client,
        pytest.raises(redis.ConnectionError),
    ):
        for _ in range(600):
            client.ping()
            time.sleep(0.05)
