"""Rules of the source's layout that import-linter does not check. Every kind of import counts."""

import ast
import re
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SOURCES = {
    ".".join(path.relative_to(ROOT / top).with_suffix("").parts): path.read_text()
    for top in ("kernel", "client", "service")
    for path in (ROOT / top).glob("statekernel*/**/*.py")
}


def imports_in(text):
    """A package's own names come from its `__init__`."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.ImportFrom):
            for alias in node.names:
                found = f"{node.module}.{alias.name}", f"{node.module}.__init__", node.module
                yield next((module for module in found if module in SOURCES), node.module)


IMPORTS = {module: set(imports_in(text)) for module, text in SOURCES.items()}


def having(pattern, prefix=""):
    return {n for n, text in SOURCES.items() if n.startswith(prefix) and re.search(pattern, text)}


def folder_in(package):
    """A module's folder directly under the package, whose own modules count as one more.

    Its two ways in stand apart.
    """

    def folder(module):
        inside = module.removeprefix(package).split(".")
        return inside[0] if len(inside) > 1 or inside[0] in ("__main__", "__init__") else ""

    return folder


@pytest.mark.parametrize("by_folder", [False, True], ids=["modules", "folders"])
@pytest.mark.parametrize(
    "package", ["statekernel.engine.", "statekernel.backends.", "statekernel_service."]
)
def test_there_is_no_import_cycle(package, by_folder):
    unit, graph = folder_in(package) if by_folder else str, defaultdict(set)
    for module in having("", package):
        used = {unit(each) for each in IMPORTS[module] if each.startswith(package)}
        graph[unit(module)] |= used - {unit(module)}
    assert graph
    TopologicalSorter(graph).prepare()


def test_the_service_builds_no_write_and_nothing_extends_the_local_backend():
    assert having(r"(?<!class )\bWrite\(", "statekernel_service.") == set()
    assert having(r"class \w+\(.*LocalBackend") == set()


def test_routes_and_tools_get_a_backend_only_with_a_callers_rights():
    for folder in "api", "mcp":
        assert (
            having(r"LocalBackend|engine\.instance import", f"statekernel_service.{folder}")
            == set()
        )
