"""The examples in the release's manual, and a plugin that it generated, run on today's code."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from plugin.host import Host
from statekernel_service.plugin.sources import install_files

RELEASE = Path(__file__).parent / "0.1.0"


@pytest.mark.parametrize("page", sorted((RELEASE / "manual").glob("*.py")), ids=lambda p: p.stem)
def test_a_page_of_the_manual_runs(page, tmp_path):
    shutil.copy(page, tmp_path / "page.py")
    subprocess.run([sys.executable, "-W", "error", "page.py"], cwd=tmp_path, check=True)


def offline(folder):
    """Settings under which a new environment borrows pip and the dependencies from this one."""
    (borrowed := folder / "packages").mkdir(parents=True)
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if "statekernel" not in path.name:
            (borrowed / path.name).symlink_to(path)
    python, packages = shlex.quote(sys.executable), shlex.quote(str(borrowed))
    (folder / "python3").write_text(f"""#!/bin/sh
[ "$3" = venv ] || exec {python} "$@"
{python} "$@" --without-pip && cd "$5"/lib/python*/site-packages && echo {packages} > borrowed.pth
""")
    (folder / "python3").chmod(0o755)
    options = dict.fromkeys(["PIP_NO_INDEX", "PIP_NO_DEPS"], "1")
    return options | {"PATH": f"{folder}{os.pathsep}{os.defpath}"}


def test_a_generated_plugin_works_on_todays_wheel(tmp_path):
    plugin = shutil.copytree(RELEASE / "plugin", tmp_path / "plugin")
    (plugin / "wheels").mkdir()
    for name, content in install_files(None).items():
        (plugin / name).write_bytes(content)
    host = Host(plugin, tmp_path / "data", tmp_path / "home", offline(tmp_path / "bin"))
    hooks = [host.use_tool("during the install"), host.install(), *map(host.use_tool, "aa")]
    assert {(each.returncode, each.stdout, each.stderr) for each in hooks} == {(0, "", "")}
    host.add_note("through MCP")
    assert host.context() == "Tool calls in this workspace so far: 2.\nNote: through MCP"
    options = ["-W", "error", "--disable-plugin-autoload", "-p", "statekernel"]
    result = host.run([sys.executable, "-m", "pytest", *options, plugin])
    assert result.returncode == 0, result.stdout
