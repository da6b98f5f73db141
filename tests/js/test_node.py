"""The JavaScript module and the React example, run by Node against real workers."""

import sys

import pytest

from js.commands import HERE, PROJECT, node

REACT = PROJECT / "examples/react"


@pytest.mark.parametrize("file", sorted(path.name for path in HERE.glob("*.test.js")))
def test_the_module(file):
    node(HERE, "--test", file, PYTHON=sys.executable)


def test_the_declarations_accept_right_use_and_refuse_wrong():
    options = ["--strict", "--noEmit", "--module", "nodenext", "--target", "es2022"]
    # Checking TypeScript's own declarations would take most of the time.
    options.append("--skipDefaultLibCheck")
    node(HERE, "node_modules/typescript/bin/tsc", *options, "usage.ts")


def test_the_react_example(start_worker):
    worker = start_worker(PROJECT / "examples/board.py")
    env = {"STATEKERNEL_URL": worker.url, "STATEKERNEL_TOKEN": worker.token}
    node(REACT, "--conditions=react-server", "--test", "server.test.js", **env)
    node(REACT, "--test", "client.test.js", **env)
