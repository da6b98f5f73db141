import pytest

from statekernel.drivers.memory import MemoryDriver
from statekernel.testing.conformance import DriverConformance


class TestMemory(DriverConformance):
    @pytest.fixture
    def connect(self):
        driver = MemoryDriver()
        return lambda: driver
