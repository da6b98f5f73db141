"""Installs statekernel as a stranger would, outside the checkout, and runs `uses.py` there.

It needs the standard library, git, npm and package indexes, and checks the Python that runs it.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
PACKAGES = ("kernel/statekernel", "client/statekernel_client", "service/statekernel_service")
EXTRAS = "[claude-agent,langgraph,mcp,openai-agents,postgres,redis,testing]"
PATIENCE = 900
BUILT = shutil.ignore_patterns("node_modules", "package-lock.json")


def tracked(*patterns):
    listing = subprocess.check_output(["git", "ls-files", "-z", *patterns], cwd=CHECKOUT, text=True)
    return [CHECKOUT / name for name in listing.split("\0")[:-1]]


def check_lock_files():
    for path in tracked("*package-lock.json"):
        assert not re.search(r'"resolved": "\w+://', path.read_text()), f"{path} names a registry"


def check_files(venv):
    """Every tracked file of the packages is installed: Lua, py.typed, templates, licences."""
    [site] = venv.glob("lib/python*/site-packages")
    for package in PACKAGES:
        for path in tracked(package):
            installed = site / path.relative_to((CHECKOUT / package).parent)
            assert installed.is_file() and not installed.is_symlink(), f"{path} is not installed"
    [licence] = site.glob("statekernel-*.dist-info/licenses/LICENSE")
    assert licence.read_bytes() == (CHECKOUT / "LICENSE").read_bytes()


def check(base, source, lowest):
    venv = base / "venv"
    dropped = (
        "STATEKERNEL_",
        "PYTHON",
        "CLAUDE_",
        "LANGSMITH_",
        "LANGCHAIN_",
        "OPENAI_",
        "VIRTUAL_ENV",
    )
    env = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    env["PATH"] = f"{venv}/bin:{env['PATH']}"
    env["STATEKERNEL_STATE_ROOT"] = str(base / "state")

    def run(*command):
        subprocess.run(command, cwd=base, env=env, check=True, timeout=PATIENCE)

    def install(*requirements):
        run("pip", "install", "--quiet", "--no-compile", *requirements)

    run(sys.executable, "-m", "venv", venv)
    if lowest:
        (base / "lowest.txt").write_text("\n".join(lower_bounds()))
        env["PIP_CONSTRAINT"] = (base / "lowest.txt").as_uri()
    if source == "git":
        install(f"statekernel @ git+file://localhost{CHECKOUT}")
    else:
        run("pip", "wheel", "--quiet", "--no-deps", CHECKOUT)
        install(*base.glob("*.whl"))
    check_files(venv)
    for path in Path(__file__).with_name("uses.py"), CHECKOUT / "examples/board.py":
        shutil.copy(path, base)
    shutil.copy(CHECKOUT / "examples/fastapi_app.py", base)
    shutil.copy(CHECKOUT / "examples/tracker.py", base)
    shutil.copytree(CHECKOUT / "examples/typescript", base / "typescript", ignore=BUILT)
    run("npm", "pack", "--silent", CHECKOUT / "client/js")
    shutil.copytree(CHECKOUT / "examples/frameworks", base / "frameworks")
    run("python", "uses.py", "bare")
    install(f"statekernel{EXTRAS}")  # The cure that the errors name.
    run("python", "uses.py", "extras")


def lower_bounds():
    declared = (CHECKOUT / "pyproject.toml").read_text()
    bounds = re.findall(r'"([\w-]+)(?:\[\w+\])?>=([\d.]+)"', declared)
    return sorted({f"{name}=={version}" for name, version in bounds})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", choices=["wheel", "git"], default="wheel", help="git is HEAD")
    parser.add_argument("--lowest", action="store_true", help="pin each lower bound")
    options = parser.parse_args()
    started = time.monotonic()
    check_lock_files()
    with tempfile.TemporaryDirectory(prefix="statekernel-install-") as base:
        check(Path(base).resolve(), options.source, options.lowest)
    print(f"The {options.source} install works ({time.monotonic() - started:.0f} s).")


if __name__ == "__main__":
    main()
