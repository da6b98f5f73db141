"""Shell loops drain a served queue while some are killed. `QUEUE_ITEMS` sets how many items."""

import os
import random
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import statekernel as sk
from statekernel.kits import queue

ITEMS = int(os.environ.get("QUEUE_ITEMS", "100"))
SCRIPT = Path(__file__).with_name("queue_curl_worker.sh")
APP = "from statekernel.kits import queue\njobs = queue.define('t.queue', max_attempts=100)\n"


def kill(loop):
    os.killpg(loop.pid, signal.SIGKILL)
    loop.wait()


def logged(log, word):
    lines = log.read_text().split("\n")[:-1]
    return [int(line.split()[1]) for line in lines if line.startswith(word)]


def drain(jobs, env, log):
    """Kills each loop that stalls, and one more, wherever it is, for every 25 items done."""
    pick, kills, at_random = random.Random(7), 0, 0
    loops, ends = [], time.monotonic() + 60 + ITEMS / 10
    try:
        while left := jobs.status().size:
            assert time.monotonic() < ends, f"{left} items are left"
            while len(loops) < 8:
                loops.append(subprocess.Popen(["bash", SCRIPT], env=env, start_new_session=True))
            stalled = logged(log, "stalled")
            victims = {loop for loop in loops if loop.pid in stalled}
            if at_random < (ITEMS - left) // 25:
                victims.add(pick.choice(loops))
                at_random += 1
            for victim in victims:
                loops.remove(victim)
                kill(victim)
            kills += len(victims)
            time.sleep(0.02)
    finally:
        for loop in loops:
            kill(loop)
    return kills


def test_eight_curl_workers_acknowledge_each_item_once_while_some_are_killed(
    start_worker, tmp_path
):
    app, log, stalls = tmp_path / "app.py", tmp_path / "log", tmp_path / "stalls"
    app.write_text(APP)
    log.touch()
    stalls.mkdir()
    stalled = range(10, ITEMS, 50)
    for item in stalled:
        (stalls / str(item)).touch()
    worker = start_worker(app)
    with sk.open(queue.define("t.queue"), url=worker.url, token=worker.token) as store:
        jobs = queue.Queue(store)
        ids = [jobs.put(item, priority=item % 3) for item in range(ITEMS)]
        url = f"{worker.url}/v1/states/t.queue/{store.instance}"
        env = {"URL": url, "TOKEN": worker.token, "LOG": str(log), "STALLS": str(stalls)}
        kills = drain(jobs, {"PATH": os.environ["PATH"], **env}, log)
        history = list(store.watch(after=0, timeout=0))

    acks = [c.payload for c in history if c.event == "ack"]
    takes = sum(c.event == "take" for c in history)
    assert Counter(ack["id"] for ack in acks) == Counter(ids)
    told = logged(log, "acked")
    assert len(told) == len(set(told))
    # A loop may be killed between its ack and its note of that; the last eight are killed too.
    assert len(told) >= ITEMS - kills - 8
    assert kills >= len(stalled) and takes >= ITEMS + len(stalled)
    print(f"{ITEMS} items, {takes} takes, {len(acks)} acks, {len(told)} noted, {kills} kills")
