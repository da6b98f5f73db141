"""Kills and interrupts, as a write upgrades the store, adds to the tail or empties it."""

import random
import shutil
import signal
import sys
from itertools import count

from drivers.notes import Add, child, items, opened, sql, write
from statekernel.drivers import sqlite
from statekernel.drivers.base import may_upgrade
from statekernel.drivers.sqlite import disk
from statekernel.drivers.sqlite.driver import TURNS_BEFORE_TAIL

WRITER = f"""
import apsw, signal
from statekernel.drivers.sqlite import disk
disk.reserve_pages = lambda path: 24  # So that the tail fills at every fourth write.
left = 0

def count_down():
    global left
    if (left := left - 1) == 0:
        os.kill(os.getpid(), signal.SIGKILL)

class File(apsw.VFSFile):
    def xWrite(self, data, offset):
        count_down()
        super().xWrite(data, offset)

class Files(apsw.VFS):
    def xOpen(self, name, flags):
        return File("unix", name, flags)

files = Files("killing", "unix", makedefault=True)
for line in sys.stdin:
    if not os.fork():
        with opened() as store:
            for _ in range({TURNS_BEFORE_TAIL}):
                store.dispatch(Add("0"), key="0")
            left = int(line)
            for n in range(1, 7):
                store.dispatch(Add(str(n)), key=str(n))
                print(n, end=" ", flush=True)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]))
"""


def test_a_kill_between_two_writes_to_the_files_loses_nothing(state_root, tmp_path):
    allowed = may_upgrade.set(False)
    write("0")
    may_upgrade.reset(allowed)
    shutil.copy(state_root / "state.db", tmp_path)
    chance, formats, writes = random.Random(0), set(), 0
    with child(WRITER) as process:
        while True:
            for each in state_root.glob("state.db-[ws]*"):
                each.unlink()
            shutil.copy(tmp_path / "state.db", state_root)
            print(writes := writes + chance.randint(1, 9), file=process.stdin, flush=True)
            *acknowledged, status = process.stdout.readline().split()
            formats.add((sql(state_root, "PRAGMA user_version")[0][0], len(acknowledged)))
            with opened() as store:
                assert items(store)[1:] in (
                    acknowledged,
                    [*acknowledged, str(len(acknowledged) + 1)],
                )
            write(*"0123456")
            with opened() as store:
                assert (items(store), store.verify().keys) == ([*"0123456"], 7)
            if int(status) != -signal.SIGKILL:
                break
    assert status == "0" and formats >= {(1, 0), (2, 3), (2, 6)}, formats


def interrupting(lines):
    """A trace function that raises at that line of the code of the tail and the turn."""
    files = {sqlite.tail.__file__, sqlite.formats.__file__, sqlite.packing.__file__}
    left = count(lines, -1)

    def trace(frame, event, argument):
        code = frame.f_code
        if code.co_filename in files or code.co_name in ("empty_tail", "_store"):
            if event == "line" and not next(left):
                raise KeyboardInterrupt
            return trace
        return None

    return trace


def test_an_interrupt_leaves_a_store_that_goes_on(state_root, monkeypatch):
    monkeypatch.setattr(disk, "reserve_pages", lambda path: 24)
    expected, interrupts = [], 0
    with opened() as store, opened() as other:
        for lines in range(0, 250, 7):
            for text in f"{lines}a", f"{lines}b", f"{lines}c":
                sys.settrace(interrupting(lines))
                try:
                    store.dispatch(Add(text), key=text)
                except KeyboardInterrupt:
                    interrupts += 1
                finally:
                    sys.settrace(None)
                assert items(other) in (expected, [*expected, text])
                store.dispatch(Add(text), key=text)
                expected.append(text)
        assert (items(store), other.verify().keys) == (expected, len(expected))
    assert interrupts > 20
