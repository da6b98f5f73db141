"""A generated plugin, read-only and in paths with spaces, over one install of its wheel.

pip and the dependencies are borrowed from this environment. `make check-install` fetches them.
"""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from dataclasses import replace
from types import SimpleNamespace

import pytest

from plugin.host import Host, tree, wait_until
from statekernel_service.plugin.scaffold import write_plugin


def borrowing_python(folder, hold):
    """Settings under which an install is offline, and stops midway while `hold` exists."""
    python, packages, hold = map(
        shlex.quote, [sys.executable, sysconfig.get_path("purelib"), str(hold)]
    )
    folder.mkdir()
    (folder / "python3").write_text(f"""#!/bin/sh
[ "$3" = venv ] || exec {python} "$@"
{python} "$@" --without-pip || exit
cd "$5"/lib/python*/site-packages && echo {packages} > borrowed.pth || exit
while [ -e {hold} ]; do sleep 0.05; done
""")
    (folder / "python3").chmod(0o755)
    options = dict.fromkeys(["PIP_NO_INDEX", "PIP_NO_DEPS", "PIP_IGNORE_INSTALLED"], "1")
    return options | {"PATH": f"{folder}:{os.environ['PATH']}"}


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    """An install is killed midway; then hooks and the MCP server all start at once."""
    base = tmp_path_factory.mktemp("first run")
    with chdir(base):
        write_plugin("my-notes", None)
    hold = base / "hold"
    settings = borrowing_python(base / "bin", hold)
    host = Host(base / "my-notes", base / "plugin data", base / "home", settings)
    elsewhere = replace(host, home=base / "another home")
    subprocess.run(["chmod", "-R", "a-w", host.plugin], check=True)
    before = tree(host.plugin)
    with ThreadPoolExecutor(8) as pool:
        hold.touch()
        try:
            hooks = [host.use_tool("early")]
            wait_until(lambda: any(host.data.glob("venv-*/bin/python")))
            installer = int((host.data / "install.log").read_text().split()[3])
            os.killpg(installer, signal.SIGKILL)
            note = pool.submit(host.add_note, "from the first run")
            hooks += pool.map(host.use_tool, "aabbcc")
            hooks.append(elsewhere.use_tool("d"))
        finally:
            hold.unlink()
        note.result()
    assert host.install().returncode == 0
    [venv] = host.data.glob("venv-*")
    yield SimpleNamespace(host=host, elsewhere=elsewhere, hooks=hooks, before=before, venv=venv)
    subprocess.run(["chmod", "-R", "u+w", host.plugin], check=True)


@pytest.fixture
def host(first_run, tmp_path):
    """The installed plugin, with no state yet."""
    return replace(first_run.host, home=tmp_path)


def updated(host):
    folder = shutil.copytree(host.plugin, host.home / "version 2", copy_function=shutil.copyfile)
    subprocess.run(["chmod", "-R", "u+w", folder], check=True)
    return replace(host, plugin=folder)


def test_hooks_during_the_install_are_silent_and_each_counts_once(first_run):
    assert {(hook.returncode, hook.stdout, hook.stderr) for hook in first_run.hooks} == {
        (0, "", "")
    }
    assert first_run.host.context().endswith("so far: 4.\nNote: from the first run")


def test_a_queued_event_reaches_the_state_root_of_its_own_session(first_run):
    assert first_run.elsewhere.context().endswith("so far: 1.")


def test_it_runs_from_the_wheel_and_writes_nothing_under_itself(first_run, host):
    assert host.use_tool("a").returncode == 0
    assert host.context().endswith("so far: 1.")
    where = host.run([first_run.venv / "bin/python", "-c", "import statekernel as s; print(s)"])
    assert str(first_run.venv) in where.stdout
    assert tree(host.plugin) == first_run.before
    assert (host.home / "state/statekernel/my-notes/state.db").exists()
    assert not list(host.data.rglob("state.db"))


def test_moved_to_a_new_folder_it_keeps_its_state_and_its_install(host):
    host.use_tool("a")
    log = (host.data / "install.log").read_text()
    moved = updated(host)
    moved.add_note("after the move")
    moved.use_tool("b")
    assert moved.context().endswith("so far: 2.\nNote: after the move")
    assert (host.data / "install.log").read_text() == log


def test_its_own_tests_pass(host):
    options = ["-W", "error", "--disable-plugin-autoload", "-p", "statekernel"]
    result = host.run([sys.executable, "-m", "pytest", *options, updated(host).plugin])
    assert "2 passed" in result.stdout, result.stdout


def test_a_hook_whose_script_is_gone_does_not_block_the_agent(host):
    moved = updated(host)
    shutil.rmtree(moved.plugin / "scripts")
    result = moved.use_tool("a")
    assert (result.returncode, result.stdout) == (1, "")


def write_echoing_wheel(path):
    """Its launcher prints its input to a file. With no dependencies it installs quickly."""
    info = "-".join(path.name.split("-")[:2]) + ".dist-info"
    version = path.name.split("-")[1]
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr("echo.py", "def main(): print(input(), file=open('events', 'a'))")
        wheel.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: statekernel\nVersion: {version}\n"
        )
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/entry_points.txt", "[console_scripts]\nstatekernel-hook=echo:main")
        wheel.writestr(f"{info}/RECORD", "")


def test_a_changed_wheel_is_installed_and_events_outlast_a_failed_install(first_run, host):
    moved = updated(host)
    [wheel] = (moved.plugin / "wheels").iterdir()
    wheel.write_bytes(b"cut short")
    for result in moved.install(), moved.use_tool("while-broken"):
        assert (result.returncode, result.stdout) == (1, "")
        assert result.stderr == f"my-notes: the install failed; see {host.data}/install.log\n"
    write_echoing_wheel(wheel)
    assert moved.install().returncode == 0
    moved.use_tool("once-mended")
    first, second = (host.project / "events").read_text().splitlines()
    assert "while-broken" in first and "once-mended" in second
    assert len([path for path in host.data.glob("venv-*") if path.is_dir()]) == 2
    assert (first_run.venv / "ready").exists()
