"""A hook's event outlives a busy store, a slow reducer and a long migration."""

import json
import os
import time
from contextlib import closing, contextmanager, suppress

import apsw
import httpx
import pytest

import statekernel as sk
from hooks.app import Seen, define, journal
from hooks.hosts import APP, denies, launch, sent
from statekernel.clock import Deadline
from statekernel.hooks import hook_handler
from statekernel.kits import queue
from statekernel.outbox.folder import Folder
from statekernel_service import cli

PLUGIN = """
import time
from app import Journal, Seen, hook_handler, reduce, sk

def slowly(state, event, ctx):
    time.sleep({{"slow": 1.6, "endless": 600}}.get(event.text, 0))
    reduce(state, event, ctx)

kept = [sk.define_state(
    "hooked.journal", schema=Journal, initial=Journal(), events={{"seen": Seen}}, reduce=slowly,
    {settings}
)]

def note(hook):
    store = hook.open(kept[0], instance="i")
    store.read().state
    store.dispatch(Seen(hook.tool_name))

recorder = hook_handler("recorder", timeout=1.5)(note)
guard = hook_handler("guard", on_error="deny", timeout=1.5)(note)
"""


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.path.dirname(APP))
    with sk.open(journal, instance="i") as store:
        store.dispatch(Seen("first"))

    def write(settings=""):
        (path := tmp_path / "plugin.py").write_text(PLUGIN.format(settings=settings))
        return path

    return write


@contextmanager
def busy(root):
    with closing(apsw.Connection(str(root / "state.db"))) as holder:
        holder.execute("begin immediate")
        yield


def run(plugin, handler, text, event="PreToolUse"):
    return launch([f"{plugin}:{handler}"], sent("claude", event, tool=text))


def seen(definition=journal):
    with sk.open(definition, instance="i") as store:
        return store.read().state.seen[1:]


def statuses(root):
    return [slot.status for slot in Folder(str(root)).slots()]


def wait_for_the_outbox(root):
    deadline = Deadline(60)
    while "staged" in statuses(root):
        deadline.check()
        time.sleep(0.02)


def test_events_are_committed_in_order_with_no_further_hook(plugin, state_root):
    path = plugin()
    with busy(state_root):
        staged = [run(path, "recorder", "a"), run(path, "guard", "b", "PostToolUse")]
        refused = run(path, "guard", "must not count")
        assert seen() == []
    assert {(end.returncode, end.stdout, end.stderr.split()[1]) for end in staged} == {
        (0, b"", b"staged:")
    }
    assert denies(json.loads(refused.stdout))
    wait_for_the_outbox(state_root)
    assert (seen(), statuses(state_root)) == (["a", "b"], [])


def test_a_reducer_that_outlasts_its_hook_still_commits_once(plugin, state_root):
    assert b"staged:" in run(plugin(), "recorder", "slow").stderr
    wait_for_the_outbox(state_root)
    assert seen() == ["slow"]


def test_a_reducer_that_never_ends_blocks_nothing(plugin, state_root):
    path = plugin("budgets=sk.Budgets(seconds=0.1)")
    assert [run(path, "recorder", text).returncode for text in ("endless", "a")] == [0, 0]
    wait_for_the_outbox(state_root)
    assert (seen(), statuses(state_root)) == (["a"], ["deadline-exceeded"])


def test_a_migration_runs_once_and_outside_even_a_guards_time(plugin, tmp_path):
    runs = tmp_path / "runs"
    step = f"lambda state: open('{runs}', 'ab', 0).write(b'x') and time.sleep(1.6)"
    done = run(plugin(f"version=2, migrations={{2: {step}}}"), "guard", "a")
    assert (done.returncode, done.stdout, runs.read_text()) == (0, b"", "x")
    assert seen(define(journal.name, version=2, migrations={2: print})) == ["a"]


@hook_handler("twice", timeout=0.1)
def twice(hook):
    for text in hook.tool_name:
        with suppress(sk.Staged):
            hook.open(journal, instance="i").dispatch(Seen(text))


def test_the_next_hook_sends_what_is_staged_first(plugin, state_root):
    with busy(state_root):
        twice.run(sent("claude", "PostToolUse", tool="ab"))
    hook_handler("patient", timeout=60)(twice.function).run(sent("claude", "PostToolUse", tool="c"))
    assert (seen(), statuses(state_root)) == (["a", "b", "c"], [])


def test_a_take_is_never_staged_as_nobody_would_get_the_item(state_root):
    jobs = queue.define("hooked.jobs")
    take = hook_handler("take", timeout=0.1)(
        lambda hook: queue.Queue(hook.open(jobs, instance="i")).take()
    )
    with sk.open(jobs, instance="i") as store:
        queue.Queue(store).put("a")
    with busy(state_root), pytest.raises(sk.DeadlineExceeded):
        take.run(sent("claude", "Stop"))
    assert statuses(state_root) == []


def test_a_write_after_one_that_used_up_the_time_is_kept(plugin):
    @hook_handler("late", timeout=0.3)
    def late(hook):
        store = hook.open(journal, instance="i")
        store.dispatch(Seen("a"))
        time.sleep(hook.seconds_left)
        store.dispatch(Seen("b"))

    late.run(sent("claude", "Stop"))
    assert seen() == ["a", "b"]


def test_a_command_sends_them_with_the_code_and_only_to_their_store(plugin, state_root, tmp_path):
    with busy(state_root):
        twice.run(sent("claude", "PostToolUse", tool="a"))
    assert cli.run(["outbox", "send"]) == 6
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STATEKERNEL_URL", f"sqlite://{tmp_path}/other.db")
        assert cli.run(["outbox", "send", "--module", APP]) == 6
    assert cli.run(["outbox", "send", "--module", APP]) == 0
    assert seen() == ["a"]


def test_a_staged_write_follows_its_store_to_a_server(plugin, state_root, postgres, monkeypatch):
    with busy(state_root):
        twice.run(sent("claude", "PostToolUse", tool="a"))
    monkeypatch.setenv("STATEKERNEL_URL", postgres.fresh_url())
    assert cli.run(["move", "--yes"]) == cli.run(["outbox", "send", "--module", APP]) == 0
    assert seen() == ["a"]


def test_a_hook_in_the_worker_stages_in_its_callers_role(start_worker, state_root, tmp_path):
    worker = start_worker(APP)
    with sk.open(journal, instance=sk.workspace_id(tmp_path)) as store:
        store.dispatch(Seen("first"))

        def post(handler, event):
            body, role = sent("claude", event, tmp_path, "write"), {"statekernel-role": "agent"}
            url = f"{worker.url}/v1/hooks/{handler}"
            return httpx.post(url, json=body, headers=worker.headers | role, trust_env=False)

        with busy(state_root):
            assert denies(post("hasty-guard", "PreToolUse").json())
            assert post("record", "Stop").headers["statekernel-hook-error"] == "staged"
        wait_for_the_outbox(state_root)
        later = store.changes(after=1).changes
    assert [(change.actor, change.payload) for change in later] == [
        ("agent", {"text": "claude Stop"})
    ]


LAZY = """
from statekernel.hooks import hook_handler

@hook_handler("lazy", timeout=1.5)
def lazy(hook):
    import plugin
    plugin.note(hook)
"""


def test_a_state_that_the_handler_itself_imports_needs_no_further_hook(plugin, state_root):
    (path := plugin().with_name("lazy.py")).write_text(LAZY)
    with busy(state_root):
        assert b"staged:" in run(path, "lazy", "a").stderr
    wait_for_the_outbox(state_root)
    assert seen() == ["a"]


def test_a_hooks_commit_is_by_its_session_even_if_another_hook_sends_it(plugin, state_root):
    handler = [f"{plugin()}:recorder"]
    with busy(state_root):
        launch(handler, sent("claude", "PreToolUse", agent_id="sub"))
    assert statuses(state_root) == ["staged"]
    launch(handler, sent("codex", "PreToolUse", session_id="odd\n" + "x" * 200))
    with sk.open(journal, instance="i", by="mine") as store:
        store.dispatch(Seen("default"))
        store.dispatch(Seen("own"), by="other")
        labels = [change.by for change in store.changes().changes]
    assert labels == [None, "claude:claude/sub", "codex:odd?" + "x" * 118, "mine", "other"]
