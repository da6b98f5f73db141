"""More pages of one worker than a browser allows it connections."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from statekernel.testing import RunningWorker
from workbench.workbench import Workbench

EXAMPLES = Path(__file__).parents[2] / "examples"
HIDE = """Object.defineProperty(document, "hidden", { value: true });
document.dispatchEvent(new Event("visibilitychange"));"""
SLOTS = "async () => (await navigator.locks.query()).held.map((lock) => lock.name).sort()"


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    root, page = tmp_path_factory.mktemp("tabs") / "root", str(EXAMPLES / "dashboard")
    with RunningWorker([EXAMPLES / "board.py"], root, options=["--static", page]) as running:
        yield running


def test_twelve_tabs_all_load_and_follow(page, log_in, worker):
    """Six of a user's own page, which take the slots, and then six of the Workbench."""
    log_in(page, worker)
    own = [page, *(page.context.new_page() for _ in range(5))]
    for tab in own:
        tab.goto(worker.url)
        expect(tab.locator("h1")).to_have_text("Revision 0")
    boards = [Workbench(page.context.new_page(), worker, "demo", "acme.board") for _ in range(6)]
    for board in boards:
        board.page.goto(f"{worker.url}/workbench/#/{board.name}")
        board.sees("Revision 0")
    board.send("task_added", id="a", title="seen by all")
    for tab in page.context.pages:
        expect(tab.locator("body")).to_contain_text("seen by all")
    board.call("DELETE")
    for board in boards:
        board.sees("This instance was deleted at")


def test_a_tab_in_the_background_leaves_its_slot(page, log_in, worker):
    log_in(page, worker)
    expect(page.locator("h1")).to_contain_text("Revision")
    assert page.evaluate(SLOTS) == ["statekernel-stream-1"]
    with page.expect_response("**/v1/stream"):
        page.evaluate(HIDE)
    assert page.evaluate(SLOTS) == ["statekernel-stream-hidden"]


def test_a_page_without_locks_polls_and_gets_each_commit_once(page, log_in, worker):
    page.add_init_script("delete Navigator.prototype.locks")
    log_in(page, worker)
    page.evaluate("""async () => {
      const store = (await import("/statekernel.js")).connect().store("acme.board", "polled");
      const tell = (news) => (document.title += ` ${news}`);
      store.onChange(({ revision }) => tell(revision));
      store.onResync(({ reason }) => tell(reason));
      await new Promise(store.subscribe);
    }""")
    board = Workbench(page, worker, "polled", "acme.board")
    for title, id in [("Board 1", "a"), ("Board 1 2", "b")]:
        with page.expect_request(lambda sent: '"once":true' in (sent.post_data or "")):
            board.send("task_added", id=id, title=id)
        expect(page).to_have_title(title)
