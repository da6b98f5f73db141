"""A session keeps its project's workspace while the agent changes folder."""

import json
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest

import statekernel as sk
from hooks.app import journal
from hooks.hosts import APP, launch, sent
from paths.test_locations import git, repository
from statekernel.hooks import Hook
from statekernel.hooks.formats.inputs import read_call
from statekernel.hooks.projects import SESSIONS
from statekernel.paths import records


@pytest.fixture
def project(tmp_path):
    (tmp_path / "my_app/sub").mkdir(parents=True)
    return tmp_path / "my_app"


def hook_of(body, **environment):
    call = read_call(json.dumps(body).encode(), {k: str(v) for k, v in environment.items()})
    return Hook("test", call, None, ExitStack())


def calls(project, cwd):
    edit = {"event": "PreToolUse", "cwd": cwd, "tool_input": {"file_path": "a.py"}}
    transcript = f"/home/.claude/projects/{re.sub('[^A-Za-z0-9]', '-', str(project))}/s.jsonl"
    roots = {"cwd": str(cwd), "workspace_roots": ["/another", str(project)]}
    return [
        hook_of(sent("claude", **edit), CLAUDE_PROJECT_DIR=project),
        hook_of(sent("claude", **edit, transcript_path=transcript, session_id="over HTTP")),
        hook_of(sent("gemini", **edit), GEMINI_PROJECT_DIR=project),
        hook_of(sent("cursor", **edit) | roots),
    ]


def test_a_subfolder_has_the_projects_workspace_and_paths(project):
    found = {(hook.workspace, hook.paths) for hook in calls(project, project / "sub")}
    assert found == {(sk.workspace_id(project), ("sub/a.py",))}


def test_a_repository_inside_or_a_folder_beside_the_project_changes_nothing(project):
    for cwd in (repository(project / "inner"), project.with_name("my_app2"), project.parent):
        assert {hook.workspace for hook in calls(project, cwd)} == {sk.workspace_id(project)}


def test_a_variable_counts_only_if_it_is_a_path_from_the_calling_host(project, monkeypatch):
    monkeypatch.chdir(project)
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(project))
    cwd = project / "sub"
    hooks = [
        hook_of(sent("claude", "Stop", cwd)),
        hook_of(sent("claude", "Stop", cwd), CLAUDE_PROJECT_DIR="."),
        hook_of(sent("codex", "Stop", cwd), CLAUDE_PROJECT_DIR=project),
        hook_of(sent("cursor", "Stop") | {"cwd": str(cwd), "workspace_roots": ["", "/\0"]}),
    ]
    assert {hook.workspace for hook in hooks} == {sk.workspace_id(cwd)}


def test_a_command_goes_by_its_variables_and_a_worker_never_does(project, start_worker):
    variable, cwd = {"CLAUDE_PROJECT_DIR": str(project)}, project / "sub"
    body = sent("claude", "PreToolUse", cwd, "write")
    patient = project / "patient.py"
    patient.write_text(
        "from app import hook_handler, journal, record\n"
        "patient = hook_handler('patient', timeout=50)(record)"
    )
    variable["PYTHONPATH"] = os.path.dirname(APP)
    assert launch([f"{patient}:patient"], body, env=os.environ | variable).returncode == 0
    worker = start_worker(patient, env=variable)
    url = f"{worker.url}/v1/hooks/patient"
    for session, folder in ("another", cwd), ("another", project.parent), ("claude", cwd):
        more = {"session_id": session, "cwd": str(folder), "tool_use_id": str(folder)}
        httpx.post(url, json=body | more, headers=worker.headers, trust_env=False, timeout=60)
    for folder in (project, cwd):
        with sk.open(journal, instance=sk.workspace_id(folder)) as store:
            assert len(store.read().state.seen) == 2


def codex(cwd, session="s", **more):
    return hook_of(sent("codex", "PreToolUse", cwd, session_id=session, **more)).workspace


def test_a_worktree_that_is_gone_keeps_its_repositorys_workspace(tmp_path):
    main = repository(tmp_path / "main")
    git(main, "worktree", "add", tree := tmp_path / "tree")

    def both():
        return {
            codex(tree),
            hook_of(sent("claude", "Stop", tree), CLAUDE_PROJECT_DIR=tree).workspace,
        }

    before = both()
    shutil.rmtree(tree)
    assert before == both() == {sk.workspace_id(main)}


def test_codexs_transcript_names_the_project_though_the_first_call_is_elsewhere(project, tmp_path):
    file = tmp_path / "rollout-1.jsonl"
    file.write_text(json.dumps({"type": "session_meta", "payload": {"cwd": str(project)}}) + "\n{")
    assert codex(tmp_path, transcript_path=str(file)) == sk.workspace_id(project)
    for odd in ("", "[]", '{"payload": 1}', '{"payload": {"cwd": "."}}', "[" * 5000):
        file.write_text(odd)
        assert codex(tmp_path, f"s{odd}.", transcript_path=str(file)) == sk.workspace_id(tmp_path)


def test_parallel_first_calls_agree_and_calls_without_a_session_do_not(tmp_path):
    folders = [tmp_path / str(number) for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(codex, folders))) == 1
    assert len({codex(folder, "") for folder in folders}) == 8


def test_records_are_private_and_bounded_and_spare_a_session_in_use(
    project, state_root, monkeypatch
):
    monkeypatch.setattr(records, "KEPT", 8)
    first = codex(project, "../live")
    for number in range(30):
        for file in (state_root / SESSIONS).iterdir():
            os.utime(file, (0, file.stat().st_mtime - 1))
        assert codex(project.parent, "../live") == first
        codex(project.parent, str(number))
    files = list((state_root / SESSIONS).iterdir())
    assert len(files) <= 8
    assert {each.stat().st_mode & 0o077 for each in [*files, state_root / SESSIONS]} == {0}


def test_a_damaged_record_is_replaced_and_an_unwritable_one_fails_nothing(project, state_root):
    codex(project.parent)
    next((state_root / SESSIONS).iterdir()).write_bytes(b"")
    assert codex(project) == codex(project.parent) == sk.workspace_id(project)
    shutil.rmtree(state_root / SESSIONS)
    (state_root / SESSIONS).touch()
    assert codex(project) == sk.workspace_id(project)


def test_the_budget_guard_holds_its_limit_in_any_folder(tmp_path):
    guard = os.path.join(os.path.dirname(APP), "../../examples/budget_guard.py")
    project = repository(tmp_path / "project")
    env = os.environ | {"BUDGET_PER_SESSION": "2"}
    launch([guard], sent("codex", "SessionStart", project), env=env)
    answers = [
        launch([guard], sent("codex", "PreToolUse", cwd, call=str(cwd)), env=env).stdout
        for cwd in (repository(project / "inner"), tmp_path, project)
    ]
    assert [b"used its 2 tool calls" in answer for answer in answers] == [False, False, True]
