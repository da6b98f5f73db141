"""The Workbench in Chromium, on a real worker. Any console error or policy violation fails."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote

from playwright.sync_api import expect

from workbench.workbench import APP, Workbench

MARKUP = '<img id="made" src=x onerror="window.ran=1"><script>window.ran=1</script>'


def test_a_direct_hooks_commit_appears_live(bench, tab, worker, storage):
    main = Workbench(tab, worker, "main")
    main.show()
    main.sees("No instance has this name")
    call = {"hook_event_name": "PostToolUse", "session_id": "s", "cwd": "/", "tool_name": "Edit"}
    subprocess.run(
        [Path(sys.executable).with_name("statekernel-hook"), f"{APP}:note"],
        input=json.dumps(call).encode(),
        env=os.environ | {"STATEKERNEL_STATE_ROOT": str(worker.root), "STATEKERNEL_URL": storage},
        check=True,
    )
    expect(main.commits).to_have_text([re.compile('noted.*"Edit"')])
    expect(main.state.locator(".added")).to_have_text('tool"Edit"added')


def test_slider_keys_and_links_travel_in_time(bench, tab):
    bench.note([("n", 10), ("n", 20), ("n", 30), ("n", None)])
    bench.show()
    expect(bench.state.locator(".removed")).to_have_text("nremoved")
    bench.field("Revision").fill("2")
    expect(bench.state.locator(".changed")).to_have_text("n20changed")
    tab.keyboard.press("j")
    expect(bench.state.locator(".added")).to_have_text("n10added")
    bench.note([("later", 1)])
    expect(bench.commits).to_have_count(5)
    tab.reload()
    expect(bench.state.locator(".added")).to_have_text("n10added")
    tab.go_back()
    expect(bench.state.locator(".added")).to_have_text("later1added")
    tab.go_forward()
    bench.sees("Revision 1")


def test_a_pruned_revision_is_announced(bench):
    bench.note(("n", n) for n in range(10))
    oldest = bench.call("POST", "/prune", {"retention": {"revisions": 3}})["oldest"]
    bench.show("timeline?rev=1")
    bench.sees("Revision 1 was pruned")
    bench.sees(f"Pruned before {oldest}")
    bench.show("timeline?rev=11")
    bench.sees("There is no revision 11 yet")


def test_the_diff_spans_any_two_revisions(bench, tab):
    bench.note([("a", 1), ("gone", 1), ("log", [1, 2, 3])])
    bench.note([("a", 2), ("gone", None), ("log", [2, 3, 4]), ("x/y", True)])
    bench.show("diff?from=3&rev=7")
    expect(tab.get_by_role("listitem")).to_have_text(
        ["~/notes/a1→2", "−/notes/log/01", "+/notes/log/24", "+/notes/x~1ytrue", "−/notes/gone1"]  # noqa: RUF001
    )
    bench.field("From revision").fill("7")
    tab.keyboard.press("Enter")
    bench.sees("No difference")


def test_filters_search_the_history_and_what_arrives(bench):
    bench.note([("needle", 1), *(("hay", n) for n in range(20))])
    bench.request("api")
    bench.call("POST", "/reset", {})
    bench.show()
    bench.field("Filter by text").fill("NEEDLE")
    expect(bench.commits.locator(".number")).to_have_text(["1"])
    bench.note([("hay", 0), ("needle", 2)])
    expect(bench.commits.locator(".number")).to_have_text(["25", "1"])
    for query, revisions in [("event=requested", ["22"]), ("kind=reset", ["23"])]:
        bench.show(f"timeline?{query}")
        expect(bench.commits.locator(".number")).to_have_text(revisions)
    bench.field("Filter by actor").fill("nobody")
    bench.sees("No commit matches")


def test_the_page_catches_up_after_the_worker_restarts(bench, worker, refusals):
    refusals.append("net::ERR_")
    bench.note([("before", 1)])
    bench.show()
    expect(bench.commits).to_have_count(1)
    worker.kill()
    try:
        bench.sees("Disconnected.")
    finally:
        worker.start()
    bench.note([("after", 2)])
    expect(bench.commits).to_have_text([re.compile("after"), re.compile("before")])
    expect(bench.page.get_by_text("Disconnected")).to_have_count(0)


def test_a_replaced_history_replaces_the_timeline(bench, refusals):
    refusals.append("404")  # The page may still be reading a revision as it is deleted.
    bench.note([("old", 1), ("old", 2)])
    bench.show()
    expect(bench.commits).to_have_count(2)
    bench.call("DELETE")
    bench.note([("new", 1), ("new", 2)])
    expect(bench.commits).to_have_text([re.compile("new")] * 2)
    bench.sees("What you see now is another history")


def test_markup_in_keys_values_labels_and_results_stays_text(bench, tab, worker):
    bench.request(MARKUP)
    bench.note([("__proto__", {"polluted": 1}), (MARKUP, MARKUP)])
    board = Workbench(tab, worker, "markup", "acme.release")
    board.send("blocked", stage=MARKUP, item=MARKUP, payload={"reason": MARKUP})
    edit = {"event": "noted", "payload": {"name": MARKUP, "value": f"{MARKUP} {MARKUP}"}}
    bench.call("POST", "/dispatch", edit | {"by": MARKUP, "key": MARKUP})
    shop = Workbench(tab, worker, "markup", "acme.shop")
    shop.call("POST", "/reset", {"state": {"stock": {MARKUP: {MARKUP: MARKUP}}}})
    pointer = quote(f"/notes/{MARKUP.replace('/', '~1')}")
    for where, view, places in [
        (bench, "timeline", [".commit small", ".about", ".node .key", "h3 small", "ins"]),
        (bench, f"timeline?touching={pointer}", [".touching", ".commit code"]),
        (bench, "diff?from=0", [".change .key", ".change .value"]),
        (bench, "work", [".payload"]),
        (board, "board", ["h3", ".reason"]),
        (shop, "queries?query=stocked", ["th", "td:first-child", "td:last-child"]),
    ]:
        where.show(view)
        for place in places:
            expect(tab.locator(place, has_text="<img id=").first).to_be_visible()
        assert tab.evaluate("[window.ran, window.made, {}.polluted]") == [None] * 3
    bench.show("timeline?rev=2")
    expect(bench.state.locator(".added .key")).to_have_text("__proto__")


def test_the_form_previews_and_then_dispatches(bench, tab):
    bench.show("dispatch")
    bench.field("service").fill("api")
    bench.field("version").fill("2.0")
    bench.field("Type of strategy").select_option("Canary")
    bench.field("strategy.percent").fill("5")
    bench.press("Add to regions")
    bench.field("regions.0").fill("eu")
    bench.field("Include priority").check()
    bench.field("priority").select_option("urgent")
    bench.field("Include labels").check()
    bench.press("Add to labels")
    bench.field("Key 0 of labels").fill("team")
    bench.field("labels.team").fill("core")
    bench.press("Preview")
    for part in ("/services/api", "deploy1", "roll_out", "healthy: false"):
        expect(tab.locator(".outcome")).to_contain_text(part)
    assert bench.call("GET")["revision"] == 0
    bench.press("Dispatch")
    bench.sees("Committed as revision 1")
    sent = bench.call("GET", "/changes")["changes"][0]["payload"]
    assert sent | {"ticket": None} == {
        "service": "api",
        "version": "2.0",
        "strategy": {"type": "canary", "percent": 5},
        "regions": ["eu"],
        "priority": "urgent",
        "labels": {"team": "core"},
        "ticket": None,
    }


def test_the_form_shows_bad_json_refusals_and_a_moved_head(bench, refusals):
    refusals += ["422", "409"]
    bench.request("api")
    bench.show("dispatch?send=scaled")
    bench.press("Dispatch")
    bench.sees("no such service")
    bench.press("Raw JSON")
    bench.field("Payload as JSON").fill('{"service": "api", "replicas": }')
    expect(bench.page.locator(".fault")).to_contain_text("JSON")
    bench.field("Payload as JSON").fill('{"service": "api", "replicas": 3}')
    bench.press("Preview")
    bench.field("Only if the head has not moved").check()
    bench.note([("meanwhile", 1)])
    bench.press("Dispatch")
    bench.sees("revision-conflict")
    with bench.page.expect_response("**/dispatch") as again:
        bench.press("Dispatch")
    assert again.value.status == 409
    assert bench.call("GET")["revision"] == 2


def test_a_fork_starts_at_the_shown_revision_with_its_work_held(bench, tab, worker):
    bench.request("api")
    bench.note([("later", 1)])
    bench.show("timeline?rev=1")
    bench.press("Fork from here")
    bench.field("New instance").fill("copy")
    bench.press("Fork")
    expect(tab.get_by_role("heading", level=1)).to_have_text("acme.deploys/copy")
    copy = Workbench(tab, worker, "copy")
    assert copy.call("GET")["state"] == bench.call("GET", "?revision=1")["state"]
    copy.call("PUT", "/consumers/audit", {})
    copy.show("work")
    copy.sees("audit")
    for verb, left in [("Release", ["ready", "waiting"]), ("Discard", ["ready"])]:
        copy.press(verb)
        tab.get_by_role("dialog").get_by_role("button", name=verb).click()
        expect(tab.locator("td .badge")).to_have_text(left)


def test_only_a_ledger_has_a_board(bench, tab, worker):
    board = Workbench(tab, worker, "one", "acme.release")
    board.send("stage-started", stage="build")
    board.show("board")
    expect(board.field("running")).to_contain_text("build")
    board.send("stage-done", stage="build")
    expect(board.field("done")).to_contain_text("build")
    bench.show("board")
    bench.sees("No such view")


def test_overview_details_chart_help_and_theme(bench, tab, worker):
    tab.goto(f"{worker.url}/#/")
    bench.sees("Commit rate")
    tab.wait_for_selector(".chart rect", state="attached")
    bench.note([("n", 1)])
    expect(bench.field("Mean latency").locator("rect")).not_to_have_count(0)
    bench.show("details")
    info = bench.call("GET", "/info")
    for fact in ("location", "runtime_id", "lifetime"):
        bench.sees(info[fact])
    tab.keyboard.press("t")
    expect(tab.locator("html")).to_have_css("color-scheme", "dark")
    tab.keyboard.press("?")
    expect(tab.get_by_role("dialog")).to_contain_text("Follow the head")


def test_a_large_history_and_state_keep_the_document_small(bench, tab):
    bench.note([("wide", {f"k{n}": n for n in range(5000)})])
    bench.note([("wide", None), *(("n", n) for n in range(598))])
    bench.show("timeline?rev=1")
    expect(bench.commits.last).to_contain_text("wide")
    bench.state.get_by_text("Show 4,988 more").click()
    tab.keyboard.press("End")
    bench.sees("k4999")
    assert tab.locator("*").count() < 900
