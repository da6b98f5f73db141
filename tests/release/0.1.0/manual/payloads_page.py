import msgspec
import statekernel as sk

class Report(msgspec.Struct):
    log: sk.PayloadRef | str = ""

reports = sk.define_state(
    "demo.report", schema=Report, initial=Report(), events={"filed": Report},
    reduce=lambda state, event, ctx: event,
)
with sk.open(reports) as store:
    text = "a long build log\n" * 10_000
    store.dispatch(Report(store.inline_or_put(text)))
    log = store.read().state.log
    assert (log.size, log.preview[:6]) == (170_000, "a long")
    assert store.inline_or_load(log, str) == text
