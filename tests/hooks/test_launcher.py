import json
import os
import socket
import subprocess
from codecs import BOM_UTF8
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import statekernel as sk
from hooks.app import journal
from hooks.hosts import APP, HOSTS, LAUNCHER, denies, launch, recorded, sent


def seen(folder="/project"):
    with sk.open(journal, instance=sk.workspace_id(folder)) as store:
        return store.read().state.seen


def complaint(done, status):
    assert done.returncode == status
    assert denies(json.loads(done.stdout)) if status == 0 else done.stdout == b""
    [line] = done.stderr.decode().splitlines()
    assert line.startswith("statekernel-hook: ")
    assert "SECRET" not in line + done.stdout.decode()
    return line


def test_parallel_deliveries_commit_once_for_a_tool_event_and_each_time_for_a_stop(tmp_path):
    app = tmp_path / "patient.py"
    app.write_text(
        "from app import hook_handler, record\n"
        "patient = hook_handler('patient', timeout=50)(record)"
    )
    with_ids = ("claude", "codex", "cursor")
    bodies = [sent(host, event) for host in with_ids for event in ("PreToolUse", "PostToolUse")]
    bodies = 2 * [*bodies, *(sent(host, "Stop") for host in HOSTS)]
    bodies += [sent("claude", "PreToolUse", session_id="cursor"), sent("gemini", "PostToolUse")]
    env = {**os.environ, "PYTHONPATH": os.path.dirname(APP)}
    with ThreadPoolExecutor(len(bodies)) as pool:
        runs = list(pool.map(lambda body: launch([f"{app}:patient"], body, env=env), bodies))
    assert {(done.returncode, done.stderr) for done in runs} == {(0, b"")}
    assert Counter(seen()) == {
        **{f"{host} {event}": 1 for host in with_ids for event in ("PreToolUse", "PostToolUse")},
        **{f"{host} Stop": 2 for host in HOSTS},
        "gemini PostToolUse": 1,
    }


def test_awkward_input_is_read_in_a_legacy_locale():
    body = sent("claude", "PostToolUse", "/prøject", tool_input={"file_path": "/prøject/é.py"})
    body |= {"prompt": "cut \ud83d", "tool_response": "x" * 10_000_000}
    text = json.dumps(body, indent=2, ensure_ascii=False).replace("\n", "\r\n")
    env = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = launch("paths", BOM_UTF8 + text.encode(errors="backslashreplace"), env=env)
    assert json.loads(done.stdout)["hookSpecificOutput"]["additionalContext"] == "é.py"
    assert seen("/prøject") == ["cut \ufffd"]


@pytest.mark.parametrize("ending", ["None", "1 / 0"])
def test_a_file_that_is_left_open_gets_what_was_written(tmp_path, ending):
    (app := tmp_path / "logged.py").write_text(
        "from statekernel.hooks import hook_handler\n"
        "text, data = open(__file__ + '.txt', 'a'), open(__file__ + '.bin', 'w+b')\n"
        "@hook_handler('logged')\n"
        f"def logged(hook): text.write('a'); data.write(b'b'); return {ending}"
    )
    launch([str(app)], sent("claude", "PostToolUse"))
    assert [Path(f"{app}.{kind}").read_text() for kind in ("txt", "bin")] == ["a", "b"]


def test_only_the_reply_reaches_standard_output():
    done = launch("lenient", sent("cursor", "PostToolUse", tool="print"))
    assert (done.returncode, json.loads(done.stdout)) == (0, {"additional_context": "done"})
    assert done.stderr.count(b"noise") == 3


@pytest.mark.parametrize(
    ("tool", "says"),
    [("exit", "SystemExit"), ("raise", "app.py:"), ("reject", "rejected"), ("return", "not str")],
)
def test_a_failing_handler_does_not_block(tool, says):
    assert says in complaint(launch("lenient", sent("claude", "PreToolUse", tool=tool)), 1)


@pytest.mark.parametrize(
    "arguments", [[], ["--what", APP], [APP], [f"{APP}:journal"], ["missing.py"], [APP, APP]]
)
def test_bad_usage_does_not_block(arguments):
    assert "invalid-input" in complaint(launch(arguments, sent("claude", "PreToolUse")), 1)


@pytest.mark.parametrize("host", HOSTS)
def test_a_guard_fails_closed(host):
    done = launch("guard", sent(host, "PreToolUse", tool="raise"))
    assert "ValueError" in complaint(done, 0)


@pytest.mark.parametrize("name", ["copilot", "copilot-native"])
@pytest.mark.parametrize("whole", [True, False])
def test_on_copilot_only_a_guards_failure_blocks_a_tool(name, whole):
    call = next(each for each in recorded(name) if "tool_name" in each or "toolName" in each)
    data = json.dumps(call).encode()[: None if whole else -5]
    lenient = launch(["missing.py"], data)
    assert (lenient.returncode, lenient.stdout) == (0, b"") and lenient.stderr
    guard = launch(["--on-error=deny", "missing.py"], data)
    assert (guard.returncode, json.loads(guard.stdout)["permissionDecision"]) == (0, "deny")


def test_a_tools_arguments_do_not_choose_the_format_of_a_refusal():
    body = sent("claude", "PreToolUse", tool_input={"sessionId": "", "cursor_version": ""})
    assert "hookSpecificOutput" in json.loads(
        launch("guard", json.dumps(body).encode()[:-5]).stdout
    )


def test_a_failing_guard_lets_the_agent_stop():
    cut_short = json.dumps(sent("claude", "Stop")).encode()[:-5]
    assert "invalid-input" in complaint(launch("guard", cut_short), 1)


def test_a_guard_refuses_unreadable_input_in_the_hosts_format():
    done = launch("guard", json.dumps(sent("gemini", "PreToolUse")).encode()[:-5])
    assert json.loads(done.stdout)["decision"] == "deny"


@pytest.mark.parametrize(("flags", "status"), [([], 1), (["--on-error=deny"], 0)])
def test_an_import_failure_follows_the_flag_and_leaves_no_bytecode(tmp_path, flags, status):
    (tmp_path / "sibling.py").touch()
    (tmp_path / "broken.py").write_text("import sibling, sys; sys.exit(2)")
    done = launch([*flags, str(tmp_path / "broken.py")], sent("cursor", "PreToolUse"))
    assert "cannot load" in complaint(done, status)
    assert sorted(os.listdir(tmp_path)) == ["broken.py", "sibling.py"]


HANDLERS = """
@hook_handler("guard", on_error="deny")
def guard(hook): ...
@hook_handler("plain")
def plain(hook): ...
"""


@pytest.mark.parametrize(
    ("fault", "reference", "event", "status"),
    [
        ("import os; os.chdir('/'); import missing", "pack/broken.py:guard", "PreToolUse", 0),
        ("def (", "pack.broken:guard", "PreToolUse", 0),
        ("import missing", "pack/broken.py:plain", "PreToolUse", 1),
        ("import missing", "pack/broken.py:guard", "Stop", 1),
    ],
)
def test_an_import_failure_follows_the_rule_in_the_source(
    tmp_path, fault, reference, event, status
):
    (tmp_path / "pack").mkdir()
    (tmp_path / "pack/broken.py").write_text(fault + HANDLERS)
    done = launch([reference], sent("claude", event), cwd=tmp_path)
    assert "cannot load" in complaint(done, status)


def test_a_guard_whose_import_never_ends_refuses(tmp_path):
    (tmp_path / "stuck.py").write_text("import re; re.match('(a+)+$', 'a' * 64 + 'b')" + HANDLERS)
    env = {**os.environ, "STATEKERNEL_URL": f"unix://{tmp_path}/unused"}  # For the shorter time.
    done = launch([f"{tmp_path}/stuck.py:guard"], sent("claude", "PreToolUse"), env=env)
    assert "still being imported" in complaint(done, 0)


@pytest.mark.parametrize("tool", ["hang", "spin"])
def test_a_handler_that_never_returns_is_ended(tool):
    done = launch("hasty-guard", sent("claude", "PreToolUse", tool=tool))
    assert "1.5 s ran out" in complaint(done, 0)


def test_input_that_never_ends_is_given_up():
    source, held = os.pipe()
    with open(source, "rb") as stdin, open(held, "wb"):
        command = [LAUNCHER, f"{APP}:hasty"]
        done = subprocess.run(command, stdin=stdin, capture_output=True, timeout=60)
    assert "the input had not ended" in complaint(done, 0)


@pytest.mark.parametrize("listens", [True, False], ids=["silent", "dead"])
def test_a_worker_that_does_not_answer_does_not_block(listens):
    with socket.socket() as worker:
        worker.bind(("127.0.0.1", 0))
        if listens:
            worker.listen()
        env = {**os.environ, "STATEKERNEL_URL": f"http://127.0.0.1:{worker.getsockname()[1]}"}
        done = launch("record", sent("claude", "Stop"), env=env)
    # On a loaded machine the hook's time can end first.
    ending = done.returncode, done.stdout, done.stderr.split()[1]
    assert ending in ((0, b"", b"staged:"), (1, b"", b"deadline-exceeded:"))


def test_a_hook_imports_nothing_heavy():
    env = {**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}
    done = launch("paths", sent("claude", "Stop"), env=env)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}
    assert "statekernel.hooks.delivery" in imported
    assert "statekernel.hooks.declared" not in imported
    assert not imported & {"argparse", "asyncio", "httpx", "json", "logging", "sqlalchemy", "typer"}
