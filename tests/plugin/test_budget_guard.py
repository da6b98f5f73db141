"""The example guard, as real hook processes."""

import json
import runpy
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples/budget_guard.py"
LAUNCHER = Path(sys.executable).with_name("statekernel-hook")


@pytest.fixture(autouse=True)
def _limits(monkeypatch, tmp_path):
    monkeypatch.setenv("BUDGET_PER_SESSION", "3")
    monkeypatch.setenv("BUDGET_TOTAL", "5")
    monkeypatch.chdir(tmp_path)


def denial(session, call):
    """The reason, or None if the call is allowed."""
    event = {
        "hook_event_name": "PreToolUse",
        "session_id": session,
        "cwd": str(Path.cwd()),
        "tool_name": "Bash",
        "tool_input": {},
        "tool_use_id": call,
    }
    command = [LAUNCHER, "--on-error", "deny", f"{EXAMPLE}:guard"]
    printed = subprocess.check_output(command, input=json.dumps(event), text=True)
    if not printed:
        return None
    reply = json.loads(printed)["hookSpecificOutput"]
    assert reply["permissionDecision"] == "deny"
    return reply["permissionDecisionReason"]


def race(session):
    """Five calls, each delivered twice."""
    with ThreadPoolExecutor(10) as pool:
        answers = list(pool.map(denial, [session] * 10, "aabbccddee"))
    assert answers[::2] == answers[1::2]
    return Counter(answers[::2])


def test_parallel_calls_delivered_twice_are_allowed_exactly_up_to_each_limit():
    assert race("one") == {None: 3, "This session has used its 3 tool calls.": 2}
    assert race("two") == {None: 2, "This workspace has used its 5 tool calls.": 3}


def test_a_damaged_store_denies(state_root):
    assert denial("one", "a") is None
    (state_root / "state.db").write_bytes(b"damage" * 1000)
    assert "corrupt" in denial("one", "b")


def test_a_limit_that_is_no_number_denies(monkeypatch):
    monkeypatch.setenv("BUDGET_TOTAL", "many")
    assert "ValueError" in denial("one", "a")


def test_only_the_sessions_that_called_last_are_kept(memory_store, monkeypatch):
    monkeypatch.setenv("BUDGET_TOTAL", "9999")
    example = runpy.run_path(EXAMPLE)
    store, kept = memory_store(example["budget"]), example["KEPT_SESSIONS"]
    for sessions in range(kept), [0, "new"]:
        store.dispatch_all([example["ToolRequested"](str(session)) for session in sessions])
    state = store.read().state
    assert list(state.sessions) == [*map(str, range(2, kept)), "0", "new"]
    assert state.allowed == kept + 2
