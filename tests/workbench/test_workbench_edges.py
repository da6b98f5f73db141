"""The Workbench for a newcomer, a reader and a keyboard, and with odd links and lost history."""

import re

import httpx
import pytest
from playwright.sync_api import expect

from workbench.workbench import PLAIN, Workbench


def test_a_newcomer_dispatches_to_a_kit_from_the_empty_overview(page, start_worker, log_in):
    worker = start_worker()
    log_in(page, worker)
    kv = Workbench(page, worker, "default", "local.kv")
    page.locator(".card", has_text="local.kv").get_by_text("Dispatch the first event").click()
    kv.field("key").fill("greeting")
    kv.field("value").fill("hello")
    kv.sees("Text goes in double quotes")
    kv.field("value").fill('"hello"')
    kv.press("Dispatch")
    kv.sees("Committed as revision 1")
    sent = kv.call("GET", "/changes")["changes"][0]["payload"]
    assert sent == {"key": "greeting", "value": "hello"}


def test_the_timeline_follows_a_prune_and_a_restore(bench, worker):
    bench.note(("n", n) for n in range(6))
    url = f"{worker.url}/v1/states/{bench.name}/export"
    backup = httpx.get(url, headers=worker.headers, **PLAIN).raise_for_status().content
    bench.show("timeline?event=noted")
    expect(bench.commits).to_have_count(6)
    oldest = bench.call("POST", "/prune", {"retention": {"revisions": 2}})["oldest"]
    assert oldest > 0
    expect(bench.commits).to_have_count(6 - oldest)
    bench.call("DELETE")
    bench.sees("This instance was deleted")
    headers = worker.headers | {"content-type": "application/x-ndjson"}
    url = f"{worker.url}/v1/import"
    httpx.post(url, content=backup, headers=headers, **PLAIN).raise_for_status()
    expect(bench.commits).to_have_count(6)


def test_links_may_be_escaped_and_bad_names_are_explained(bench, tab, worker):
    odd = Workbench(tab, worker, "run:1")
    odd.note([("why?not", 1), ("why", 2)])
    tab.goto(f"{worker.url}/#/acme.deploys/run%3A1/timeline?text=why?not")
    expect(odd.commits).to_have_text([re.compile("why.not")])
    for name in ("..", "%", "a b", "a%2Finfo"):
        tab.goto(f"{worker.url}/#/acme.deploys/{name}")
        tab.get_by_role("link", name="See the instances").click()
        tab.get_by_text("Commit rate").first.wait_for()


def test_the_focus_outlasts_the_keys_that_change_the_view(bench, tab):
    bench.note([("n", 1)])
    bench.show("dispatch")
    bench.field("Event").focus()
    for member in ("healthy", "replicas"):
        tab.keyboard.press("ArrowDown")
        bench.field(member).wait_for()
        expect(bench.field("Event")).to_be_focused()
    bench.show()
    bench.field("Older revision").press("Enter")
    expect(bench.field("Older revision")).to_be_disabled()
    bench.sees("The initial state")
    expect(bench.field("Older revision")).to_be_focused()


@pytest.fixture
def other_login(tab):
    tab.goto("about:blank")
    tab.context.clear_cookies()
    yield
    tab.goto("about:blank")


def test_a_reader_is_offered_no_write(refusals, other_login, tab, worker, log_in):
    source, copy = Workbench(tab, worker, "written"), Workbench(tab, worker, "read")
    source.request("api")
    source.call("POST", "/fork", {"to": "read"})
    copy.call("PUT", "/consumers/audit", {})
    log_in(tab, worker, "/#/acme.deploys/read/work", read_only=True)
    for text in ("read-only", "audit", "roll_out", "Some work is held"):
        copy.sees(text)
    tab.keyboard.press("f")
    expect(tab.locator("main button, dialog, a[href*=dispatch]")).to_have_count(0)
    copy.show("dispatch")
    copy.sees("This session is read-only")


def test_a_role_is_offered_only_what_it_may_do(refusals, other_login, tab, worker, log_in):
    source, copy = Workbench(tab, worker, "planned"), Workbench(tab, worker, "limited")
    source.request("api")
    source.call("POST", "/fork", {"to": "limited"})
    log_in(tab, worker, "/#/acme.deploys/limited/work", role="agent")
    copy.sees("Some work is held")
    tab.keyboard.press("f")
    expect(tab.locator("main button, dialog")).to_have_count(0)
    copy.show("dispatch?send=scaled")
    expect(copy.field("Event").locator("option")).to_have_text(["requested", "checked", "noted"])


def test_numbers_are_shown_as_they_are_stored(bench):
    bench.note([("id", 2**53), ("id", 2**53 + 1)])
    bench.show("diff?from=1&rev=2")
    expect(bench.page.locator(".change .value")).to_have_text([str(2**53), str(2**53 + 1)])
    bench.show(f"timeline?text={2**53 + 1}")
    expect(bench.commits).to_have_count(1)
    bench.note([("id", [-(2**63) + 1, 1e21, 0.1234567890123456, 1.0, -0.0])])
    stored = [str(-(2**63) + 1), "1e21", "0.1234567890123456", "1.0", "-0.0"]
    expect(bench.state.locator("[aria-level='3'] .value")).to_have_text(stored)
    bench.note([("id", 1), ("id", 1.0)])
    bench.show("diff?from=4&rev=5")
    expect(bench.page.locator(".change .value")).to_have_text(["1", "1.0"])


def test_a_stranger_is_told_how_to_log_in(refusals, other_login, tab, worker):
    refusals.append("401")
    tab.goto(worker.url)
    expect(tab.get_by_role("status")).to_contain_text("statekernel open")
