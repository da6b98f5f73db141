"""Full, read-only and network disks. The first two are real mounts, in a private namespace."""

import os
import struct
import subprocess
import sys
from textwrap import dedent

import pytest

from statekernel.drivers.sqlite import disk

UNSHARE = ["unshare", "-m" if os.getuid() == 0 else "-rm"]
PRELUDE = """
import contextlib, io, random, subprocess
from drivers.notes import *
from statekernel_service.cli import run as command
disk, chance = sys.argv[1], random.Random(0)
root = os.environ["STATEKERNEL_STATE_ROOT"] = disk + "/root"

def mount(*words):
    subprocess.run(["mount", *words], check=True)

def cli(*words):
    shown = io.TextIOWrapper(io.BytesIO(), write_through=True)
    with contextlib.redirect_stdout(shown), contextlib.redirect_stderr(shown):
        return command(list(words)), shown.buffer.getvalue().decode()

def refusal(call, *arguments):
    try:
        call(*arguments)
    except sk.Unavailable as error:
        return error.message
    raise AssertionError("it was not refused")

def fill():
    with open(disk + "/filler", "ab", buffering=0) as file, contextlib.suppress(OSError):
        while True:
            file.write(bytes(4096))

def read_only_view():
    os.mkdir(view := disk + "/view")
    mount("--bind", root, view)
    mount("-o", "remount,ro,bind", view)
    os.environ["STATEKERNEL_STATE_ROOT"] = view

def write_outside(code):
    assert run(f"os.environ['STATEKERNEL_STATE_ROOT'] = {root!r}; {code}") == ""
"""


@pytest.fixture
def on_a_small_disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", str(folder)]
    if sys.platform != "linux" or subprocess.run([*UNSHARE, *mount]).returncode:
        pytest.skip("needs a private mount namespace")

    def run(code):
        script = f"{PRELUDE}\nmount(*{mount[1:]})\n{dedent(code)}"
        paths = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
        command = [*UNSHARE, sys.executable, "-c", script, str(folder)]
        done = subprocess.run(command, env=paths, capture_output=True, text=True, timeout=90)
        assert done.returncode == 0, done.stderr

    return run


@pytest.mark.parametrize(
    ("words", "kept_open"),
    [(["rm"], False), (["rm"], True), (["prune", "--revisions", "1"], False)],
)
def test_space_can_be_freed_on_a_full_disk(on_a_small_disk, words, kept_open):
    on_a_small_disk(f"""
    write("kept", instance="b")
    holder = {kept_open} and opened("b")
    def grow():
        with opened() as store:
            while True:
                store.dispatch_all([Add(chance.randbytes(300).hex()) for _ in range(20)])
                store.reset()
    assert "is full" in refusal(grow)
    fill()
    status, shown = cli("doctor")
    assert status == 1 and "is full" in shown and "damaged" not in shown, shown
    assert stored("b") == ["kept"]
    fill()
    status, shown = cli(*{words}, "acme.notes", "-i", "a", "--yes")
    assert status == 0, shown
    assert os.path.getsize(root + "/state.db") < 200_000
    assert os.path.getsize(root + "/state.db-reserve") == 1 << 20
    write("again")
    assert stored("b") == ["kept"] and cli("doctor")[0] == 0, cli("doctor")
    """)


def test_a_copy_that_fits_only_in_the_log_is_refused(on_a_small_disk):
    on_a_small_disk("""
    with opened() as store:
        # Of the 3 MiB beside the reserve, two copies fit and three do not.
        while os.path.getsize(root + "/state.db") < 1_450_000:
            store.dispatch(Add(chance.randbytes(10_000).hex()))
            store.reset()
            store.prune()
        assert "is full" in refusal(store.fork, "copy")
        fill()
        assert store.delete()
    assert cli("doctor")[0] == 0
    """)


def test_a_read_only_disk_is_read_and_each_refusal_names_it(on_a_small_disk):
    on_a_small_disk("""
    write("one")
    read_only_view()
    subprocess.run(["git", "init", "-q", disk + "/repository"], check=True)
    os.chdir(disk + "/repository")
    assert stored() == ["one"] and stored(None) == []
    write_outside("sk.workspace_id()")
    os.rename(disk + "/repository", disk + "/moved")
    os.makedirs(disk + "/repository/.git")
    assert "Read-only file system" in refusal(sk.workspace_id)
    os.chdir(disk)
    assert "is read-only" in refusal(write, "two")
    for words in ["ls"], ["verify", "acme.notes", "-i", "a"], ["backup", disk + "/backup"]:
        assert cli(*words)[0] == 0, cli(*words)
    for words in (
        ["doctor"],
        ["rm", "acme.notes", "-i", "a", "--yes"],
        ["restore", disk + "/backup", "--yes"],
        ["purge", "--yes"],
        ["serve", "--kit", "kv=local.kv", "--port", "0"],
        ["dispatch", "local.kv", "set", '{"key": "a", "value": 1}'],
    ):
        status, shown = cli(*words)
        assert status and "read-only" in shown.lower() and "damaged" not in shown, (words, shown)
    os.environ["STATEKERNEL_STATE_ROOT"] += "/new"
    assert "is read-only" in refusal(stored)
    """)


def test_a_reader_on_a_read_only_mount_follows_a_writer_outside_it(on_a_small_disk):
    on_a_small_disk("""
    from statekernel.drivers.sqlite import SqliteDriver
    write("one")
    read_only_view()
    def read_across_a_checkpoint():
        with closing(SqliteDriver(disk + "/view/state.db")) as driver, driver.reader() as reader:
            reader.due(0)
            write_outside("write('x', instance='b'); opened('b').delete()")
    assert "changed while it was being read" in refusal(read_across_a_checkpoint)
    write_outside("write('two')")
    with opened() as store:
        assert items(store) == ["one", "two"]
        write_outside("write('three')")
        assert items(store) == ["one", "two", "three"]
    """)


def statfs(flags, kind):
    """macOS's `struct statfs` with 64-bit inodes, member by member as <sys/mount.h> has it."""
    sizes, ids = (4096, 1 << 20, 900, 800, 700, 600, 500), (16777230, 26, 501, 26)
    names = kind, b"/Volumes/disk", b"/dev/disk3s5"
    return struct.pack("=Ii5Q2i2I2I16s1024s1024s8I", *sizes, *ids, flags, 1, *names, *[0] * 8)


@pytest.mark.parametrize(
    ("flags", "kind", "safe"),
    [
        (0x04909080, "apfs", True),
        (0x00201218, "exfat", True),
        (0x00000018, "smbfs", False),
        (0x00000018, "webdav", False),
        (0x00000018, "macfuse", False),
        (0x00001018, "nfs", False),
        (0x00001018, "AppleVirtIOFS", False),
    ],
)
def test_macos_names_its_network_file_systems(flags, kind, safe, tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(
        disk, "_statfs", lambda at: asked.append(at) or statfs(flags, kind.encode())
    )
    assert disk.file_system(str(tmp_path / "new" / "state.db")) == disk.FileSystem(kind, safe)
    assert asked == [str(tmp_path)]


@pytest.mark.parametrize("words", [["rm"], ["prune", "--revisions", "1"]])
def test_space_can_be_freed_on_a_full_disk_with_a_full_tail(on_a_small_disk, words):
    on_a_small_disk(f"""
    from pathlib import Path
    with opened() as store:
        while os.path.getsize(root + "/state.db") < 1_000_000:
            store.dispatch(Add(chance.randbytes(20_000).hex()))
            store.reset()
    with child('''
    import random
    store = opened("b")
    for n in range(16 + 48):
        store.sibling(str(n)).dispatch(Add(random.Random(n).randbytes(60).hex()))
    print("written")
    input()
    ''') as process:
        assert process.stdout.readline() == "written\\n"
    [(rows, size)] = sql(Path(root), "SELECT count(*), sum(length(body)) FROM sk_tail")
    assert rows > 30 and size > 25_000, (rows, size)
    fill()
    status, shown = cli(*{words}, "acme.notes", "-i", "a", "--yes")
    assert status == 0, shown
    assert os.path.getsize(root + "/state.db") < 300_000
    write("again")
    assert all(len(stored(str(n))) == 1 for n in range(64)) and cli("doctor")[0] == 0
    """)
