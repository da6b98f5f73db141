import pytest

from statekernel.drivers.sqlite import SqliteDriver
from statekernel.testing.conformance import DriverConformance


class TestSqlite(DriverConformance):
    @pytest.fixture
    def connect(self, tmp_path):
        return lambda: SqliteDriver(str(tmp_path / "state.db"))
