"""`statekernel types`, judged by tsc, and the packed module in a project of its own."""

import json
import re
import shutil
import sys

import pytest

import statekernel as sk
from install.running import tool
from js.commands import HERE, PROJECT, node, run
from statekernel_service.catalog.kits import KITS
from statekernel_service.catalog.loading import load_definitions

TYPES = [sys.executable, "-m", "statekernel_service", "types"]
TSC = HERE / "node_modules/typescript/bin/tsc"
STRICT = ["--strict", "--module", "nodenext", "--target", "es2022", "--skipDefaultLibCheck"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """With the module installed from what `npm pack` makes."""
    folder = tmp_path_factory.mktemp("project")
    (folder / "package.json").write_text('{"type": "module"}')
    options = ["--offline", "--no-audit", "--cache", str(folder / "cache")]
    packed = run([tool("npm"), "pack", *options, PROJECT / "client/js"], folder).strip()
    run([tool("npm"), "install", *options, f"./{packed}"], folder)
    return folder


def compile_in(project, *arguments):
    node(HERE, TSC, *STRICT, *(project / each for each in arguments))


def test_the_types_take_real_states_and_right_use_and_refuse_wrong(project):
    references = [str(HERE / "typed_app.py"), *(f"{kit}=acme.{kit}" for kit in KITS)]
    text = run([*TYPES, references[0], *(f"--kit={each}" for each in references[1:])], project)
    assert not re.search("[\x1b\u2028]", text)
    (project / "states.d.ts").write_text(text)
    usage = (HERE / "generated_usage.ts").read_text()
    for definition in load_definitions(references):
        with sk.open(definition, instance="a") as store:
            stored = json.dumps(json.loads(sk.to_json(store.read().state)))
        usage += f'({stored}) satisfies States["{definition.name}"]["state"];\n'
    (project / "usage.ts").write_text(usage)
    compile_in(project, "usage.ts")


def test_the_example_compiles_and_finds_its_worker(project, start_worker):
    tracker = PROJECT / "examples/tracker.py"
    (project / "states.d.ts").write_text(run([*TYPES, tracker], project))
    shutil.copy(PROJECT / "examples/typescript/main.ts", project)
    compile_in(project, "main.ts")
    start_worker(tracker)
    assert node(project, "main.js") == "docs: Write docs, priority 2\n"
    script = "import('statekernel').then((all) => console.log(...Object.keys(all)))"
    assert (
        node(project, "-e", script)
        == "StateError applyPatch connect parseJson printJson sessionHeaders\n"
    )
