"""One real Chromium for the run, a fresh profile for each test, and the way in."""

import httpx
import pytest
from playwright.sync_api import sync_playwright

from deploy.running import tool


@pytest.fixture(scope="package")
def browser():
    """Playwright keeps an event loop running in this thread, so it must end with these tests."""
    chromium = tool("chromium")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=["--no-proxy-server"])
        yield launched
        launched.close()


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        yield context.new_page()


@pytest.fixture(scope="session")
def log_in():
    """`log_in(page, worker, path="/", role=..., read_only=...)` follows a one-time link."""

    def follow_link(page, worker, path="/", **limits):
        answer = httpx.post(
            f"{worker.url}/v1/session/link",
            json={"path": path, **limits},
            headers=worker.headers,
            trust_env=False,
        )
        return page.goto(worker.url + answer.raise_for_status().json()["path"])

    return follow_link
