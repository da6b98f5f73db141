"""The pages and the module of a worker that another app holds under a prefix."""

import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from playwright.sync_api import expect

from embedding.programs import BOARD, TASK, by_cookie, client, mounted, serving
from statekernel_service.workbench import site
from workbench.workbench import Workbench

WRITE = """async ([module, options]) => {
  const store = (await import(module)).connect(options).store("acme.board", "own");
  const { revision } = await store.dispatch("task_added", { id: "a", title: "b" });
  await new Promise((done) => store.subscribe((now) => now.revision === revision && done()));
  return revision;
}"""


def with_a_page():
    program = FastAPI()
    program.get("/home")(lambda: HTMLResponse('<link rel="icon" href="data:,">'))
    return program


@pytest.mark.parametrize("way_in", ["authorize", "token"])
def test_the_pages_work_and_ask_for_nothing_outside_the_prefix(page, log_in, way_in, monkeypatch):
    monkeypatch.setenv("STATEKERNEL_TOKEN", "secret")
    authorize = by_cookie if way_in == "authorize" else None
    requested, errors = [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("console", lambda line: line.type == "error" and errors.append(line.text))
    page.on("pageerror", lambda error: errors.append(error))
    with mounted(program=with_a_page(), authorize=authorize) as url:
        headers = {"authorization": "Bearer secret"} | ({"cookie": "role=a"} if authorize else {})
        bench = Workbench(page, SimpleNamespace(url=url, headers=headers), "a", "acme.board")
        if authorize:
            page.context.add_cookies([{"name": "role", "value": "member", "url": url}])
            page.goto(url)
        else:
            log_in(page, bench.worker)
            page.wait_for_url(f"{url}/")
            assert [cookie["path"] for cookie in page.context.cookies()] == ["/my/state/"]
        bench.sees("acme.board")
        bench.show()
        bench.send("task_added", id="live", title="Seen at once")
        bench.sees("task_added")
        assert page.locator(".brand img").evaluate("image => image.naturalWidth") > 0

        page.goto(f"{url}/docs")
        page.locator('[data-path="/v1/states/acme.board/{instance}/dispatch"]').click()
        page.get_by_role("button", name="Try it out").click()
        page.get_by_placeholder("instance").fill("tried")
        page.get_by_role("button", name="Execute").click()
        expect(page.locator(".live-responses-table")).to_contain_text('"revision": 1')
        assert [each for each in requested if not each.startswith((url, "data:"))] == []
        assert f"{url}/metrics" in requested

        page.goto(url.replace("/my/state", "/home"))
        assert page.evaluate(WRITE, [f"{url}/statekernel.js", {}]) == 1
        assert page.evaluate(WRITE, [f"{url}/statekernel.js", {"url": "/my/state"}]) == 2
        assert errors == []
        if not authorize:
            page.goto(f"{url}/logout")
            page.get_by_role("button").click()
            expect(page.get_by_role("status")).to_have_text("You are logged out.")
            assert page.context.cookies() == []


def test_a_page_on_another_port_cannot_use_the_apps_cookie(page):
    with mounted(authorize=by_cookie) as url, serving(with_a_page()) as neighbour:
        with client(url, headers={"cookie": "role=owner"}) as http:
            http.post(f"{BOARD}/dispatch", json=TASK).raise_for_status()
            page.context.add_cookies([{"name": "role", "value": "owner", "url": url}])
            page.goto(f"{neighbour}/home")
            send = "url => fetch(url, {method: 'POST', mode: 'no-cors', credentials: 'include'})"
            page.evaluate(f"url => ({send})(url).catch(() => {{}})", f"{url}{BOARD}/reset")
            assert http.get(BOARD).json()["revision"] == 1
        with page.expect_response(url + BOARD) as followed:
            page.evaluate("url => { location = url }", url + BOARD)
        assert followed.value.status == 403


def test_no_script_or_style_names_a_file_by_an_absolute_path():
    """It would lead out of the prefix. Only pages, whose links the worker rewrites, may."""
    absolute = re.compile(r"""(from |import |import\(|src=|href=|fetch\(|url\()["'`]?/""")
    folder = Path(site.__file__).parent
    sources = [path for kind in ("js", "css") for path in folder.rglob(f"*.{kind}")]
    assert sources and [path.name for path in sources if absolute.search(path.read_text())] == []
