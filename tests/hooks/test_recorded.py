"""One scripted session, as each host really reported it, is read in the same terms."""

import json
import re
from pathlib import Path

import pytest

import statekernel as sk
from hooks.app import Seen, journal
from hooks.hosts import denies, received, recorded
from statekernel.hooks import HookReply, hook_handler
from statekernel.hooks.formats.hosts import presume
from statekernel.hooks.formats.inputs import read_call

every_recording = pytest.mark.parametrize(
    "name", ["claude", "codex", "copilot", "copilot-native", "gemini"]
)


def hooks(name, *events):
    return [hook for hook in map(received, recorded(name)) if hook.event.startswith(events or "")]


@every_recording
def test_a_session_has_one_host_and_one_id_also_in_its_subagent(name):
    session = hooks(name)
    assert {hook.host for hook in session} == {name.removesuffix("-native")}
    assert {hook.session_id for hook in session} == {session[0].session_id} != {""}
    assert (session[0].event, session[-1].event) == ("SessionStart", "SessionEnd")
    subagent = [hook.event for hook in hooks(name, "Subagent") if hook.agent_id]
    assert subagent == ([] if name == "gemini" else ["SubagentStart", "SubagentStop"])


@every_recording
def test_tools_have_their_kinds_and_files(name):
    kinds = {hook.tool_kind for hook in hooks(name, "PreToolUse")} - {"other"}
    own_tools = set() if name == "codex" else {"read", "search"}
    assert kinds == {"shell", "edit", "mcp", "agent"} | own_tools
    edits = [
        (hook.event, hook.paths, hook.failed) for hook in hooks(name) if hook.tool_kind == "edit"
    ]
    assert edits == [("PreToolUse", ("a.txt",), None), ("PostToolUse", ("a.txt",), False)]
    others = hooks(name, "Session", "Stop", "UserPromptSubmit")
    assert {(hook.tool_kind, hook.failed, hook.tool_output) for hook in others} == {(None,) * 3}


@every_recording
def test_a_failure_is_told_from_a_success_where_the_host_says(name):
    hello, oops, found, missing, *_ = hooks(name, "PostToolUse")
    expected = [None] * 4 if name == "codex" else [False, True] * 2
    for hook, failed in zip((hello, oops, found, missing), expected, strict=True):
        assert (hook.failed, hook.event == "PostToolUseFailure") == (failed, bool(failed))
    assert "hello" in hello.tool_output and "oops" in oops.tool_output
    assert found.tool_output == "one\n"


@every_recording
def test_the_prompt_is_the_users_and_the_second_stop_is_continued(name):
    assert hooks(name, "UserPromptSubmit")[0].prompt == "Do the task."
    assert not any(hook.prompt for hook in hooks(name) if hook.agent_id or hook.event == "Stop")
    assert [hook.continued for hook in hooks(name, "Stop") if not hook.agent_id] == [False, True]


@every_recording
def test_each_tool_call_can_be_refused_and_has_its_own_key(name):
    calls = hooks(name, "PreToolUse")
    guard = hook_handler("test")(lambda hook: HookReply(deny="no"))
    assert all(denies(guard.answer(hook.raw)) for hook in calls)
    assert len({hook.key for hook in calls}) == len(calls)


@every_recording
def test_a_tool_call_that_is_cut_short_is_still_recognised(name):
    for hook in hooks(name, "PreToolUse"):
        data = json.dumps(hook.raw).encode()
        origin = presume(data[:-1], {})
        assert origin == read_call(data).origin


def test_gemini_has_no_room_for_context_after_a_tools_error():
    command, read = hooks("gemini", "PostToolUseFailure")
    assert (command.context_room(), read.context_room()) == (10_000, 0)


@pytest.mark.parametrize(("member", "commits"), [("event", 1), ("tool_name", 2)])
def test_codexs_patch_through_the_shell_commits_once_for_each_distinct_event(member, commits):
    shell = hooks("codex", "PreToolUse")[0].raw
    patch = next(hook.raw for hook in hooks("codex") if hook.tool_kind == "edit")
    patch |= {"parent_tool_use_id": shell["tool_use_id"]}
    assert received(shell).key == received(patch).key

    @hook_handler("test")
    def count(hook):
        hook.open(journal, instance="patch").dispatch(Seen(getattr(hook, member)), key=hook.key)

    for body in (shell, patch, patch):
        count.run(body)
    with sk.open(journal, instance="patch") as store:
        assert store.read().revision == commits


@every_recording
def test_the_quickstart_records_no_failure_as_a_pass(name):
    page = (Path(__file__).parents[2] / "docs/quickstart.md").read_text()
    app = {"__name__": __name__}
    exec(re.search("```python\n(.*?)```", page, re.S)[1].replace('"pytest"', '"echo oops"'), app)
    for body in recorded(name):
        app["handle"].run(body)
    with sk.open(app["runs"], instance=hooks(name)[0].workspace) as store:
        results = list(store.read().state.results.values())
    assert results == ([] if name == "codex" else [[False]])
