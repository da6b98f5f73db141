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

from handshake import StandIn, parse
from packages import ROOT, Packages

RETRY_SECONDS = 60
QUEUE_EVENTS = 1000
QUEUE_BYTES = 100 << 20
# These say where an event is from and where its state is, so they are queued with it.
PLACING = ("STATEKERNEL_", "XDG_STATE_HOME", "_PROJECT_DIR", "_MESSAGING_SOCKET", "COPILOT_CLI")
UNDER_WAY = "PLUGIN-NAME is being installed. Its hooks and tools will work in a moment."


class Environment:
    def __init__(self, venv: Path) -> None:
        self.venv = venv
        self.data = venv.parent
        self.queue = self.data / "queue"
        self.log = self.data / "install.log"
        self.failed = self.data / f"{venv.name}.failed"
        self.failure = f"the install failed; see {self.log}"

    def is_ready(self) -> bool:
        return (self.venv / "ready").exists()

    def has(self, part: str) -> bool:
        return self.is_ready() and (self.venv / f"has-{part}").exists()

    def failed_lately(self) -> bool:
        try:
            return 0 <= time.time() - self.failed.stat().st_mtime < RETRY_SECONDS
        except FileNotFoundError:
            return False

    def start_installer(self, part: str = "mcp") -> "subprocess.Popen[bytes]":
        with self.log.open("ab") as log:
            return subprocess.Popen(
                [sys.executable, "-E", "-s", "-B", __file__, self.venv, "installer", part],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def wait_for(self, part: str) -> None:
        self.start_installer(part).wait()
        if not self.has(part):
            raise OSError(self.failure)

    def install(self, part: str) -> None:
        with (self.data / "install.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not self.has(part) and not self.failed_lately():
                self.failed.unlink(missing_ok=True)
                try:
                    packages = Packages(self.venv, lock.fileno())
                    if not self.is_ready():
                        self.prepare_for_hooks(packages)
                    packages.add(part)
                except (OSError, ValueError, subprocess.SubprocessError):
                    self.failed.touch()
                    raise
            if self.is_ready():
                self.replay()

    def prepare_for_hooks(self, packages: Packages) -> None:
        self.log.write_text(f"installing in process {os.getpid()}\n")
        packages.create()
        packages.add("hooks")
        self.replay()  # Before `ready`, so that later events do not overtake these.
        (self.venv / "ready").touch()
        self.replay()
        self.remove_old()

    def remove_old(self) -> None:
        """The one before stays, for sessions that began before the update."""
        others = [path for path in self.data.glob("venv-*") if path.is_dir() and path != self.venv]
        others.sort(key=lambda path: ((path / "ready").exists(), path.stat().st_mtime))
        for path in others[:-1]:
            (path / "ready").unlink(missing_ok=True)
            shutil.rmtree(path, ignore_errors=True)

    def enqueue(self, arguments: list[str], call: bytes) -> bool:
        name = f"{time.time_ns()}-{os.getpid()}"
        heading = json.dumps([arguments, variables(placing=True)]).encode()
        event = heading + b"\n" + call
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


def main(venv: str, mode: str, *arguments: str) -> None:
    umask = os.umask(0o077)  # Queued events hold what the agent read and wrote.
    environment = Environment(Path(venv))
    environment.queue.mkdir(parents=True, exist_ok=True)
    if mode == "installer":
        environment.install(arguments[0])
    elif mode == "install":
        environment.failed.unlink(missing_ok=True)
        environment.wait_for(arguments[0])
    elif mode == "mcp":

        def install() -> None:
            environment.wait_for(arguments[0])
            os.umask(umask)

        print(UNDER_WAY, file=sys.stderr)
        sys.exit(StandIn().serve(install, arguments[1:]))
    else:
        call = sys.stdin.buffer.read()
        queued = mode == "start" or environment.enqueue(list(arguments), call)
        failed = environment.failed.exists()
        # Even if one is under way: it may be past its last look at the queue.
        environment.start_installer()
        if not queued:
            raise OSError(f"not installed yet, and this event is lost; see {environment.log}")
        if failed:
            raise OSError(environment.failure)
        if parse(call).get("hook_event_name") == "SessionStart":
            print(json.dumps({"systemMessage": UNDER_WAY}))


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (OSError, subprocess.SubprocessError) as error:
        sys.exit(f"PLUGIN-NAME: {error}")
