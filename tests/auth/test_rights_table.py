"""The table of rights lists every route and call, and every interface follows it."""

import asyncio
import os
import re
from contextlib import closing

import httpx
import pytest

import statekernel as sk
from api.calls import client_of
from auth import matrix_app
from auth.matrix_app import walked
from statekernel.backends.base import Backend
from statekernel.core.names import Address
from statekernel.core.work.actions import Action
from statekernel.drivers.sqlite.turn import SqliteTurn
from statekernel.engine import commit as group
from statekernel.engine.group_commit import GroupCommitter
from statekernel.testing import RunningWorker
from statekernel_service.api import app
from statekernel_service.api.middleware import shortcut
from statekernel_service.auth import policy, tokens
from statekernel_service.auth.access import Access
from statekernel_service.auth.backend import AuthorizedBackend
from statekernel_service.auth.policy import THE_OWNER
from statekernel_service.catalog.catalog import Catalog, ServedBackend

ON = "/v1/states/test.walked/a"
NOTE = {"event": "note"}
EVERYONE, WRITERS, OWNER = {"owner", "agent", "read-only"}, {"owner", "agent"}, {"owner"}
# Each call: who may make it, its request, and its tool with arguments if it has one.
MATRIX = {
    "read": (EVERYONE, ("GET", ""), ("read", {})),
    "query": (EVERYONE, ("GET", "/query/count"), ("count", {})),
    "answers": (EVERYONE, ("POST", "/query/count"), None),
    "changes": (EVERYONE, ("GET", "/changes"), ("changes", {})),
    "pending": (EVERYONE, ("GET", "/work"), ("read", {"work": True})),
    "info": (EVERYONE, ("GET", "/info"), None),
    "consumers": (EVERYONE, ("GET", "/consumers"), None),
    "events": (WRITERS, ("POST", "/dispatch", NOTE), ("note", {})),
    "preview": (WRITERS, ("POST", "/preview", NOTE), ("note", {"dry_run": True})),
    "put_payload": (WRITERS, ("POST", "/payloads"), None),
    "claim": (WRITERS, ("POST", "/work/claim"), None),
    "fire": (WRITERS, ("POST", "/work/fire"), None),
    "open_consumer": (WRITERS, ("PUT", "/consumers/agent.a"), None),
    "verify": (OWNER, ("GET", "/verify"), None),
    "fork": (OWNER, ("POST", "/fork", {"to": "other"}), None),
    "release": (OWNER, ("POST", "/work/release"), None),
    "discard": (OWNER, ("POST", "/work/discard", {"id": "e"}), None),
    "delete_consumer": (OWNER, ("DELETE", "/consumers/agent.a"), None),
    "reset": (OWNER, ("POST", "/reset"), None),
    "migrate": (OWNER, ("POST", "/migrate"), None),
    "prune": (OWNER, ("POST", "/prune"), None),
    "redact": (OWNER, ("POST", "/redact", {"text": "a long secret"}), None),
    "delete": (OWNER, ("DELETE", ""), None),
}


def test_every_route_has_a_row_and_every_row_a_route():
    paths = app.create_routes(Catalog([], None), list).openapi()["paths"]
    routes = {f"{method.upper()} {path}" for path in paths for method in paths[path]}
    undocumented = {"GET /openapi.json", "GET /mcp", "POST /mcp", "DELETE /mcp"}
    assert routes | undocumented == set(policy.ROUTES)


def test_every_backend_call_and_kind_of_write_has_a_row():
    members = {*vars(Backend), *vars(ServedBackend), *ServedBackend.__annotations__}
    kinds = {"events", "reset", *(each.verb for each in Action.__subclasses__())}
    assert {name for name in members if name[0] != "_"} | kinds == set(policy.CALLS)


def test_a_call_without_a_row_is_refused_even_to_the_owner():
    backend = AuthorizedBackend(Catalog([], None), Address("a.b", "c"), policy.THE_OWNER)
    with pytest.raises(sk.Forbidden, match="does not list"):
        backend.close()


def test_a_route_that_skips_the_router_depends_on_nothing():
    routers = (shortcut.writes.router, shortcut.reads.router)
    skipped = [
        route
        for router in routers
        for route in router.routes
        if route.name in ("dispatch", "batch", "read")
    ]
    assert [route.dependant.dependencies for route in skipped] == [[], [], []]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    env = {"PYTHONPATH": os.path.dirname(os.path.dirname(__file__))}
    root = tmp_path_factory.mktemp("matrix") / "root"
    with RunningWorker([matrix_app.__file__], root, env=env) as worker, client_of(worker) as http:
        limits = {"agent": {}, "read-only": {"read_only": True}, "elsewhere": {"states": ["a.b"]}}
        bearers = {who: tokens.create(str(root), "agent", **how)[0] for who, how in limits.items()}
        yield http, {**bearers, "owner": worker.token}


def over_http(http, headers, call):
    method, route, *body = MATRIX[call][1]
    answer = http.request(method, ON + route, headers=headers, json=body[0] if body else None)
    return answer.json().get("code")


def in_a_hook(http, headers, call):
    sent = {"hook_event_name": "Stop", "tool_name": call}
    answer = http.post("/v1/hooks/call", headers=headers, json=sent)
    return answer.headers.get("statekernel-hook-error") or answer.json().get("code")


def as_a_tool(http, headers, call):
    name, arguments = MATRIX[call][2]
    version = "2026-07-28"
    meta = {"protocolVersion": version, "clientCapabilities": {}}
    params = {"name": f"test_walked_{name}", "arguments": arguments}
    params["_meta"] = {f"io.modelcontextprotocol/{key}": value for key, value in meta.items()}
    headers = headers | {"accept": "application/json, text/event-stream"}
    headers |= {"mcp-protocol-version": version, "mcp-method": "tools/call"}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    answer = http.post(
        "/mcp?instance=a", headers=headers | {"mcp-name": params["name"]}, json=request
    )
    return answer.json()["result"]["structuredContent"].get("code")


@pytest.mark.parametrize(
    ("call", "interface"),
    [(call, way) for call in MATRIX for way in (over_http, in_a_hook)]
    + [(call, as_a_tool) for call in MATRIX if MATRIX[call][2]],
)
def test_each_interface_lets_in_the_same_callers(served, call, interface):
    http, bearers = served
    codes = {
        who: interface(http, {"authorization": f"Bearer {token}"}, call)
        for who, token in bearers.items()
    }
    # Past the rights, the fork's name may be taken, and there is nothing to discard.
    assert set(codes.values()) <= {None, "forbidden", "revision-conflict", "not-found"}
    allowed = MATRIX[call][0] - ({"read-only"} if interface is in_a_hook else set())
    assert {who for who, code in codes.items() if code != "forbidden"} == allowed


@pytest.mark.parametrize("interface", [over_http, in_a_hook, as_a_tool])
def test_each_interface_counts_its_writes(served, interface):
    def commits():
        return float(
            re.search(r"commits_total.*test.walked.* (.*)", served[0].get("/metrics").text)[1]
        )

    before = commits()
    assert interface(served[0], {}, "events") is None
    assert commits() == before + 1


def test_hook_writes_in_a_worker_share_a_sync(state_root, monkeypatch):
    hooks, commits, commit = 8, [], SqliteTurn.commit
    monkeypatch.setattr(group, "STEP_SECONDS", 60)  # However busy the machine is.
    monkeypatch.setattr(SqliteTurn, "commit", lambda turn: commits.append(commit(turn)))

    async def send(catalog):
        engine = catalog.engine(walked.name, THE_OWNER)
        transport = httpx.ASGITransport(
            app.build_app(catalog, Access("t", [], [], str(state_root)), list)
        )
        headers, sent = (
            {"authorization": "Bearer t"},
            {"hook_event_name": "Stop", "tool_name": "events"},
        )
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as http:
            with engine.driver.turn([], 60):  # They all queue behind this.
                calls = asyncio.gather(
                    *(http.post("/v1/hooks/call", headers=headers, json=sent) for _ in range(hooks))
                )
                async with asyncio.timeout(20):
                    while len(GroupCommitter.of(engine)._queue) < hooks:
                        await asyncio.sleep(0.01)
            await calls
        return catalog.open(policy.THE_OWNER, walked.name, "a").read(None).number

    with closing(Catalog([walked], None, [matrix_app.call])) as catalog:
        assert (asyncio.run(send(catalog)), len(commits)) == (hooks, 1)
