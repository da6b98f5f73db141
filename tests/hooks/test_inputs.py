import json
import os
from itertools import product

import pytest

import statekernel as sk
from hooks.app import Seen, journal
from hooks.hosts import HOSTS, sent
from statekernel.hooks import hook_handler, inputs


def received(body, name="test"):
    hooks = []
    hook_handler(name)(hooks.append).run(body)
    return hooks[0]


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
    ],
    ids=range(7),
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
