import json
import os
from itertools import product

import pytest

import statekernel as sk
from hooks.app import Seen, journal
from hooks.hosts import HOSTS, received, sent
from statekernel.hooks import hook_handler
from statekernel.hooks.formats import inputs


@pytest.mark.parametrize("host", HOSTS)
def test_every_host_is_read_in_the_same_terms(host):
    for event in ("PreToolUse", "PostToolUse", "UserPromptSubmit", "Stop", "SessionEnd"):
        hook = received(sent(host, event))
        assert (hook.host, hook.event, hook.session_id, hook.cwd) == (host, event, host, "/project")


def test_cursors_narrow_events_are_tool_events():
    shell = received(sent("cursor", "beforeShellExecution", command="ls"))
    assert (shell.event, shell.tool_name) == ("PreToolUse", "Shell")
    assert shell.tool_input == {"command": "ls"}
    edit = received(sent("cursor", "afterFileEdit", file_path="/project/a.py"))
    assert (edit.event, edit.paths) == ("PostToolUse", ("a.py",))
    mcp = sent("cursor", "beforeMCPExecution") | {"tool_name": "q", "tool_input": '{"n": 1}'}
    assert received(mcp).tool_input == {"n": 1}


def test_a_key_is_shared_only_by_deliveries_of_one_tool_event():
    body = sent("claude", "PreToolUse", session_id="cursor")
    assert received(body).key == received(sent("cursor", "PreToolUse")).key
    changes = {"session_id": "s"}, {"tool_use_id": "2"}, {"hook_event_name": "PostToolUse"}, {}
    keys = [received(body | change).key for change in changes]
    keys += [received(body, "other").key, received(body).key_for("second")]
    keys += [
        received(each).key for each in [sent("claude", "Stop"), sent("gemini", "PreToolUse")] * 2
    ]
    assert len(set(keys)) == 10


def test_paths_are_relative_to_the_worktree(tmp_path):
    (tmp_path / ".git").mkdir()
    (tmp_path / ".git/HEAD").touch()
    (tmp_path / "src").mkdir()
    (tmp_path / "link").symlink_to("src")
    patch = (
        "*** Begin Patch\r\n*** Add File: new one.py\r\n+*** Add File: text\r\n"
        "*** Update File: a.py\r\n*** Move to: ../b.py\r\n*** Delete File: c.py\r\n*** End Patch"
    )
    for tool_input, expected in [
        ({"file_path": str(tmp_path / "link/a.py")}, ("src/a.py",)),
        ({"notebook_path": "../../n.ipynb"}, ("../n.ipynb",)),
        ({"command": patch}, ("src/new one.py", "src/a.py", "b.py", "src/c.py")),
        ({"command": "ls", "path": 3}, ()),
    ]:
        hook = received(sent("codex", "PreToolUse", tmp_path / "src", tool_input=tool_input))
        assert (hook.worktree, hook.paths) == (os.path.realpath(tmp_path), expected)


@pytest.mark.parametrize(
    ("tool", "tool_input"),
    [
        ("replace_string_in_file", {"filePath": "/project/a.py"}),
        ("multi_replace_string_in_file", {"replacements": [{"filePath": "/project/a.py"}, {}]}),
        ("editFiles", {"files": ["a.py"]}),
    ],
)
def test_vs_codes_edits_name_their_files(tool, tool_input):
    hook = received(sent("vscode", "PreToolUse", tool=tool, tool_input=tool_input))
    assert (hook.tool_kind, hook.paths) == ("edit", ("a.py",))


def test_a_file_belongs_to_the_cursor_root_that_holds_it():
    roots = ["/first", "/pro", "/project"]
    hook = received(sent("cursor", "afterFileEdit", file_path="/project/a", workspace_roots=roots))
    assert (hook.worktree, hook.paths) == ("/project", ("a",))


def test_a_path_has_the_case_of_the_file_that_it_opens(tmp_path):
    (tmp_path / "Src").mkdir()
    (tmp_path / "Src/.env").touch()
    expected = "Src/.env" if (tmp_path / "sRC").exists() else "sRC/.ENV"
    body = sent("claude", "PreToolUse", tmp_path, tool_input={"paths": ["sRC/.ENV", "Src/New"]})
    assert received(body).paths == (expected, "Src/New")


def test_a_disk_that_ignores_case_gives_one_spelling(tmp_path, monkeypatch):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/.env").touch()
    on_disk = {str(path).lower() for path in tmp_path.rglob("*")}
    monkeypatch.setattr(os.path, "lexists", lambda path: path.lower() in on_disk)
    names = ["SRC/.ENV", "src/.Env", "Src/New"]
    body = sent("claude", "PreToolUse", tmp_path, tool_input={"paths": names})
    assert received(body).paths == ("src/.env", "src/New")


def gemini_printed(output, ending=""):
    text = f"Output: {output}{ending}\nProcess Group PGID: 7"
    return {"tool_response": {"llmContent": text, "returnDisplay": output}}


@pytest.mark.parametrize(
    ("host", "tool", "result", "failed"),
    [
        ("cursor", "Shell", {"tool_output": '{"exitCode": 1, "stdout": "out"}'}, True),
        ("cursor", "Shell", {"tool_output": '{"exitCode": 0, "output": "out"}'}, False),
        ("cursor", "Shell", {"tool_output": "out"}, None),
        (
            "cursor",
            "MCP:q",
            {"tool_output": '{"isError": true, "content": [{"text": "out"}]}'},
            True,
        ),
        ("vscode", "run_in_terminal", {"tool_response": "out"}, None),
        ("codex", "Bash", {"tool_response": "Exit code: 1\nout"}, None),
        ("copilot", "Bash", {"tool_result": "<exited with exit code 1>\nout"}, None),
        ("gemini", "run_shell_command", gemini_printed("out", "\nSignal: 9"), True),
        ("gemini", "run_shell_command", gemini_printed("a\nExit Code: 1\nout"), False),
        ("gemini", "run_shell_command", gemini_printed("out\nExit Code: 1"), None),
    ],
)
def test_a_call_failed_only_if_the_host_says_so(host, tool, result, failed):
    hook = received(sent(host, "PostToolUse", tool=tool, **result))
    assert (hook.failed, hook.event) == (failed, "PostToolUseFailure" if failed else "PostToolUse")
    assert "out" in hook.tool_output and "{" not in hook.tool_output


def test_cursors_stop_is_continued_after_a_followup():
    stops = [received(sent("cursor", "Stop", loop_count=count)) for count in range(3)]
    assert [stop.continued for stop in stops] == [False, True, True]


def test_only_lone_surrogates_are_replaced():
    for parts in product(["\ud83d", "\ude00", "\\", "ud83d", "a"], repeat=4):
        text = "".join(parts)
        expected = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        assert received(sent("claude", "Stop", text=text)).raw["text"] == expected


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"SECRET",
        b"[]",
        b"{}",
        b'{"hook_event_name": ""}',
        b"[" * 100_000,
        b'{"hook_event_name": "Stop", "cwd": ["SECRET"]}',
        b'{"hook_event_name": ["SECRET"]}',
        b'{"sessionId": "SECRET"}',
        b'{"sessionId": "s", "toolName": ["SECRET"]}',
    ],
    ids=range(10),
)
def test_bad_input_is_refused_without_its_values(data):
    with pytest.raises(sk.InvalidInput) as refusal:
        received(data)
    assert "SECRET" not in refusal.value.message


def test_input_past_the_limit_is_refused():
    with pytest.raises(sk.InvalidInput, match="64 MiB"):
        received(json.dumps(sent("claude", "Stop")).encode().ljust(inputs.INPUT_BYTES + 1))


def test_a_store_is_the_workspaces_and_is_closed_afterwards():
    stores = []
    hook_handler("test")(lambda hook: stores.append(hook.open(journal))).run(sent("cursor", "Stop"))
    assert stores[0].instance == sk.workspace_id("/project")
    with pytest.raises(sk.StoreClosed):
        stores[0].read()


def test_a_store_commits_nothing_once_the_time_is_up():
    @hook_handler("test", timeout=0.2)
    def late(hook):
        store = hook.open(journal, instance="late")
        list(store.watch())
        store.dispatch(Seen("late"), timeout=60)

    with pytest.raises(sk.DeadlineExceeded):
        late.run(sent("claude", "Stop"))
    with sk.open(journal, instance="late") as store:
        assert store.read().revision == 0
