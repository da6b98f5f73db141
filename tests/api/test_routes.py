"""Each route's exact answer. Every answer here is also checked against openapi.json."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

from api.calls import MODULE, client_of, put, run_sql, subscribers, until
from api.documented import OPENAPI
from statekernel_service.cli import run


def test_the_served_document_is_the_committed_one(http):
    assert http.get("/openapi.json").json() == OPENAPI


def test_dispatch_answers_with_a_receipt(api, path):
    receipt = put(api, path).json()
    cursor = receipt.pop("cursor")
    assert receipt == {"revision": 1, "replayed": False, "skipped": False, "reply": 1}
    state = {"items": {"a": None}, "total": 1}
    assert api.get(path).json() == {"revision": 1, "version": 1, "cursor": cursor, "state": state}
    assert put(api, path, with_state=True).json()["state"] == {**state, "total": 2}


def test_the_key_may_travel_in_the_body_or_the_header(api, path):
    first = put(api, path, key="k").json()
    for spelling in ("k", '"k"'):
        api.headers["idempotency-key"] = spelling
        assert put(api, path).json() == {**first, "replayed": True}
    assert put(api, path, "b").json()["code"] == "idempotency-conflict"
    assert put(api, path, key="other").json()["code"] == "invalid-input"


def test_a_lost_compare_and_swap_names_the_head(api, path):
    cursor = put(api, path, expected_revision=0).json()["cursor"]
    problem = put(api, path, expected_revision=0).json()
    assert (problem["status"], problem["head"], problem["cursor"]) == (409, 1, cursor)
    assert put(api, path, expected_revision=cursor).json()["revision"] == 2


def test_batch_and_reset(api, path):
    events = [{"event": "put", "payload": {"id": id}} for id in "ab"]
    receipts = api.post(f"{path}/batch", json={"events": events}).json()["receipts"]
    assert [receipt["revision"] for receipt in receipts] == [1, 2]
    refused = api.post(f"{path}/batch", json={"events": [*events, {"event": "refuse"}]}).json()
    assert (refused["status"], refused["code"], refused["data"]) == (422, "rejected", {"why": 1})
    assert api.post(f"{path}/reset", json={"state": {"total": 7}}).json()["revision"] == 3
    assert api.post(f"{path}/reset").json()["revision"] == 4
    totals = [api.get(f"{path}?revision={n}&pointer=/total").json()["state"] for n in range(5)]
    assert totals == [0, 1, 2, 7, 0]
    assert api.get(f"{path}?revision=5").json()["code"] == "revision-unknown"


def test_a_failing_reducer_is_reported_without_its_message(api, path, worker):
    answer = api.post(f"{path}/dispatch", json={"event": "refuse", "payload": {"crash": True}})
    assert (answer.status_code, answer.json()["code"]) == (500, "reducer-failure")
    assert re.search(r"ValueError at .*served.py:\d+", answer.json()["detail"])
    assert "private value" not in answer.text + worker.output


def test_the_etag_holds_until_the_next_commit(api, path):
    for _ in range(2):
        etag = api.get(path).headers["etag"]
        for held in (etag, f"W/{etag}", f'"other", {etag}', "*"):
            assert api.get(path, headers={"if-none-match": held}).status_code == 304
        put(api, path)
        assert api.get(path, headers={"if-none-match": etag}).status_code == 200


def test_a_pointer_picks_a_part(api, path):
    put(api, path, "a/b", [1, {"~": "é"}])
    assert api.get(path, params={"pointer": "/items/a~1b/1/~0"}).json()["state"] == "é"


def test_changes_are_paged_in_both_directions(api, path):
    for id in "abc":
        put(api, path, id)
    page = api.get(f"{path}/changes?limit=2").json()
    assert ([change["revision"] for change in page["changes"]], page["head"]) == ([1, 2], 3)
    [last] = api.get(f"{path}/changes?after={page['cursor']}").json()["changes"]
    assert (last["event"], last["payload"]["id"]) == ("put", "c")
    newest = api.get(f"{path}/changes?newest_first=true&before=3").json()["changes"]
    assert [change["revision"] for change in newest] == [2, 1]


def test_a_long_poll_ends_with_a_commit_or_empty(api, path):
    assert api.get(f"{path}/changes?wait=0.01").json()["changes"] == []
    until(lambda: subscribers(api) == 0)
    with ThreadPoolExecutor() as threads:
        poll = threads.submit(api.get, f"{path}/changes?after=head&wait=50")
        until(lambda: subscribers(api) == 1)
        put(api, path)
        assert [change["revision"] for change in poll.result().json()["changes"]] == [1]


def test_instances_are_paged_and_belong_to_one_state(api, path):
    put(api, path)
    for name in "cab":
        put(api, f"/v1/states/test.paged/{name}")
    first = api.get("/v1/states/test.paged?limit=2").json()
    assert ([each["instance"] for each in first["instances"]], first["next"]) == (["a", "b"], "b")
    second = api.get("/v1/states/test.paged?limit=1&after=b").json()
    assert ([each["instance"] for each in second["instances"]], second["next"]) == (["c"], None)


def test_the_worker_describes_itself(api, path, worker):
    states = {state["name"]: state for state in api.get("/v1/states").json()["states"]}
    assert [state["durable"] for state in states.values()] == [True, True, False]
    assert list(states["test.shelf"]["events"]) == ["put", "refuse"]
    runtime = api.get("/v1/runtime").json()
    assert (runtime["states"], runtime["degraded"]) == (list(states), [])
    announced = {"url": worker.url, "pid": worker.pid, "runtime_id": runtime["runtime_id"]}
    announced["storage"] = dict.fromkeys(["test.shelf", "test.paged"], f"{worker.root}/state.db")
    assert json.loads((worker.root / "worker.json").read_text()) == announced
    assert api.get(f"{path}/info").json()["location"] == str(worker.root / "state.db")
    assert api.get("/healthz", headers={"authorization": ""}).json() == {"status": "ok"}
    assert api.get("/v1/runtime", headers={"authorization": ""}).status_code == 401


def test_a_wrong_method_is_told_every_method_of_the_path(http, path):
    answers = [http.put(path), http.get(f"{path}/dispatch")]
    assert [(a.status_code, a.headers["allow"]) for a in answers] == [
        (405, "DELETE, GET"),
        (405, "POST"),
    ]


def test_a_damaged_head_is_marked_and_hides_no_other_instance(start_worker, capsys):
    worker = start_worker(MODULE)
    with client_of(worker) as http:
        for name in "abc":
            put(http, f"/v1/states/test.shelf/{name}").raise_for_status()
        run_sql(worker.root, "UPDATE sk_instances SET revision = 9 WHERE instance = 'b'")
        listed = http.get("/v1/states/test.shelf").json()["instances"]
    assert [(each["instance"], each["revision"], bool(each["damage"])) for each in listed] == [
        ("a", 1, False),
        ("b", None, True),
        ("c", 1, False),
    ]
    assert run(["ls", "--json", "--url", worker.url]) == 1
    shown = capsys.readouterr()
    assert [row["instance"] for row in json.loads(shown.out)] == ["a", "c"]
    assert json.loads(shown.err)["detail"] == listed[1]["damage"]
