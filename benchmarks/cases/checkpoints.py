"""What a long LangGraph conversation costs: on ours, on `SqliteSaver`, and with `DeltaChannel`."""

import os
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial

from benchmarks.measure import Row

PEERS = {"saver": "SqliteSaver", "delta": "SqliteSaver, DeltaChannel"}
NAMES, ROUNDS = ["kernel", *PEERS], 20


def start(run, name):
    (run.folder / name).mkdir(exist_ok=True)
    command = [sys.executable, "-m", "benchmarks.conversation", name, run.folder / name / "db"]
    pipe, env = subprocess.PIPE, os.environ | {"LANGSMITH_TRACING": "false"}
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=env)


def ask(process, line):
    print(line, file=process.stdin, flush=True)
    if not (answer := process.stdout.readline()):
        raise RuntimeError(f"a contender failed: {process.args}")
    return float(answer)


def conversation(run):
    turns = run.pick(500, 20)

    def resume(name):
        started = time.perf_counter()
        with start(run, name) as process:
            first, whole = ask(process, f"resume {turns}"), time.perf_counter() - started
            return first, ask(process, f"resume {turns}"), whole

    with ExitStack() as stack:
        talk = f"talk {turns // run.pick(ROUNDS, 1)}"
        talkers = {n: partial(ask, stack.enter_context(start(run, n)), talk) for n in NAMES}
        spent = run.interleave(talkers, ROUNDS)
    cpu = {name: [sum(spent[name])] for name in NAMES}
    files = {name: [f for f in (run.folder / name).rglob("*") if f.is_file()] for name in NAMES}
    disk = {name: [sum(file.stat().st_size for file in files[name]) / 1e6] for name in NAMES}
    resumed = run.interleave({name: partial(resume, name) for name in NAMES}, 9)
    first, again, whole = (
        {name: [1000 * each[n] for each in resumed[name]] for name in NAMES} for n in range(3)
    )
    for what, unit, found, bound in [
        ("disk", "MB", disk, 0.04),
        ("CPU", "s", cpu, 1),
        ("first resume of a process", "ms", first, 2),
        ("resume with a new checkpointer", "ms", again, 2),
        ("start Python, import and resume", "ms", whole, None),
    ]:
        for peer, against in PEERS.items():
            label, most = f"LangGraph, {turns} turns, {what}", bound if peer == "saver" else None
            yield Row(label, unit, found["kernel"], against, found[peer], at_most=most)
