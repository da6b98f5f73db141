"""What a hook costs: as a command, over a bare dispatch in a new process; and over HTTP."""

import asyncio
import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from statistics import median
from uuid import uuid4

import statekernel as sk
from benchmarks.connection import Connection
from benchmarks.measure import Row
from benchmarks.servers import Worker, encode
from benchmarks.workload import check

STATE = """
import statekernel as sk
from benchmarks.served.msgspec_small import definition
from benchmarks.states import Touched
"""
HANDLER = f"""{STATE}
from statekernel.hooks import HookReply, hook_handler

@hook_handler("bench")
def bench(hook):
    hook.open(definition).dispatch(Touched(1, hook.tool_name, hook.paths[0]), key=hook.key)
    return HookReply(context="recorded")
"""
BARE = f"""{STATE}
import os

with sk.open(definition) as store:
    store.dispatch(Touched(1, "Edit", "app.py"), key=os.urandom(16).hex())
os._exit(0)  # The launcher skips the interpreter's shutdown too.
"""


def host_input():
    call = {"tool_name": "Edit", "tool_input": {"file_path": "app.py"}, "tool_use_id": str(uuid4())}
    return encode({"hook_event_name": "PostToolUse", "session_id": "s", "cwd": os.getcwd(), **call})


def script(run, name, text):
    path = run.folder / name
    path.write_text(text)
    return str(path)


def command(run):
    from benchmarks.served.msgspec_small import definition

    root = run.folder.resolve() / "root"
    env = {**os.environ, "STATEKERNEL_STATE_ROOT": str(root), "PYTHONPATH": os.getcwd()}

    def milliseconds(*arguments):
        sent, started = host_input().encode(), time.perf_counter()
        subprocess.run(arguments, input=sent, env=env, check=True, stdout=subprocess.DEVNULL)
        return 1000 * (time.perf_counter() - started)

    launcher = Path(sys.executable).with_name("statekernel-hook")
    turns = {
        "hook": partial(milliseconds, launcher, script(run, "handler.py", HANDLER)),
        "bare": partial(milliseconds, sys.executable, script(run, "bare.py", BARE)),
    }
    turns["bare"]()  # Creates the database.
    found = run.interleave(turns, 41)
    with sk.open(definition, url=f"sqlite://{root}/state.db") as store:
        check("events stored", store.read().revision, 1 + 2 * len(found["hook"]))
    # A hook that comes out ahead of the bare dispatch costs nothing more.
    extra = max(0, median(found["hook"]) - median(found["bare"]))
    yield Row("hook command, over a bare dispatch in a new process", "ms", [extra], at_most=10)


def http(run):
    worker = Worker(run, [script(run, "handler.py", HANDLER)])
    calls, warm = run.pick(1000, 20), 10

    async def time_calls():
        connection, samples = await Connection.open(worker), []
        for _ in range(warm + calls):
            request = worker.request("POST", "/v1/hooks/bench", host_input())
            started = time.perf_counter()
            await asyncio.wait_for(connection.send(request, b"recorded"), 10)
            samples.append(1000 * (time.perf_counter() - started))
        connection.transport.close()
        return samples[warm:]

    samples = asyncio.run(time_calls())
    check("events stored", worker.writes_to(sk.workspace_id()), warm + calls)
    yield Row("hook over HTTP, with one dispatch", "ms", samples, at_most=3)
