import msgspec
import statekernel as sk

class Job(msgspec.Struct):
    title: str
    owner: str | None = None

class Jobs(msgspec.Struct):
    waiting: sk.Table[Job] = msgspec.field(default_factory=sk.Table[Job])
    claimed: sk.Log[Job] = msgspec.field(default_factory=sk.Log[Job])

class Added(msgspec.Struct):
    id: str
    title: str

class Claimed(msgspec.Struct):
    by: str

def reduce(state: Jobs, event: Added | Claimed, ctx: sk.Context) -> None:
    match event:
        case Added() if event.id in state.waiting:
            raise sk.Rejected("that id is taken", data={"id": event.id})
        case Added():
            state.waiting[event.id] = Job(event.title)
        case Claimed() if not state.waiting:
            ctx.skip()
        case Claimed():
            job = state.waiting.pop(next(iter(state.waiting)))
            job.owner = event.by
            state.claimed.append(job)
            del state.claimed[:-100]
            ctx.reply(job)

jobs = sk.define_state(
    "demo.jobs",
    schema=Jobs,
    initial=Jobs(),
    events={"added": Added, "claimed": Claimed},
    reduce=reduce,
)

with sk.open(jobs) as store:
    store.dispatch(Added("a", "Review"))
    assert store.dispatch(Claimed("me")).reply_as(Job) == Job("Review", "me")
    assert store.dispatch(Claimed("me")).skipped

with sk.open(jobs) as store:
    seen = store.read()
    store.dispatch(Added("b", "Test"), expected_revision=seen.cursor)
    try:
        store.dispatch(Added("c", "Ship"), expected_revision=seen.cursor)
    except sk.RevisionConflict as conflict:
        assert conflict.head == seen.revision + 1
    assert [change.event for change in store.watch(after=seen.cursor, timeout=0)] == ["added"]
