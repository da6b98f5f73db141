"""The files that need no credential."""

from importlib.resources import files
from pathlib import Path

import httpx
import pytest

from api.calls import MODULE, put
from statekernel.testing import RunningWorker
from statekernel_service.cli import run

SOURCES = sorted((Path(__file__).parents[2] / "client/js").glob("statekernel*"))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A careless user's folder, which holds the state root and the database too."""
    top = tmp_path_factory.mktemp("static")
    folder = top / "site"
    for name in "index.html", "a b/index.html", "app.mjs", ".env", ".git/config", "../outside":
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(name)
    links = {"out": "../outside", "env": ".env", "key": "root/token", "alias.mjs": "app.mjs"}
    for name, target in links.items():
        (folder / name).symlink_to(target)
    options = ["--static", str(folder), "--store", f"sqlite://{folder}/my.db"]
    with (
        RunningWorker([MODULE], folder / "root", options=options) as worker,
        httpx.Client(base_url=worker.url, trust_env=False, verify=False) as client,
    ):
        yield client, folder, worker
        assert "a request failed" not in worker.output


def test_a_users_files_are_served_without_a_credential(site):
    client, *_ = site
    assert client.get("/").text == "index.html"
    assert client.get("/a b?c=1").headers["location"] == "/a%20b/?c=1"
    assert client.get("/a b/").text == "a b/index.html"
    script = client.get("/alias.mjs")
    assert script.headers["content-type"].startswith("text/javascript")
    assert script.headers["x-content-type-options"] == "nosniff"
    assert put(client, "/v1/states/test.shelf/a").status_code == 401


def test_a_file_is_sent_again_only_once_it_changes(site):
    client, folder, _ = site
    (folder / "edited.css").write_text("a")
    kept = {"if-none-match": client.get("/edited.css").headers["etag"]}
    assert client.get("/edited.css", headers=kept).status_code == 304
    (folder / "edited.css").write_text("ab")
    assert client.get("/edited.css", headers=kept).text == "ab"


def test_nothing_outside_hidden_or_of_the_store_is_served(site):
    client, folder, _ = site
    private = ["out", "env", "key", ".env", ".git/config", "root/token", "my.db", "my.db-wal"]
    assert all((folder / name).is_file() for name in private)
    odd = ["%2e%2e/outside", "..%2foutside", f"%2f{folder}/app.mjs", "a%00", "a" * 300, "%ff"]
    odd += ["workbench/%2e%2e/site.py", "docs/swagger-ui/%2e%2e/%2e%2e/main.py", "%2fa b", "root"]
    for name in private + odd:
        assert client.get(f"/{name}").status_code == 404, name


def test_the_browser_module_is_served_and_packaged_whole(site):
    """For a new file of client/js, add a link to it in workbench/module."""
    packaged = files("statekernel_service") / "workbench/module"
    assert sorted(each.name for each in packaged.iterdir()) == [each.name for each in SOURCES]
    for source in SOURCES:
        is_same = site[0].get(f"/{source.name}").content == source.read_bytes()
        assert is_same == (source.name != "statekernel-prefix.js")


def test_a_folder_or_origin_that_cannot_be_served_is_refused_at_once(site, capsys):
    for option, value, said in [
        ("--static", site[1] / "app.mjs", "takes a folder"),
        ("--static", site[1] / "root", "in a state root"),
        ("--allow-origin", "*", "exact origins"),
        ("--allow-origin", "http://localhost:5173/app", "exact origins"),
    ]:
        assert run(["serve", option, str(value)]) == 2
        assert said in capsys.readouterr().err


def test_a_service_is_given_the_folders_whole_path(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    options = ["--static", ".", "--allow-origin", "http://localhost:5173"]
    assert run(["service", "install", "--print", "--manager", "systemd", *options]) == 0
    unit = capsys.readouterr().out
    assert f'"--static" "{tmp_path}" "--allow-origin" "http://localhost:5173"' in unit
