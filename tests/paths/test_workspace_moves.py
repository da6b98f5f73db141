"""A repository keeps its instance when it moves, and no other repository gets it."""

import errno
import os
import shutil
import subprocess
import sys
from hashlib import sha256
from pathlib import Path

import pytest

import statekernel as sk
from drivers.notes import Add, items, notes, run
from paths.test_locations import git, repository
from statekernel.hooks import HookReply, hook_handler
from statekernel.paths import files, locations, workspace_register
from statekernel.paths.workspace import peek_workspace_id
from statekernel_service.mcp.scope import ClientScope


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    return repository(tmp_path_factory.mktemp("origin"))


@pytest.fixture
def clone(origin):
    def make(path, *options):
        git(origin, "clone", *options, origin, path)
        return path

    return make


@pytest.fixture
def a(clone, tmp_path):
    return clone(tmp_path / "home/a")


def by_path(folder):
    return f"{folder.name}-{sha256(bytes(folder / '.git')).hexdigest()[:16]}"


def move(folder, name):
    return folder.rename(folder.with_name(name))


def test_a_moved_repository_has_its_state_on_every_surface(a, monkeypatch):
    monkeypatch.chdir(a)
    with sk.open(notes) as store:
        store.dispatch(Add("kept"))
    b = move(a, "b")
    command = [sys.executable, "-m", "statekernel_service", "get", notes.name]
    assert "kept" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
    with sk.open(notes) as store:
        assert (store.instance, items(store)) == (by_path(a), ["kept"])
    handler = hook_handler("test")(lambda hook: HookReply(context=hook.workspace))
    assert handler.run({"hook_event_name": "Stop", "cwd": str(b)}).context == by_path(a)
    monkeypatch.delenv("CLAUDE_PROJECT_DIR", raising=False)
    assert ClientScope(Everyone()).address(notes).instance == by_path(a)


class Everyone:
    def check_state(self, state):
        assert state == notes.name


@pytest.mark.parametrize("options", [[], ["--template="]])
def test_the_name_outlasts_every_kind_of_move(clone, tmp_path, options):
    a = clone(tmp_path / "home/a", *options)
    before = sorted(a.rglob("*"))
    assert sk.workspace_id(a) == by_path(a)
    assert sorted(a.rglob("*")) == before
    not_utf8 = "\udcff" if sys.platform == "linux" else ""  # macOS refuses such a name.
    here = move(move(a, "unseen"), f"odd \\n\n{not_utf8} 日本")
    git(here, "commit", "--allow-empty", "-m", "More")
    assert sk.workspace_id(here) == sk.workspace_id(here) == by_path(a)
    (tmp_path / "other").mkdir()
    here = here.rename(tmp_path / "other/b")
    assert sk.workspace_id(here) == by_path(a)
    here = move(here.parent, "parent") / "b"
    assert sk.workspace_id(here) == by_path(a)
    assert sk.workspace_id(here.rename(a)) == by_path(a)


def test_work_with_git_between_two_uses_does_not_hide_a_move(a):
    sk.workspace_id(a)
    for command in ("config a.b c", "gc", "init", "checkout -b other"):
        git(a, *command.split())
    assert sk.workspace_id(move(a, "b")) == by_path(a)


@pytest.mark.parametrize("how", ["-a", "-al"] if sys.platform == "linux" else ["-a"])
def test_a_copy_has_its_own_name(a, how):
    sk.workspace_id(a)
    subprocess.run(["cp", how, a, copy := a.with_name("copy")], check=True)
    assert [sk.workspace_id(each) for each in (copy, a)] == [by_path(copy), by_path(a)]


@pytest.mark.parametrize("place", ["a", "b"])
def test_a_fresh_clone_in_place_of_a_deleted_one_has_its_name(a, clone, place):
    sk.workspace_id(a)
    sk.workspace_id(here := move(a, place))
    shutil.rmtree(here)
    assert sk.workspace_id(clone(here)) == by_path(a)
    assert sk.workspace_id(move(here, "c")) == by_path(a)


def test_repositories_at_one_path_share_a_name_unless_their_origins_differ(a, clone):
    def name_with(url):
        shutil.rmtree(a)
        git(clone(a), "remote", *(["set-url", "origin", url] if url else ["remove", "origin"]))
        return sk.workspace_id(a)

    assert name_with(None) == name_with("https://me:secret@example.test/shop.git") == by_path(a)
    blog = name_with("https://example.test/blog.git")
    assert blog != by_path(a)
    assert name_with("git@example.test:Shop") == by_path(a)
    assert name_with("ssh://git@example.test:22/blog.git/") == name_with(None) == blog
    assert b"secret" not in Path(workspace_register.Register().path).read_bytes()


def test_an_origin_leaves_the_line_that_other_versions_look_for(a):
    sk.workspace_id(a)
    git(a, "remote", "remove", "origin")
    file = Path(workspace_register.Register().path)
    with_origin = file.read_bytes().splitlines()
    sk.workspace_id(a)
    (line,) = file.read_bytes().splitlines()
    assert line in with_origin and len(with_origin) == 2


def test_a_folder_that_becomes_a_repository_in_a_session_keeps_its_name(tmp_path):
    (project := tmp_path / "project").mkdir()
    handler = hook_handler("test")(lambda hook: HookReply(context=hook.workspace))
    stop = {"hook_event_name": "Stop", "cwd": str(project), "session_id": "one"}
    name = handler.run(stop).context
    git(project, "init")
    assert handler.run(stop).context == handler.run(stop | {"session_id": "two"}).context == name
    assert sk.workspace_id(project) == name != sk.workspace_id(project, per_worktree=True)
    assert sk.workspace_id(move(project, "moved")) == name


@pytest.mark.parametrize("surface", ["program", "hook"])
def test_a_folder_keeps_its_name_through_git_init_between_sessions(tmp_path, surface):
    (project := tmp_path / "project").mkdir()
    handler = hook_handler("test")(lambda hook: HookReply(context=hook.workspace))

    def name_in(session):
        stop = {"hook_event_name": "Stop", "cwd": str(project), "session_id": session}
        return handler.run(stop).context if surface == "hook" else sk.workspace_id(project)

    name = name_in("one")
    git(project, "init")
    assert name_in("two") == name == sk.workspace_id(move(project, "moved"))
    project.mkdir()
    assert name_in("three") != name


def test_a_folder_keeps_its_name_when_git_init_is_undone(tmp_path):
    (project := tmp_path / "project").mkdir()
    name = sk.workspace_id(project)
    git(project, "init")
    assert sk.workspace_id(project) == name
    shutil.rmtree(project / ".git")
    assert sk.workspace_id(project) == name


def test_a_folder_keeps_its_name_for_one_worktree_through_git_init(tmp_path):
    (project := tmp_path / "project").mkdir()
    name = sk.workspace_id(project, per_worktree=True)
    git(project, "init")
    assert sk.workspace_id(project) != name == sk.workspace_id(project, per_worktree=True)


def test_a_session_keeps_its_name_as_repositories_come_and_go(a, tmp_path):
    handler = hook_handler("test")(lambda hook: HookReply(context=hook.workspace))
    (plain := tmp_path / "outer/plain").mkdir(parents=True)
    git(a, "worktree", "add", linked := tmp_path / "linked")
    stops = [
        {"hook_event_name": "Stop", "cwd": str(each), "session_id": each.name}
        for each in (plain, linked, a)
    ]
    names = [handler.run(stop).context for stop in stops]
    git(plain.parent, "init")
    git(a, "worktree", "remove", linked)
    linked.mkdir()
    shutil.rmtree(a / ".git")
    assert [handler.run(stop).context for stop in stops] == names


def test_a_repository_keeps_its_name_when_its_origin_changes(a):
    sk.workspace_id(a)
    git(a, "remote", "set-url", "origin", "https://example.test/renamed.git")
    assert sk.workspace_id(a) == by_path(a)


@pytest.mark.parametrize("first", ["a", "b"])
def test_a_moved_repository_and_a_clone_at_its_old_path_never_share(a, clone, first):
    sk.workspace_id(a)
    b = move(a, "b")
    clone(a)
    order = [a, b] if first == "a" else [b, a]
    names = [sk.workspace_id(each) for each in order]
    assert names[0] == by_path(a) != names[1]
    assert [sk.workspace_id(each) for each in order] == names


def test_repositories_that_swap_places_keep_their_names(a, clone):
    b = clone(a.with_name("b"))
    names = [sk.workspace_id(a), sk.workspace_id(b)]
    aside = move(a, "aside")
    b.rename(a)
    aside.rename(b)
    assert [sk.workspace_id(b), sk.workspace_id(a)] == names


def test_a_repository_with_the_inodes_of_another_inherits_nothing(a):
    sk.workspace_id(a)
    # A file system cannot be told to reuse an inode, so these two are kept and filled anew.
    other = move(a, "other")
    for each in (other / ".git").iterdir():
        if each.name != "description":
            shutil.rmtree(each) if each.is_dir() else each.unlink()
    git(other, "init")
    (other / ".git/description").write_text("Another")
    assert sk.workspace_id(other) == by_path(other)


def test_worktrees_keep_their_shared_and_their_own_names(a, tmp_path):
    git(a, "worktree", "add", tree := tmp_path / "tree")
    apart = [sk.workspace_id(each, per_worktree=True) for each in (a, tree)]
    assert len({sk.workspace_id(tree), *apart}) == 3
    b = move(a, "b")
    for _ in ("before the move is seen", "and after"):
        with pytest.raises(sk.InvalidInput, match="git worktree repair"):
            sk.workspace_id(tree)
        sk.workspace_id(b)
    git(b, "worktree", "repair")
    git(b, "worktree", "move", tree, moved := tmp_path / "moved")
    assert sk.workspace_id(moved) == by_path(a)
    assert [sk.workspace_id(each, per_worktree=True) for each in (b, moved)] == apart
    shutil.copytree(moved, copy := tmp_path / "copy")
    assert sk.workspace_id(copy, per_worktree=True) not in apart
    a.mkdir()
    assert sk.workspace_id(a) not in apart


def test_a_worktree_whose_repository_was_never_here_has_a_name(tmp_path):
    (tmp_path / ".git").write_text("gitdir: /absent/.git/worktrees/tree\n")
    digest = sha256(b"/absent/.git/worktrees/tree").hexdigest()[:16]
    assert sk.workspace_id(tmp_path) == f"tree-{digest}"


def race(folders):
    code = f"""
    start, go = os.pipe()
    for folder in {[str(folder) for folder in folders]!r}:
        if not os.fork():
            os.close(go)
            os.read(start, 1)
            os.write(1, f"{{folder}} {{sk.workspace_id(folder)}}\\n".encode())
            os._exit(0)
    os.close(go)
    """
    answers = [line.rsplit(" ", 1) for line in run(code).splitlines()]
    assert len(answers) == len(folders)
    return {(Path(folder), name) for folder, name in answers}


def test_racing_processes_agree_at_first_sight_and_after_a_move(a, clone):
    folders = [a, *(shutil.copytree(a, a.with_name(name)) for name in "bcd")]
    assert race(folders * 4) == {(each, by_path(each)) for each in folders}
    moved = {move(each, f"{each.name}2"): by_path(each) for each in folders}
    assert race([*moved] * 4) == set(moved.items())
    contested = [move(a.with_name("a2"), "a3"), clone(a.with_name("a2"))]
    answers = race(contested * 8)
    assert answers == {(each, sk.workspace_id(each)) for each in contested}
    assert len({name for _, name in answers}) == 2


def test_looking_creates_nothing_and_the_register_is_private_and_no_app(a, state_root, monkeypatch):
    monkeypatch.chdir(a)
    monkeypatch.delenv("STATEKERNEL_STATE_ROOT")
    assert peek_workspace_id() == by_path(a)
    assert list(state_root.parent.iterdir()) == []
    sk.workspace_id()
    [file] = Path(locations.home()).iterdir()
    assert (file.stat().st_mode & 0o777, locations.every_root(None)) == (0o600, [])


def test_a_home_that_cannot_be_made_leaves_the_paths_name(a, tmp_path, monkeypatch):
    monkeypatch.delenv("STATEKERNEL_STATE_ROOT")
    monkeypatch.setenv("XDG_STATE_HOME", str(a / ".git/HEAD"))
    monkeypatch.chdir(a)
    with sk.open(notes, url=f"sqlite://{tmp_path}/elsewhere.db") as store:
        assert (store.dispatch(Add("x")).revision, store.instance) == (1, by_path(a))


def test_a_register_that_cannot_be_written_follows_a_move_but_shares_no_name(a, clone, monkeypatch):
    def refuse(path, content, secret):
        raise OSError(errno.EROFS, "Read-only file system")

    sk.workspace_id(a)
    monkeypatch.setattr(files, "replace", refuse)
    b = move(a, "b")
    assert sk.workspace_id(b) == by_path(a)
    assert sk.workspace_id(clone(a)) == by_path(a)
    with pytest.raises(sk.Unavailable, match="cannot be written"):
        sk.workspace_id(b)


def test_an_entry_is_synced_before_it_is_in_place_and_is_written_once(a, state_root, monkeypatch):
    state_root.mkdir()
    file, synced = state_root / workspace_register.FILE, []
    monkeypatch.setattr(
        os,
        "fsync",
        lambda fd: synced.append((os.fstat(fd if type(fd) is int else fd.fileno()), file.exists())),
    )
    sk.workspace_id(a)
    sk.workspace_id(a)
    assert [(status.st_ino, status.st_size, placed) for status, placed in synced] == [
        (file.stat().st_ino, file.stat().st_size, False),
        (state_root.stat().st_ino, state_root.stat().st_size, True),
    ]


def test_a_damaged_entry_gives_its_name_to_nobody_and_spares_the_others(a, clone, state_root):
    sk.workspace_id(sound := clone(a.with_name("sound")))
    sk.workspace_id(a)
    sk.workspace_id(b := move(a, "b"))
    clone(a)
    file = state_root / workspace_register.FILE
    *before, line, after = file.read_bytes().splitlines(keepends=True)
    first = b"".join([*before, after])
    flipped = [line[:at] + bytes([line[at] ^ 1]) + line[at + 1 :] for at in range(len(line))]
    for damaged in [*flipped, line[:20], bytes(len(line))]:
        file.write_bytes(first + damaged)
        assert sk.workspace_id(sound) == by_path(sound)
        for each in (a, b):
            with pytest.raises(sk.Corrupt, match="line 4 "):
                sk.workspace_id(each)
    file.write_bytes(b"")
    with pytest.raises(sk.Corrupt):
        sk.workspace_id(a)


@pytest.mark.parametrize("spoil", [lambda file: file.write_text("damage\n"), Path.mkdir])
def test_what_has_no_entry_needs_no_sound_register(a, tmp_path, state_root, spoil):
    (plain := tmp_path / "plain").mkdir()
    (tree := tmp_path / "tree").mkdir()
    (tree / ".git").write_text("gitdir: /absent/.git/worktrees/tree\n")
    names = [sk.workspace_id(each) for each in (plain, tree)]
    (state_root / workspace_register.FILE).unlink()
    spoil(state_root / workspace_register.FILE)
    assert [sk.workspace_id(each) for each in (plain, tree)] == names
    with pytest.raises((sk.Corrupt, sk.Unavailable), match=workspace_register.FILE):
        sk.workspace_id(a)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can write in another user's folder")
def test_a_run_as_root_leaves_the_register_to_the_folders_owner(a, state_root):
    state_root.mkdir()
    os.chown(state_root, 12345, -1)
    sk.workspace_id(a)
    assert (state_root / workspace_register.FILE).stat().st_uid == 12345
