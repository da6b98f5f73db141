"""Writes the Python reference from signatures and docstrings. With `--check`, it only compares.

Every exported name is shown, with its methods and annotated attributes that are not in `HIDDEN`.
So is any class of ours that a signature names. A name or a method without a docstring is an error.
"""

import ast
import pkgutil
import re
import sys
from importlib import import_module
from pathlib import Path
from textwrap import indent
from typing import TypeVar

import griffe

from statekernel import kits

DOCS = Path(__file__).parent
KITS = [m.name for m in pkgutil.iter_modules(kits.__path__, "statekernel.kits.") if m.ispkg]
ADAPTERS = ".langgraph", ".openai_agents", ".claude_agent", ""
# Each page in api/ has the file name of its guide.
PAGES = {
    "api.md": ("Python reference", ["statekernel"]),
    "api/hooks.md": ("Hooks", ["statekernel.hooks"]),
    "api/testing.md": ("Testing", ["statekernel.testing"]),
    "api/kits.md": ("Kits", KITS),
    "api/embedding.md": ("Embedding", ["statekernel_service"]),
    "api/integrations.md": ("Integrations", [f"statekernel.integrations{a}" for a in ADAPTERS]),
    "api/drivers.md": ("Drivers", ["statekernel.drivers"]),
}
# The sections of `statekernel`, before its errors.
TOPICS = {
    "Defining a state": "define_state Definition Context Lifetime Budgets Retention",
    "Tables and indexes": "Table Log Index TextIndex Between",
    "Opening a store": "open Store open_async AsyncStore",
    "Writing and reading": "Receipt Snapshot Answer Event Prepared PayloadRef to_json",
    "Instances and scopes": "instances instances_async Instance workspace_id request_scope",
    "History": "Page Change Consumer ConsumerStatus",
    "Effects and timers": "effect_handler EffectHandler run_effects Claim EffectOutcome",
    "Pending work": ("Work Pending PendingEffect PendingTimer"),
    "Reports": "Info Migrated Pruned Redacted Verified",
}
# The classes, besides records, that a user calls. The others are made for the user.
CONSTRUCTED = re.compile(
    "Table|Log|Index|TextIndex|Rejected|RunningWorker|Checkpointer|Session|SessionStore"
    "|Executions|Kv|Ledger|Notices|Queue"
)
# Members that only the package uses, or that the class's docstring already accounts for.
HIDDEN = re.compile(
    r"(AsyncStore|Log|Checkpointer|Session|SessionStore|QueueState|ExecutionsState|Mail|State)\..*"
    r"|Table\.(keys|values|items|popitem|clear|copy)"
    r"|Budgets\.(replayable|exceeded|too_deep|check_value)"
    r"|Definition\.(.*codecs?|event_names|initial|queries|query|may_send|unknown_event)"
    r"|Retention\.(due|key_bounds)|FixedClock\.microseconds|HookHandler\.handle"
    r"|Folder\.draft|Contents\.(check_whole|catch_up)|Line\.(parse|as_event)"
    r"|Event\.(kind|needs|check_payload)"
)
WIDTH = 100

loader = griffe.GriffeLoader(search_paths=[DOCS.parent / "kernel", DOCS.parent / "service"])
for package in "statekernel", "statekernel_service":
    loader.load(package)


def find(path):
    found = loader.modules_collection[path]
    return found.final_target if found.is_alias else found


def exports(module):
    return [find(f"{module}.{name}") for name in import_module(module).__all__]


EXPORTED = {
    each.path for _, modules in PAGES.values() for module in modules for each in exports(module)
}


def text_of(found):
    if not found.docstring:
        raise SystemExit(f"{found.path} needs a docstring")
    return found.docstring.value


class Plain(ast.NodeTransformer):
    """Rewrites an expression for a reader who cannot see the module that it stands in."""

    def __init__(self, scope, named):
        self.scope, self.named = scope, named

    def visit_Subscript(self, node):
        is_annotated = ast.unparse(node.value) == "Annotated"
        return self.visit(node.slice.elts[0]) if is_annotated else self.generic_visit(node)

    def visit_BinOp(self, node):
        """An alias within a union would otherwise stand in parentheses."""
        self.generic_visit(node)
        if not isinstance(node.op, ast.BitOr):
            return node
        return ast.Name(f"{ast.unparse(node.left)} | {ast.unparse(node.right)}")

    def visit_Name(self, node):
        value = getattr(import_module(self.scope.path), node.id, None)
        if type(value) in (int, float):
            return ast.Constant(value)
        if node.id not in self.scope.members:
            return node
        try:
            found = find(f"{self.scope.path}.{node.id}")
        except griffe.AliasResolutionError:  # It is another package's.
            return node
        if found.path in EXPORTED or isinstance(value, TypeVar):
            return ast.Name(node.id.removesuffix("_co"))
        if found.is_attribute:
            return Plain(found.module, self.named).parse(found.value)
        if found.is_class:
            self.named.append(found)
        return node

    def parse(self, expression):
        return self.visit(ast.parse(str(expression), mode="eval").body)

    def show(self, expression):
        return ast.unparse(self.parse(expression)).replace("'", '"')


def signature(function, name, named, *, width=sys.maxsize):
    show, kinds, written = Plain(function.module, named).show, griffe.ParameterKind, []
    for each in function.parameters:
        if each.name in ("self", "cls"):
            continue
        if each.kind is kinds.keyword_only and not any(w.startswith("*") for w in written):
            written.append("*")
        stars = {kinds.var_positional: "*", kinds.var_keyword: "**"}.get(each.kind, "")
        default = f" = {show(each.default)}" if each.default and not stars else ""
        written.append(f"{stars}{each.name}: {show(each.annotation)}{default}")
        if each.kind is kinds.positional_only:
            written = [*(w for w in written if w != "/"), "/"]
    returns = show(function.returns)
    if "contextmanager" in (str(each.value) for each in function.decorators):
        returns = returns.replace("Iterator", "ContextManager", 1)
    is_awaited = "async" in function.labels and not returns.startswith("AsyncIterator")
    start = f"{'async ' if is_awaited else ''}{name}("
    end = ")" if function.name == "__init__" else f") -> {returns}"
    line = start + ", ".join(written) + end
    return (
        line if len(line) <= width else start + "".join(f"\n    {w}," for w in written) + f"\n{end}"
    )


def field_item(field, named):
    show = Plain(field.module, named).show
    shown = f"{field.name}: {show(field.annotation)}"
    if field.value and "class-attribute" in field.labels and "ClassVar" not in field.source:
        shown += " = " + re.sub(r".*default_factory=(.*)\)", r"\1()", show(field.value))
    described = re.search(r"description=(['\"])(.*?)\1", str(field.annotation))
    text = text_of(field) if field.docstring else described and described[2]
    return f"- `{shown}`" + (f": {' '.join(text.split())}" if text else "")


def method_item(method, named):
    name = f"{method.parent.name}.{method.name}" if "classmethod" in method.labels else method.name
    start, rest = signature(method, name, named).split("(", 1)
    return f"- **`{start}`**`({rest}`\n\n{indent(text_of(method), '  ')}"


def members_of(found):
    """With those of its bases, unless a base is shown with them."""
    bases = found.mro()
    shown_elsewhere = {name for base in bases if base.path in EXPORTED for name in base.members}
    members = {}
    for owner in *reversed(bases), found:
        for name, member in owner.members.items():
            if name[0] == "_" or member.is_alias or HIDDEN.fullmatch(f"{found.name}.{name}"):
                continue
            if name not in shown_elsewhere or (owner is found and member.is_attribute):
                members[name] = member
    return members.values()


def entry(found, named):
    """The blocks that describe one name. The classes that they mention are added to `named`."""
    yield f"### `{found.name}`"
    if found.is_function:
        yield f"```py\n{signature(found, found.name, named, width=WIDTH)}\n```"
    elif found.is_class and CONSTRUCTED.fullmatch(found.name):
        constructor = find(found.all_members["__init__"].path)
        yield f"```py\n{signature(constructor, found.name, named, width=WIDTH)}\n```"
    elif found.is_attribute and str(found.value).startswith("Literal["):
        yield f"```py\n{Plain(found.module, named).show(found.value)}\n```"
    yield text_of(found)
    if found.is_class:
        members = members_of(found)
        if fields := [m for m in members if m.is_attribute and m.annotation]:
            yield "\n".join(field_item(each, named) for each in fields)
        if methods := [m for m in members if m.is_function]:
            yield "Methods:"
            yield from (method_item(each, named) for each in methods)


def entries(names, placed):
    """Each name, followed by the classes that it mentions and that have no place yet."""
    for found in names:
        yield from entry(found, named := [])
        new = {each.path: each for each in named if each.path not in placed}
        placed.update(new)
        yield from entries(new.values(), placed)


def sections_of(module):
    """Titles, each with its names. Outside `TOPICS`, what a user calls comes before records."""

    def rank(found):
        has_methods = found.is_class and any(m.is_function for m in members_of(found))
        called = found.is_function or CONSTRUCTED.fullmatch(found.name)
        return found.name != "define", not called, not has_methods, not found.is_class

    if module != "statekernel":
        return {f"`{module}`": sorted(exports(module), key=rank)}
    errors = [each.name for each in exports(module) if each.module.name == "errors"]
    topics = {title: names.split() for title, names in TOPICS.items()}
    topics["Errors"] = sorted(errors, key=lambda name: name != "StateError")
    if strays := set(import_module(module).__all__).difference(*topics.values()):
        raise SystemExit(f"add {', '.join(strays)} to TOPICS in {__file__}")
    return {title: [find(f"{module}.{n}") for n in names] for title, names in topics.items()}


def page(path):
    title, modules = PAGES[path]
    sections = {title: names for each in modules for title, names in sections_of(each).items()}
    blocks = ["<!-- Written by `make generate` from the docstrings. Do not edit. -->", f"# {title}"]
    if path == "api.md":
        others = (f"[{title.lower()}]({to})" for to, (title, _) in PAGES.items() if to != path)
        blocks.append(
            "These are the names of `import statekernel as sk`. [Concepts](concepts.md) explains "
            "terms such as head and cursor.\nIn signatures, `S` is your state's type and `E` is "
            "the union of your events. `K` and `V` are a collection's keys and entries.\n\n"
            f"Other modules have their own pages: {', '.join(others)}. Anything else is internal."
        )
    else:
        guide = f"[the guide](../{Path(path).name})"
        blocks.append(f"This is part of the [Python reference](../api.md). Read {guide} first.")
    if len(sections) > 1:
        anchors = {t: re.sub(r"[^\w ]", "", t).lower().replace(" ", "-") for t in sections}
        blocks.append("\n".join(f"- [{title}](#{anchor})" for title, anchor in anchors.items()))
    placed = {each.path for names in sections.values() for each in names}
    for title, names in sections.items():
        blocks += [f"## {title}", *entries(names, placed)]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    for path, text in {DOCS / each: page(each) for each in PAGES}.items():
        if sys.argv[1:] != ["--check"]:
            path.write_text(text)
        elif not path.exists() or path.read_text() != text:
            raise SystemExit(f"{path} is stale; run `make generate`")
