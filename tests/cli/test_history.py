"""Who made a commit, one part's history, rolling back, and removing a payload."""

import pytest

N = "desk.notes"


def test_by_is_recorded_and_shown(sh):
    sh.note("one", "--by", "ops")
    sh.note("two")
    sh("reset", N, "--yes", "--by", "night shift", *sh.code)
    assert [each["by"] for each in sh("log", N, "--json").lines] == ["night shift", None, "ops"]
    assert "owner (ops)" in sh("log", N).out
    assert "owner (ops)" in sh("tail", N, "--limit", 1).out
    assert [sh.note("three", "--by", by).status for by in ("", "a\nb", "x" * 129)] == [2, 2, 2]


def test_log_follows_a_path_across_pages(sh, monkeypatch):
    monkeypatch.setattr("statekernel_service.cli.commands.reading.PAGE", 2)
    for n, id in enumerate("abaaba"):
        sh("dispatch", N, "noted", f'{{"id": "{id}", "text": "{n}"}}', *sh.code)
    found = sh("log", N, "--path", "/texts/a", "--json").lines
    assert [each["revision"] for each in found] == [6, 4, 3, 1]
    assert sh("log", N, "--path", "texts").status == 2


def test_a_pointer_that_finds_nothing_explains_a_slash_in_a_key(sh):
    sh("dispatch", N, "noted", '{"id": "src/a.py", "text": "x"}', *sh.code)
    for command, option in ("log", "--path"), ("get", "--pointer"):
        assert "~1" in sh(command, N, option, "/texts/src/a.py").err
        assert sh(command, N, option, "/texts/src~1a.py").err == ""


def test_get_and_reset_roll_an_instance_back(sh, tmp_path):
    sh.note("žluť \x1b\u202e\U000e0001"), sh.note("two")
    (tmp_path / "then.json").write_text(then := sh("get", N, "--revision", 1).out)
    assert sh("reset", N, "--state", "then.json", *sh.code).status == 9
    assert sh("reset", N, "--state", "then.json", "--yes", *sh.code).status == 0
    assert sh("diff", N, 1, 3, "--json").json == []
    sh.note("three")
    assert sh("reset", N, "--state", "-", "--yes", *sh.code, stdin=then.encode()).status == 0
    assert sh("diff", N, 1, 5, "--json").json == []


@pytest.mark.parametrize("given", [b"", b" null", b"[]", b'{"count": "x"}', b'{"state": {}}'])
def test_a_file_that_holds_no_state_resets_nothing(sh, given):
    sh.note("one")
    assert sh("reset", N, "--state", "-", "--yes", *sh.code, stdin=given).status == 2
    assert sh("reset", N, "--state", "absent.json", "--yes", *sh.code).status == 2
    assert sh("info", N, "--json").json["revision"] == 1


def test_a_payload_is_removed_only_with_consent(sh):
    sh.note("one")
    locator = sh("payload", "put", N, "-", stdin=b"secret").json["locator"]
    assert sh("payload", "rm", N, locator).status == 9
    assert sh("payload", "get", N, locator).out == "secret"
    assert sh("payload", "rm", N, locator, "--yes", "--json").json == {"deleted": True}
    assert [sh("payload", *words, N, locator).status for words in (["get"], ["rm", "-y"])] == [3, 3]
