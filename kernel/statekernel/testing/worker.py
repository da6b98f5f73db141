"""A real `statekernel serve` process, for tests that stop, kill and restart it."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import msgspec

_START_SECONDS = 60


class RunningWorker:
    """A `statekernel serve` process for `modules`, as the `start_worker` fixture makes it.

    It starts at once, with `root` as its state root. It listens on a free port, which it keeps
    across restarts. `options` are more arguments for `serve`.
    """

    def __init__(
        self,
        modules: Sequence[str | os.PathLike[str]],
        root: str | os.PathLike[str],
        *,
        options: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.modules = [os.fspath(module) for module in modules]
        self.root: Path = Path(root)
        self.url: str = ""
        """The address to pass to `open`."""
        self._options = list(options)
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("STATEKERNEL_") or name == "STATEKERNEL_SCRATCH_ROOT"
        }
        self._env = {**inherited, "STATEKERNEL_STATE_ROOT": str(self.root), **(env or {})}
        self._log = tempfile.NamedTemporaryFile("ab", prefix="statekernel-worker-")  # noqa: SIM115
        self._process: subprocess.Popen[bytes] | None = None
        try:
            self.start()
        except BaseException:
            self.close()
            raise

    @property
    def token(self) -> str:
        """The owner's token."""
        return self._env.get("STATEKERNEL_TOKEN") or (self.root / "token").read_text().strip()

    @property
    def headers(self) -> dict[str, str]:
        """HTTP headers that carry the token."""
        return {"authorization": f"Bearer {self.token}"}

    @property
    def output(self) -> str:
        """All that the worker has printed and logged."""
        return Path(self._log.name).read_text(errors="replace")

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    def start(self) -> None:
        """Start a stopped worker, and wait until it listens."""
        port = self.url.rpartition(":")[2] if self.url.startswith("http") else "0"
        options = self._options if "--uds" in self._options else ["--port", port, *self._options]
        command = [sys.executable, "-m", "statekernel_service", "serve", *self.modules, *options]
        process = self._process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=self._log, stderr=self._log, env=self._env
        )
        ends = time.monotonic() + _START_SECONDS
        while not self._announced():
            if process.poll() is not None or time.monotonic() > ends:
                raise RuntimeError(f"the worker did not start:\n{self.output}")
            time.sleep(0.01)

    def _announced(self) -> bool:
        try:
            announcement = msgspec.json.decode((self.root / "worker.json").read_bytes())
        except (FileNotFoundError, msgspec.DecodeError):
            return False
        if announcement["pid"] == self.pid:
            self.url = announcement["url"]
        return bool(announcement["pid"] == self.pid)

    def stop(self, how: signal.Signals = signal.SIGTERM) -> int | None:
        """Signal the worker, wait for it to end, and return its exit status."""
        process, self._process = self._process, None
        if process is None:
            return None
        process.send_signal(how)
        try:
            return process.wait(10)
        finally:
            process.kill()
            process.wait()

    def wait(self, timeout: float) -> int | None:
        """Return the exit status once the worker ends, or raise `subprocess.TimeoutExpired`."""
        return self._process.wait(timeout) if self._process else None

    def kill(self) -> None:
        """Stop the worker with SIGKILL, as a crash would."""
        self.stop(signal.SIGKILL)

    def restart(self) -> None:
        """Stop the worker, and start it again."""
        self.stop()
        self.start()

    def close(self) -> None:
        """Kill the worker and delete its output. A `with` block does this at its end."""
        self.kill()
        self._log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
