"""Links, and what the cookie that they are traded for may do."""

import json
import os
import stat
from contextlib import ExitStack

import httpx
import pytest

from api.calls import MODULE, client_of, events, put
from statekernel import Unauthorized
from statekernel_service.auth import sessions, tokens
from statekernel_service.auth.policy import THE_OWNER
from statekernel_service.cli import run

FROM_A_PAGE = {"Statekernel-Browser": "1"}


def link(worker, token=None, **asked):
    with client_of(worker) as http:
        headers = {"authorization": f"Bearer {token}"} if token else {}
        return http.post("/v1/session/link", json=asked, headers=headers)


@pytest.fixture
def visitor():
    with ExitStack() as stack:
        yield lambda worker: stack.enter_context(
            httpx.Client(base_url=worker.url, headers=FROM_A_PAGE, trust_env=False, verify=False)
        )


@pytest.fixture
def logged_in(visitor):
    def log_in(worker, token=None, **asked):
        client = visitor(worker)
        assert client.get(link(worker, token, **asked).json()["path"]).status_code == 303
        return client

    return log_in


def test_a_link_works_once_and_nothing_holds_the_token(worker, visitor):
    path, client = link(worker, path="/docs#a").json()["path"], visitor(worker)
    client.head(path)
    client.get(path, headers={"sec-purpose": "prefetch;prerender"})
    first, second = client.get(path), visitor(worker).get(path)
    assert (first.status_code, first.headers["location"]) == (303, "/docs#a")
    cookie, *flags = first.headers["set-cookie"].split("; ")
    assert cookie.startswith(f"statekernel-{client.base_url.port}=")
    assert set(flags) == {"HttpOnly", "Max-Age=43200", "Path=/", "SameSite=strict"}
    assert worker.token not in path + cookie + worker.output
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
    kept = sessions.Sessions(b"token", tokens.credentials_at(str(tmp_path)))
    invitation = sessions.Invitation(THE_OWNER, None, "/", False)
    timely, late = kept.invite(invitation), kept.invite(invitation)
    cookie = kept.begin(invitation, b"localhost")
    kept.end(kept.resume(kept.begin(invitation, b"localhost"), b"localhost"))
    fixed_clock.advance(119)
    assert kept.redeem(timely) == invitation
    fixed_clock.advance(1)
    assert kept.redeem(late) is None
    kept.check(kept.resume(cookie, b"localhost"))
    fixed_clock.advance(12 * 3600)
    with pytest.raises(Unauthorized):
        kept.check(kept.resume(cookie, b"localhost"))
    last = kept.resume(kept.begin(invitation, b"localhost"), b"localhost")
    kept.end(last)
    book = sessions.book_in(tokens.credentials_at(str(tmp_path))).read()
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
        ("POST", f"{on}/query/{{name}}"),
        ("POST", f"{on}/outline"),
        ("POST", "/v1/stream"),
        ("DELETE", "/v1/session"),
    }
    assert {path for method, path in refused if method == "GET"} == {
        f"{on}/export",
        "/v1/folders/{app}/{folder}",
        "/v1/folders/{app}/{folder}/file",
    }
    assert ("POST", "/mcp") in refused


def test_the_cookie_serves_only_its_own_origin_and_writes_need_the_header(worker, logged_in, path):
    client = logged_in(worker)
    for headers in {"sec-fetch-site": "same-site"}, {"origin": "http://127.0.0.1:1"}:
        assert client.get(path, headers=headers).status_code == 403
    assert put(client, path).json()["revision"] == 1
    del client.headers["Statekernel-Browser"]
    assert put(client, path).status_code == 403
    read = client.get(path, headers={"sec-fetch-site": "same-origin"})
    assert read.json()["revision"] == 1
    assert read.headers["cross-origin-resource-policy"] == "same-origin"


def test_an_altered_or_moved_cookie_is_refused(worker, logged_in, visitor):
    [(name, weak)] = logged_in(worker, read_only=True).cookies.items()
    [strong] = logged_in(worker).cookies.values()
    spliced = f"{strong.split('.')[0]}.{weak.split('.')[1]}"
    for value, host in (spliced, None), ("é.", None), (strong, f"localhost:{name.split('-')[1]}"):
        headers = {"cookie": f"{name}={value}".encode()} | ({"host": host} if host else {})
        assert visitor(worker).get("/v1/session", headers=headers).status_code == 401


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
    assert client.get(printed).headers["location"] == "/docs"
    who = client.get("/v1/session").json()
    assert (who["role"], who["read_only"]) == ("agent", True)
    assert "statekernel open" in worker.output


def test_a_session_cannot_take_another_role(worker, logged_in):
    client = logged_in(worker)
    assert client.get("/v1/states").status_code == 200
    assert client.get("/v1/states", headers={"Statekernel-Role": "reviewer"}).status_code == 403
