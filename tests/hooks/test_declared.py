import pytest

from statekernel.hooks.declared import is_guard

SOURCE = """
from statekernel import hooks
from statekernel.hooks import hook_handler

@hook_handler(
    "the-guard",
    on_error='deny',
)
def guard(hook): ...

@hook_handler("the-plain")  # also: on_error="deny"
def plain(hook):
    other(on_error="deny")

@hooks.hook_handler("stated", on_error = "allow")
def stated(hook): ...

computed = hook_handler("by-rule", on_error=RULE)(plain)
assigned = hook_handler("by-call", on_error="deny")(plain)
chosen = hook_handler("by-choice", on_error="deny" if STRICT else "allow")(plain)
"""


def written(tmp_path, source, name="app.py"):
    (tmp_path / name).write_text(source)
    return str(tmp_path / name)


@pytest.mark.parametrize("fault", ["", "def (", "x = (", "\0", "<<<<<<< HEAD"])
def test_each_handler_has_its_own_rule_even_in_source_that_does_not_parse(tmp_path, fault):
    path = written(tmp_path, fault + SOURCE)
    guards = ["guard", "the-guard", "assigned", "by-call", "computed", "by-rule", "chosen"]
    others = ["plain", "the-plain", "stated", "", "unknown"]
    assert [name for name in guards + others if is_guard(path, name)] == guards


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("from x import hook_handler as h\n@h('a', on_error='deny')\ndef a(hook): ...", True),
        ("@hook_handler('a', **options)\ndef a(hook): ...", True),
        ("@hook_handler('a', **options)\ndef a(hook) ...", True),
        ("@hook_handler('a', on_error='allow', **options)\ndef a(hook): ...", False),
        ("@hook_handler('a', on_error='allow' if LAX else 'deny')\ndef a(hook) ...", True),
        ("@hook_handler('a', on_error='deny'\ndef a(hook): ...", True),
        ("@hook_handler 'a', on_error='deny')\ndef a(hook): ...", True),
        ("@hook_handler('a')\ndef a(hook) ...  # on_error='deny'", False),
        ("'''on_error=\"deny\"'''\nother(on_error='deny')", False),
        ("from beside import guard as a", True),
        ("from beside import *", False),
        ("from elsewhere import a\nfrom beside import guard", False),
        ("from beside import guard, plain as a", False),
        ("from app import a", False),
    ],
)
def test_other_ways_to_write_a_handler(tmp_path, source, expected):
    written(tmp_path, SOURCE, "beside.py")
    assert is_guard(written(tmp_path, source), "a") is expected


@pytest.mark.parametrize("name", ["", "guard", "the-guard"])
def test_the_only_handler_is_found_beside_the_module(tmp_path, name):
    written(tmp_path, SOURCE.partition('@hook_handler("the-plain")')[0], "beside.py")
    assert is_guard(written(tmp_path, "from beside import *"), name)
