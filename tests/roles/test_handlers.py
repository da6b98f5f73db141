"""A hook handler in the worker can do no more than the token that called it."""

from statekernel_service import tokens
from statekernel_service.api.hooks import ERROR_HEADER
from worker import jobs
from worker.calls import client_of

HANDLER = """
import runpy
from statekernel.hooks import hook_handler

app = runpy.run_path({path!r})
jobs = app["jobs"]
CALLS = dict(
    claim=lambda store: store.work.claim(),
    release=lambda store: store.work.release(),
    preview=lambda store: store.prepare(app["Ring"]()),
    consume=lambda store: store.consumer("runner.a"),
    put=lambda store: store.put_payload(b"a"),
)

@hook_handler("probe", timeout=30)
def probe(hook):
    CALLS[hook.tool_name](hook.open(jobs))
"""


def test_a_handler_has_its_callers_rights_to_work_consumers_and_payloads(start_worker, tmp_path):
    (module := tmp_path / "probing.py").write_text(HANDLER.format(path=jobs.__file__))
    worker = start_worker(module)

    def allowed(role, read_only=False):
        token, _ = tokens.create(str(worker.root), role, read_only=read_only)
        errors = {}
        with client_of(worker) as http:
            http.headers["authorization"] = f"Bearer {token}"
            for call in ("claim", "release", "preview", "consume", "put"):
                sent = {"hook_event_name": "PreToolUse", "session_id": "s", "cwd": str(tmp_path)}
                answer = http.post("/v1/hooks/probe", json=sent | {"tool_name": call})
                errors[call] = answer.raise_for_status().headers.get(ERROR_HEADER)
        assert set(errors.values()) <= {None, "forbidden"}
        return [call for call, error in errors.items() if error is None]

    assert allowed("runner") == ["claim", "consume", "put"]
    assert allowed("ringer") == ["preview", "put"]
    assert allowed("runner", read_only=True) == allowed("ringer", read_only=True) == []
