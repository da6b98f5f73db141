"""A plugin's guard while it has no environment. No install here gets as far as pip."""

import json
import shlex
import shutil
import sys
from contextlib import chdir
from dataclasses import replace

import pytest

from hooks.hosts import sent
from plugin.host import Host, wait_until
from statekernel.hooks import HookReply
from statekernel.hooks.formats.inputs import read_call
from statekernel.hooks.formats.replies import render
from statekernel_service.plugin.scaffold import write_plugin

GUARD = '\n@hook_handler(\n    "the-guard",\n    on_error="deny",\n)\ndef guard(hook): ...\n'
TOOLS = "sh cat cksum grep head ln mkdir mv readlink rm sed sleep touch tr"
GATES = [
    *(
        sent(host, event)
        for host in ("claude", "codex", "cursor", "gemini", "vscode")
        for event in ("PreToolUse", "UserPromptSubmit")
    ),
    sent("claude", "PermissionRequest"),
    *(
        sent("cursor", "PreToolUse", hook_event_name=name)
        for name in (
            *("beforeShellExecution", "beforeMCPExecution", "beforeReadFile"),
            *("beforeTabFileRead", "PreToolUse", "UserPromptSubmit"),
        )
    ),
]


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    with chdir(base := tmp_path_factory.mktemp("guarded")):
        write_plugin("my-guard", "git+file:///never/fetched")
    with (base / "my-guard/app.py").open("a") as app:
        app.write(GUARD + GUARD.replace('"deny"', "RULE").replace("guard", "ruled"))
    return base / "my-guard"


@pytest.fixture
def host(plugin, tmp_path):
    """It has no python3 yet."""
    (tools := tmp_path / "bin").mkdir()
    for tool in TOOLS.split():
        (tools / tool).symlink_to(shutil.which(tool))
    return Host(plugin, tmp_path / 'a "data" \\ folder', tmp_path, {"PATH": str(tools)})


def hook(host, body, *arguments):
    command = ["sh", host.plugin / "scripts/run.sh", "hook", *(arguments or ["guard"])]
    return host.run(command, input=json.dumps(body))


def reason(done):
    assert done.returncode == 0
    return json.loads(done.stdout)["hookSpecificOutput"]["permissionDecisionReason"]


def test_without_python_a_guard_refuses_in_each_hosts_format(host):
    why = reason(hook(host, GATES[0]))
    assert "python3 is not on PATH" in why and str(host.data) in why
    for body in GATES:
        origin = read_call(json.dumps(body).encode()).origin
        assert json.loads(hook(host, body).stdout) == render(HookReply(deny=why), origin)
    assert reason(hook(host, "names no event")) == why
    assert hook(host, sent("claude", "Stop")).stdout == ""


def test_on_copilot_a_guard_refuses_and_no_other_hook_has_a_status_that_would(host):
    why = reason(hook(host, GATES[0]))
    host = replace(host, settings=host.settings | {"COPILOT_CLI": "1"})
    own = {"sessionId": "s", "timestamp": 1, "cwd": "/"}
    gates = [
        *(sent("copilot", event) for event in ("PreToolUse", "UserPromptSubmit")),
        own | {"toolName": "bash", "toolArgs": {}},
        own | {"toolName": "bash", "toolInput": {}},
        own | {"prompt": "go"},
    ]
    for body in gates:
        origin = read_call(json.dumps(body).encode()).origin
        assert json.loads(hook(host, body).stdout) == render(HookReply(deny=why), origin)
    gone = replace(host, settings=host.settings | {"PATH": "/nowhere"})
    for done in hook(host, gates[0], "handle"), hook(host, own), gone.use_tool("a"):
        assert (done.returncode, done.stdout) == (0, "")


def test_without_python_a_handler_beside_a_guard_blocks_nothing(host):
    for name in "the-guard", "the-ruled":
        assert "python3 is not on PATH" in reason(hook(host, GATES[0], name))
    for name in "handle", "my-guard":
        done = hook(host, GATES[0], name)
        assert (done.returncode, done.stdout) == (1, "")


def test_a_guard_refuses_during_the_install_and_after_it_fails(host):
    hold, python = host.home / "hold", host.home / "bin/python3"
    python.write_text(f"""#!/bin/sh
[ "$3" = venv ] || exec {shlex.quote(sys.executable)} "$@"
while [ -e {shlex.quote(str(hold))} ]; do sleep 0.05; done
exit 1
""")
    python.chmod(0o755)
    hold.touch()
    try:
        assert "the install is under way" in reason(hook(host, GATES[0]))
        assert "under way" in reason(hook(host, GATES[0], "handle", "--on-error=deny"))
        assert not list(host.data.glob("queue/*"))
        for done in hook(host, GATES[0], "handle"), hook(host, sent("claude", "Stop")):
            assert (done.returncode, done.stdout) == (0, "")
        assert len(list(host.data.glob("queue/*.event"))) == 2
        assert "being installed" in json.loads(host.hook("SessionStart").stdout)["systemMessage"]
    finally:
        hold.unlink()
    wait_until(lambda: any(host.data.glob("*.failed")))
    assert f"the install failed; see {host.data}/install.log" in reason(hook(host, GATES[0]))
