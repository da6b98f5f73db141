import statekernel as sk
from statekernel.kits import ledger

with sk.open(ledger.define("acme.ledger")) as store:
    log = ledger.Ledger(store)
    log.append(ledger.StageStarted(stage="build"))
    line = log.append(ledger.GateReport(stage="build", payload={"ok": False, "exitCode": 1}))
    log.append(ledger.StageDone(stage="build", item="docs", by="human"))

    assert log.stage("build").status == "gated-failed"
    assert log.item("build", "docs").status == "done"
    assert log.list(kinds=["gate-report"]).lines == [line]
    assert log.import_lines(log.export().encode()).added == 0
