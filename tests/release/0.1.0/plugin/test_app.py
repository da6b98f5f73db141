"""`memory_store` and `state_root` are fixtures that come with statekernel."""

import json
import subprocess
import sys
from pathlib import Path

import app


def send(event, cwd, **fields):
    launcher = Path(sys.executable).with_name("statekernel-hook")
    call = {"hook_event_name": event, "session_id": "one", "cwd": str(cwd), **fields}
    command = [launcher, f"{app.__file__}:handle"]
    return subprocess.check_output(command, input=json.dumps(call), text=True)


def test_only_the_newest_notes_are_kept(memory_store):
    store = memory_store(app.memory)
    store.dispatch_all([app.NoteAdded(str(n)) for n in range(app.KEPT_NOTES + 1)])
    assert store.read().state.notes == [str(n + 1) for n in range(app.KEPT_NOTES)]


def test_a_tool_event_delivered_twice_counts_once(state_root, tmp_path):
    for call in "a", "a", "b":
        send("PostToolUse", tmp_path, tool_name="Read", tool_input={}, tool_use_id=call)
    reply = json.loads(send("SessionStart", tmp_path))
    assert reply["hookSpecificOutput"]["additionalContext"].endswith("so far: 2.")
