"""The generated reference has all that is public, and what it says of the async classes is true."""

import re
from importlib import import_module
from inspect import signature
from pathlib import Path

import pytest

import statekernel as sk
from statekernel.consumer import AsyncConsumer
from statekernel.prepared import AsyncPrepared
from statekernel.work import AsyncWork, Work

PROJECT = Path(__file__).parent.parent
DOCS = PROJECT / "docs"


def members(cls):
    return {name for name in dir(cls) if name[0] != "_"}


def parameters(member):
    function = member.fget if isinstance(member, property) else member
    return [
        (each.name, each.kind, each.default) for each in signature(function).parameters.values()
    ]


def test_every_kit_and_adapter_has_its_exports_in_the_reference():
    pages = "".join(page.read_text() for page in (DOCS / "api").glob("*.md"))
    sections = dict(re.findall(r"^## `(.*?)`$(.*?)(?=^## |\Z)", pages, re.M | re.S))
    for folder in "kits", "integrations":
        for file in (PROJECT / "kernel/statekernel" / folder).rglob("*.py"):
            if "__all__" in file.read_text():
                path = file.relative_to(PROJECT / "kernel").with_suffix("")
                module = ".".join(path.parts).removesuffix(".__init__")
                shown = re.findall(r"^### `(\w+)`$", sections[module], re.M)
                assert set(import_module(module).__all__) <= set(shown)


@pytest.mark.parametrize("cls", [sk.Store, Work, sk.Consumer, sk.Context, sk.Receipt, sk.Snapshot])
def test_every_member_of_a_main_class_is_in_the_reference(cls):
    page = (DOCS / "api.md").read_text()
    entry = page.split(f"### `{cls.__name__}`\n")[1].split("\n#")[0]
    assert members(cls) <= set(re.findall(r"^- \**`(\w+)", entry, re.M))


@pytest.mark.parametrize(
    ("plain", "awaited"),
    [
        (sk.Store, sk.AsyncStore),
        (Work, AsyncWork),
        (sk.Consumer, AsyncConsumer),
        (sk.Prepared, AsyncPrepared),
    ],
)
def test_an_async_class_has_the_same_calls(plain, awaited):
    for name in members(plain):
        assert parameters(getattr(awaited, name)) == parameters(getattr(plain, name)), name
    assert members(awaited) - members(plain) <= {"status"}  # An attribute of `Consumer`.
