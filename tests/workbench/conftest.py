"""One real Chromium for the run, the way in, and one Workbench that its tests share."""

import os
import re
import shutil

import httpx
import pytest
from playwright.sync_api import sync_playwright

from install.running import tool
from statekernel.testing import RunningWorker
from workbench.workbench import APP, PLAIN, SHOP, Workbench

WINDOW = {"width": 1280, "height": 800}


@pytest.fixture(scope="package")
def browser():
    """Playwright keeps an event loop running in this thread, so it must end with these tests."""
    chromium = shutil.which("chromium-headless-shell") or tool("chromium")  # The first is quicker.
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=["--no-proxy-server"])
        yield launched
        launched.close()


@pytest.fixture
def page(browser):
    with browser.new_context(viewport=WINDOW) as context:
        yield context.new_page()


@pytest.fixture(scope="session")
def log_in():
    """`log_in(page, worker, path="/", role=..., read_only=...)` follows a one-time link."""

    def follow_link(page, worker, path="/", **limits):
        answer = httpx.post(
            f"{worker.url}/v1/session/link",
            json={"path": path, **limits},
            headers=worker.headers,
            **PLAIN,
        )
        return page.goto(worker.url + answer.raise_for_status().json()["path"])

    return follow_link


@pytest.fixture(scope="package")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("workbench") / "root"


@pytest.fixture(scope="package")
def storage(root, request):
    """The URL of the worker's storage. `STORE=postgres` runs the tests on Postgres."""
    if os.environ.get("STORE") == "postgres":
        return request.getfixturevalue("postgres").fresh_url()
    return f"sqlite://{root}/state.db"


@pytest.fixture(scope="package")
def worker(root, storage):
    options = [] if storage.startswith("sqlite") else ["--store", storage]
    with RunningWorker([APP, SHOP], root, options=options) as running:
        yield running


@pytest.fixture(scope="package")
def tab(browser):
    with browser.new_context(viewport=WINDOW) as context:
        yield context.new_page()


@pytest.fixture
def refusals(tab):
    """Any console error fails. A test that expects requests to fail adds how they will."""
    errors, expected = [], []
    listeners = {
        "pageerror": lambda error: errors.append(str(error)),
        "console": lambda message: message.type == "error" and errors.append(message.text),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield expected
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    failed = [f"^Failed to load resource.*{how}" for how in expected]
    assert [error for error in errors if not any(re.search(f, error) for f in failed)] == []


@pytest.fixture
def bench(tab, worker, log_in, refusals, request):
    """An instance of the test's own. A test that changes the login leaves the tab blank."""
    if tab.url == "about:blank":
        log_in(tab, worker)
    yield Workbench(tab, worker, request.node.name)
    tab.keyboard.press("Escape")


@pytest.fixture
def shop(bench, request):
    """As `bench`, in the state with queries and awkward events."""
    return Workbench(bench.page, bench.worker, request.node.name, "acme.shop")
