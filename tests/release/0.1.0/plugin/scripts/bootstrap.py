"""Installs requirements.txt into a virtual environment, for run.sh. It runs on Python 3.9 too.

One process installs at a time, apart from its caller, so a host's timeout does not stop it. An
environment counts only once it holds `ready`, so one that was cut short is made again. A hook never
waits: its event is queued, and handled after the install, unless guard.sh refuses it.
"""

import fcntl
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PYTHONS = ["python3", *(f"python3.{minor}" for minor in range(20, 10, -1))]
STEP_SECONDS = 900
RETRY_SECONDS = 60
QUEUE_EVENTS = 1000
QUEUE_BYTES = 100 << 20
# These say where an event's state is, and can differ between sessions, so they are queued with it.
PLACING = ("STATEKERNEL_", "XDG_STATE_HOME", "_PROJECT_DIR")


class Environment:
    def __init__(self, venv: Path) -> None:
        self.venv = venv
        self.data = venv.parent
        self.queue = self.data / "queue"
        self.log = self.data / "install.log"
        self.failed = self.data / f"{venv.name}.failed"

    def is_ready(self) -> bool:
        return (self.venv / "ready").exists() and (self.venv / "bin/python").exists()

    def failed_lately(self) -> bool:
        try:
            return 0 <= time.time() - self.failed.stat().st_mtime < RETRY_SECONDS
        except FileNotFoundError:
            return False

    def start_installer(self) -> "subprocess.Popen[bytes]":
        with self.log.open("ab") as log:
            return subprocess.Popen(
                [sys.executable, "-I", __file__, self.venv, "installer"],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def install(self) -> None:
        with (self.data / "install.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not self.is_ready():
                if self.failed_lately():
                    return
                try:
                    self.build(lock.fileno())
                    self.replay()  # Before `ready`, so that later events do not overtake these.
                except (OSError, subprocess.SubprocessError):
                    self.failed.touch()
                    raise
                (self.venv / "ready").touch()
                self.remove_old()
            self.replay()

    def build(self, lock: int) -> None:
        def step(*command: "str | Path") -> None:
            # The child holds the lock too, in case it outlives this process.
            subprocess.run(command, cwd=ROOT, pass_fds=[lock], timeout=STEP_SECONDS, check=True)

        self.log.write_text(f"installing in process {os.getpid()}\n")
        self.failed.unlink(missing_ok=True)
        (self.venv / "ready").unlink(missing_ok=True)
        step(recent_python(), "-I", "-m", "venv", "--clear", self.venv)
        pip = ["-I", "-m", "pip", "install", "--no-input", "--no-user", "-r", "requirements.txt"]
        step(self.venv / "bin/python", *pip)
        if not (self.venv / "bin/statekernel-hook").exists():
            raise FileNotFoundError("requirements.txt did not install statekernel")
        os.sync()  # Or a power cut could leave `ready` beside empty files.

    def remove_old(self) -> None:
        """The one before stays, for sessions that began before the update."""
        others = [path for path in self.data.glob("venv-*") if path.is_dir() and path != self.venv]
        others.sort(key=lambda path: ((path / "ready").exists(), path.stat().st_mtime))
        for path in others[:-1]:
            (path / "ready").unlink(missing_ok=True)
            shutil.rmtree(path, ignore_errors=True)

    def enqueue(self, arguments: list[str]) -> bool:
        name = f"{time.time_ns()}-{os.getpid()}"
        heading = json.dumps([arguments, variables(placing=True)]).encode()
        event = heading + b"\n" + sys.stdin.buffer.read()
        sizes = [len(event)]
        for path in self.queue.iterdir():
            with suppress(FileNotFoundError):
                sizes.append(path.stat().st_size)
        if len(sizes) > QUEUE_EVENTS or sum(sizes) > QUEUE_BYTES:
            return False
        (self.queue / name).write_bytes(event)
        (self.queue / name).rename(self.queue / f"{name}.event")
        return True

    def replay(self) -> None:
        while events := sorted(self.queue.glob("*.event")):
            for path in events:
                heading, _, event = path.read_bytes().partition(b"\n")
                if event:  # A power cut can leave the file empty.
                    (handler, *options), placing = json.loads(heading)
                    subprocess.run(
                        [self.venv / "bin/statekernel-hook", *options, f"{ROOT}/app.py:{handler}"],
                        input=event,
                        stdout=subprocess.DEVNULL,
                        env=variables(placing=False) | placing,
                    )
                path.unlink()


def variables(placing: bool) -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if any(part in name for part in PLACING) == placing
    }


def recent_python() -> str:
    check = "import sys; sys.exit(sys.version_info < (3, 11))"
    for python in filter(None, map(shutil.which, PYTHONS)):
        if subprocess.run([python, "-I", "-c", check]).returncode == 0:
            return python
    raise FileNotFoundError("no Python 3.11 or newer is on PATH")


def main(venv: str, mode: str, *arguments: str) -> None:
    os.umask(0o077)  # Queued events hold what the agent read and wrote.
    environment = Environment(Path(venv))
    environment.queue.mkdir(parents=True, exist_ok=True)
    failure = f"the install failed; see {environment.log}"
    if mode == "installer":
        environment.install()
    elif mode in ("hook", "start"):
        queued = mode == "start" or environment.enqueue(list(arguments))
        failed = environment.failed.exists()
        # Even if one is under way: it may be past its last look at the queue.
        environment.start_installer()
        if not queued:
            raise OSError(f"not installed yet, and this event is lost; see {environment.log}")
        if failed:
            raise OSError(failure)
    else:
        if mode == "install":
            environment.failed.unlink(missing_ok=True)
        environment.start_installer().wait()
        if not environment.is_ready():
            raise OSError(failure)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (OSError, subprocess.SubprocessError) as error:
        sys.exit(f"plugin: {error}")
