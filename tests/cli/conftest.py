import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest

from statekernel.testing.worker import RunningWorker
from statekernel_service import cli

APP = str(Path(__file__).with_name("notes_app.py"))


@dataclass
class Done:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def lines(self):
        assert self.status == 0, self.err
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def error(self):
        return json.loads(self.err.splitlines()[-1])


class Terminal(io.TextIOWrapper):
    def isatty(self):
        return True


class Shell:
    """Runs command lines in this process. `code` is what commands that need the code add."""

    app = APP

    def __init__(self):
        self.code = ["--module", APP]

    def __call__(self, *words, stdin=b"", terminal=False):
        kind = Terminal if terminal else io.TextIOWrapper
        given, err = kind(io.BytesIO(stdin), "utf-8"), kind(io.BytesIO(), "utf-8")
        out = io.TextIOWrapper(io.BytesIO(), "utf-8")
        with mock.patch.object(sys, "stdin", given), redirect_stdout(out), redirect_stderr(err):
            status = cli.run([str(word) for word in words])
        out.flush()
        err.flush()
        return Done(status, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())

    def note(self, text, *options, state="desk.notes"):
        payload = json.dumps({"id": "a", "text": text})
        return self("dispatch", state, "noted", payload, "--json", *self.code, *options)

    def fill(self, *options, state="desk.notes"):
        for text in ("one", "two", "three"):
            assert self.note(text, "--key", text, *options, state=state).status == 0


@pytest.fixture
def embedded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return Shell()


@pytest.fixture(scope="session")
def shared_worker(tmp_path_factory):
    with RunningWorker([APP], tmp_path_factory.mktemp("served") / "root") as worker:
        yield worker


@pytest.fixture
def served(embedded, shared_worker, monkeypatch):
    monkeypatch.setenv("STATEKERNEL_STATE_ROOT", str(shared_worker.root))
    monkeypatch.setenv("STATEKERNEL_URL", shared_worker.url)
    shell = Shell()
    shell.code = []
    for row in shell("ls", "--json").json:
        assert shell("rm", row["state"], "-i", row["instance"], "--yes").status == 0
    return shell


@pytest.fixture(params=["embedded", "served"])
def sh(request):
    return request.getfixturevalue(request.param)
