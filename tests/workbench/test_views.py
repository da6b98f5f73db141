"""What the Workbench's views say of an instance is so, and all of it can be reached."""

import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from workbench.workbench import APP, NOT_CUT, Workbench

TITLE = "a long title that goes on and on " * 8


def command(*arguments, given=None):
    program = [sys.executable, "-m", "statekernel_service", *arguments]
    return subprocess.run(program, input=given, stdout=subprocess.PIPE, check=True).stdout


def test_a_mistyped_name_a_prune_an_import_and_a_delete_each_say_so(bench, tab, storage, refusals):
    refusals += ["404", "410"]  # The page may be reading a revision as it goes.
    state, instance = bench.name.split("/")
    status, where = tab.locator(".top .badge"), ["-i", instance, "--url", storage]
    bench.show()
    bench.sees("No instance has this name")
    expect(status).to_have_text("no commits")
    bench.note([("old", 1)])
    backup = command("export", state, *where)
    bench.note([("old", 2)])
    expect(bench.commits).to_have_count(2)
    expect(status).to_have_text("live")
    command("import", "-", "--replace", "--yes", *where, given=backup)
    bench.sees("This instance was replaced at")
    bench.sees("when its head was revision 2")
    expect(bench.commits).to_have_count(1)
    bench.press("Dismiss")
    bench.call("POST", "/prune", {"retention": {"age": 0.001}})
    bench.sees("Every commit was pruned")
    expect(tab.locator(".banner")).to_have_count(0)
    command("rm", state, "--yes", *where)
    bench.sees("This instance was deleted at")
    expect(status).to_have_text("deleted")
    expect(tab.get_by_role("button", name="Fork from here")).to_be_disabled()
    tab.keyboard.press("f")
    tab.keyboard.press("?")
    expect(tab.get_by_role("dialog")).to_contain_text("Keyboard")


def test_a_read_that_hangs_says_so_and_the_page_is_not_live(page, worker, log_in):
    bench, held = Workbench(page, worker, "hanging"), []
    bench.note([("n", 1), ("n", 2)])
    page.clock.install()
    log_in(page, worker, f"/#/{bench.name}")
    expect(bench.commits).to_have_count(2)
    page.route(re.compile("/(outline|info)$"), lambda route: held.append(route))
    with page.expect_request("**/outline"), page.expect_request("**/info"):
        page.keyboard.press("j")
    page.clock.fast_forward(6000)
    expect(page.locator(".inspector")).to_contain_text("has not answered for 5 seconds")
    expect(page.locator(".top .badge")).to_have_text("no answer")
    for route in held:
        route.continue_()
    expect(bench.state.locator(".added")).to_have_text("n1added")
    expect(page.locator(".top .badge")).to_have_text("live")


def test_a_search_finds_quotes_and_backslashes(bench):
    bench.note([("a", 'say "fix it" now'), ("b", r"C:\Users\x"), ("c", "fix it")])
    bench.show()
    for text, revision in [('"fix it" now', "1"), (r"C:\Users", "2"), ('"name":"c"', "3")]:
        bench.field("Filter by text").fill(text)
        expect(bench.commits.locator(".number")).to_have_text([revision])


def test_the_diff_the_patch_and_the_preview_show_whole_values_and_mark_words(bench, tab):
    added = {"title": TITLE, "last": "member"}
    bench.note([("added", added), ("title", f"first {TITLE}red"), ("title", f"1st {TITLE}green")])
    bench.show("diff?from=0&rev=1")
    bench.sees('"last": "member"')
    for view in "diff?from=2&rev=3", "timeline?rev=3":
        bench.show(view)
        expect(tab.locator(".change .value")).to_have_text(
            [f'"first {TITLE}red"', f'"1st {TITLE}green"']
        )
        expect(tab.locator("del, ins")).to_have_text(["first", "red", "1st", "green"])
        assert tab.locator(".changes").evaluate(NOT_CUT)
    bench.show("dispatch?send=noted")
    bench.press("Raw JSON")
    bench.field("Payload as JSON").fill(f'{{"name": "title", "value": "1st {TITLE}blue"}}')
    bench.press("Preview")
    expect(tab.locator("del, ins")).to_have_text(["green", "blue"])


def test_marked_words_add_up_to_both_texts_and_the_rest_is_shared(bench, tab):
    bench.show()
    faults = tab.evaluate("""async () => {
      const { comparedWords } = await import("./workbench/data/words.js");
      let seed = 1;
      const below = (limit) => (seed = (seed * 48271) % 2147483647) % limit;
      const words = ["a", "bb", " ", " ", ", ", "\\n", "語", "😀"];
      const text = (most) => Array.from({ length: below(most) }, () => words[below(8)]).join("");
      const shared = (pieces) => pieces.filter((_, at) => at % 2 === 0).join("");
      return [...Array(300).fill(12), 3000, 3000].map((most) => [text(most), text(most)])
        .filter(([older, newer]) => {
          const [a, b] = comparedWords(older, newer);
          return a.join("") !== older || b.join("") !== newer || shared(a) !== shared(b);
        });
    }""")
    assert faults == []


def test_a_float_differs_from_an_integer_and_an_insertion_is_one_change(bench, tab):
    bench.note([("n", 1), ("log", [*"abcde"]), ("n", 1.0), ("log", [*"aXbcdYe"])])
    bench.show("diff?from=2&rev=4")
    expect(tab.get_by_role("listitem")).to_have_text(
        ["~/notes/n1→1.0", '+/notes/log/1"X"', '+/notes/log/5"Y"']
    )


def test_the_diff_starts_afresh_at_each_visit_and_goes_by_pages(bench, tab):
    bench.note((f"k{n}", n) for n in range(120))
    bench.show("diff?from=0")
    bench.press("Next")
    bench.sees("101–120 of 120")  # noqa: RUF001
    expect(tab.get_by_role("listitem").last).to_have_text("+/notes/k119119")
    tab.get_by_role("link", name="Timeline").click()
    bench.commits.filter(has_text="k117").click()
    tab.get_by_role("link", name="Diff", exact=True).click()
    expect(bench.field("From revision")).to_have_value("117")


def test_release_is_offered_for_work_past_the_first_rows(bench, tab, worker):
    def requests(instance, services):
        given = {"version": "1", "strategy": {"type": "rolling"}, "regions": []}
        events = [{"event": "requested", "payload": given | {"service": s}} for s in services]
        instance.call("POST", "/batch", {"events": events})

    bench.send("planned", after=3600)
    bench.call("POST", "/fork", {"to": "crowded"})
    copy = Workbench(tab, worker, "crowded")
    requests(copy, map(str, range(101)))
    copy.show("work")
    copy.sees("The earliest 100 of 102")
    expect(tab.locator("td .badge", has_text="held")).to_have_count(0)
    expect(tab.get_by_role("button", name="Release")).to_be_visible()


def test_the_trees_selection_stays_on_its_value_and_leads_to_its_history(bench, tab):
    bench.note([("a", 1), ("b", 1), ("c", TITLE), ("b", 2), ("a", None)])
    bench.show("timeline?rev=4")
    bench.state.get_by_text("b", exact=True).click()
    bench.field("Newer revision").click()
    bench.sees("Revision 5")
    expect(bench.state.get_by_role("treeitem", selected=True)).to_have_text("b2")
    tab.get_by_role("link", name="History of this value").click()
    expect(bench.commits.locator(".number")).to_have_text(["4", "2"])
    bench.note([("d", 2), ("b", 3)])
    expect(bench.commits.locator(".number")).to_have_text(["7", "4", "2"])
    bench.press("Show all")
    expect(bench.commits).to_have_count(7)


@pytest.fixture
def narrow(tab):
    wide = tab.viewport_size
    tab.set_viewport_size(wide | {"width": 960})
    yield
    tab.set_viewport_size(wide)


def test_who_made_a_commit_is_shown_whole_and_can_be_filtered(bench, tab, narrow):
    for by in "claude-code/0193f6c2-5b1e-7a40-9d3c", None, "codex/7":
        bench.call(
            "POST", "/dispatch", {"event": "noted", "payload": {"name": "n", "value": 1}, "by": by}
        )
    bench.show()
    bench.field("Filter by label").fill("Claude")
    expect(bench.commits).to_have_text([re.compile("^1.*claude-code")])
    bench.commits.click()
    about = tab.locator(".inspector > header").get_by_text("0193f6c2-5b1e-7a40-9d3c, as owner")
    assert about.evaluate(NOT_CUT)


def test_a_revision_may_have_commas_and_a_drag_rewrites_the_address_seldom(bench, tab):
    for _ in range(3):
        bench.note(("n", n) for n in range(501))
    bench.show()
    bench.field("Go to revision").fill("1,500")
    tab.keyboard.press("Enter")
    bench.sees("Revision 1,500")
    rewrites = bench.field("Revision").evaluate("""(slider) => {
      let count = 0;
      navigation.addEventListener("navigate", () => count++);
      for (let to = 1; to <= 300; to++) {
        slider.value = to;
        slider.dispatchEvent(new Event("input"));
      }
      return count;
    }""")
    assert rewrites <= 1
    bench.sees("Revision 300")
    expect(tab).to_have_url(re.compile("rev=300$"))


def test_a_blocked_card_has_its_reason_at_each_revision(bench, tab, worker):
    board = Workbench(tab, worker, "stuck", "acme.release")
    board.send("blocked", stage="sign", payload={"reason": "no key"})
    board.send("blocked", stage="sign", item="macos", payload={"reason": "no runner"})
    board.send("blocked", stage="sign", payload={"reason": "key expired"})
    board.send("note", stage="sign")
    for query, reasons in [("", ["key expired", "no runner"]), ("?rev=1", ["no key"])]:
        board.show(f"board{query}")
        expect(board.field("blocked").locator(".reason")).to_have_text(reasons)


def test_a_large_state_opens_a_page_at_a_time(page, worker, log_in):
    bench, sizes = Workbench(page, worker, "large"), []
    notes = {f"k{n}": f"{n} {'x' * 1000}" for n in range(5000)} | {"long": "y" * 9000 + "end"}
    bench.call("POST", "/reset", {"state": {"notes": notes, "recent": [*notes]}})
    bench.note([("k4000", "edited")])
    page.on("requestfinished", lambda request: sizes.append(request.sizes()["responseBodySize"]))
    log_in(page, worker, f"/#/{bench.name}")
    expect(bench.state.locator(".changed")).to_have_text('k4000"edited"changed')
    expect(bench.commits).to_have_text([re.compile("noted"), re.compile("reset")])
    assert 0 < sum(sizes) < 500_000
    pager = bench.state.get_by_role("treeitem").filter(has_text="of 5,001").first
    pager.get_by_text("Next").click()
    expect(bench.state).to_contain_text('k49"49 x')
    pager.get_by_text("Last").click()
    bench.state.get_by_text("long", exact=True).click()
    expect(page.locator(".picked")).to_contain_text("yend")
    bench.field("Go to path").fill("/recent/2500")
    expect(bench.state.locator(".found")).to_have_text('2500"k2500"found')


def test_a_table_and_a_log_open_a_page_at_a_time(shop):
    entries = {f"k{n}": f"entry {n} {'x' * 100}" for n in range(1000)}
    shop.call("POST", "/reset", {"state": {"stock": entries, "sales": [*entries.values()][:900]}})
    for end_of_page, count in [("/stock/k24", "1,000"), ("/sales/24", "900")]:
        shop.show(f"timeline?path={end_of_page}")
        pager = shop.state.get_by_role("treeitem").filter(has_text=f"25 of {count}")
        pager.get_by_text("Next").click()
        expect(shop.state).to_contain_text(re.compile(f"entry 49 x.*50 of {count}"))


def test_the_views_read_from_postgres(page, log_in, start_worker, postgres):
    worker = start_worker(APP, options=["--store", postgres.fresh_url()])
    bench = Workbench(page, worker, "shared")
    bench.note([("n", 1), ("other", 1)])
    log_in(page, worker, f"/#/{bench.name}/timeline?touching=/notes/n")
    expect(bench.commits).to_have_count(1)
    bench.note([("n", 2)])
    expect(page.locator(".change")).to_have_text("~/notes/n1→2")
    expect(bench.commits).to_have_count(2)
    bench.call("DELETE")
    bench.sees("This instance was deleted at")
