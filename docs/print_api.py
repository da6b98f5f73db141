"""Prints api.md, from the signatures and docstrings of the public names. See `make generate`."""

import pkgutil
import re
from importlib import import_module
from pathlib import Path

import griffe

from statekernel import kits

PROJECT = Path(__file__).parent.parent
MODULES = [
    "statekernel",
    "statekernel.hooks",
    "statekernel.testing",
    "statekernel_service",
    *(each.name for each in pkgutil.iter_modules(kits.__path__, "statekernel.kits.") if each.ispkg),
    "statekernel.drivers",
]
# They have no underscore because other modules of the package use them.
INTERNAL = {
    "Budgets": {"replayable"},
    "Definition": {"state_codec", "event_codecs", "event_names", "initial", "queries", "query"},
    "Retention": {"due"},
}
OPENING = """# Python reference

Every public name, by module. Anything else is internal.
`make generate` writes this page from the docstrings.
"""
WIDTH = 100


def text_of(found):
    return found.docstring.value if found.docstring else ""


def parameters_of(function):
    """Each as it is written, with the `/` and `*` between them."""
    written, kinds = [], griffe.ParameterKind
    for each in function.parameters:
        if each.name in ("self", "cls"):
            continue
        if each.kind is kinds.keyword_only and not any(w.startswith("*") for w in written):
            written.append("*")
        stars = {kinds.var_positional: "*", kinds.var_keyword: "**"}.get(each.kind, "")
        hint = f": {each.annotation}" if each.annotation else ""
        default = f" = {each.default}" if each.default and not stars else ""
        written.append(f"{stars}{each.name}{hint}{default}")
    return written


def signature(function, name, *, wrapped=False):
    function = (function.overloads or [function])[0]
    parameters = parameters_of(function)
    start = f"{'async ' if 'async' in function.labels else ''}{name}("
    end = ")" if function.name == "__init__" else f") -> {function.returns}"
    line = start + ", ".join(parameters) + end
    if wrapped and len(line) > WIDTH:
        line = start + "".join(f"\n    {each}," for each in parameters) + "\n" + end
    return re.sub(r"'([A-Z][^']*)'", r"\1", line)


def member_line(member):
    if member.is_function:
        shown = signature(member, member.name)
    else:
        shown = member.name + (f": {member.annotation}" if member.annotation else "")
        if member.value and "class-attribute" in member.labels:
            shown += f" = {member.value}"
    text = " ".join(text_of(member).split())
    return f"- `{shown}`" + (f": {text}" if text else "")


def members_of(found, exported):
    """Its fields, and whatever else has a docstring. Those of a base that is not listed count."""
    for name, member in found.all_members.items():
        member = member.final_target if member.is_alias else member
        is_listed_elsewhere = member.parent is not found and member.parent.name in exported
        if name[0] == "_" or name in INTERNAL.get(found.name, ()) or is_listed_elsewhere:
            continue
        is_field = member.is_attribute and member.annotation and "property" not in member.labels
        if member.docstring or (is_field and "instance-attribute" in member.labels):
            yield member


def section(name, found, exported):
    yield f"### `{name}`"
    if found.is_function:
        yield f"```py\n{signature(found, name, wrapped=True)}\n```"
    elif found.is_attribute and not text_of(found).endswith("."):
        raise SystemExit(f"{found.path} needs a docstring")
    elif found.is_class and "__init__" in found.members and text_of(found["__init__"]):
        yield f"```py\n{signature(found['__init__'], name, wrapped=True)}\n```"
        yield text_of(found["__init__"])
    if not found.docstring:
        raise SystemExit(f"{found.path} needs a docstring")
    yield text_of(found)
    if found.is_class and (lines := [*map(member_line, members_of(found, exported))]):
        yield "\n".join(lines)


def render():
    loader = griffe.GriffeLoader(search_paths=[PROJECT / "kernel", PROJECT / "service"])
    for package in "statekernel", "statekernel_service":
        loader.load(package)
    parts = [OPENING.rstrip()]
    for module in MODULES:
        parts.append(f"## `{module}`")
        exported = import_module(module).__all__
        for name in exported:
            found = loader.modules_collection[module].members[name]
            parts += section(name, found.final_target if found.is_alias else found, exported)
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    print(render(), end="")
