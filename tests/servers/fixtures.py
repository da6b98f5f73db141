"""One server of each kind for a test process. A test that kills one must start it again."""

import contextlib
import os

import pytest

from servers import MissingProgram, PgBouncer, Postgres, Redis


@contextlib.contextmanager
def running(server):
    """Enter `server`. Without its program the test skips, or fails if CI is set."""
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(server)
        except MissingProgram as missing:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(str(missing))
        yield server


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with running(Postgres(tmp_path_factory.mktemp("postgres"))) as server:
        yield server


@pytest.fixture(scope="session")
def pgbouncer(tmp_path_factory, postgres):
    with running(PgBouncer(tmp_path_factory.mktemp("pgbouncer"), postgres)) as server:
        yield server


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    with running(Redis(tmp_path_factory.mktemp("redis"))) as server:
        yield server
