"""Running Node and npm."""

import os
import subprocess
from pathlib import Path

import pytest

from install.running import tool

HERE = Path(__file__).parent
PROJECT = HERE.parent.parent


def run(command, folder, **env):
    done = subprocess.run(
        command, cwd=folder, env=os.environ | env, capture_output=True, text=True, timeout=240
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def node(folder, *arguments, **env):
    command = [tool("node")]
    if not (folder / "node_modules").is_dir():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("`make test` runs npm ci")
    if run([*command, "--version"], folder).startswith("v18."):
        env["NODE_OPTIONS"] = "--experimental-global-webcrypto"
    return run([*command, *arguments], folder, **env)
