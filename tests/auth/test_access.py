"""What each caller may reach."""

import pytest

NOTE, APPROVE = {"event": "note"}, {"event": "approve"}
ON = "/v1/states/{state}/{instance}"
WRITES = {f"POST {ON}/dispatch": NOTE, f"POST {ON}/batch": {"events": [NOTE]}}
READS = {"GET /v1/states/{state}"} | {
    f"GET {ON}{end}" for end in ("", "/changes", "/stream", "/info", "/work", "/consumers")
}
WRITES |= {f"POST {ON}/preview": NOTE, f"POST {ON}/payloads": None}
READS |= {f"GET {ON}/payloads/{{locator}}{end}" for end in ("", "/info")}
LEDGER = f"GET {ON}/ledger"  # Whoever is let in learns that the state walked is no ledger.
QUERIES = {f"{method} {ON}/query/{{name}}" for method in ("GET", "POST")}
QUERIES |= {f"GET {ON}/query/{{name}}/stream"}  # Likewise, that it has no such query.
READS |= {LEDGER, *QUERIES, f"POST {ON}/outline", f"GET {ON}/diff"}
# Well-formed, so that it is the role that is refused.
LEASED = {"id": "e", "lease": "0" * 24}
BODIES = WRITES | {f"POST {ON}/work/{verb}": LEASED for verb in ("extend", "resolve")}
BODIES |= {
    f"POST {ON}/work/discard": {"id": "e"},
    f"POST {ON}/consumers/{{name}}/ack": {"through": 0},
}
FILTERED = {"GET /v1/states", "GET /v1/runtime", "GET /metrics"}
DUE = "GET /v1/due"  # It is filtered too, which is tested where there is work.
PUBLIC = {"GET /healthz"}
# These name no state in their path, so they are tested with the hooks and the tools that they run.
OWN_RULES = ("/v1/hooks/{name}", "/mcp")
OWN_RULES += ("/v1/stream",)  # See test_shared_stream.py.
OWN_RULES += ("/v1/session", "/v1/session/link", "/v1/openapi.json")  # See test_sessions.py.


def test_every_route_is_the_owners_alone_unless_it_is_listed_here(owner, holder):
    paths = owner.get("/openapi.json").json()["paths"]
    routes = {f"{method.upper()} {path}" for path in paths for method in paths[path]}
    assert routes > {*WRITES, *READS, *FILTERED, *PUBLIC}
    revoked, lowered = holder(), holder()
    revoked.revoke()
    lowered.headers.update({**owner.headers, "Statekernel-Role": "agent"})
    callers = {
        "agent": (holder(), {*WRITES, *READS}),
        "owner as agent": (lowered, {*WRITES, *READS}),
        "in scope": (holder(states=["test.mine"]), {*WRITES, *READS}),
        "read-only": (holder(read_only=True), READS),
        "out of scope": (holder(states=["test.hidden"]), set()),
    }

    locator = owner.post("/v1/states/test.mine/walked/payloads", content=b"a").json()["locator"]

    def status(client, route):
        method, path = route.split()
        names = {"state": "test.mine", "instance": "walked", "app": "test", "folder": "data"}
        url = path.format(name="any", locator=locator, **names)
        with client.stream(method, url, json=BODIES.get(route)) as response:
            return response.status_code

    for route in sorted(routes):
        assert status(revoked, route) == (200 if route in PUBLIC else 401), route
        if not route.endswith(OWN_RULES):
            for who, (client, allowed) in callers.items():
                admitted = 400 if route in {LEDGER, *QUERIES} else 200
                expected = admitted if route in allowed | FILTERED | PUBLIC | {DUE} else 403
                assert status(client, route) == expected, (who, route)
    assert owner.get("/v1/states/test.mine/walked").json()["state"] == {"actors": ["agent"] * 6}


@pytest.mark.parametrize("route", sorted(FILTERED))
def test_a_token_with_a_scope_is_shown_no_other_state(owner, holder, route):
    url = route.split()[1]
    owner.post("/v1/states/test.hidden/a/dispatch", json=NOTE).raise_for_status()
    shown = holder(states=["test.mine"]).get(url).text
    assert "test.hidden" in owner.get(url).text
    assert "test.mine" in shown
    assert "test.hidden" not in shown


def test_a_refusal_does_not_say_which_states_are_served(holder):
    agent = holder(states=["test.absent"])
    for end in ("", "/a"):
        unknown = agent.get(f"/v1/states/test.absent{end}").json()
        assert unknown["detail"] == "this worker does not serve test.absent"
        assert agent.get(f"/v1/states/test.other{end}").status_code == 403


def test_writers_decide_which_role_may_send_an_event(owner, holder, path):
    agent = holder()
    assert agent.post(f"{path}/dispatch", json=APPROVE).status_code == 403
    assert agent.post(f"{path}/batch", json={"events": [NOTE, APPROVE]}).status_code == 403
    for client in holder("reviewer"), owner:
        client.post(f"{path}/dispatch", json=APPROVE).raise_for_status()
    assert owner.get(path).json()["state"] == {"actors": ["reviewer", "owner"]}


def test_a_body_cannot_set_the_actor(owner, holder, path):
    agent, claim = holder(), {"actor": "owner"}
    for end, body in [
        ("dispatch", NOTE | claim),
        ("batch", {"events": [NOTE]} | claim),
        ("batch", {"events": [NOTE | claim]}),
    ]:
        assert agent.post(f"{path}/{end}", json=body).json()["code"] == "invalid-input"
    assert owner.get(path).json()["revision"] == 0


def test_a_key_does_not_fetch_the_reply_to_a_forbidden_event(holder, path):
    first = holder("reviewer").post(f"{path}/dispatch", json=APPROVE | {"key": "k"})
    assert first.json()["reply"] == "reply to reviewer"
    agent = holder()
    for end, body, code in [
        ("dispatch", APPROVE, "forbidden"),
        ("batch", {"events": [APPROVE]}, "forbidden"),
        ("dispatch", NOTE, "idempotency-conflict"),
    ]:
        answer = agent.post(f"{path}/{end}", json=body | {"key": "k"})
        assert answer.json()["code"] == code
        assert "reply to" not in answer.text


def test_only_the_owner_may_take_another_role(owner, holder, path):
    def send(client, role):
        return client.post(f"{path}/dispatch", json=NOTE, headers={"Statekernel-Role": role})

    assert [send(holder(), r).status_code for r in ("owner", "reviewer")] == [403, 403]
    assert send(holder(read_only=True), "agent").status_code == 403
    assert [send(owner, role).status_code for role in ("", "a b")] == [400, 400]
    assert send(owner, "reviewer").json()["reply"] == "reply to reviewer"
