import statekernel as sk
from statekernel.kits import executions

with sk.open(executions.define("acme.runs")) as store:
    runs = executions.Executions(store)
    with runs.hold("session-1", detail={"command": "make test"}) as run:
        for step in ("preparing", "running", "collecting"):
            runs.advance(run.id, step)
        runs.advance(run.id, "succeeded", detail={"exit_code": 0})
    assert runs.get(run.id).status == "succeeded"
    assert runs.active() == []
