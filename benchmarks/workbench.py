"""The Workbench in Chromium with 100,000 commits and a 100 MB state, under 20 writes a second.

python -m benchmarks.workbench
"""

import shutil
import tempfile
import threading
import time
from hashlib import shake_128
from pathlib import Path
from statistics import median

import msgspec
from playwright.sync_api import sync_playwright

import statekernel as sk
from benchmarks import report
from statekernel.testing.worker import RunningWorker

COMMITS, ENTRIES, BATCH = 100_000, 100_000, 500
WATCH_TASKS = """window.tasks = [];
new PerformanceObserver((list) => tasks.push(...list.getEntries().map((task) => task.duration)))
  .observe({ type: "longtask" });"""


class Entry(msgspec.Struct):
    count: int
    text: str


class Entries(msgspec.Struct):
    entries: sk.Table[Entry] = msgspec.field(default_factory=sk.Table[Entry])


class Put(msgspec.Struct):
    count: int


def reduce(state: Entries, event: Put, ctx: sk.Context) -> None:
    text = shake_128(b"%d" % event.count).hexdigest(480)  # Repeated words would compress away.
    state.entries[f"entry-{event.count % ENTRIES}"] = Entry(event.count, text)


large = sk.define_state(
    "bench.workbench", schema=Entries, initial=Entries(), events={"put": Put}, reduce=reduce
)


def write(store, stop):
    for count in range(COMMITS, COMMITS + 2400):
        if stop.wait(0.05):
            return
        store.dispatch(Put(count))


def measure(page, link, *, only_first):
    sizes = []

    def timed(act, ready):
        started = time.perf_counter()
        act()
        page.wait_for_function("(ready) => document.querySelector(ready)", arg=ready)
        return 1000 * (time.perf_counter() - started)

    def row(name, times):
        longest = page.evaluate("Math.max(0, ...tasks.splice(0))")
        figures = [f"{median(times):.0f}", f"{max(times):.0f}"] if times else ["", ""]
        received = f"{sum(sizes) / 1000 / (len(times) or 1):.0f}"
        sizes.clear()
        return [name, *figures, received, f"{longest:.0f}" if longest else "under 50"]

    def jump(revision):
        slide = page.get_by_label("Revision", exact=True).fill
        ready = f".inspector[aria-busy=false][data-revision='{revision}']"
        return timed(lambda: slide(str(revision)), ready)

    def turn(button, shown):
        started = time.perf_counter()
        page.get_by_role("button", name=button, exact=True).dispatch_event("click")
        page.get_by_text(shown).wait_for()
        return 1000 * (time.perf_counter() - started)

    def diff(start):
        ready = f".inspector[aria-busy=false][data-revision='{start}'] .change"
        return timed(lambda: page.goto(f"{link}/diff?from={start}"), ready)

    network = page.context.new_cdp_session(page)
    network.on("Network.dataReceived", lambda event: sizes.append(event["dataLength"]))
    network.send("Network.enable")
    page.add_init_script(WATCH_TASKS)
    ready = ".split:has(.commit b) .node"
    first = timed(lambda: page.goto(f"{link}/timeline"), ready)
    yield row(only_first or "First view", [first])
    if only_first:
        return
    page.wait_for_timeout(4000)
    yield row("Following the head for 4 s", [])
    pages = [("Next", "50 of 100,000"), ("Last", "100,000 of 100,000"), ("First", "25 of 100,000")]
    yield row("Another page of the Table", [turn(*each) for each in pages])
    yield row("Slider jump", [jump(at) for at in (30_000, 90_000, 50_001, 99_000, 70_500)])
    yield row("Diff with the head", [diff(start) for start in (99_900, 50_000, 90_000)])


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        RunningWorker(["benchmarks.workbench"], Path(folder, "root")) as worker,
        sk.open(large, instance="a", url=worker.url, token=worker.token) as store,
        sync_playwright() as playwright,
    ):
        for start in range(0, COMMITS, BATCH):
            store.dispatch_all([Put(count) for count in range(start, start + BATCH)], timeout=60)
        print(f"{store.info().revision:,} commits, {store.info().size:,} bytes")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))

        def visit(instance, only_first=None):
            with browser.new_page(extra_http_headers=worker.headers, bypass_csp=True) as page:
                link = f"{worker.url}/#/{large.name}/{instance}"
                return list(measure(page, link, only_first=only_first))

        stop = threading.Event()
        writer = threading.Thread(target=write, args=(store, stop))
        writer.start()
        try:
            rows = visit("a")
        finally:
            stop.set()
            writer.join()
        worker.restart()
        rows += visit("a", "First view, after a restart")
        with sk.open(large, instance="b", url=worker.url, token=worker.token) as loaded:
            loaded.reset(state=store.read().state, timeout=60)
        rows += visit("b", "First view, of one reset")
        headings = ["Step", "Median, ms", "Slowest, ms", "Received, kB", "Longest task, ms"]
        print(report.grid(headings, rows))


if __name__ == "__main__":
    main()
