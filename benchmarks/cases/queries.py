"""The example tracker at 20,000 and 100,000 issues of 1 KB, beside ten and plain SQLite."""

import os
import random
import shutil
import sqlite3
import subprocess
import sys
import time
from collections import defaultdict
from functools import partial
from itertools import accumulate, islice
from pathlib import Path
from statistics import median
from string import ascii_lowercase

from examples.tracker import Added, Edited, Released, ready, tracker

import statekernel as sk
from benchmarks.cases.hooks import host_input, script
from benchmarks.contenders import fts
from benchmarks.measure import Row
from benchmarks.workload import check
from statekernel.core.journal import journal

_choose = random.Random(1)
WORDS = ["".join(_choose.choices(ascii_lowercase, k=_choose.randint(3, 9))) for _ in range(30_000)]
ZIPF = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
WANTED = f"{WORDS[2000]} {WORDS[5000]}"  # Together they are in about one issue in a hundred.
CALLS = {
    "entry": "one entry",
    "top": "the top ten",
    "search": "a search",
    "edit": "an edit",
    "claim": "a claim",
}
OURS = """
import os, sys
import statekernel as sk
from examples.tracker import *

name, words = sys.argv[1:]
with sk.open(tracker, instance="bench") as store:
    assert (done := {
        "entry": lambda: store.part("issues", "i7", kind=Issue),
        "history": lambda: store.changes(path="/issues/i7").changes,
        "top": lambda: store.query(ready).value,
        "search": lambda: store.query(search, words).value,
        "edit": lambda: store.dispatch(Edited("i7", title=os.urandom(8).hex())).revision,
        "claim": lambda: store.dispatch(Claimed("me")).reply[0],
    }[name]())
with open("/proc/self/status") as status:
    print(status.read().partition("VmHWM:")[2].split()[0], done if name == "claim" else "")
"""
HANDLER = """
import os
from examples.tracker import *
from statekernel.hooks import HookReply, hook_handler

@hook_handler("bench")
def bench(hook):
    store = hook.open(tracker, instance="bench")
    store.dispatch(Edited("i7", body=os.urandom(500).hex()), key=hook.key)
    return HookReply(context=f"found {len(store.query(ready).value)}")
"""


def text(choose, words):
    return " ".join(choose.choices(WORDS, cum_weights=ZIPF, k=words))


def issues(count):
    choose = random.Random(count)
    for number in range(count):
        title = WANTED if number == 3 else text(choose, 6)
        yield Added(f"i{number}", title, text(choose, 122), choose.randrange(5), ["bug"])


def edits(count, entries):
    choose = random.Random(count)
    for _ in range(count):
        id, title = f"i{choose.randrange(4, entries)}", text(choose, 6)
        yield Edited(id, title=title, priority=choose.randrange(5))


class Tracker:
    def __init__(self, run, entries, edited):
        self.root = run.folder.resolve() / str(entries)
        self.env = {**os.environ, "STATEKERNEL_STATE_ROOT": str(self.root)}
        self.env["PYTHONPATH"] = os.getcwd()
        self.memory = defaultdict(list)
        self._script = script(run, "ours.py", OURS)
        with self.open() as store:
            for events in issues(entries), edits(edited, entries):
                while batch := list(islice(events, 1000)):
                    store.dispatch_all(batch, timeout=60)
            check("commits stored", store.info().revision, entries + edited)

    def open(self):
        return sk.open(tracker, instance="bench", url=f"sqlite://{self.root}/state.db")

    def in_new_process(self, name):
        taken, printed = timed([sys.executable, self._script, name, WANTED], env=self.env)
        kilobytes, *claimed = printed.split()
        self.memory[name].append(int(kilobytes) * 1024 / 1e6)
        for id in claimed:
            with self.open() as store:
                store.dispatch(Released(id.decode()))
        return taken

    def bring_a_snapshot_near(self):
        """Write until one is due within a few hundred hooks. Gives the last one's revision."""
        with self.open() as store:
            store.read()
            instance = store._handle.backend()
            while True:
                with instance.engine.driver.reader() as reader:
                    head = journal.read_head(instance.address, reader.head(instance.address))
                if (left := head.size - head.backlog) < min(150_000, head.size // 50):
                    return store.info().opening.snapshot
                store.dispatch(Edited("i7", body=os.urandom(min(left // 4, 200_000)).hex()))


def timed(command, **settings):
    started = time.perf_counter()
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, **settings).stdout
    return 1000 * (time.perf_counter() - started), printed


def new_processes(run):
    small = Tracker(run, 10, 20)
    for entries in run.pick((20_000, 100_000), (300,)):
        large, plain = Tracker(run, entries, run.pick(40_000, 100)), run.folder / f"{entries}.db"
        fts.create(plain, issues(entries))
        for name, what in CALLS.items():
            by_hand = [sys.executable, "-m", fts.__name__, plain, name, WANTED]
            turns = {
                "large": partial(large.in_new_process, name),
                "small": partial(small.in_new_process, name),
                "plain": lambda command=by_hand: timed(command)[0],
            }
            found, label = run.interleave(turns, 25), f"new process, {what} of {entries:,}"
            yield Row(label, "ms", found["large"], "ours at ten", found["small"], at_most=1.2)
            yield Row(label, "ms", found["large"], "plain SQLite, FTS5", found["plain"])
        more = max(max(large.memory[name]) - median(small.memory[name]) for name in CALLS)
        yield Row(f"new process, most memory over ten, at {entries:,}", "MB", [more], at_most=15)


def entry_history(run):
    entries, edited = run.pick((20_000, 80_000), (300, 100))
    large, label = (
        Tracker(run, entries, edited),
        f"one entry's history of {entries + edited:,} commits",
    )
    yield Row(f"{label}, building the index", "ms", [large.in_new_process("history")])
    turns = {name: partial(large.in_new_process, name) for name in ("history", "entry")}
    found = run.interleave(turns, 25)
    yield Row(
        f"new process, {label}", "ms", found["history"], "a read of it", found["entry"], at_most=1.3
    )


def warm(run):
    entries = run.pick(20_000, 300)
    store = run.keep(Tracker(run, entries, run.pick(40_000, 100)).open())
    fts.create(run.folder / "plain.db", issues(entries))
    database, repeats = sqlite3.connect(run.folder / "plain.db"), run.pick(500, 5)
    run.stack.callback(database.close)

    def microseconds(call):
        check("issues found", len(call()), 10)
        started = time.perf_counter()
        for _ in range(repeats):
            call()
        return 1e6 * (time.perf_counter() - started) / repeats

    sql, match = f"SELECT * {fts.READY} 10", " OR ".join(WANTED.split())
    for what, ours, plain, bound in [
        ("top", lambda: store.query(ready).value, lambda: database.execute(sql).fetchall(), 3),
        ("search", lambda: store.query("search", text=WANTED).value, None, None),
    ][: run.pick(2, 1)]:
        plain = plain or partial(fts.call, database, what, match)
        turns = {"ours": partial(microseconds, ours), "plain": partial(microseconds, plain)}
        found, label = run.interleave(turns, 9), f"warm, {CALLS[what]} of {entries:,}"
        yield Row(label, "us", found["ours"], "plain SQLite, FTS5", found["plain"], at_most=bound)


def hooks(run):
    """A snapshot falls due early in the run, and halfway the read model is deleted."""
    entries, count = run.pick((100_000, 2000), (300, 30))
    large, samples = Tracker(run, entries, run.pick(40_000, 100)), []
    snapshot = large.bring_a_snapshot_near()
    launcher = Path(sys.executable).with_name("statekernel-hook")
    command = [launcher, script(run, "handler.py", HANDLER)]
    for number in range(count):
        if number == count // 2:
            shutil.rmtree(large.root / "state.db-read-models")
        taken, printed = timed(command, input=host_input().encode(), env=large.env)
        check("hook answered", b"found 10" in printed, True)
        samples.append(taken)
    with large.open() as store:
        check("snapshot taken", store.info().opening.snapshot > snapshot, True)
    yield Row(f"hook with an edit and a query, at {entries:,}", "ms", samples)
    yield Row(f"the slowest of those {count:,} hooks", "ms", [max(samples)], at_most=5000)
