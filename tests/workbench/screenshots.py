"""Pictures of the Workbench on made-up deploys.

PYTHONPATH=tests python -m workbench.screenshots           # rewrites docs/workbench.png
PYTHONPATH=tests python -m workbench.screenshots FOLDER    # every view, theme and width
"""

import shutil
import sys
import tempfile
from itertools import product
from pathlib import Path

from playwright.sync_api import sync_playwright

from statekernel.testing.worker import RunningWorker
from workbench.workbench import APP, Workbench

SERVICES = ["gateway", "billing", "search", "mailer", "indexer"]
STAGES = [
    ("stage-done", "build", {}),
    ("gate-report", "unit-tests", {"payload": {"ok": True, "exitCode": 0}}),
    ("stage-done", "unit-tests", {}),
    ("stage-started", "packages", {}),
    ("stage-done", "packages", {"item": "linux"}),
    ("stage-started", "packages", {"item": "macos"}),
    ("gate-report", "load-test", {"payload": {"ok": False, "exitCode": 1}}),
    ("blocked", "sign", {"payload": {"reason": "no key"}}),
    ("approval", "changelog", {"payload": {"approved": True, "who": "policy"}}),
    ("note", "publish", {}),
]


def fill(bench, board):
    for turn in range(8):
        service = SERVICES[turn % len(SERVICES)]
        bench.request(service, f"2.{turn + 3}.0", ["eu-west", "us-east"][: 1 + turn % 2])
        if turn < 6:
            claim = bench.call("POST", "/work/claim", {})["reply"]
            bench.call("POST", "/work/resolve", {"id": claim["id"], "lease": claim["lease"]})
            bench.send("checked", service=service, healthy=turn != 3)
            scaled = {"event": "scaled", "payload": {"service": service, "replicas": 3 + turn}}
            bench.call("POST", "/dispatch", scaled | {"by": f"claude-code/session-{turn}"})
    bench.call("PUT", "/consumers/audit-log", {"after": 21})
    bench.call("POST", "/fork", {"to": "staging", "revision": 12})
    for event, stage, rest in STAGES:
        board.send(event, stage=stage, **rest)


def every_view(bench, board, shoot):
    page = bench.page
    for view in ("timeline", "diff?from=18", "work", "details"):
        bench.show(view)
        shoot(view.partition("?")[0])
    bench.show("dispatch")
    bench.field("service").fill("gateway")
    bench.field("version").fill("2.11.0")
    bench.press("Add to regions")
    bench.field("regions.0").fill("eu-west")
    bench.field("Include priority").check()
    bench.press("Preview")
    shoot("dispatch")
    for burst in (2, 5, 9, 4, 7, 3):
        bench.note(("probe", count) for count in range(burst))
        page.wait_for_timeout(1000)
    for view in ("queries", "board"):
        board.show(view)
        shoot(view)
    for key, name in [("f", "fork"), ("?", "help"), ("o", "overview")]:
        page.keyboard.press(key)
        shoot(name)
        page.keyboard.press("Escape")
    bench.show()
    shoot("narrow", [420])
    long_values(Workbench(page, bench.worker, "archive"), shoot)


def long_values(bench, shoot):
    plan = "Move the gateway to the new cluster, drain the old one, and tell the team on call. " * 2
    notes = {f"incident-{n}": {"summary": plan, "minutes": n} for n in range(1000)}
    bench.call("POST", "/reset", {"state": {"notes": notes}})
    bench.note([("plan", f"{plan}Due Friday."), ("plan", f"{plan}Due next Monday.")])
    bench.show()
    bench.state.get_by_text("incident-24").click()
    bench.page.get_by_text("History of this value").click()
    shoot("large")
    bench.note([("incident-3", 1.0), ("runbook", notes["incident-0"]), ("incident-9", None)])
    bench.show("diff?from=2")
    shoot("long-diff")
    bench.show()
    bench.call("DELETE")
    shoot("deleted")


def main(folder=None):
    with (
        tempfile.TemporaryDirectory() as root,
        RunningWorker([APP], Path(root, "root")) as worker,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(
            viewport={"width": 1280, "height": 760},
            extra_http_headers=worker.headers,
        )
        bench = Workbench(page, worker, "production")
        board = Workbench(page, worker, "v2.10", "acme.release")
        fill(bench, board)

        def shoot(name, widths=(960, 1280)):
            page.wait_for_timeout(700)
            for width, scheme in product(widths, ("light", "dark")):
                page.set_viewport_size({"width": width, "height": 760})
                page.emulate_media(color_scheme=scheme)
                page.wait_for_timeout(100)
                page.screenshot(path=Path(folder, f"{name}-{width}-{scheme}.png"))

        if folder:
            every_view(bench, board, shoot)
        else:
            bench.show("timeline?rev=31")
            bench.sees("Revision 31")
            page.wait_for_timeout(700)
            page.screenshot(path=Path(__file__).parents[2] / "docs/workbench.png")


if __name__ == "__main__":
    main(*sys.argv[1:])
