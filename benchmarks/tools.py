"""Finds or installs the peers and the load generator, apart from the project's environment."""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

HERE = Path(__file__).resolve().parent
PROJECT = HERE.parent
PEERS = PROJECT / ".venv-peers"
LIBRARIES = ["eventsourcing", "langgraph-checkpoint-sqlite"]
POSTGRES_CLIENT = "psycopg[binary,pool]"
DEBIAN = {"etcd": "etcd-server", "wrk": "wrk"}


def output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@cache
def peers_python():
    python, installed = PEERS / "bin/python", PEERS / "installed"
    wanted = [*LIBRARIES, POSTGRES_CLIENT]
    if not installed.exists() or installed.read_text().split() != wanted:
        output(sys.executable, "-m", "venv", PEERS)
        output(python, "-m", "pip", "install", "--quiet", *wanted)
        installed.write_text(" ".join(wanted))
    return python


@cache
def program(name):
    prefix = PEERS / name
    if found := shutil.which(name) or shutil.which(name, path=prefix / "bin"):
        return found
    install = ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", name]
    if not shutil.which("micromamba") or subprocess.run(install).returncode:
        sys.exit(f"{name} is not on PATH. On Debian: apt-get install {DEBIAN[name]}")
    return prefix / "bin" / name


def slow_sync_library(folder):
    library = folder / "slow_sync.so"
    output("cc", "-shared", "-fPIC", "-o", library, HERE / "slow_sync.c", "-ldl")
    return library


def statekernel(root, *arguments, input=None):
    """What the command line prints, run on this state root."""
    line = [sys.executable, "-m", "statekernel_service", *arguments]
    env = {**os.environ, "STATEKERNEL_STATE_ROOT": str(root)}
    ran = subprocess.run(line, env=env, input=input, capture_output=True)
    if ran.returncode:
        raise RuntimeError(f"{arguments[0]} failed: {ran.stderr.decode()}")
    return ran.stdout
