"""What `statekernel init` writes and refuses."""

import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from plugin.host import tree
from statekernel_service.cli import run

PROJECT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("dist"))
    [built] = WheelBuilder(str(PROJECT)).build(directory=folder, versions=["standard"])
    return Path(built)


def names_in(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return set(archive.namelist())


def test_the_default_source_holds_what_a_built_wheel_does_templates_included(wheel):
    assert run(["init", "demo"]) == 0
    assert Path("demo/requirements.txt").read_text() == f"./wheels/{wheel.name}[mcp]\n"
    assert names_in(f"demo/wheels/{wheel.name}") == names_in(wheel)
    assert "statekernel_service/plugin/template/.claude-plugin/plugin.json" in names_in(wheel)


def test_a_given_wheel_is_copied_in(wheel):
    assert run(["init", "demo", "--from", str(wheel)]) == 0
    assert Path("demo/wheels", wheel.name).read_bytes() == wheel.read_bytes()


@pytest.mark.parametrize("url", ["git+https://a.invalid/sk.git@v1", "git+ssh://git@a.invalid/sk"])
def test_a_git_url_is_the_requirement(url):
    assert run(["init", "demo", "--from", url]) == 0
    assert Path("demo/requirements.txt").read_text() == f"statekernel[mcp] @ {url}\n"


def test_a_local_git_url_gets_the_host_that_older_pips_need():
    assert run(["init", "demo", "--from", "git+file:///src/sk"]) == 0
    assert Path("demo/requirements.txt").read_text().endswith("@ git+file://localhost/src/sk\n")


@pytest.mark.parametrize("name", ["", "My", "a b", "a.b", "../a", "a-", "1a", "a\n", "é", "a" * 41])
def test_a_bad_name_is_refused(name, capsys, tmp_path):
    assert run(["init", name]) != 0
    assert "as in my-plugin" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("statekernel", "takes a wheel"),
        ("", "takes a wheel"),
        ("git+https://a.invalid/sk\nother", "takes a wheel"),
        ("git+https://[a/sk", "well-formed"),
        ("git+https://me:secret@a.invalid/sk", "credentials"),
        ("statekernel-2-py3-none-any.whl", "names no file"),
        ("statekernel-1-py3-none-any.whl", "not a wheel"),
    ],
)
def test_a_bad_source_is_refused(source, reason, capsys):
    Path("statekernel-1-py3-none-any.whl").write_text("text")
    assert run(["init", "demo", "--from", source]) != 0
    assert reason in capsys.readouterr().err
    assert not Path("demo").exists()


def test_nothing_is_overwritten(tmp_path, capsys):
    Path("demo").mkdir()
    Path("demo/app.py").write_text("mine")
    before = tree(tmp_path)
    assert run(["init", "demo"]) != 0
    assert "already exists" in capsys.readouterr().err
    assert tree(tmp_path) == before
