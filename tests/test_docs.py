"""The manual's examples run, and print what it shows."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from statekernel.errors import BY_CODE

PROJECT = Path(__file__).parent.parent
PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").rglob("*.md"))]


def name_of(page):
    return str(page.relative_to(PROJECT))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.S | re.M)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=name_of)
def test_a_pages_python_runs(page, tmp_path):
    """A page's `python` blocks are one program. Fragments are marked `py`."""
    (tmp_path / "page.py").write_text("\n".join(blocks(page, "python")))
    subprocess.run([sys.executable, "-W", "error", "page.py"], cwd=tmp_path, check=True)


def test_the_testing_guides_tests_pass(tmp_path):
    app = blocks(PROJECT / "docs/work.md", "python")[0]
    (tests,) = blocks(PROJECT / "docs/testing.md", "py")
    (tmp_path / "app.py").write_text(app.partition("with sk.open")[0])
    (tmp_path / "test_app.py").write_text(tests)
    subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, check=True)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)$", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_troubleshooting_gives_a_cause_and_a_remedy_for_every_error_code():
    page = (PROJECT / "docs/troubleshooting.md").read_text()
    assert re.findall(r"^\| `([a-z-]+)` \| .+ \| .+ \|$", page, re.M) == sorted(BY_CODE)


@pytest.mark.parametrize(
    ("page", "served"),
    [("docs/http.md", PROJECT / "examples/board.py"), ("docs/kits/kv.md", "kv=local.kv")],
    ids=["http", "kv"],
)
def test_curl_lines_print_what_the_page_shows(page, served, start_worker, state_root, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    worker = start_worker(served)
    lines = blocks(PROJECT / page, "console")[0].splitlines()
    script = "; echo\n".join(line[2:] for line in lines if line.startswith("$ "))
    script = script.replace("http://127.0.0.1:7457", worker.url).replace(".state", str(state_root))
    printed = subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout

    def comparable(lines):
        varying = r"(?<=[1-9]-)[0-9a-f]{16}|\d{4}-\d\d-\d\dT[\d:.]+Z"
        return [re.sub(varying, "", line) for line in lines if line and line[0] not in "$#"]

    assert comparable(printed.splitlines()) == comparable(lines)


def test_the_quickstart_works_as_written(tmp_path, monkeypatch):
    """Its `sh` blocks run, with its edits between. The `shell` block needs a host."""
    page = PROJECT / "docs/quickstart.md"
    (first,), (edits,) = blocks(page, "python"), blocks(page, "diff")
    second = first
    for hunk in edits.split("\n\n"):
        old, *new = (line[1:] for line in hunk.splitlines())
        second = second.replace(old, "\n".join(new))
    (tmp_path / "first.py").write_text(first)
    (tmp_path / "second.py").write_text(second)
    init, write, watch, *rest = blocks(page, "sh")
    steps = [init, "cp ../first.py app.py", write, watch, "cp ../second.py app.py", *rest]
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    printed = subprocess.check_output(["sh", "-ec", "\n".join(steps)], cwd=tmp_path, text=True)
    assert "pytest has both passed and failed." in printed
    assert "from version 1 to 2, as revision 3" in printed
    assert re.search(r'\[\s*"pytest"\s*\]', printed)
