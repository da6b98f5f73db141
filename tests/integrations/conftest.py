import os

import pytest


@pytest.fixture(autouse=True)
def _no_tracing(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("LANGSMITH_", "LANGCHAIN_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")


@pytest.fixture(params=["sqlite", "postgres", "redis_server", "worker"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite://{tmp_path}/state.db"
    if request.param == "worker":
        return request.getfixturevalue("start_worker")("statekernel.integrations").url
    return request.getfixturevalue(request.param).fresh_url()
