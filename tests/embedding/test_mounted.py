"""A mounted worker's routes, callers and refusals."""

import asyncio
import json
import subprocess
import sys
from contextlib import closing

import httpx2
import pytest
from fastapi import FastAPI, HTTPException
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.testclient import TestClient
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from starlette.applications import Starlette

import statekernel as sk
from api.calls import events, subscribers, until
from embedding.programs import BOARD, TASK, board, by_cookie, client, mounted, serving
from statekernel.clock import Deadline
from statekernel.core.names import Address
from statekernel.hooks import HookReply, hook_handler
from statekernel.outbox.entry import Entry
from statekernel.outbox.folder import Folder
from statekernel_service import create_app
from statekernel_service.api.routes.hooks import ERROR_HEADER
from statekernel_service.auth import tokens
from statekernel_service.cli import run

MEMBER = {"cookie": "role=member"}


def with_middleware():
    program = FastAPI()
    program.add_middleware(GZipMiddleware, minimum_size=1)

    @program.middleware("http")
    async def in_a_scope(request, call_next):
        with sk.request_scope():
            return await call_next(request)

    return program


@pytest.mark.parametrize(
    ("program", "prefix"), [(with_middleware, "/my/state"), (Starlette, "/v1"), (FastAPI, "")]
)
def test_the_python_client_works_under_a_prefix(program, prefix, state_root):
    with mounted(program=program(), prefix=prefix) as url:
        token = (state_root / "token").read_text().strip()
        with sk.open(board.board, instance="a", url=url, token=token) as store:
            with closing(store.watch(after=0)) as changes:
                store.dispatch(board.TaskAdded("a", "Through the app"))
                assert next(changes).revision == 1
                with sk.open(board.board, instance="a") as direct:
                    direct.dispatch(board.TaskDone("a"))
                assert next(changes).event == "task_done"
            assert store.read().state.tasks["a"].done
            content = bytes(range(256)) * 12_000
            assert store.load_payload(store.put_payload(content)) == content
        assert [each.name for each in sk.instances(board.board, url=url, token=token)] == ["a"]
        with client(url, headers={"authorization": f"Bearer {token}"}) as http:
            until(lambda: subscribers(http) == 0)
            for path in "/openapi.json", "/v1/openapi.json":
                assert http.get(path).json().get("servers") == (
                    [{"url": prefix}] if prefix else None
                )
            assert http.get("/workbench").headers["location"] == f"{prefix}/workbench/"


def test_without_authorize_only_a_token_gets_in(state_root):
    with mounted() as url, client(url, headers={"host": "app.example"}) as http:
        for headers in {}, MEMBER, {"authorization": "Bearer"}, {"authorization": "Bearer no"}:
            for path in BOARD, f"{BOARD}/stream", "/v1/states", "/metrics", "/openapi.json", "/mcp":
                assert http.get(path, headers=headers).status_code == 401
            assert http.post(f"{BOARD}/dispatch", json=TASK, headers=headers).status_code == 401
        token, grant = tokens.create(str(state_root), "agent")
        with events(http, BOARD, headers={"authorization": f"Bearer {token}"}) as stream:
            assert next(stream)[2]["revision"] == 0
            tokens.revoke(str(state_root), grant.id)
            assert [data["code"] for *_, data in stream] == ["unauthorized"]


async def awaited(request):
    await asyncio.sleep(0)
    return by_cookie(request)


@pytest.mark.parametrize("authorize", [by_cookie, awaited, lambda request: awaited(request)])
def test_authorize_gives_the_role_and_no_token_counts(authorize, monkeypatch):
    monkeypatch.setenv("STATEKERNEL_TOKEN", "secret")
    with mounted(authorize=authorize) as url, client(url) as http:
        assert http.get(BOARD, headers={"authorization": "Bearer secret"}).status_code == 401
        assert http.post(f"{BOARD}/dispatch", json=TASK, headers=MEMBER).json()["revision"] == 1
        changes = http.get(f"{BOARD}/changes", headers=MEMBER)
        assert [change["actor"] for change in changes.json()["changes"]] == ["member"]
        assert changes.headers["content-security-policy"].startswith("sandbox")
        assert http.delete(BOARD, headers=MEMBER).status_code == 403
        assert http.delete(BOARD, headers=MEMBER | {"statekernel-role": "owner"}).status_code == 403
        owner = {"cookie": "role=owner"}
        assert http.post("/v1/session/link", json={}, headers=owner).status_code == 403
        assert http.get("/login?code=a").status_code == 404
        assert http.get("/v1/runtime", headers=owner).json()["degraded"] == []
        assert http.delete(BOARD, headers=owner).status_code == 200


def test_whatever_is_not_a_role_lets_nobody_in(caplog):
    answers = [(None, 401), (False, 401), ("", 401), (True, 400), ("a b", 400), (object(), 400)]
    answers += [(HTTPException(303), 401), (HTTPException(403), 403), (sk.Forbidden("no"), 403)]
    answers += [(KeyError("a private value"), 503)]

    def authorize(request):
        if isinstance(answer := answers[int(request.headers["answer"])][0], Exception):
            raise answer
        return answer

    with mounted(authorize=authorize) as url, client(url) as http:
        for number, (_, status) in enumerate(answers):
            refusal = http.post(f"{BOARD}/dispatch", json=TASK, headers={"answer": str(number)})
            assert refusal.json()["status"] == status and "private" not in refusal.text
    assert list(sk.instances(board.board)) == []
    assert "KeyError" in caplog.text


def test_a_request_from_another_site_is_refused_before_authorize_is_asked():
    asked, friend = [], "http://localhost:5173"

    def authorize(request):
        asked.append(request.url.path)
        return "member"

    with mounted(authorize=authorize, allow_origins=[friend]) as url, client(url) as http:
        for headers in (
            {"origin": "http://other.example"},
            {"origin": "null"},
            {"sec-fetch-site": "cross-site"},
            {"sec-fetch-site": "same-site"},
        ):
            assert http.post(f"{BOARD}/dispatch", json=TASK, headers=headers).status_code == 403
            assert http.get(BOARD, headers=headers).status_code == 403
        assert asked == []
        answer = http.get(BOARD, headers={"origin": friend, "sec-fetch-site": "cross-site"})
        assert answer.headers["access-control-allow-origin"] == friend and answer.is_success
        proxied = {"origin": "https://app.example", "sec-fetch-site": "same-origin"}
        assert http.post(f"{BOARD}/dispatch", json=TASK, headers=proxied).is_success
        assert asked == [f"/my/state{BOARD}", f"/my/state{BOARD}/dispatch"]


@pytest.mark.parametrize(
    ("options", "refused"),
    [
        ({}, {"app.example", "Other.example:80", "127.0.0.1.example", "localhost.example"}),
        (
            {"allow_hosts": ["app.example", "other.example"]},
            {"127.0.0.1.example", "localhost.example"},
        ),
        ({"allow_hosts": ["*"]}, set()),
    ],
)
def test_authorize_is_not_asked_under_a_name_that_a_stranger_may_own(options, refused):
    hosts = ["app.example", "Other.example:80", "127.0.0.1.example", "localhost.example"]
    hosts += [
        "localhost:8000",
        "app.localhost",
        "testserver",
        "10.0.0.7:80",
        "[::1]",
        "[fe80::1]:1",
    ]
    with closing(create_app(board.board, authorize=lambda request: "owner", **options)) as app:
        answers = {host: TestClient(app).get(BOARD, headers={"host": host}) for host in hosts}
    assert {host for host, answer in answers.items() if not answer.is_success} == refused
    assert all("allow_hosts" in answers[host].text for host in refused)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_mcp_acts_as_the_role(mode):
    async def add(url):
        async with httpx2.AsyncClient(headers=MEMBER, trust_env=False) as http:
            transport = streamable_http_client(f"{url}/mcp?instance=a", http_client=http)
            async with Client(transport, mode=mode) as host:
                await host.call_tool("acme_board_task_added", {"payload": TASK["payload"]})

    with mounted(authorize=by_cookie) as url:
        asyncio.run(add(url))
    with sk.open(board.board, instance="a") as store:
        assert [change.actor for change in store.changes().changes] == ["member"]


def test_a_hook_handler_is_served_and_lists_only_its_callers_states(state_root):
    @hook_handler("count")
    def count(hook):
        return HookReply(context=f"{len(list(sk.instances(board.board)))} boards")

    def call(http, state):
        headers = {"authorization": f"Bearer {tokens.create(str(state_root), 'a', [state])[0]}"}
        event = {"hook_event_name": "SessionStart", "session_id": "s", "cwd": str(state_root)}
        return http.post("/v1/hooks/count", json=event, headers=headers)

    with mounted(board.board, count) as url, client(url) as http:
        assert "0 boards" in call(http, "acme.board").text
        assert call(http, "acme.other").headers[ERROR_HEADER] == "forbidden"


def test_it_commits_what_a_hook_staged_for_its_storage_and_nothing_else(state_root):
    folder, event = Folder(str(state_root)), ("task_added", json.dumps(TASK["payload"]).encode())
    unused = dict.fromkeys(["version", "credential", "expected", "state"])
    write = {"actor": "agent", "key": "k", "kind": "events", "events": [event], "seconds": 1}
    for name, url in ("other", "unix:///another"), ("ours", str(state_root / "state.db")):
        entry = Entry(url=url, address=Address("acme.board", name), staged_at=0, **write, **unused)
        with folder.stage(entry, Deadline(60)):
            pass
    with closing(create_app(board.board, authorize=by_cookie)):
        until(lambda: len(folder.slots()) == 1)
    assert [each.name for each in sk.instances(board.board)] == ["ours"]
    assert [slot.status for slot in folder.slots()] == ["staged"]


def test_the_command_line_reaches_it_with_the_token(postgres, monkeypatch, capsys):
    monkeypatch.setenv("STATEKERNEL_TOKEN", "secret")
    with mounted(url=postgres.fresh_url()) as url:
        assert (
            run(["dispatch", "acme.board", "task_added", '{"id": "a", "title": "b"}', "--url", url])
            == 0
        )
        assert run(["open", "--print", "--url", url]) == 0
        with client(url) as http:
            link = capsys.readouterr().out.splitlines()[-1]
            assert 'data-path="/my/state/"' in http.get(link).text


def test_a_test_client_needs_no_lifespan_and_a_closed_app_says_so():
    program = FastAPI()
    program.root_path = "/proxy"  # Whose part of the path a proxy may or may not remove.
    with closing(create_app(board.board, authorize=lambda request: "member")) as app:
        program.mount("/{team}/state", app)
        http = TestClient(program)  # Each of its requests has a new event loop.
        for revision, start in (1, "/proxy"), (2, ""):
            answer = http.post(f"{start}/a/state{BOARD}/dispatch", json=TASK)
            assert answer.json()["revision"] == revision
        page = http.get('/proxy/"><b>/state/').text
        assert 'src="/proxy/%22%3E%3Cb%3E/state/workbench/main.js"' in page
    assert http.get(f"/proxy/a/state{BOARD}").json()["code"] == "unavailable"


def test_it_can_be_the_whole_app(redis_server):
    url = redis_server.fresh_url()
    app = create_app(board.board, url=url, authorize=by_cookie)
    with closing(app), serving(app, lifespan="on") as served, client(served) as http:
        assert http.post(f"{BOARD}/dispatch", json=TASK, headers=MEMBER).is_success
    assert [each.name for each in sk.instances(board.board, url=url)] == ["a"]


@pytest.mark.parametrize(
    ("definitions", "options"),
    [
        ([], {}),
        ([[board.board]], {}),
        ([board.board, "board.py"], {}),
        ([board.board], {"authorize": "owner"}),
        ([board.board], {"url": "http://127.0.0.1:1"}),
        ([board.board], {"allow_origins": ["*"]}),
        ([board.board], {"allow_hosts": "app.example"}),
        ([board.board], {"allow_hosts": ["https://app.example"]}),
        *(
            ([board.board], {option: value})
            for option in ("allow_hosts", "allow_origins")
            for value in (None, True, "", b"app.example", [None], [b"app.example"], [["a"]])
        ),
        *(([board.board], {"url": value}) for value in (7, False, [], b"memory://", ["memory://"])),
    ],
)
def test_bad_arguments_are_refused(definitions, options):
    with pytest.raises(sk.InvalidInput, match=next(iter(options), "create_app")):
        create_app(*definitions, **options)


def test_importing_the_package_imports_no_server():
    code = "import sys, statekernel_service.cli; assert not {'fastapi', 'uvicorn'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", code], check=True)
