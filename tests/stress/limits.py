"""Each stated limit at its edge, one past it and far past it, embedded and through a worker.

    PYTHONPATH=tests python -m stress.limits [WORD]

This process and its worker each have 2 GiB of address space. What is past a limit must get a
typed refusal, and soon. WORD picks the limits that have it in their name.
"""

import gc
import os
import resource
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from functools import partial
from itertools import count

import httpx

import statekernel as sk
from statekernel.hooks.inputs import read_call
from statekernel.kits import executions, folders, kv, ledger, notices, queue
from statekernel.testing.worker import RunningWorker
from stress import served
from stress.served import Ask, Carry, Grow, Heap, heap, jobs, keys, log, mail, runs

KIB, MIB = 1 << 10, 1 << 20
MEMORY = 2048 * MIB
SOON = 5  # Seconds; for a stream, beyond the time that accepting the limit itself took.
REFUSALS = ("budget-exceeded", "invalid-input", "invalid-event")
fresh = (f"i{n}" for n in count())


def quoted(size):
    """Text that is `size` bytes as JSON."""
    return "x" * (size - 2)


def nested(depth):
    value = []
    for _ in range(depth - 1):
        value = [value]
    return value


def blocks(size, filler=b"x"):
    for start in range(0, size, MIB):
        yield filler * min(MIB, size - start)


def fill_kv(store, size):
    """`size` values of 32 KiB with their keys."""
    store.dispatch_all([kv.Set(f"{n:04}", quoted(32 * KIB - 16)) for n in range(size)])


def notify(store, text="hello", times=1):
    for _ in range(times):
        notices.Notices(store).send(notices.Recipient(session="s"), text)


def commit_keys(store, size):
    ops = [{"op": "set", "key": str(n), "value": 1} for n in range(size)]
    store.dispatch(sk.Event("commit", {"seen": {}, "ops": ops}))


def start_run(store, size):
    executions.Executions(store).start("s", detail=quoted(size))


def start_stage(store, size):
    ledger.Ledger(store).append(ledger.StageStarted(stage="s" * size))


# A name, the state, the most that is allowed, far too much, and how to try an amount.
ON_A_STORE = [
    ("event_bytes", heap, MIB, 100 * MIB, lambda s, n: s.dispatch(Carry(quoted(n - 10)))),
    ("state_bytes", heap, 16 * MIB, 100 * MIB, lambda s, n: s.dispatch(Grow(n - 11))),
    (
        "state_bytes, reset",
        heap,
        16 * MIB,
        100 * MIB,
        lambda s, n: s.reset(state=Heap("x" * (n - 11))),
    ),
    ("depth", heap, 64, 100_000, lambda s, n: s.dispatch(Carry(nested(n - 1)))),
    ("batch_events", heap, 1000, 5_000_000, lambda s, n: s.dispatch_all([Carry()] * n)),
    ("key_length", heap, 512, 100 * MIB, lambda s, n: s.dispatch(Carry(), key="k" * n)),
    ("pending_work", heap, 10_000, 20_000_000, lambda s, n: s.dispatch(Ask(n))),
    ("payload", heap, 256 * MIB, 1 << 40, lambda s, n: s.put_payload(blocks(n))),
    ("page", heap, 10_000, 10**30, lambda s, n: s.changes(limit=n)),
    ("consumers", heap, 64, 10**6, lambda s, n: [s.consumer(f"c{c}") for c in range(n)]),
    ("kv key", keys, 128, 100 * MIB, lambda s, n: kv.Kv(s).set("k" * n, 1)),
    ("kv value", keys, 64 * KIB, 100 * MIB, lambda s, n: kv.Kv(s).set("k", quoted(n))),
    ("kv live_bytes", keys, 16, 1000, fill_kv),
    ("kv ops", keys, 1000, 500_000, commit_keys),
    ("queue item", jobs, 256 * KIB, 100 * MIB, lambda s, n: queue.Queue(s).put(quoted(n))),
    ("queue priority", jobs, 100, 10**30, lambda s, n: queue.Queue(s).put(1, priority=n)),
    ("queue delay", jobs, 366 * 86_400, 1e300, lambda s, n: queue.Queue(s).put(1, delay=n)),
    ("executions detail", runs, 4 * KIB, 100 * MIB, start_run),
    ("notice text", mail, 2000, 100 * MIB, lambda s, n: notify(s, text="x" * n)),
    ("notices per recipient", mail, 50, 10**6, lambda s, n: notify(s, times=n)),
    ("ledger name", log, 512, 100 * MIB, start_stage),
    ("ledger page", log, 1000, 10**30, lambda s, n: ledger.Ledger(s).list(limit=n)),
]


def on_a_new_store(definition, where, attempt, amount):
    with sk.open(definition, instance=next(fresh), **where) as store:
        attempt(store, amount)


class Problem(Exception):
    def __init__(self, response):
        response.read()
        self.code = response.json()["code"]


def post(client, path, **body):
    with client.stream("POST", path, **body) as response:
        if response.is_error:
            raise Problem(response)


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


def stage(socket, size):
    """`size` writes of just under 1 MiB for a socket that nothing listens at."""
    os.environ["STATEKERNEL_STATE_ROOT"] = f"{socket}.{next(fresh)}"
    with sk.open(heap, instance="a", url=f"unix://{socket}", token="t", outbox=True) as store:
        for _ in range(size):
            with suppress(sk.Staged):
                store.dispatch(Carry(quoted(MIB - KIB)), timeout=0.05)


def limits(folder, worker, client):
    places = {
        "embedded": {"url": f"sqlite://{folder}/embedded.db"},
        "worker": {"url": worker.url, "token": worker.token},
    }
    for name, definition, most, far, attempt in ON_A_STORE:
        for place, where in places.items():
            yield f"{name}, {place}", most, far, partial(on_a_new_store, definition, where, attempt)
    event, envelope = b'{"event":"carry","payload":{}}', 64 * KIB + 6 * 512  # With a key.
    yield (
        "dispatch body",
        6 * MIB + envelope,
        4096 * MIB,
        partial(padded, client, "dispatch", event),
    )
    batch = b'{"events":[%s]}' % event
    yield "batch body", 64 * MIB + envelope, 4096 * MIB, partial(padded, client, "batch", batch)
    yield "stream instances", 1000, 100_000, partial(follow, client)
    yield "outbox bytes", 64, 10**6, partial(stage, f"{folder}/absent")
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
        for name, most, far, attempt in limits(folder, worker, client):
            if word not in name:
                continue
            tried = at, over, beyond = [outcome(attempt, n) for n in (most, most + 1, far)]
            refused = over[0] in REFUSALS and beyond[0] in REFUSALS
            held = at[0] == "accepted" and refused and beyond[1] < at[1] + SOON
            cells = [f"{result:>16} {seconds:5.2f} s" for result, seconds in tried]
            print("ok  " if held else "FAIL", f"{name:32}", *cells, flush=True)
            failed |= not held
        print(worker.output)
    return failed


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
