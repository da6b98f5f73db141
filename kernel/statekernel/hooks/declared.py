"""Whether a module's source declares a handler to be a guard, found without running any of it.

A rule that is computed counts as "deny", since it may be. Each plugin gets a copy of this file, to
run before its install, so it needs only the standard library of Python 3.9.
"""

from __future__ import annotations

import ast
import os
import re
import sys
from collections.abc import Iterator

_DECLARATION = re.compile(
    r"^[ \t]*(?:@|(\w+) *= *)[\w.]*hook_handler\b(.*?)(?:^\s*def +(\w+)|^(?=[^\s)@])|\Z)",
    re.MULTILINE | re.DOTALL,
)


def is_guard(path: str, name: str) -> bool:
    """`name` is the handler's or its variable's. With none, every handler must be a guard."""
    rules = list(_rules(path, name, ()))
    return bool(rules) and all(rules)


def source_of(module: str, folders: list[str]) -> str | None:
    """Unlike `importlib.util.find_spec`, this does not import the packages above the module."""
    stems = (os.path.join(folder, *module.split(".")) for folder in folders)
    files = (file for stem in stems for file in (os.path.join(stem, "__init__.py"), f"{stem}.py"))
    return next((os.path.realpath(file) for file in files if os.path.isfile(file)), None)


def _rules(path: str, name: str, seen: tuple[str, ...]) -> Iterator[bool]:
    """For each handler that `name` can mean, whether it is a guard."""
    try:
        with open(path, "rb") as file:
            source = file.read()
        tree = ast.parse(source)
    except OSError:
        return
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        declared, imports = list(_declarations_in_text(source.decode(errors="replace"))), []
    else:
        declared, imports = list(_declarations(tree)), list(_imports(tree, os.path.dirname(path)))
    if named := [denies for names, denies in declared if not name or name in names]:
        yield from named
        return
    wanted = [(module, member) for module, member, alias in imports if alias == name]
    for module, member in wanted or {(module, name) for module, _, _ in imports}:
        if module not in seen:
            yield from _rules(module, member, (*seen, path))


def _declarations(tree: ast.Module) -> Iterator[tuple[set[object], bool]]:
    """Each handler's names, and whether it is a guard."""
    spellings = {"hook_handler"} | {
        node.asname
        for node in ast.walk(tree)
        if isinstance(node, ast.alias) and node.name == "hook_handler" and node.asname
    }
    for node in ast.walk(tree):
        names: set[object]
        if isinstance(node, ast.FunctionDef):
            names, parts = {node.name}, node.decorator_list
        elif isinstance(node, ast.Assign):
            names, parts = set(map(_name, node.targets)), [node.value]
        elif isinstance(node, ast.AnnAssign) and node.value:
            names, parts = {_name(node.target)}, [node.value]
        else:
            continue
        for call in (inner for part in parts for inner in ast.walk(part)):
            if isinstance(call, ast.Call) and _name(call.func) in spellings:
                given = {each.arg: _literal(each.value) for each in call.keywords}
                title = _literal(call.args[0]) if call.args else given.get("name")
                rule = given.get("on_error", given.get(None, "allow"))  # None stands for `**`.
                yield names | {title}, rule != "allow"


def _declarations_in_text(text: str) -> Iterator[tuple[set[object], bool]]:
    """For source that does not parse, whose declarations are usually still whole."""
    for variable, arguments, function in _DECLARATION.findall(re.sub(r"#.*", "", text)):
        allows = re.search(r"""\bon_error\s*=\s*["']allow["']\s*([,)]|$)""", arguments)
        denies = not allows and bool(re.search(r"\bon_error\s*=|,\s*\*\*", arguments))
        yield {variable, function, *re.findall(r"^\W*([\w.:-]+)", arguments)}, denies


def _imports(tree: ast.Module, folder: str) -> Iterator[tuple[str, str, str]]:
    """What `from` takes out of the modules beside this one: file, member and name here."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module:
            base = os.path.join(folder, *[".."] * (node.level - 1))
            if file := source_of(node.module, [base]):
                yield from ((file, each.name, each.asname or each.name) for each in node.names)


def _name(node: ast.expr) -> object:
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", None)


def _literal(node: ast.expr) -> object:
    return node.value if isinstance(node, ast.Constant) else None


if __name__ == "__main__":
    sys.stdout.write("deny" if is_guard(sys.argv[1], sys.argv[2]) else "allow")
