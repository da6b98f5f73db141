"""Under Node, `connect({ app })` finds what the Python client would."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest

from js.commands import HERE, PROJECT, node
from statekernel.paths.locations import find_root

BOARD = PROJECT / "examples/board.py"
WRITE = """
import { connect } from "statekernel";
const store = connect(JSON.parse(process.argv[1])).store("acme.board", "a");
try {
  const timeout = Number(process.argv[2]);
  const { revision } = await store.dispatch("task_added", { id: "a", title: "A" }, { timeout });
  await new Promise((done) => {
    const stop = store.subscribe((now) => now.revision === revision && done(stop()));
  });
  console.log(revision);
} catch (error) {
  console.log(error.code);
}
"""


def write(seconds=30, env=None, **options):
    arguments = json.dumps({"app": "acme", **options}), str(seconds)
    return node(HERE, "--input-type=module", "-e", WRITE, *arguments, **env or {}).strip()


def test_the_root_is_the_one_that_python_finds(tmp_path, monkeypatch):
    (tmp_path / "a plugin é").mkdir()
    (tmp_path / "link").symlink_to("a plugin é")
    names = "STATEKERNEL_STATE_ROOT", "STATEKERNEL_CODE_ROOT", "XDG_STATE_HOME"
    cases = [("", "", ""), (" ", "", "relative"), ("", "", str(tmp_path)), ("~/a/../b/", "c", "")]
    cases += [
        ("relative", "", ""),
        ("", "~/link", ""),
        ("", "~/link/gone/v1.0/", ""),
        ("", ".", ""),
    ]
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(HERE)
    expected = []
    for case in cases:
        for name, value in zip(names, case, strict=True):
            monkeypatch.setenv(name, value)
        expected.append(find_root("acme.board").path)
    cases.append(("${DATA}/state", "${ROOT}", ""))
    script = f"""
    import {{ findWorker }} from "{PROJECT}/client/js/statekernel-node.js";
    for (const values of {json.dumps(cases)}) {{
      {json.dumps(names)}.forEach((name, at) => (process.env[name] = values[at]));
      console.log(findWorker("acme").root);
    }}"""
    assert node(HERE, "--input-type=module", "-e", script).splitlines() == [*expected, expected[0]]


def test_the_token_goes_only_to_the_living_worker_at_its_own_url(start_worker):
    assert write(0.1) == "unavailable"
    worker = start_worker(BOARD)
    assert (write(), write(url=f"{worker.url}/")) == ("1", "2")
    assert write(url=worker.url.replace("127.0.0.1", "localhost")) == "unauthorized"
    assert write(token="wrong") == write(env={"STATEKERNEL_TOKEN": "wrong"}) == "unauthorized"
    worker.kill()
    assert (worker.root / "worker.json").exists()
    seen = []

    class Stranger(BaseHTTPRequestHandler):
        def do_POST(self):
            seen.append(self.headers["authorization"])
            self.send_error(500)

    with HTTPServer(("127.0.0.1", httpx.URL(worker.url).port), Stranger) as stranger:
        threading.Thread(target=stranger.serve_forever, args=[0.01], daemon=True).start()
        try:
            assert (write(0.3), seen) == ("unavailable", [])
            write(0.3, url=worker.url)
            write(0.3, env={"STATEKERNEL_URL": worker.url})
        finally:
            stranger.shutdown()
    assert set(seen) == {None}


def test_a_worker_on_a_unix_socket_is_reached(start_worker, tmp_path_factory):
    path = tmp_path_factory.mktemp("s") / "s"
    start_worker(BOARD, options=["--uds", str(path)])
    assert write(env={"STATEKERNEL_URL": f"unix://{path}"}) == "1"
    assert write(0.1, url=f"unix://{path}-gone") == "unavailable"


@pytest.mark.parametrize("app", ["", "../acme", 7, None])
def test_an_app_is_a_name(app):
    script = f"import('statekernel').then((m) => m.connect({json.dumps({'app': app})}))"
    assert node(HERE, "-e", f"{script}.catch((e) => console.log(e.code))") == "invalid-input\n"
