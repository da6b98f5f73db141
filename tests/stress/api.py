"""Schemathesis against a worker on loopback: no 5xx, no hang, and answers as documented.

    python tests/stress/api.py PATH/TO/schemathesis [OPTION...]

The document is the worker's own, which adds each served event's schema to `openapi.json`.
Streams are left out, since they never end.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx

from statekernel.testing.worker import RunningWorker

HERE = Path(__file__).resolve().parent
NAMES = "board.py", "budget_guard.py", "tracker.py"
EXAMPLES = [HERE.parent.parent / "examples" / name for name in NAMES]
KITS = ["kv", "queue", "ledger", "notices", "executions"]
CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
]


def main(schemathesis, *options):
    kits = [f"--kit={kit}=s.{kit}" for kit in KITS]
    with (
        tempfile.TemporaryDirectory() as folder,
        RunningWorker(
            EXAMPLES, f"{folder}/root", options=kits, env={"STATEKERNEL_SCRATCH_ROOT": folder}
        ) as worker,
        httpx.Client(base_url=worker.url, headers=worker.headers, trust_env=False) as client,
    ):
        for n in range(5):
            event = {"event": "task_added", "payload": {"id": str(n), "title": "A task"}}
            client.post("/v1/states/acme.board/default/dispatch", json=event).raise_for_status()
            event = {"event": "added", "payload": {"id": str(n), "title": "An issue"}}
            client.post("/v1/states/acme.tracker/default/dispatch", json=event).raise_for_status()
        payload = client.post("/v1/states/acme.board/default/payloads", content=b"A payload")
        locator = payload.raise_for_status().json()["locator"]
        document = client.get("/v1/openapi.json").raise_for_status()
        Path(folder, "openapi.json").write_bytes(document.content)
        command = [
            *(os.path.abspath(schemathesis), "run", "openapi.json", f"--url={worker.url}"),
            f"--header=Authorization: Bearer {worker.token}",
            f"--checks={','.join(CHECKS)}",
            "--exclude-path-regex=/stream$",
            "--phases=examples,coverage,fuzzing",
            *("--max-examples=25", "--max-time=300", "--request-timeout=15", "--max-redirects=0"),
            *("--seed=1", "--no-shrink", "--suppress-health-check=all", "--warnings=off"),
            *options,
        ]
        env = {"SCHEMATHESIS_HOOKS": str(HERE / "aim.py"), "NO_PROXY": "*", "LOCATOR": locator}
        status = subprocess.run(command, cwd=folder, env=os.environ | env, timeout=900).returncode
        metrics = client.get("/metrics").raise_for_status().text.splitlines()
        print(*(line for line in metrics if line.startswith("statekernel_commits_total")), sep="\n")
        if crashed := "Traceback" in worker.output:
            print(worker.output)
        return status or int(crashed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
