"""Programs that hold a worker, served by uvicorn on a thread."""

import socket
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import uvicorn
from fastapi import FastAPI

from api.calls import until
from statekernel.hooks.modules import load_module
from statekernel_service import create_app

EXAMPLES = Path(__file__).parents[2] / "examples"
board = load_module(str(EXAMPLES / "board.py"))
BOARD = "/v1/states/acme.board/a"
TASK = {"event": "task_added", "payload": {"id": "t", "title": "Write docs"}}


def by_cookie(request):
    return request.cookies.get("role")


@contextmanager
def serving(program, **options):
    """Gives its URL. The block does not end until uvicorn has, with no limit of its own."""
    server = uvicorn.Server(uvicorn.Config(program, log_config=None, ws="none", **options))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            until(lambda: server.started)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join(30)
    assert not thread.is_alive(), "uvicorn did not stop"


@contextmanager
def mounted(*definitions, prefix="/my/state", program=None, **options):
    """Gives the worker's URL."""
    with closing(create_app(*(definitions or [board.board]), **options)) as app:
        program = program or FastAPI()
        program.mount(prefix, app)
        with serving(program) as url:
            yield url + prefix


def client(url, **options):
    return httpx.Client(base_url=url, trust_env=False, verify=False, timeout=30, **options)
