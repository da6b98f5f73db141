import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

import statekernel as sk
from statekernel.kits.ledger import Ledger, Note, StageDone, StageStarted, define
from statekernel_service import cli

LEDGER = define("acme.ledger")
STEPS = {
    "start": ("stage-started", {}),
    "pass": ("gate-report", {"ok": True, "exitCode": 0, "report": None}),
    "fail": ("gate-report", {"ok": False, "exitCode": 1, "extra": [1]}),
    "yes": ("approval", {"approved": True, "who": "ana"}),
    "no": ("approval", {"approved": False, "who": "ana"}),
    "done": ("stage-done", {}),
    "block": ("blocked", {"reason": "é\u2028"}),
    "note": ("note", {"text": "hi"}),
}
ALWAYS = {
    "start": "running",
    "fail": "gated-failed",
    "yes": "approved",
    "done": "done",
    "block": "blocked",
}


@pytest.fixture
def ledger(memory_store):
    return Ledger(memory_store(LEDGER))


@pytest.fixture
def other(memory_store):
    return Ledger(memory_store(LEDGER, "other"))


def spelt(number, **changed):
    line = {"id": f"{number:026}", "ts": "2025-03-01T10:00:00+01:00", "stage": f"s{number % 7}"}
    line |= {"kind": "note", "by": "human", "payload": {}} | changed
    return json.dumps(line, separators=(",", ":")).encode() + b"\n"


def file_of(count):
    return b"".join(map(spelt, range(count)))


def listed(ledger, **query):
    page = ledger.list(**query)
    lines = page.lines
    while page.more:
        page = ledger.list(after=page.cursor, **query)
        lines += page.lines
    return lines


@pytest.mark.parametrize("seed", range(4))
def test_the_board_and_lines_follow_a_model_and_survive_export_and_import(ledger, other, seed):
    rng, stages, stamps = random.Random(seed), {}, []
    assert ledger.store.read().json == b'{"stages":{}}'
    for _ in range(200):
        step, name, item = rng.choice([*STEPS]), rng.choice("ab/"), rng.choice([None, "x", "y"])
        kind, payload = STEPS[step]
        sent = sk.Event(kind, {"stage": name, "item": item, "payload": payload})
        stamp = ledger.store.dispatch(sent).reply
        stamps.append((stamp["id"], stamp["ts"], "system", payload))
        last = {"id": stamp["id"], "ts": stamp["ts"], "kind": kind}
        stage = driven = stages.setdefault(name, {"status": "pending"})
        stage["lastEvent"] = last | ({"item": item} if item else {})
        if item:
            driven = stage.setdefault("items", {}).setdefault(item, {"status": "pending"})
            driven["lastEvent"] = last
        elif kind == "gate-report":
            stage["lastGate"] = {k: v for k, v in payload.items() if k != "extra"}
            stage["lastGate"]["ts"] = stamp["ts"]
        if step == "pass" and driven["status"] in ("pending", "gated-failed"):
            driven["status"] = "running"
        driven["status"] = ALWAYS.get(step, driven["status"])
        assert json.loads(ledger.store.read().json) == {"stages": stages, "updatedAt": stamp["ts"]}
    lines = listed(ledger, limit=33)
    assert [(each.id, each.ts, each.by, each.payload) for each in lines] == stamps
    assert listed(ledger, stage="a", item="x", kinds=["approval", "note"], limit=2) == [
        each
        for each in lines
        if (each.stage, each.item) == ("a", "x") and each.kind in ("approval", "note")
    ]
    assert ledger.item("/", "x").status == stages["/"]["items"]["x"]["status"]
    assert (ledger.stage("a").status, ledger.stage("c")) == (stages["a"]["status"], None)
    exported = ledger.export().encode()
    assert ledger.import_lines(exported).added == 0
    assert other.import_lines(exported).added == 200
    assert (other.export().encode(), other.store.read().json) == (
        exported,
        ledger.store.read().json,
    )


def test_ids_hold_the_time_and_rise_within_a_millisecond(ledger, fixed_clock):
    lines = [ledger.append(Note(stage="a"), key=str(n)) for n in range(40)]
    ids = [line.id for line in lines]
    assert ids == sorted(set(ids))
    digits = ids[0][:10].translate(str.maketrans("JKMNPQRSTVWXYZ", "IJKLMNOPQRSTUV"))
    assert int(digits, 32) == fixed_clock.microseconds() // 1000
    assert ledger.append(Note(stage="a"), key="3") == lines[3] == ledger.list().lines[3]


@pytest.mark.parametrize(
    ("kind", "sent"),
    [
        ("gate-report", {}),
        ("gate-report", {"payload": {"ok": 1, "exitCode": 0}}),
        ("gate-report", {"payload": {"ok": True}}),
        ("approval", {"payload": {"approved": True}}),
        ("blocked", {"payload": {"reason": None}}),
        ("note", {"by": "agent"}),
        ("note", {"item": ""}),
        ("note", {"id": "0" * 26}),
        ("note", {"id": "0" * 26, "ts": "2025-03-01"}),
    ],
)
def test_an_invalid_event_is_refused(ledger, kind, sent):
    with pytest.raises(sk.InvalidEvent):
        ledger.store.dispatch(sk.Event(kind, {"stage": "a", **sent}))
    assert ledger.store.read().revision == 0


def test_no_definition_lets_an_agent_write():
    with pytest.raises(sk.InvalidDefinition):
        define("acme.ledger", writers={"note": {"agent"}})


def test_since_compares_instants_and_includes_its_own(ledger):
    ledger.import_lines(spelt(1) + spelt(2, ts="2025-03-01T09:30:00.000Z"))
    assert [line.stage for line in ledger.list(since="2025-03-01T09:30:00Z").lines] == ["s2"]
    for query in {"since": "2025-03-01"}, {"kinds": "note"}, {"limit": 0}:
        with pytest.raises(sk.InvalidInput):
            ledger.list(**query)


def test_a_filtered_page_looks_at_a_bounded_number_of_commits(ledger):
    ledger.store.dispatch_all([Note(stage="a")] * 1000, timeout=60)
    line = ledger.append(StageDone(stage="b"))
    first = ledger.list(stage="b")
    assert (first.lines, first.more) == ([], True)
    assert ledger.list(stage="b", after=first.cursor).lines == [line]


def test_blank_lines_crlf_a_bom_and_repeats_are_fine(ledger):
    data = b"\xef\xbb\xbf" + (spelt(0) + b"\n \n" + spelt(1) + spelt(0)).replace(b"\n", b"\r\n")
    done = ledger.import_lines(data.rstrip())
    assert (done.added, done.present, ledger.export().encode()) == (2, 1, file_of(2))


@pytest.mark.parametrize(
    "bad",
    [
        b'{"id":\n',
        b"\xff\n",
        b"[" * 5000 + b"\n",
        spelt(9, kind="secret"),
        spelt(9, kind="blocked"),
        spelt(9, ts="secret"),
        spelt(9, id="secret"),
        spelt(9, Item="a"),
        spelt(0, stage="secret"),
        spelt(9, payload={"a": "x" * (1 << 20)}),
        spelt(9, payload={"a": json.loads("[" * 70 + "]" * 70)}),
    ],
    ids=range(11),
)
def test_a_bad_line_is_named_by_number_and_stops_the_import_unless_skipped(ledger, bad):
    data = spelt(0) + b"\n" + bad + spelt(1)
    with pytest.raises(sk.InvalidInput, match="line 3: ") as refusal:
        ledger.import_lines(data)
    assert "secret" not in str(refusal.value)
    assert ledger.store.read().revision == 0
    assert [each.line for each in ledger.import_lines(data, skip_bad=True).skipped] == [3]
    assert ledger.export().encode() == file_of(2)


def test_a_late_line_that_would_overfill_the_board_stops_the_whole_import(memory_store):
    ledger = Ledger(memory_store(define("acme.small", budgets=sk.Budgets(state_bytes=1200))))
    with pytest.raises(sk.InvalidInput, match=r"line 1101: .*state_bytes"):
        ledger.import_lines(file_of(1100) + spelt(1100, stage="x" * 500))
    assert ledger.store.read().revision == 0


def test_an_import_that_was_cut_short_is_finished_by_the_next(ledger, monkeypatch):
    commit = ledger.store.dispatch_all

    def commit_and_die(*events, **options):
        commit(*events, **options)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ledger.store, "dispatch_all", commit_and_die)
        ledger.import_lines(file_of(1100))
    done = ledger.import_lines(file_of(1100))
    assert (done.added, done.present, ledger.export().encode()) == (1000, 100, file_of(1100))


def test_racing_imports_add_each_line_once():
    def run(_):
        with sk.open(LEDGER) as store:
            return Ledger(store).import_lines(file_of(350)).added

    with ThreadPoolExecutor(3) as pool:
        assert sum(pool.map(run, range(3))) == 350
    with sk.open(LEDGER) as store:
        assert Ledger(store).export().encode() == file_of(350)


def test_pruned_lines_are_announced(ledger):
    ledger.import_lines(file_of(30))
    early = ledger.list(limit=2).cursor
    ledger.store.prune(sk.Retention(revisions=5))
    page = ledger.list()
    assert page.pruned_through == 30 - len(page.lines) > 2
    assert ledger.export(partial=True).lines == page.lines
    for call in ledger.export, lambda: ledger.list(after=early), lambda: ledger.import_lines(b""):
        with pytest.raises(sk.RevisionPruned):
            call()


def test_a_reset_is_announced_and_starts_the_ledger_afresh(ledger):
    ledger.import_lines(file_of(3))
    ledger.store.reset()
    line = ledger.append(StageStarted(stage="new"))
    page = ledger.list()
    assert (len(page.lines), page.reset_at, page.more) == (3, 4, True)
    assert ledger.export().lines == [line]
    assert ledger.import_lines(file_of(3)).added == 3


def test_a_line_that_differs_only_in_a_values_type_is_not_taken_for_a_repeat(ledger):
    ledger.import_lines(spelt(1, payload={"a": 1, "b": 2}))
    assert ledger.import_lines(spelt(1, payload={"b": 2, "a": 1})).present == 1
    with pytest.raises(sk.InvalidInput, match="line 1: a different line has the same id"):
        ledger.import_lines(spelt(1, payload={"a": True, "b": 2}))


@pytest.mark.parametrize("state", ["local.kv", "local.queue"])
def test_an_import_may_not_take_the_name_of_another_local_kit(state, tmp_path, capsys):
    (file := tmp_path / "events.jsonl").write_bytes(spelt(1))
    assert cli.run(["ledger", "import", str(file), "--state", state]) == 2
    assert f"{state} is not a ledger" in capsys.readouterr().err


def test_an_import_copies_the_board_once_and_only_for_a_new_line(ledger, monkeypatch):
    data, define_state, copies = spelt(1) + spelt(2), sk.define_state, []

    def counted(name, **settings):
        copies.append(name)
        return define_state(name, **settings)

    monkeypatch.setattr(sk, "define_state", counted)
    assert (ledger.import_lines(data).added, len(copies)) == (2, 1)
    assert (ledger.import_lines(data).present, len(copies)) == (2, 1)
