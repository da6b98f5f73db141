"""The Claude Agent SDK runs the Claude Code that comes with it, and keeps its sessions in ours."""

import shutil
import sys

from hosts.agents import Claude
from hosts.machine import ROOT


def test_the_example_resumes_a_session_that_only_the_store_has(machine, model):
    site, pip = machine.folder / "site", (sys.executable, "-m", "pip", "--quiet")
    machine.run(*pip, "install", "--no-deps", "--no-build-isolation", "--target", site, ROOT)
    quiet = dict.fromkeys(["DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING"], "1")
    variables = Claude(machine, model).variables() | quiet | {"PYTHONPATH": str(site)}

    def python(*arguments):
        return machine.run(sys.executable, *arguments, variables=variables)

    assert python("-c", "import statekernel; print(statekernel.__file__)").startswith(str(site))
    example = ROOT / "examples/frameworks/claude_chat.py"
    model.play(["The key is under the mat."])
    assert python(example, "Where is the key?") == "The key is under the mat.\n"
    shutil.rmtree(machine.home / ".claude")
    model.play(["As I said."])
    assert python(example, "Say it again.") == "As I said.\n"
    assert "Where is the key?" in model.heard and "The key is under the mat." in model.heard
    assert python("-m", "statekernel_service", "ls").count("agents.claude") == 1
