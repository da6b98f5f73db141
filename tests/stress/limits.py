"""Each stated limit at its edge, one past it and far past it, embedded and through a worker.

    PYTHONPATH=tests python -m stress.limits [WORD]

This process and its worker each have 2 GiB of address space. What is past a limit must get a
typed refusal, and soon. WORD picks the limits that have it in their name.
"""

import gc
import json
import os
import resource
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from functools import partial
from http.client import HTTPResponse
from pathlib import Path

import httpx
from msgspec.structs import replace

import statekernel as sk
from api.calls import bare_request
from statekernel.hooks.formats.inputs import read_call
from statekernel.kits import folders
from statekernel.outbox.folder import Folder
from statekernel.testing.worker import RunningWorker
from stress import served
from stress.amounts import KIB, MIB, Limit, blocks, fresh, quoted
from stress.served import Carry, heap
from stress.store_limits import store_limits

MEMORY = 2048 * MIB
SOON = 5  # Seconds; for a stream, beyond the time that accepting the limit itself took.


class Problem(Exception):
    def __init__(self, body):
        self.code = json.loads(body)["code"]


def post(client, path, **body):
    with client.stream("POST", path, **body) as response:
        if response.is_error:
            raise Problem(response.read())


def padded(client, route, body, size):
    """A good request, made longer with spaces, and sent with no declared length."""

    def content():
        yield body
        yield from blocks(size - len(body), b" ")

    path = f"/v1/states/limits.heap/{next(fresh)}/{route}"
    post(client, path, content=content(), headers={"content-type": "application/json"})


def follow(client, size):
    instances = [{"state": "limits.heap", "instance": f"s{n}"} for n in range(size)]
    post(client, "/v1/stream", json={"instances": instances})


def long_export(client, size):
    """A good export whose first line, its line end included, is padded to `size` bytes."""
    path = f"/v1/states/limits.heap/{next(fresh)}"
    post(client, f"{path}/dispatch", json={"event": "carry", "payload": {}})
    first, rest = client.get(f"{path}/export").content.split(b"\n", 1)
    yield first
    yield from blocks(size - len(first) - 1, b" ")
    yield b"\n" + rest


def import_by_command(folder, client, size):
    with tempfile.NamedTemporaryFile(dir=folder) as file:
        file.writelines(long_export(client, size))
        file.flush()
        command = [sys.executable, "-m", "statekernel_service", "import", file.name, "--json"]
        done = subprocess.run(
            [*command, "--url", f"sqlite://{folder}/imported.db"], capture_output=True, timeout=300
        )
    if done.returncode:
        raise Problem(done.stderr)


def import_by_worker(client, size):
    post(client, f"/v1/import?instance={next(fresh)}", content=long_export(client, size))


def declare_import(worker, size):
    """No body is sent. A worker that would take it says `100 Continue`."""
    headers = f"Content-Length: {size}\r\nExpect: 100-continue\r\n"
    with bare_request(worker, "POST /v1/import", headers) as connection:
        if connection.recv(12, socket.MSG_PEEK) != b"HTTP/1.1 100":
            with HTTPResponse(connection) as response:
                response.begin()
                raise Problem(response.read())


def long_head(worker, headers):
    with bare_request(worker, "GET /healthz", headers) as caller, HTTPResponse(caller) as response:
        response.begin()
        if response.status != 200:
            raise Problem(response.read())


def stage(root, event, times):
    """Writes for a socket that nothing listens at."""
    os.environ["STATEKERNEL_STATE_ROOT"] = root
    with sk.open(heap, instance="a", url=f"unix://{root}.absent", token="t", outbox=True) as store:
        for _ in range(times):
            with suppress(sk.Staged):
                store.dispatch(event, timeout=0.05)


def stage_bytes(folder, size):
    """`size` writes of just under 1 MiB."""
    stage(f"{folder}/{next(fresh)}", Carry(quoted(MIB - KIB)), size)


def stage_entries(folder, size):
    """To save their syncs, the first 9,990 are links to one staged file."""
    outbox, linked = Folder(f"{folder}/{next(fresh)}"), 9990
    stage(outbox.root, Carry(), 1)
    (first,) = outbox.slots()
    for place in range(1, linked):
        os.link(f"{outbox.path}/{first.name}", f"{outbox.path}/{replace(first, place=place).name}")
    stage(outbox.root, Carry(), size - linked)


def limits(folder, worker, client):
    places = {
        "embedded": (Path(folder), {"url": f"sqlite://{folder}/state.db"}),
        "worker": (worker.root, {"url": worker.url, "token": worker.token}),
    }
    for place, (root, where) in places.items():
        for limit in store_limits(root, where):
            yield limit._replace(name=f"{limit.name}, {place}")
    for fields in other_limits(folder, worker, client):
        yield Limit(*fields)


def other_limits(folder, worker, client):
    event, envelope = b'{"event":"carry","payload":{}}', 64 * KIB + 6 * 512  # With a key.
    yield (
        "dispatch body",
        6 * MIB + envelope,
        4096 * MIB,
        partial(padded, client, "dispatch", event),
    )
    batch = b'{"events":[%s]}' % event
    yield "batch body", 512 * MIB + envelope, 4096 * MIB, partial(padded, client, "batch", batch)
    # What `bare_request` sends itself. Past 1 MiB the worker hangs up, which a sender sees first.
    own = len(f"GET /healthz HTTP/1.1..Host: localhost..Authorization: Bearer {worker.token}....")
    yield (
        "header bytes",
        32 * KIB,
        MIB,
        lambda n: long_head(worker, "a:".ljust(n - own - 2, "a") + "\r\n"),
    )
    yield "headers", 200, 100_000, lambda n: long_head(worker, "a:\r\n" * (n - 2))
    yield "stream instances", 1000, 100_000, partial(follow, client)
    # Either import holds the whole file in the temporary folder, so far is not very far.
    yield "import line, command", 256 * MIB, 512 * MIB, partial(import_by_command, folder, client)
    yield "import line, worker", 256 * MIB, 512 * MIB, partial(import_by_worker, client)
    yield "import body", 16 << 30, 1 << 60, partial(declare_import, worker)
    yield "outbox bytes", 64, 10**6, partial(stage_bytes, folder)
    yield "outbox entries", 10_000, 10**6, partial(stage_entries, folder)
    call = b'{"hook_event_name":"Stop"}'
    yield "hook input", 64 * MIB, 512 * MIB, lambda n: read_call(call.ljust(n))
    yield "folder quota", 256 * MIB, 1 << 40, lambda n: folders.data("a").write("f", blocks(n))


def outcome(attempt, amount):
    gc.collect()  # The last error's traceback may still hold its input.
    started = time.monotonic()
    try:
        attempt(amount)
        result = "accepted"
    except (sk.StateError, Problem) as error:
        result = error.code
    except Exception as error:
        result = type(error).__name__
    return result, time.monotonic() - started


def main(word=""):
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    failed = False
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        os.environ["STATEKERNEL_STATE_ROOT"] = f"{folder}/own"
        # Each of glibc's arenas reserves 64 MiB of address space that it does not use.
        env = {"MALLOC_ARENA_MAX": "2"}
        worker = stack.enter_context(RunningWorker([served.__file__], f"{folder}/root", env=env))
        options = {"headers": worker.headers, "trust_env": False, "timeout": 60}
        client = stack.enter_context(httpx.Client(base_url=worker.url, **options))
        for name, most, far, attempt, refusals, step in limits(folder, worker, client):
            if word not in name:
                continue
            tried = at, over, beyond = [outcome(attempt, n) for n in (most, most + step, far)]
            refused = over[0] in refusals and beyond[0] in refusals
            held = at[0] == "accepted" and refused and beyond[1] < at[1] + SOON
            cells = [f"{result:>17} {seconds:5.2f} s" for result, seconds in tried]
            print("ok  " if held else "FAIL", f"{name:32}", *cells, flush=True)
            failed |= not held
        print(worker.output)
    return failed


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
