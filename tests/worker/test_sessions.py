"""Links, and what the cookie that they are traded for may do."""

import hmac
import json
import os
import stat
from contextlib import ExitStack

import httpx
import pytest

from statekernel import Unauthorized
from statekernel_service import sessions, tokens
from statekernel_service.callers import THE_OWNER
from statekernel_service.cli import run
from worker.calls import MODULE, client_of, events, put
from worker.logins import given, key_header


def link(worker, token=None, **asked):
    with client_of(worker) as http:
        headers = {"authorization": f"Bearer {token}"} if token else {}
        return http.post("/v1/session/link", json=asked, headers=headers)


@pytest.fixture
def visitor():
    with ExitStack() as stack:
        yield lambda worker: stack.enter_context(
            httpx.Client(base_url=worker.url, trust_env=False, verify=False)
        )


@pytest.fixture
def logged_in(visitor):
    def log_in(worker, token=None, **asked):
        client = visitor(worker)
        client.headers.update(key_header(client.get(link(worker, token, **asked).json()["path"])))
        return client

    return log_in


def test_a_link_works_once_and_nothing_holds_the_token(worker, visitor):
    path, client = link(worker, path='/docs#"$key<').json()["path"], visitor(worker)
    client.head(path)
    client.get(path, headers={"sec-purpose": "prefetch;prerender"})
    first, second = client.get(path), visitor(worker).get(path)
    assert (given(first, "path"), first.headers["cache-control"]) == ('/docs#"$key<', "no-store")
    cookie, *flags = first.headers["set-cookie"].split("; ")
    assert cookie.startswith(f"statekernel-{client.base_url.port}=")
    assert set(flags) == {"HttpOnly", "Max-Age=43200", "Path=/", "SameSite=strict"}
    assert worker.token not in path + cookie + first.text + worker.output
    assert given(first, "key") not in cookie + worker.output
    assert (second.status_code, "set-cookie" in second.headers) == (410, False)


@pytest.mark.parametrize(
    ("asked", "headers"), [({"secure": True}, {}), ({}, {"x-forwarded-proto": "https"})]
)
def test_the_cookie_is_secure_on_https(worker, visitor, asked, headers):
    answer = visitor(worker).get(link(worker, **asked).json()["path"], headers=headers)
    assert "Secure" in answer.headers["set-cookie"].split("; ")


@pytest.mark.parametrize("path", ["//a.invalid", "/\\a.invalid", "/\t/a", "http://a.invalid", ""])
def test_a_link_cannot_land_on_another_site(worker, path):
    assert link(worker, path=path).json()["code"] == "invalid-input"


def test_links_and_sessions_expire(fixed_clock, tmp_path):
    kept = sessions.Sessions(b"token", tokens.vault_at(str(tmp_path)))
    invitation = sessions.Invitation(THE_OWNER, None, "/", False)
    timely, late = kept.invite(invitation), kept.invite(invitation)
    cookie, _ = kept.begin(invitation, b"localhost")
    kept.end(kept.resume(kept.begin(invitation, b"localhost")[0], b"localhost"))
    fixed_clock.advance(119)
    assert kept.redeem(timely) == invitation
    fixed_clock.advance(1)
    assert kept.redeem(late) is None
    kept.check(kept.resume(cookie, b"localhost"))
    fixed_clock.advance(12 * 3600)
    with pytest.raises(Unauthorized):
        kept.check(kept.resume(cookie, b"localhost"))
    last = kept.resume(kept.begin(invitation, b"localhost")[0], b"localhost")
    kept.end(last)
    book = sessions.book_in(tokens.vault_at(str(tmp_path))).read()
    assert [(part.links, list(part.ended)) for part in book.values()] == [({}, [last.id])]


def test_the_cookie_is_refused_on_every_route_that_is_not_for_a_page(worker, http, logged_in):
    client, on, refused = logged_in(worker), "/v1/states/{state}/{instance}", set()
    paths = http.get("/openapi.json").json()["paths"]
    routes = {(method.upper(), path) for path in paths for method in paths[path]}
    for method, path in routes - {("DELETE", "/v1/session")} | {("POST", "/mcp")}:
        with client.stream(method, path.replace("{", "").replace("}", "")) as answer:
            if answer.status_code == 403:
                refused.add((method, path))
    assert {route for route in routes - refused if route[0] != "GET"} == {
        *(("POST", f"{on}/{end}") for end in ("dispatch", "batch", "preview", "fork", "payloads")),
        *(("POST", f"{on}/work/{verb}") for verb in ("release", "discard")),
        ("DELETE", f"{on}/consumers/{{name}}"),
        ("POST", "/v1/stream"),
        ("DELETE", "/v1/session"),
    }
    assert {path for method, path in refused if method == "GET"} == {
        f"{on}/export",
        "/v1/folders/{app}/{folder}",
        "/v1/folders/{app}/{folder}/file",
    }
    assert ("POST", "/mcp") in refused


def test_the_cookie_serves_only_its_own_origin(worker, logged_in, path):
    client = logged_in(worker)
    for headers in {"sec-fetch-site": "same-site"}, {"origin": "http://127.0.0.1:1"}:
        assert client.get(path, headers=headers).status_code == 403
    assert put(client, path).json()["revision"] == 1
    read = client.get(path, headers={"sec-fetch-site": "same-origin"})
    assert read.json()["revision"] == 1
    assert read.headers["cross-origin-resource-policy"] == "same-origin"


def test_no_route_takes_the_cookie_without_its_own_key(worker, http, logged_in):
    client, other = logged_in(worker), logged_in(worker)
    key = client.headers.pop("statekernel-browser")
    for path, methods in http.get("/openapi.json").json()["paths"].items():
        for method in methods if path != "/healthz" else ():
            answer = client.request(method, path.replace("{", "").replace("}", ""))
            assert answer.status_code == 401, (method, path)
    wrong = [b"", b"1", "é".encode(), other.headers["statekernel-browser"]]
    for shown, status in *((each, 401) for each in wrong), (key, 200):
        assert client.get("/metrics", headers={"statekernel-browser": shown}).status_code == status
    client.cookies.clear()
    assert client.get("/metrics", headers={"statekernel-browser": key}).status_code == 401


def test_a_pass_reads_one_path_in_one_session(worker, logged_in, path):
    client, other = logged_in(worker), logged_in(worker)
    key = client.headers.pop("statekernel-browser").encode()
    del other.headers["statekernel-browser"]

    def passing(path):
        return {"pass": hmac.digest(key, path.encode(), "sha256").hex()}

    assert client.get(path, params=passing(path) | {"pointer": "/total"}).json()["state"] == 0
    assert client.get(f"{path}/changes", params=passing(path)).status_code == 401
    assert other.get(path, params=passing(path)).status_code == 401
    assert client.delete("/v1/session", params=passing("/v1/session")).status_code == 401


def test_an_altered_or_moved_cookie_is_refused(worker, logged_in):
    [(name, weak)] = logged_in(worker, read_only=True).cookies.items()
    owner = logged_in(worker)
    [strong] = owner.cookies.values()
    owner.cookies.clear()
    spliced = f"{strong.split('.')[0]}.{weak.split('.')[1]}"
    for value, host in (spliced, None), ("é.", None), (strong, f"localhost:{name.split('-')[1]}"):
        headers = {"cookie": f"{name}={value}".encode()} | ({"host": host} if host else {})
        assert owner.get("/v1/session", headers=headers).status_code == 401


def test_a_session_has_the_role_and_limits_that_were_asked_for(worker, logged_in, path):
    agent, reader = logged_in(worker, role="agent"), logged_in(worker, read_only=True)
    put(agent, path).raise_for_status()
    assert reader.get(f"{path}/changes").json()["changes"][0]["actor"] == "agent"
    assert put(reader, path).status_code == 403
    for client in agent, reader:
        assert client.post(f"{path}/fork", json={"to": "copy"}).status_code == 403
    assert agent.get(path, headers={"Statekernel-Role": "owner"}).status_code == 403


def test_a_role_tokens_session_is_no_wider_and_ends_with_it(worker, logged_in, visitor, path):
    token, grant = tokens.create(str(worker.root), "agent", ["test.shelf"], read_only=True)
    assert link(worker, token, role="owner").status_code == 403
    client, unused = logged_in(worker, token), link(worker, token).json()["path"]
    who = client.get("/v1/session").json()
    assert (who["role"], who["states"], who["read_only"]) == ("agent", ["test.shelf"], True)
    assert [tag["name"] for tag in client.get("/v1/openapi.json").json()["tags"]] == ["test.shelf"]
    tokens.revoke(str(worker.root), grant.id)
    assert client.get(path).status_code == 401
    assert visitor(worker).get(unused).status_code == 410


def test_logging_out_ends_open_streams_and_copies_of_the_cookie(worker, logged_in, visitor, path):
    client, copy, other = logged_in(worker), visitor(worker), logged_in(worker)
    copy.cookies.update(client.cookies)
    copy.headers.update(client.headers)
    with events(copy, path) as stream:
        assert next(stream)[0] == "snapshot"
        assert client.delete("/v1/session").json() == {"ended": True}
        assert next(stream)[2]["code"] == "unauthorized"
    assert not client.cookies
    assert [each.get(path).status_code for each in (copy, other)] == [401, 200]


def test_a_session_outlives_a_restart_but_not_a_new_token(start_worker, logged_in):
    worker = start_worker(MODULE)
    client = logged_in(worker)
    worker.restart()
    assert client.get("/v1/session").json()["role"] == "owner"
    (worker.root / "token").unlink()
    worker.restart()
    assert client.get("/v1/session").status_code == 401


def test_open_finds_the_worker_and_hands_a_browser_the_link_in_a_private_file(
    worker, visitor, monkeypatch, capsys, tmp_path
):
    assert run(["open"]) == 6
    assert "no worker is running" in capsys.readouterr().err
    opened, folder = [], tmp_path / "temporary"
    folder.mkdir()
    expired, recent = (folder / f"statekernel-login-{name}.html" for name in "ab")
    expired.touch()
    recent.touch()
    os.utime(expired, (0, 0))
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    monkeypatch.setattr("webbrowser.open", opened.append)
    monkeypatch.setenv("BROWSER", "any")
    monkeypatch.setenv("STATEKERNEL_STATE_ROOT", str(worker.root))
    assert run(["open", "docs", "--role", "agent", "--read-only"]) == 0
    [printed] = capsys.readouterr().out.split()
    assert run(["open", "--print"]) == run(["open", "--json"]) == 0
    assert json.loads(capsys.readouterr().out.splitlines()[1])["seconds"] == 120
    [file] = set(folder.iterdir()) - {recent}
    assert (opened, recent.exists()) == ([file.as_uri()], True)
    assert (stat.S_IMODE(file.stat().st_mode), printed in file.read_text()) == (0o600, True)
    client = visitor(worker)
    page = client.get(printed)
    assert given(page, "path") == "/docs"
    who = client.get("/v1/session", headers=key_header(page)).json()
    assert (who["role"], who["read_only"]) == ("agent", True)
    assert "statekernel open" in worker.output
