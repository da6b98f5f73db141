"""The Workbench in Chromium with 100,000 commits and a 5 MB state, under 20 writes a second.

python -m benchmarks.workbench
"""

import shutil
import tempfile
import threading
import time
from pathlib import Path
from statistics import median

import msgspec
from playwright.sync_api import sync_playwright

import statekernel as sk
from benchmarks import report
from statekernel.testing.worker import RunningWorker

COMMITS, ENTRIES, BATCH = 100_000, 25_000, 100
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
    state.entries[f"entry-{event.count % ENTRIES}"] = Entry(event.count, "some text " * 16)


large = sk.define_state(
    "bench.workbench", schema=Entries, initial=Entries(), events={"put": Put}, reduce=reduce
)


def write(store, stop):
    for count in range(COMMITS, COMMITS + 2400):
        if stop.wait(0.05):
            return
        store.dispatch(Put(count))


def measure(page, link):
    def timed(act, ready):
        started = time.perf_counter()
        act()
        page.wait_for_function("(ready) => document.querySelector(ready)", arg=ready)
        return 1000 * (time.perf_counter() - started)

    def row(name, times):
        longest = page.evaluate("Math.max(0, ...tasks.splice(0))")
        figures = [f"{median(times):.0f}", f"{max(times):.0f}"] if times else ["", ""]
        return [name, *figures, f"{longest:.0f}" if longest else "under 50"]

    def jump(revision):
        slide = page.get_by_label("Revision", exact=True).fill
        ready = f".inspector[aria-busy=false][data-revision='{revision}']"
        return timed(lambda: slide(str(revision)), ready)

    def diff(start):
        ready = f".inspector[aria-busy=false][data-revision='{start}'] .change"
        return timed(lambda: page.goto(f"{link}/diff?from={start}"), ready)

    page.add_init_script(WATCH_TASKS)
    ready = ".split:has(.commit b) .node"
    yield row("First view", [timed(lambda: page.goto(f"{link}/timeline"), ready)])
    page.wait_for_timeout(4000)
    yield row("Following the head for 4 s", [])
    yield row("Slider jump", [jump(at) for at in (30_000, 90_000, 50_001, 99_000, 70_500)])
    yield row("Diff with the head", [diff(start) for start in (99_900, 50_000, 90_000)])
    page.wait_for_timeout(4000)
    yield row("Following that diff for 4 s", [])


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        RunningWorker(["benchmarks.workbench"], Path(folder, "root")) as worker,
        sk.open(large, instance="a", url=worker.url, token=worker.token) as store,
        sync_playwright() as playwright,
    ):
        for start in range(0, COMMITS, BATCH):
            store.dispatch_all([Put(count) for count in range(start, start + BATCH)])
        print(f"{store.info().revision:,} commits, {store.info().size:,} bytes")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(extra_http_headers=worker.headers, bypass_csp=True)
        stop = threading.Event()
        writer = threading.Thread(target=write, args=(store, stop))
        writer.start()
        try:
            rows = list(measure(page, f"{worker.url}/#/{large.name}/a"))
        finally:
            stop.set()
            writer.join()
        print(report.grid(["Step", "Median, ms", "Slowest, ms", "Longest task, ms"], rows))


if __name__ == "__main__":
    main()
