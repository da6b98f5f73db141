import pytest

from statekernel.drivers.redis import RedisDriver
from statekernel.testing.conformance import DriverConformance


class TestRedis(DriverConformance):
    @pytest.fixture
    def connect(self, redis_server):
        url = redis_server.fresh_url()
        return lambda: RedisDriver(url)
