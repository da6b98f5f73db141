"""The worker and etcd on free loopback ports, behind one interface.

A `name` is an instance of ours or a key of etcd's. `write` and `subscribe` give a request's bytes,
and the bytes whose arrival at a subscriber shows that it took effect.
"""

import socket
import subprocess
import time
from base64 import b64encode
from uuid import uuid4

import httpx
import msgspec

from benchmarks import tools, workload
from statekernel.testing.worker import RunningWorker


def encode(value):
    return msgspec.json.encode(value).decode()


def base64(text):
    return b64encode(text.encode()).decode()


def keyed(event):
    return {"event": "touched", "payload": event, "key": str(uuid4())}


class Server:
    def __init__(self, run, url, headers):
        self.url, self.headers = url, {**headers, "content-type": "application/json"}
        self.port = httpx.URL(url).port
        self.client = run.keep(
            httpx.Client(base_url=url, headers=self.headers, trust_env=False, timeout=60)
        )

    def request(self, method, path, body=""):
        headers = {"host": f"127.0.0.1:{self.port}", **self.headers, "content-length": len(body)}
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        return f"{method} {path} HTTP/1.1\r\n{lines}\r\n{body}".encode()


class Worker(Server):
    kind = "worker"
    state = "/v1/states/bench.msgspec-small"

    def __init__(self, run, modules=("benchmarks.served.msgspec_small",), env=None, root="root"):
        self.process = run.keep(RunningWorker(modules, run.folder / root, env=env))
        super().__init__(run, self.process.url, self.process.headers)

    def target(self, name):
        return f"{self.state}/{name}/dispatch"

    def load(self, events):
        """Lines for load.lua: a body that lacks its closing brace."""
        return [encode(keyed(event))[:-1] for event in events]

    def writes_to(self, name):
        return self.client.get(f"{self.state}/{name}").raise_for_status().json()["state"]["count"]

    def write(self, name, event):
        return self.request("POST", self.target(name), encode(keyed(event))), event["text"].encode()

    def subscribe(self, name):
        return self.request("GET", f"{self.state}/{name}/stream"), b"snapshot"


class Etcd(Server):
    """One member with the default settings, under which it syncs before it answers."""

    kind = "etcd"
    target = staticmethod(base64)

    def __init__(self, run):
        with (
            socket.create_server(("127.0.0.1", 0)) as a,
            socket.create_server(("127.0.0.1", 0)) as b,
        ):
            url, peer = (f"http://127.0.0.1:{each.getsockname()[1]}" for each in (a, b))
        command = [
            tools.program("etcd"),
            f"--data-dir={run.folder / 'etcd'}",
            f"--listen-client-urls={url}",
            f"--advertise-client-urls={url}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        ]
        log = run.folder / "etcd.log"
        with log.open("w") as file:
            process = run.keep(subprocess.Popen(command, stdout=file, stderr=file))
        run.stack.callback(process.kill)
        super().__init__(run, url, {})
        ends = time.monotonic() + 30
        while not self._answers():
            if process.poll() is not None or time.monotonic() > ends:
                raise RuntimeError(f"etcd did not start:\n{log.read_text()}")
            time.sleep(0.05)

    def _answers(self):
        try:
            return self.writes_to("nothing") == 0
        except httpx.HTTPError:
            return False

    def load(self, events):
        """Lines for load.lua: the whole state after each event, which spares etcd the reducer."""
        records = workload.records("plain", workload.KB)
        states = ({"count": n, "last": event, "records": records} for n, event in enumerate(events))
        return [base64(encode(state)) for state in states]

    def writes_to(self, name):
        found = self.client.post("/v3/kv/range", json={"key": base64(name)}).raise_for_status()
        return sum(int(each["version"]) for each in found.json().get("kvs", []))

    def write(self, name, event):
        value = base64(encode(event))
        body = encode({"key": base64(name), "value": value})
        return self.request("POST", "/v3/kv/put", body), value.encode()

    def subscribe(self, name):
        body = encode({"create_request": {"key": base64(name)}})
        return self.request("POST", "/v3/watch", body), b'"created"'
