"""A contender in a long-lived process of its own, under the interpreter that has its library."""

import json
import subprocess
import sys

from benchmarks import tools
from benchmarks.workload import KB

NAMES = {
    "kernel": "statekernel",
    "bare": "bare SQLite insert",
    "sourcing": "eventsourcing",
    "snapshots": "eventsourcing, snapshots",
    "graph": "LangGraph",
}


def python_for(module):
    return sys.executable if module in ("kernel", "bare") else tools.peers_python()


class Process(subprocess.Popen):
    """Leaving its `with` block closes the store and waits for the process."""

    def __init__(self, module, path, shape="plain", size=KB):
        command = [python_for(module), "-m", "benchmarks.contenders.host"]
        super().__init__(
            [*command, module, path, shape, str(size)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def send(self, *request):
        print(json.dumps(request), file=self.stdin, flush=True)

    def receive(self):
        if not (line := self.stdout.readline()):
            raise RuntimeError(f"a contender failed: {self.args}")
        return json.loads(line)

    def call(self, *request):
        self.send(*request)
        return self.receive()
