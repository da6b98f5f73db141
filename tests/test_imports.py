"""What importing the package does to a process."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize("setup", ["", "gc.disable()", "gc.freeze()", "gc.set_threshold(5, 6, 7)"])
def test_importing_leaves_the_garbage_collector_as_it_was(setup):
    code = f"""
import gc
{setup}
def settings():
    return gc.isenabled(), gc.get_threshold(), gc.get_freeze_count() > 0
before = settings()
import statekernel, statekernel_service.cli
assert settings() == before, settings()
"""
    subprocess.run([sys.executable, "-c", code], check=True)


PLAIN_DISPATCH = """
import sys, msgspec, statekernel as sk

class Count(msgspec.Struct):
    by: int = 0

def reduce(state, event, ctx):
    state.by += event.by

definition = sk.define_state(
    "plain.count", schema=Count, initial=Count(), events={"add": Count}, reduce=reduce
)
with sk.open(definition) as store:
    store.dispatch(Count(1), key=sys.argv[1])
print(*sys.modules)
"""
LIBRARIES = {"asyncio", "dataclasses", "json", "logging", "pathlib", "random", "subprocess"}
RARELY_NEEDED = (
    *("async_store", "consumer", "hooks", "kits", "outbox", "read_model", "runner", "work"),
    *("core.find", "core.journal.reports", "core.queries", "core.work.rules"),
    *("engine.blobs", "engine.maintenance", "engine.read_models", "engine.retention"),
)


def test_a_plain_dispatch_loads_nothing_that_it_does_not_use():
    for key in "creates the database", "opens it":
        command = [sys.executable, "-c", PLAIN_DISPATCH, key]
        loaded = set(subprocess.check_output(command, text=True).split())
    assert "statekernel.drivers.sqlite" in loaded
    assert loaded & (LIBRARIES | {f"statekernel.{name}" for name in RARELY_NEEDED}) == set()
