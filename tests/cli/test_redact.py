"""`statekernel redact`, as people pipe and type a secret."""

import os
import pty
import subprocess
import sys

import pytest

from statekernel.drivers.sqlite import SqliteDriver
from statekernel.engine.maintenance.redaction import HistoryRedaction

TOKEN = "ghp_9fQ2xLm7Zk"


def text_of(sh, *options):
    return sh("get", "desk.notes", "--pointer", "/texts/a", "--json", *options).out


def test_the_plan_comes_first_and_nothing_shows_the_text(sh):
    sh.note(f"use {TOKEN}")
    sh("fork", "desk.notes", "copy")
    stdin = TOKEN.encode()
    unasked = sh("redact", "desk.notes", stdin=stdin)
    tried = sh("redact", "desk.notes", "--dry-run", stdin=stdin)
    assert (unasked.status, tried.status, TOKEN in text_of(sh)) == (9, 0, True)
    done = sh("redact", "desk.notes", "--yes", "--replacement", "<gone>", stdin=stdin)
    for plan in unasked.err, tried.out, done.err:
        assert "  /texts/a\n" in plan
    assert "the fork desk.notes/copy; pass --all" in done.out
    assert ("use <gone>" in text_of(sh), TOKEN in text_of(sh, "-i", "copy")) == (True, True)
    assert TOKEN not in f"{unasked}{tried}{done}"


def test_all_covers_every_instance_or_refuses_before_any(sh):
    for instance, text in ("a", TOKEN), ("b", "clean"), ("c", TOKEN):
        sh.note(text, "-i", instance)
    sh.note("keyed", "-i", "d", "--key", TOKEN)
    command = "redact", "desk.notes", "--all", "--yes", "--json"
    assert "idempotency key" in sh(*command, stdin=TOKEN.encode()).error["detail"]
    assert TOKEN in text_of(sh, "-i", "a")
    sh("rm", "desk.notes", "-i", "d", "--yes")
    reports = sh(*command, stdin=TOKEN.encode()).json
    assert [(each["instance"], each["commits"]) for each in reports] == [
        ("a", 1),
        ("b", 0),
        ("c", 1),
    ]
    assert TOKEN not in sh("export", "desk.notes", "--all").out


def test_all_rewrites_the_database_once_and_seeks_no_forks_of_each(embedded, monkeypatch):
    for instance in "abcd":
        embedded.note(TOKEN, "-i", instance)
    calls = []
    for kind, name in (SqliteDriver, "erase"), (HistoryRedaction, "forks"):
        real = getattr(kind, name)
        monkeypatch.setattr(kind, name, lambda *a, f=real: calls.append(f.__name__) or f(*a))
    done = embedded("redact", "desk.notes", "--all", "--yes", stdin=TOKEN.encode())
    assert (done.out.count("Replaced it"), calls) == (4, ["forks", "erase"])


@pytest.mark.parametrize(
    "form", ["{}", "{}\n", "\ufeff{}\r\n", "  {} \t\n\n", "{}\r\nline two\r\n", "{}\rline two"]
)
def test_what_a_pipe_adds_is_not_part_of_the_text(embedded, form):
    embedded.note(f"<{TOKEN}\nline two>")
    assert embedded("redact", "desk.notes", "-y", stdin=form.format(TOKEN).encode()).status == 0
    assert TOKEN not in text_of(embedded)


@pytest.mark.parametrize(
    ("words", "stdin", "says"),
    [
        ([TOKEN], b"", "on standard input"),
        ([f"--{TOKEN}"], b"", "on standard input"),
        ([], b"short\n", "8 to 10000"),
        ([], TOKEN.encode("utf-16"), "not UTF-8"),
        ([], TOKEN.encode("utf-16-le"), "UTF-16"),
    ],
)
def test_a_mistake_is_named_and_not_quoted(embedded, words, stdin, says):
    embedded.note(TOKEN)
    done = embedded("redact", "desk.notes", *words, "--yes", stdin=stdin)
    assert (done.status, says in done.err, TOKEN in done.err) == (2, True, False)


def test_a_terminal_does_not_show_what_is_typed(embedded):
    embedded.note(TOKEN)
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "statekernel_service", "redact", "desk.notes"]
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen(command, **streams, start_new_session=True) as process:
        shown = b""
        for prompt, typed in (b"not shown): ", TOKEN), (b"[y/N] ", "y"), (b"may still be", ""):
            while prompt not in shown:
                shown += os.read(ours, 1000)
            os.write(ours, f"{typed}\n".encode())
    os.close(ours)
    os.close(theirs)
    assert (process.returncode, TOKEN in shown.decode() + text_of(embedded)) == (0, False)
