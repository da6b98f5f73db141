"""The manual names all that is public, and nothing that is gone."""

import pkgutil
import re
from importlib import import_module
from pathlib import Path

import statekernel as sk
from statekernel import kits

DOCS = Path(__file__).parent.parent / "docs"


def test_the_list_of_names_is_what_the_modules_export():
    listed = {}
    for section in (DOCS / "api.md").read_text().split("\n## `")[1:]:
        first_column = "".join(re.findall(r"^\|(.*?)\|", section, re.M))
        listed[section.partition("`")[0]] = set(re.findall(r"`(\w+)`", first_column))
    modules = ["statekernel", "statekernel.hooks", "statekernel.drivers", "statekernel.testing"]
    modules += [m.name for m in pkgutil.iter_modules(kits.__path__, "statekernel.kits.") if m.ispkg]
    modules.append("statekernel_service")
    adapters = "", ".claude_agent", ".langgraph", ".openai_agents"
    modules += [f"statekernel.integrations{each}" for each in adapters]
    assert listed == {name: set(import_module(name).__all__) for name in modules}


def test_every_member_of_a_store_is_in_the_manual():
    manual = "\n".join(page.read_text() for page in DOCS.rglob("*.md"))
    members = {name for name in (*dir(sk.Store), *dir(sk.AsyncStore)) if name[0] != "_"}
    assert members - set(re.findall(r"[`.](\w+)", manual)) == set()
