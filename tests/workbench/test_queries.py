"""The Workbench's Queries view."""

from playwright.sync_api import expect

from workbench.workbench import Workbench


def test_a_list_of_records_is_a_live_table(shop, tab):
    shop.send("priced", price="1.50", serial=2**63 - 1)
    shop.show("queries")
    expect(tab.locator("th")).to_have_text(["serial", "price", "tags"])
    expect(tab.locator("td")).to_have_text([str(2**63 - 1), "1.50", "[]"])
    shop.send("priced", price="9", serial=2)
    prices = tab.locator("td:nth-child(2)")
    expect(prices).to_have_text(["9", "1.50"])
    shop.field("Include limit").check()
    tab.keyboard.type("1")
    shop.sees("Press Run for the new ones")
    tab.keyboard.press("Enter")
    expect(prices).to_have_text(["9"])
    expect(shop.field("limit")).to_be_focused()
    shop.field("Revision").fill("1")
    expect(prices).to_have_text(["1.50"])
    shop.field("Query").select_option("numbered")
    expect(tab.locator("td").first).to_have_text(str(2**53 + 1))


def test_arguments_are_in_the_link_and_a_refusal_replaces_the_answer(shop, tab):
    shop.send("priced", price="1", serial=2**53)
    shop.send("priced", price="2", serial=2**53 + 1)
    shop.show("queries?query=price")
    shop.sees("Nothing run yet")
    shop.field("serial").fill(str(2**53 + 1))
    shop.press("Run")
    result = tab.get_by_role("tree", name="Result")
    expect(result).to_have_text('"2"')
    shop.press("Raw JSON")
    shop.field("Arguments as JSON").fill(f'{{"serial": {2**53}}}')
    shop.press("Run")
    expect(result).to_have_text('"1"')
    expect(shop.field("Arguments as JSON")).to_be_visible()
    shop.press("Raw JSON")
    tab.go_back()
    expect(shop.field("serial")).to_have_value(str(2**53 + 1))
    expect(result).to_have_text('"2"')
    shop.call("POST", "/reset", {})
    shop.sees("no such item")
    expect(result).to_have_count(0)


def test_bad_arguments_in_a_link_are_explained(shop, tab):
    shop.send("priced", price="1")
    faults = {"{": "not JSON", "[1]": "are an object", '{"serial":"x"}': "$.serial"}
    for args, fault in faults.items():
        shop.show(f"queries?query=price&args={args}")
        expect(tab.get_by_role("alert")).to_contain_text(fault)
    expect(tab.locator(".top .badge")).to_have_text("live")


def test_a_result_is_not_live_while_reads_hang(page, worker, log_in):
    shop = Workbench(page, worker, "unanswered", "acme.shop")
    shop.send("priced", price="1")
    page.clock.install()
    log_in(page, worker, f"/#/{shop.name}/queries")
    status = page.locator(".outcome .badge")
    expect(status).to_have_text("live")
    page.route("**/info", lambda route: None)
    with page.expect_request("**/info"):
        page.clock.fast_forward(3000)
    page.clock.fast_forward(6000)
    expect(status).to_have_text("no answer")
