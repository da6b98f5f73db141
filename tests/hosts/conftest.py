"""Runs real hosts against a scripted model: `make test-hosts`, or with `HOST=codex` only one.

They need Linux, Node 20 or newer, `git`, `ip`, and the right to make a user namespace. The first
run downloads over 1 GB into `.hosts/`. Each test has a new home folder, no inherited variables, a
made-up key, and no network but loopback.

To try a newer host, change its version in `package.json` and run `make test-hosts record-hosts`.
The second target rewrites `tests/hooks/recorded/`.
"""

import pytest

from hosts.agents import AGENTS
from hosts.machine import Machine
from hosts.model import Model


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.fixture
def model():
    with Model() as model:
        yield model


@pytest.fixture(params=AGENTS, ids=lambda kind: kind.name)
def agent(request, machine, model):
    return request.param(machine, model)
