import pytest

from statekernel.drivers.sqlite import SqliteDriver, driver
from statekernel.testing.conformance import DriverConformance


class TestSqlite(DriverConformance):
    @pytest.fixture
    def connect(self, tmp_path):
        return lambda: SqliteDriver(str(tmp_path / "state.db"))


class TestSqliteWithItsTail(TestSqlite):
    @pytest.fixture(autouse=True)
    def busy_from_the_start(self, monkeypatch):
        monkeypatch.setattr(driver, "TURNS_BEFORE_TAIL", 0)
