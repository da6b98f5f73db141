"""The steps of a run, and the slots that limit how many are active."""

import random
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack
from itertools import islice

import pytest

import statekernel as sk
from statekernel.kits import executions
from statekernel.kits.executions import Executions

STEPS = {
    "validating": {"preparing", "failed"},
    "preparing": {"running", "failed", "cancelled"},
    "running": {"collecting", "failed", "cancelling", "timed_out_pending"},
    "cancelling": {"cancelled"},
    "timed_out_pending": {"timed_out"},
    "collecting": {"succeeded", "failed"},
}
STATUSES = sorted(set(STEPS).union(*STEPS.values()))
WITHOUT_HOLDER = {"cancelling": "cancelled", "timed_out_pending": "timed_out"}


def paths(path=("validating",)):
    yield path
    for step in sorted(STEPS.get(path[-1], ())):
        yield from paths((*path, step))


def reason(call, *arguments):
    try:
        call(*arguments)
    except sk.Rejected as refusal:
        return refusal.data["reason"]
    return None


@pytest.mark.parametrize("path", list(paths()), ids=">".join)
def test_only_the_listed_steps_are_taken_and_a_release_ends_the_run_once(memory_store, path):
    runs = Executions(memory_store(executions.define("t.runs")))
    for to in STATUSES:
        id = runs.start("s").id
        for step in path[1:]:
            runs.advance(id, step)
        legal = to in STEPS.get(path[-1], ())
        assert reason(runs.advance, id, to) == (None if legal else "illegal-step")
        status = to if legal else path[-1]
        assert [runs.release(id), runs.release(id)] == [status in STEPS, False]
        end = WITHOUT_HOLDER.get(status, "failed") if status in STEPS else status
        assert runs.get(id).status == end


@pytest.mark.parametrize("seed", range(3))
def test_slots_agree_with_a_plain_dict(memory_store, fixed_clock, seed):
    pick = random.Random(seed)
    store = memory_store(executions.define("t.runs", per_session=2, keep_finished=5))
    runs, slots, ids, now = Executions(store), {}, ["none"], 0
    for _ in range(500):
        id, session = pick.choice(ids[-6:]), pick.choice("abc")
        call = pick.choice(["start", "start", "heartbeat", "release", "tick"])
        if call == "start" and sum(held == session for held, _ in slots.values()) == 2:
            assert reason(runs.start, session) == "session-full"
        elif call == "start" and len(slots) == 4:
            assert reason(runs.start, session) == "full"
        elif call == "start":
            ids.append(runs.start(session, lease_seconds=3).id)
            slots[ids[-1]] = session, now + 3
        elif call == "heartbeat" and id in slots:
            runs.heartbeat(id)
            slots[id] = slots[id][0], now + 3
        elif call == "heartbeat":
            assert reason(runs.heartbeat, id) in ("ended", "unknown")
        elif call == "release":
            assert runs.release(id) == (slots.pop(id, None) is not None)
        else:
            fixed_clock.advance(1)
            now += 1
            slots = {id: slot for id, slot in slots.items() if slot[1] > now}
        assert [run.id for run in runs.active()] == list(slots)
        assert [run.id for run in runs.active("a")] == [i for i in slots if slots[i][0] == "a"]
    state = store.read().state
    assert len(state.finished) == 5
    assert set(state.runs) == {*state.finished, *state.slots}


def test_an_expired_run_ended_when_its_slot_did_and_cannot_go_on(memory_store, fixed_clock):
    runs = Executions(memory_store(executions.define("t.runs")))
    id = runs.start("s", detail={"command": "make"}).id
    fixed_clock.advance(30)
    runs.advance(id, "preparing")
    fixed_clock.advance(30)
    expired_at = fixed_clock.now
    fixed_clock.advance(5)
    run = runs.get(id)
    assert (run.status, run.abandoned, run.ended_at) == ("failed", "expired", expired_at)
    assert reason(runs.advance, id, "running") == "illegal-step"
    runs.start("s")
    assert runs.get(id) == run and run.detail == {"command": "make"}


def test_hold_sends_heartbeats_and_releases_after_an_error(memory_store, fixed_clock):
    store = memory_store(executions.define("t.runs"))
    runs = Executions(store)
    with pytest.raises(KeyError), runs.hold("s", lease_seconds=0.03) as run:
        assert [c.event for c in islice(store.watch(timeout=30), 2)] == ["heartbeat"] * 2
        raise KeyError
    assert (runs.get(run.id).abandoned, runs.active()) == ("released", [])


def test_a_detail_or_a_setting_past_its_limit_is_refused(memory_store):
    runs = Executions(memory_store(executions.define("t.runs")))
    with pytest.raises(sk.BudgetExceeded):
        runs.start("s", detail="x" * 4095)
    with pytest.raises(sk.BudgetExceeded):
        runs.advance(runs.start("s").id, "failed", detail="x" * 4095)
    with pytest.raises(sk.InvalidDefinition, match="max_active"):
        executions.define("t.runs", max_active=0)


HOLDER = """
import sys
import statekernel as sk
from statekernel.kits import executions
try:
    with executions.Executions(sk.open(executions.define("t.runs"))).hold(sys.argv[1]):
        print("held", flush=True)
        sys.stdin.read()
except sk.Rejected:
    print("refused")
"""


def test_processes_share_the_slots_and_those_of_the_killed_expire(fixed_clock):
    with ExitStack() as stack, sk.open(executions.define("t.runs")) as store:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        holders = [
            stack.enter_context(subprocess.Popen([sys.executable, "-c", HOLDER, session], **pipes))
            for session in "aabcde"
        ]
        assert Counter(h.stdout.readline() for h in holders) == {"held\n": 4, "refused\n": 2}
        for holder in holders:
            holder.kill()
            holder.wait()
        runs = Executions(store)
        fixed_clock.now = store.changes(newest_first=True, limit=1).changes[0].committed_at
        assert len({run.session for run in runs.active()}) == 4
        assert reason(runs.start, "f") == "full"
        fixed_clock.advance(60)
        assert [runs.start("f")] == runs.active()
