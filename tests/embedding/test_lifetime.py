"""A mounted worker starts with no lifespan and no request, and stops with its program."""

import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import timedelta

import httpx
import msgspec
import pytest
from fastapi import FastAPI

import statekernel as sk
from api.calls import events, subscribers, until
from embedding.programs import BOARD, EXAMPLES, TASK, board, by_cookie, client, mounted, serving
from statekernel_service import create_app

MEMBER = {"cookie": "role=member"}


class Step(msgspec.Struct):
    last: bool = False


def reduce(state, event, ctx):
    if event.last:
        ctx.effect("notify")
    else:
        ctx.schedule(Step(last=True), after=timedelta(seconds=0.05))


@pytest.mark.parametrize("lifetime", ["workspace-durable", "process"])
def test_timers_and_effects_run_before_any_request(lifetime):
    steps = sk.define_state(
        "acme.steps",
        schema=Step,
        initial=Step(),
        events={"step": Step},
        reduce=reduce,
        lifetime=lifetime,
    )
    ran = []
    found = sk.effect_handler(steps, "notify")(lambda claim: ran.append("found"))
    with sk.open(steps, instance="a") as store:
        store.dispatch(Step())
        with closing(create_app(steps)):
            until(lambda: ran == ["found"] and not store.work.pending().effects)
        given = sk.effect_handler(steps, found.name)(lambda claim: ran.append("given"))
        with pytest.raises(sk.InvalidInput, match="two handlers"):
            create_app(steps)
        store.dispatch(Step())
        with closing(create_app(steps, given)):
            until(lambda: ran == ["found", "given"])


def test_streams_and_waits_end_with_the_server_and_another_server_can_follow(caplog):
    program = FastAPI()
    with closing(create_app(board.board, authorize=by_cookie)) as app, ExitStack() as calls:
        program.mount("/s", app)
        for _ in range(2):
            with serving(program) as url:
                http = calls.enter_context(client(f"{url}/s", headers=MEMBER))
                stream = calls.enter_context(events(http, BOARD))
                assert next(stream)[0] == "snapshot"
                pool = calls.enter_context(ThreadPoolExecutor(1))
                waiting = pool.submit(http.get, f"{BOARD}/changes?after=0&wait=60")
                until(lambda: subscribers(http) == 2)  # noqa: B023
            assert list(stream) == []
            assert waiting.result().json()["code"] == "unavailable"
    assert caplog.text == ""


def test_a_caller_that_has_stopped_reading_does_not_hold_the_server():
    with socket.socket() as stalled, mounted(authorize=by_cookie, prefix="/s") as url:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        stalled.connect(("127.0.0.1", httpx.URL(url).port))
        head = f"GET /s{BOARD}/stream?after=0 HTTP/1.1\r\nHost: a\r\nCookie: role=member\r\n\r\n"
        with sk.open(board.board, instance="a") as store:
            for number in range(80):
                store.dispatch(board.TaskAdded("a", str(number) * 50_000))
        stalled.sendall(head.encode())
        assert stalled.recv(12) == b"HTTP/1.1 200"
        assert stalled.recv(1 << 12, socket.MSG_WAITALL)


def test_closing_the_app_ends_its_streams():
    app = create_app(board.board, authorize=by_cookie)
    with serving(app) as url, client(url, headers=MEMBER) as http, events(http, BOARD) as stream:
        next(stream)
        app.close()
        assert list(stream) == []
        assert http.post(f"{BOARD}/dispatch", json=TASK).status_code == 503


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_the_example_runs_and_stops_cleanly_with_a_stream_open(stop, state_root):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = "http://{}:{}".format(*listener.getsockname())
        command = [sys.executable, "-m", "uvicorn", "fastapi_app:app", "--app-dir", EXAMPLES]
        command += ["--fd", str(listener.fileno()), "--log-level", "warning"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = subprocess.Popen(command, pass_fds=[listener.fileno()], **pipes)
    with process, client(url) as http, ExitStack() as stack:
        stack.callback(process.kill)
        path = "/state/v1/states/acme.reminders/a"
        assert http.get(path).status_code == 401
        http.get(process.stdout.readline().strip().partition(":8000")[2])
        stream = stack.enter_context(events(http, path))
        asked = {"event": "asked", "payload": {"text": "tea", "seconds": 0.05}}
        http.post(f"{path}/dispatch", json=asked).raise_for_status()
        assert process.stdout.readline() == "Reminder: tea\n"
        process.send_signal(stop)
        assert [data.get("event") for *_, data in stream][:3] == [None, "asked", "due"]
        assert process.communicate(timeout=30) == ("", "")
    assert process.returncode in (0, -stop)
    assert not (state_root / "state.db-wal").exists()  # The store was closed.


FORKING = """
import os, sys
from fastapi.testclient import TestClient
from embedding.programs import BOARD, TASK, board
from statekernel_service import create_app

http = TestClient(create_app(board.board, authorize=lambda request: "member"))
add = lambda: print(http.post(f"{BOARD}/dispatch", json=TASK).json()["revision"], flush=True)
add()
if os.fork():
    assert os.wait()[1] == 0
add()
"""


def test_a_server_that_forks_after_loading_the_app_works_in_each_process():
    env = os.environ | {"PYTHONPATH": str(EXAMPLES.parent / "tests")}
    printed = subprocess.check_output([sys.executable, "-c", FORKING], env=env, timeout=60)
    assert printed.split() == [b"1", b"2", b"3"]
