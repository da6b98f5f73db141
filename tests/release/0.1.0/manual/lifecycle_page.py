import msgspec
import statekernel as sk

class Added(msgspec.Struct):
    amount: int

class Old(msgspec.Struct):
    total: int = 0

class New(msgspec.Struct):
    cents: int = 0

events = {"added": Added}
old = sk.define_state(
    "demo.till", schema=Old, initial=Old(), events=events,
    reduce=lambda state, event, ctx: Old(state.total + event.amount),
)
sk.open(old).dispatch(Added(3))

new = sk.define_state(
    "demo.till", schema=New, initial=New(), events=events,
    reduce=lambda state, event, ctx: New(state.cents + 100 * event.amount),
    version=2, migrations={2: lambda state: {"cents": 100 * state["total"]}},
)
store = sk.open(new)
assert (store.read().state, store.read().json) == (New(300), b'{"total":3}')
assert store.migrate(dry_run=True).patch[-1] == {"op": "add", "path": "/cents", "value": 300}
assert store.migrate().revision == 2

for n in range(5):
    store.dispatch(Added(1), key=f"sale:{n}")
assert store.prune(sk.Retention(revisions=2), dry_run=True).revisions == 6
assert store.prune(sk.Retention(revisions=2)).oldest == 6
assert store.dispatch(Added(1), key="sale:0").replayed

with store.fork("what-if") as fork:
    fork.dispatch(Added(10))
    assert fork.verify().revision == store.read().revision + 1
    assert fork.delete()
