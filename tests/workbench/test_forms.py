"""The Workbench's forms store what was typed, once, and do not lose it."""

import re

import pytest
from playwright.sync_api import expect

from workbench.workbench import NOT_CUT, Workbench


def dispatch(bench, revision=1):
    bench.press("Dispatch")
    bench.sees(f"Committed as revision {revision}")
    return bench.payloads()[-1]


def test_numbers_are_exact_in_a_browser_with_no_raw_json(shop, tab):
    tab.add_init_script("delete JSON.rawJSON")
    shop.show("dispatch")
    shop.field("price").fill("1")
    shop.field("Include extra").check()
    tab.keyboard.type("[1.0, 9007199254740993]")
    assert dispatch(shop)["extra"] == [("1.0",), 2**53 + 1]


def test_numbers_are_stored_as_they_were_typed(shop, tab):
    shop.show("dispatch")
    shop.field("price").fill("1234567890123456.78")
    for name, text in {
        "serial": "500",
        "discount": "10.10",
        "extra": "[1.0, 9007199254740993]",
    }.items():
        shop.field(f"Include {name}").check()
        tab.keyboard.type(text)
    stored = dispatch(shop)
    assert (stored["price"], stored["discount"]) == ("1234567890123456.78", "10.10")
    assert (stored["serial"], stored["extra"]) == (500, [("1.0",), 2**53 + 1])
    shop.field("serial").fill(str(2**63 - 2))
    shop.press("Raw JSON")
    expect(shop.field("Payload as JSON")).to_have_value(re.compile(rf"{2**63 - 2}[\s\S]*1\.0,"))
    assert dispatch(shop, 2) == stored | {"serial": 2**63 - 2}


def test_a_decimal_in_raw_json_needs_no_quotes(shop):
    shop.show("dispatch")
    shop.press("Raw JSON")
    shop.field("Payload as JSON").fill('{"price": 1234567890123456.78, "discount": 10.10}')
    stored = dispatch(shop)
    assert (stored["price"], stored["discount"]) == ("1234567890123456.78", "10.10")


def test_a_field_says_when_a_float_will_round(shop, tab):
    shop.show("dispatch")
    for name, text in {"weight": "%s", "extra": '[9007199254740993, {"a": %s}]'}.items():
        shop.field(f"Include {name}").check()
        shop.field(name).fill(text % "1234567890123456.78")
        shop.sees("A float holds 1234567890123456.78 as 1234567890123456.8")
        shop.field(name).fill(text % "10.10e3")
        expect(tab.locator(".caution")).to_have_count(0)


def test_a_union_stores_the_type_that_was_picked(shop):
    shop.show("dispatch?send=adopted")
    for name, kind in {"pet": "Dog", "friend": "Dog", "carrier": "Tube"}.items():
        if name != "pet":
            shop.field(f"Include {name}").check()
        shop.field(f"Type of {name}").select_option(kind)
    dog = {"kind": "dog", "name": ""}
    assert dispatch(shop) == {"pet": dog, "friend": dog, "carrier": {"length": 1}}


def test_a_double_click_or_a_held_key_commits_once(shop, tab):
    shop.show("dispatch")
    button = tab.get_by_role("button", name="Dispatch", exact=True)
    # The second press comes after the answer to the first, as it does on a quick worker.
    button.click()
    shop.sees("Committed as revision 1")
    button.hover()
    tab.mouse.down(click_count=2)
    tab.mouse.up(click_count=2)
    tab.keyboard.down("Enter")
    shop.sees("Committed as revision 2")
    tab.keyboard.down("Enter")
    tab.keyboard.up("Enter")
    shop.press("Preview")
    shop.sees("Nothing is committed yet")
    assert len(shop.payloads()) == 2


def test_the_guard_outlasts_a_double_click(shop, refusals):
    refusals.append("409")
    shop.show("dispatch")
    shop.press("Preview")
    shop.field("Only if the head has not moved").check()
    shop.page.get_by_role("button", name="Dispatch", exact=True).dblclick()
    shop.sees("Committed as revision 1")
    shop.press("Dispatch")
    shop.sees("revision-conflict")
    assert len(shop.payloads()) == 1


@pytest.mark.parametrize("view", ["timeline", "timeline?rev=1"], ids=["head", "older"])
def test_fork_refuses_a_history_that_was_replaced(bench, tab, worker, refusals, view):
    refusals.append("4\\d\\d")
    source = Workbench(tab, worker, f"replaced-{len(view)}")
    source.note([("old", 1), ("old", 2)])
    source.show(view)
    source.press("Fork from here")
    source.call("DELETE")
    source.note([("new", 1), ("new", 2)])
    expect(source.commits).to_have_text([re.compile("new")] * 2)
    source.field("New instance").fill(f"never-{len(view)}")
    source.press("Fork")
    expect(tab.get_by_role("dialog").get_by_role("alert")).to_contain_text("history")
    assert Workbench(tab, worker, f"never-{len(view)}").call("GET")["revision"] == 0


@pytest.mark.parametrize("width", [1280, 960])
def test_a_long_forms_buttons_and_result_are_in_sight(bench, tab, worker, request, width):
    size = tab.viewport_size
    request.addfinalizer(lambda: tab.set_viewport_size(size))
    tab.set_viewport_size(size | {"width": width})
    shop = Workbench(tab, worker, f"long-{width}", "acme.shop")
    shop.show("dispatch?send=surveyed")
    expect(tab.get_by_role("button", name="Dispatch", exact=True)).to_be_in_viewport()
    shop.field("Include q39").check()
    shop.press("Dispatch")
    expect(tab.get_by_text("Committed")).to_be_in_viewport(ratio=1)


def test_a_long_name_and_its_type_are_not_cut_off(shop, tab):
    shop.show("dispatch?send=booked")
    label = tab.locator("label", has_text="minutes_before_the_doors_open")
    expect(label).to_contain_text("integer | null")
    for part in label.locator("code, small").all():
        assert part.evaluate(NOT_CUT)


def test_keys_go_to_the_new_field_and_are_no_shortcuts_in_a_form(shop, tab):
    shop.show("dispatch")
    shop.field("Event").select_option("booked")
    expect(shop.field("day")).to_be_focused()
    for seat in "12", "45":
        shop.press("Add to seats")
        tab.keyboard.type(seat)
    shop.press("Remove seats.0")
    tab.keyboard.type("1o")
    shop.field("Include notes").check()
    tab.keyboard.type("2")
    shop.press("Add to notes")
    tab.keyboard.type("for")
    tab.keyboard.press("Tab")
    tab.keyboard.type("Otto")
    expect(shop.field("seats.0")).to_have_value("45")
    expect(shop.field("notes.for")).to_have_value("Otto")
    tab.keyboard.press("Escape")
    tab.keyboard.press("1")
    expect(shop.field("Filter by text")).to_be_visible()


def test_a_form_outlasts_back_and_a_reload_until_it_is_cleared(shop, tab):
    shop.show("details")
    shop.show("dispatch")
    shop.field("price").fill("10.10")
    shop.field("Include extra").check()
    shop.field("extra").fill('{"half": 1.0, "typ')
    tab.go_back()
    shop.sees("Cost of opening")
    tab.go_forward()
    expect(shop.field("price")).to_have_value("10.10")
    tab.reload()
    expect(shop.field("extra")).to_have_value('{"half": 1.0, "typ')
    expect(tab.locator("form:invalid")).to_have_count(1)
    shop.press("Clear")
    expect(shop.field("price")).to_have_value("0")
    expect(shop.field("extra")).to_have_count(0)


def test_a_removed_row_takes_its_text_with_it(shop, tab):
    shop.show("dispatch?send=booked")
    shop.field("Include notes").check()
    for key in "a", "b", "c":
        shop.press("Add to seats")
        shop.press("Add to notes")
        tab.get_by_placeholder("key").last.fill(key)
    shop.field("seats.0").fill("x")
    shop.field("seats.2").fill("y")
    shop.field("Key 1 of notes").fill("a")
    shop.press("Remove seats.0")
    shop.press("Remove notes.b")
    for label, text in {"seats.0": "0", "seats.1": "y", "Key 1 of notes": "c"}.items():
        expect(shop.field(label)).to_have_value(text)
    expect(tab.locator(".fault")).to_have_text(["Enter a whole number."])


def test_dates_have_an_example_and_a_picker_in_the_browsers_zone(browser, worker, log_in):
    with browser.new_context(timezone_id="Europe/Berlin") as context:
        page = context.new_page()
        log_in(page, worker, "/#/acme.shop/dated/dispatch?send=booked")
        shop = Workbench(page, worker, "dated", "acme.shop")
        shop.sees("Such as 2030-01-31T09:30:00Z")
        shop.field("Include doors").check()
        picks = {"date": "2031-07-01", "datetime-local": "2031-07-01T20:15", "time": "19:30"}
        for kind, value in picks.items():
            page.locator(f"[type={kind}]").fill(value)
        shop.press("Pick day")
        expect(page.locator("[type=date]:open")).to_have_count(1)
        page.keyboard.press("Escape")
        stored = dispatch(shop)
    times = [stored[name] for name in ("day", "starts", "doors")]
    assert times == ["2031-07-01", "2031-07-01T20:15:00+02:00", "19:30:00"]


def test_pydantics_whole_message_is_shown(shop, tab, refusals):
    refusals.append("4\\d\\d")
    shop.show("dispatch")
    shop.field("Include stock").check()
    shop.field("stock").fill("0")
    shop.press("Preview")
    shop.sees("input should be greater than 0 at $.stock")


def test_the_sidebar_names_the_role_and_logs_out(page, worker, log_in):
    log_in(page, worker, "/#/acme.shop/left/dispatch", role="agent")
    expect(page.get_by_role("complementary")).to_contain_text("Role agent")
    page.get_by_label("price", exact=True).fill("7")
    page.evaluate("sessionStorage.setItem('own', 'kept')")
    page.get_by_role("link", name="Log out").click()
    page.get_by_role("button", name="Log out").click()
    expect(page.get_by_role("status")).to_have_text("You are logged out.")
    assert page.evaluate("Object.keys(sessionStorage)") == ["own"]


def test_the_docs_keep_the_digits_of_examples_and_answers(page, worker, log_in):
    log_in(page, worker, "/docs")

    def opened(verb, route):
        path = f'[data-path="/v1/states/acme.shop/{{instance}}/{route}"]'
        page.locator(f".opblock-{verb} {path}").click()
        return page.locator(f".opblock-{verb}:has({path})")

    def answer_of(operation):
        operation.locator(".try-out__btn").click()
        operation.get_by_placeholder("instance").fill("documented")
        operation.locator(".execute").click()
        return operation.locator(".live-responses-table")

    serial = f'"serial": {2**63 - 1}'
    expect(opened("get", "query/dearest")).to_contain_text(serial)
    expect(answer_of(opened("post", "dispatch"))).to_contain_text('"revision": 1')
    answer = answer_of(opened("get", "query/numbered"))
    expect(answer).to_contain_text(serial)
    expect(answer).to_contain_text(f"{2**53 + 1},")
