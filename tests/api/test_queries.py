"""Queries on a worker: over HTTP and its streams, as MCP tools, and from the command line."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import jsonschema
import pytest

import statekernel as sk
from api import queried
from api.calls import client_of, events, subscribers, until
from api.queried import Model, Put, Span, shelf
from api.shared_stream import attributed
from statekernel.hooks.stores import HookStores, open_configured
from statekernel.testing import RunningWorker
from statekernel_service import cli


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with RunningWorker([queried.__file__], tmp_path_factory.mktemp("queries")) as worker:
        yield worker


@pytest.fixture
def web(served):
    with client_of(served) as http:
        yield http


@pytest.fixture
def store(served):
    with sk.open(shelf, instance=os.urandom(6).hex(), url=served.url, token=served.token) as store:
        yield store


@pytest.fixture
def on(store):
    return f"/v1/states/test.shelf/{store.instance}/query"


def test_get_and_post_answer_at_the_head_or_at_a_revision(web, store, on):
    one, two = store.dispatch(Put("a")), store.dispatch(Put("b"))
    items = [["a", {"text": ""}], ["b", {"text": ""}]]
    assert web.get(f"{on}/first").json() == {"revision": 2, "cursor": two.cursor, "value": items}
    past = {"revision": 1, "cursor": one.cursor, "value": items[:1]}
    assert web.get(f"{on}/first?revision=1").json() == past
    assert web.post(f"{on}/first", json={"revision": one.cursor}).json() == past
    assert web.post(f"{on}/first", json={"args": {"limit": 1}}).json()["value"] == items[:1]


@pytest.mark.parametrize(
    ("sent", "value"),
    [
        *[(f"text={text}", text) for text in ("12", "null", "true", "[]", "")],
        ("number=-3", -3),
        ("number=null", None),
        ("number=", None),
        ("ratio=2.5", 2.5),
        *[(f"flag={text}", True) for text in ("true", "True", "1")],
        ("flag=false", False),
        ("words=1", ["1"]),
        ("words=a,b&words=2", ["a,b", "2"]),
        ("words=[]", []),
        ("pair=1&pair=2", [1, "2"]),
        ("sizes=1", [1]),
        ("order=2", "2"),
        ("day=2030-01-02", "2030-01-02"),
        ("price=0.10000000000000000001", "0.10000000000000000001"),
        ('span={"low":1}', {"low": 1}),
        ('model={"word":"a"}', {"word": "a"}),
    ],
)
def test_the_query_string_is_read_by_each_parameters_type(web, on, sent, value):
    echoed = web.get(f"{on}/echo?{sent}").json()["value"][sent.partition("=")[0]]
    assert (echoed, type(echoed)) == (value, type(value))


@pytest.mark.parametrize("route", ["", "/stream"])
@pytest.mark.parametrize(
    ("name", "sent", "named"),
    [
        ("frist", "", "frist"),
        ("first", "limt=1", "limt"),
        ("first", "limit=secret", "limit"),
        ("first", "limit=1&limit=2", "limit"),
        ("text_of", "", "parameter id"),
        ("echo", "order=secret", "order"),
        ("echo", "positive=0", "positive"),
        ("echo", "text=%ff", "UTF-8"),
    ],
)
def test_a_bad_name_or_argument_is_named_and_no_value_is(web, on, route, name, sent, named):
    problem = web.get(f"{on}/{name}{route}?{sent}").json()
    assert problem["code"] == "invalid-input"
    assert named in problem["detail"] and "secret" not in problem["detail"]


def test_records_of_each_library_are_arguments(store):
    value = store.query(queried.echo, span=Span(1), model=Model(n=2)).value
    assert (value["span"], value["model"]) == ({"low": 1}, {"n": 2})


def test_watchers_share_one_evaluation_for_each_commit(web, store, on):
    spellings = ["a=1&b=2", "b=2&a=1"] * 4
    with ExitStack() as stack:
        streams = [
            stack.enter_context(events(web, f"{on}/evaluations", params=s)) for s in spellings
        ]
        [start] = {next(stream)[2]["value"] for stream in streams}
        for step in 1, 2:
            cursor = store.dispatch(Put("a", str(step))).cursor
            answer = {"revision": step, "cursor": cursor, "value": start + step}
            assert [next(stream) for stream in streams] == [("answer", cursor, answer)] * 8
    until(lambda: subscribers(web) == 0)


def test_the_shared_stream_carries_answers_and_drops_only_a_failure(web, store):
    at = {"state": "test.shelf", "instance": store.instance}
    asked = [{"query": "first", "args": {"limit": 1}}, {"query": "text_of", "args": {"id": "x"}}]
    body = {"instances": [at | each for each in (*asked, {"query": "nope"}, {"query": "whole"})]}
    with web.stream("POST", "/v1/stream", json=body) as response:
        lines = response.iter_lines()
        seen = attributed(lines)
        opening = {index: (name, data) for index, name, data in (next(seen) for _ in range(4))}
        assert [opening[i][1]["code"] for i in (1, 2)] == ["reducer-failure", "invalid-input"]
        assert [opening[i][0] for i in range(4)] == ["answer", "dropped", "dropped", "answer"]
        store.dispatch(Put("a"))
        values = {index: data["value"] for index, _, data in (next(seen), next(seen))}
        assert values == {0: [["a", {"text": ""}]], 3: {"a": {"text": ""}}}
        lines.close()
    for wrong in {"query": "first", "after": 0}, {"args": {}}:
        assert web.post("/v1/stream", json={"instances": [at | wrong]}).status_code == 400


def test_a_slow_query_holds_up_no_other_call_even_the_first_time(web, store, tmp_path):
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(store.query, queried.blocked, str(tmp_path))
        until((tmp_path / "began").exists)
        store.dispatch(Put("a", "quick"))
        assert store.query(queried.text_of, "a").value == "quick"
        (tmp_path / "go").touch()
        assert (slow.result().value, slow.result().revision) == (True, 0)


def test_slow_queries_wait_for_each_other_and_abandoned_ones_never_run(web, store, on, tmp_path):
    def calls():
        return len((tmp_path / "calls").read_text()) if (tmp_path / "calls").exists() else 0

    (earlier := tmp_path / "earlier").mkdir()
    with ThreadPoolExecutor(8) as pool:
        once = pool.submit(store.query, queried.blocked, str(earlier))
        until((earlier / "began").exists)
        time.sleep(0.3)  # Long enough for the query to count as slow from now on.
        (earlier / "go").touch()
        once.result()
        running = [pool.submit(store.query, queried.blocked, str(tmp_path)) for _ in range(8)]
        until(lambda: calls() == 8)
        with pytest.raises(httpx.ReadTimeout):
            web.get(f"{on}/blocked", params={"folder": str(tmp_path)}, timeout=0.3)
        assert store.query(queried.first).value == []
        (tmp_path / "go").touch()
        assert all(each.result().value for each in running)
    store.query(queried.blocked, str(earlier))
    assert calls() == 8


def test_a_worker_stops_without_waiting_for_a_query(served, web, on, tmp_path):
    with events(web, f"{on}/blocked", params={"folder": str(tmp_path)}):
        until((tmp_path / "began").exists)
        try:
            assert served.stop() == 0
        finally:
            served.start()
    assert "Traceback" not in served.output


@pytest.mark.parametrize("remote", [False, True])
def test_a_hooks_watch_ends_when_its_time_is_up(served, monkeypatch, remote):
    if remote:
        monkeypatch.setenv("STATEKERNEL_URL", served.url)
        monkeypatch.setenv("STATEKERNEL_TOKEN", served.token)
    with HookStores(open_configured, lambda: 1, stages=False).open(shelf, "hooked", "x") as store:
        assert [answer.value for answer in store.watch_query(queried.first)] == [[]]


def test_a_watcher_outlives_a_restart_of_the_worker(served, store):
    answers = store.watch_query(queried.first)
    assert next(answers).value == []
    served.kill()
    served.start()
    with ThreadPoolExecutor(1) as pool, client_of(served) as web:
        following = pool.submit(next, answers)
        until(lambda: subscribers(web) == 1)
        store.dispatch(Put("a"))
        assert following.result(20).revision == 1
    answers.close()


def test_the_schemas_describe_each_query(web, store, on):
    store.dispatch(Put("a"))
    listed = web.get("/v1/states").json()["states"][0]["queries"]
    assert listed["first"]["description"] == "The first items."
    assert listed["first"]["args"]["properties"] == {"limit": {"type": "integer", "default": 10}}
    assert listed["text_of"]["args"]["required"] == ["id"]
    document = web.get("/v1/openapi.json").json()
    echo = document["paths"]["/v1/states/test.shelf/{instance}/query/echo"]["get"]
    assert [each["name"] for each in echo["parameters"] if "content" in each] == ["span", "model"]
    for name in "first", "whole":
        get = document["paths"][f"/v1/states/test.shelf/{{instance}}/query/{name}"]["get"]
        served = get["responses"]["200"]["content"]["application/json"]["schema"] | document
        answer = web.get(f"{on}/{name}").json()
        wrong = json.loads(json.dumps(answer).replace('"text": ""', '"text": 1'))
        for schema, pick in (served, dict), (listed[name]["result"], lambda a: a["value"]):
            valid = jsonschema.Draft202012Validator(schema).is_valid
            assert valid(pick(answer)) and not valid(pick(wrong))


def mcp(web, store, method, **params):
    meta = {"protocolVersion": "2026-07-28", "clientCapabilities": {}}
    headers = {"accept": "application/json, text/event-stream", "mcp-method": method}
    headers |= {"mcp-protocol-version": meta["protocolVersion"], "mcp-name": params.get("name", "")}
    params["_meta"] = {f"io.modelcontextprotocol/{key}": value for key, value in meta.items()}
    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    result = web.post(f"/mcp?instance={store.instance}", headers=headers, json=request).json()
    return result["result"].get("structuredContent", result["result"])


def test_each_query_is_a_read_only_tool_whose_result_is_bounded(web, store):
    def call(**arguments):
        return mcp(web, store, "tools/call", name="test_shelf_first", arguments=arguments)

    [tool] = [t for t in mcp(web, store, "tools/list")["tools"] if t["name"] == "test_shelf_first"]
    assert tool["annotations"]["readOnlyHint"] and "The first items." in tool["description"]
    assert {"limit", "revision"} <= set(tool["inputSchema"]["properties"])
    store.dispatch_all(Put(str(n), "x" * 6000) for n in range(10))
    assert [len(call(**a)["value"]) for a in ({"limit": 2}, {"revision": 1})] == [2, 1]
    cut = call()
    assert "value" not in cut
    assert (cut["partial_value"]["length"], len(cut["partial_value"]["first"])) == (10, 3)
    assert "limt" in call(limt=1)["detail"]


def test_the_command_asks_a_worker_or_runs_the_module(served, store, capsys, monkeypatch):
    def run(*words):
        status = cli.run(["query", "test.shelf", *words, "--instance", store.instance])
        printed = capsys.readouterr()
        return printed.err if status else json.loads(printed.out)

    store.dispatch(Put("a", "hello"))
    assert run("first", "--module", queried.__file__) == []
    assert "--module" in run("first")
    monkeypatch.setenv("STATEKERNEL_URL", served.url)
    monkeypatch.setenv("STATEKERNEL_TOKEN", served.token)
    assert run("text_of", '{"id": "a"}') == "hello"
    assert run("first", "--revision", "0", "--json")["revision"] == 0
    assert "JSON object" in run("first", "[]")
