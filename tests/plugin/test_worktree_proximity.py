"""The example plugin, run by its own hooks.json in real git worktrees, with no worker."""

import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from hooks.hosts import LAUNCHER, sent
from statekernel.hooks.modules import load_module

PLUGIN = Path(__file__).parents[2] / "examples/worktree_proximity"
HOOKS = json.loads((PLUGIN / "hooks/hooks.json").read_text())["hooks"]


def repository(folder):
    (folder / "src").mkdir(parents=True)
    (folder / "src/cart.py").touch()
    commit = "-c user.name=a -c user.email=a@example.com commit -m first"
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    for command in ("init", "add .", commit, "worktree add ../fix"):
        git = ["git", *command.split()]
        subprocess.run(git, cwd=folder, env=env, check=True, capture_output=True)
    return folder, folder.with_name("fix")


@pytest.fixture
def trees(tmp_path):
    return repository(tmp_path.resolve() / "my code/shop")


def texts(answer):
    context = answer.get("hookSpecificOutput", {}).get("additionalContext", "")
    return re.findall(r'^- Notice \d+ from owner: "(.*)"$', context, re.M)


def call(session, cwd, path=None, event="PreToolUse", tool="Edit", host="claude", **more):
    given = {"file_path": path} if path else {}
    return sent(host, event, cwd, tool, given, session_id=session, **more)


def run(body):
    """The notices that one hook process shows."""
    command = HOOKS[body["hook_event_name"]][0]["hooks"][0]["command"]
    path = f"{Path(LAUNCHER).parent}:{os.environ['PATH']}"
    env = os.environ | {"CLAUDE_PLUGIN_ROOT": str(PLUGIN), "PATH": path}
    done = subprocess.run(
        command, shell=True, input=json.dumps(body), env=env, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return texts(json.loads(done.stdout or "{}"))


def together(*bodies):
    with ThreadPoolExecutor(len(bodies)) as pool:
        return list(pool.map(run, bodies))


def after(session, cwd, **more):
    return call(session, cwd, event="PostToolUse", **more)


def news(worktree, doing, path="src/cart.py"):
    return f"An agent in the worktree {worktree} {doing} {path}. Expect a conflict."


@pytest.mark.parametrize("deliveries", [1, 2])
def test_of_two_racing_agents_one_is_warned_and_the_other_gets_one_notice(trees, deliveries):
    agents = [("ann", trees[0]), ("bob", trees[1])] * deliveries
    racing = together(*(call(*agent, "src/cart.py") for agent in agents))
    later = together(*(after(*agent) for agent in agents))
    assert any("is already editing" in text for shown in racing for text in shown)
    for side, other in (0, trees[1]), (1, trees[0]):
        [heard] = [text for shown in (racing + later)[side::2] for text in shown]
        assert heard in (news(other, "is already editing"), news(other, "is about to edit"))


def test_a_clash_is_found_from_a_subfolder_and_told_once(trees):
    main, fix = trees
    assert run(call("ann", main, str(main / "src/cart.py"))) == []
    assert run(call("bob", fix / "src", "cart.py")) == [news(main, "is already editing")]
    assert run(call("ann", main / "src", "cart.py")) == [news(fix, "is about to edit")]
    assert together(call("bob", fix, "src/cart.py"), after("ann", main)) == [[], []]


def test_the_same_worktree_other_files_reads_and_a_namesake_are_no_clash(trees, tmp_path):
    main, fix = trees
    namesake, _ = repository(tmp_path / "elsewhere/shop")
    run(call("ann", main, "src/cart.py"))
    assert not any(
        together(
            call("bob", main, "src/cart.py"),
            call("cy", fix, "cart.py"),
            call("di", fix, "src/cart.py", tool="Read"),
            call("ed", namesake, "src/cart.py"),
        )
    )
    assert run(after("ann", main)) == []


def test_a_sessions_end_releases_its_intents_and_no_others(trees):
    main, fix = trees
    together(call("ann", main, "a.py", agent_id="sub"), call("cy", main, "c.py"))
    run(call("ann", main, event="SessionEnd"))
    assert run(call("bob", fix, "a.py")) == []
    assert run(call("bob", fix, "c.py")) == [news(main, "is already editing", "c.py")]


@pytest.fixture
def shown():
    handle = load_module(str(PLUGIN / "app.py")).handle
    return lambda body: texts(handle.answer(body))


def test_an_intent_expires_half_an_hour_after_the_last_edit(trees, shown, fixed_clock):
    main, fix = trees
    for path in "old.py", "renewed.py":
        shown(call("ann", main, path))
    fixed_clock.advance(1)
    shown(call("ann", main, "renewed.py"))
    fixed_clock.advance(30 * 60 - 1)
    assert shown(call("bob", fix, "old.py")) == []
    assert shown(call("bob", fix, "renewed.py")) == [news(main, "is already editing", "renewed.py")]


def test_a_host_with_no_context_before_a_tool_is_warned_after_it(trees, shown):
    main, fix = trees
    shown(call("ann", main, "src/cart.py"))
    assert shown(call("bob", fix, "src/cart.py", tool="replace", host="gemini")) == []
    assert shown(after("bob", fix, host="gemini")) == [news(main, "is already editing")]


def test_files_outside_the_worktrees_are_no_clash(trees, shown):
    assert [shown(call(tree.name, tree, "../notes.md")) for tree in trees] == [[], []]
