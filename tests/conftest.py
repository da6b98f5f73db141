import pytest
from hypothesis import HealthCheck, settings

from servers.fixtures import pgbouncer, postgres, redis_server  # noqa: F401

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _isolated(state_root, monkeypatch):
    """No test can reach the real state folder, even after it unsets the root."""
    monkeypatch.setenv("XDG_STATE_HOME", str(state_root.parent / "xdg"))
