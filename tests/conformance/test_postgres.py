from uuid import uuid4

import pytest

from statekernel.drivers.postgres import PostgresDriver
from statekernel.testing.conformance import DriverConformance


@pytest.fixture(scope="module")
def url(postgres):
    return f"{postgres.url}?schema=s{uuid4().hex}"


class TestPostgres(DriverConformance):
    @pytest.fixture
    def connect(self, url):
        return lambda: PostgresDriver(url)
