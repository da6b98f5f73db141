"""The limits that a store's own calls meet. Each attempt has a new instance."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain

import statekernel as sk
from api.calls import write_lock
from statekernel.kits import executions, kv, ledger, notices, queue
from stress import served
from stress.amounts import KIB, MIB, Limit, blocks, fresh, nested, quoted
from stress.served import (
    Ask,
    Carry,
    Dawdle,
    Grow,
    Heap,
    few_jobs,
    hasty,
    heap,
    jobs,
    keys,
    library,
    log,
    mail,
    runs,
)


def fill_kv(store, size):
    """`size` values of 32 KiB with their keys."""
    store.dispatch_all([kv.Set(f"{n:04}", quoted(32 * KIB - 16)) for n in range(size)])


def notify(store, text="hello", times=1):
    for _ in range(times):
        notices.Notices(store).send(notices.Recipient(session="s"), text)


def notify_each(store, size):
    for n in range(size):
        notices.Notices(store).send(notices.Recipient(session=f"s{n}"), "hello")


def put_items(store, size):
    for _ in range(size):
        queue.Queue(store).put(1)


def put_bytes(store, size):
    """The largest items there can be, then a number with a digit for each byte that is left."""
    whole, rest = divmod(size, 256 * KIB)
    for _ in range(whole):
        queue.Queue(store).put(quoted(256 * KIB))
    if rest:
        queue.Queue(store).put(int("1" * rest))


def take_slots(store, size, session=None):
    for n in range(size):
        executions.Executions(store).start(session or f"s{n}", lease_seconds=3600)


def commit_keys(store, size):
    ops = [{"op": "set", "key": str(n), "value": 1} for n in range(size)]
    store.dispatch(sk.Event("commit", {"seen": {}, "ops": ops}))


def start_run(store, size):
    executions.Executions(store).start("s", detail=quoted(size))


def start_stage(store, size):
    ledger.Ledger(store).append(ledger.StageStarted(stage="s" * size))


def search_words(store, size):
    store.dispatch(Heap("7"))
    assert store.query("search", text=" ".join(map(str, range(size)))).value == ["1"]


def path_history(store, size, filler="é"):
    """In a URL, each byte of this filler takes three."""
    store.dispatch(Grow(1))
    path = "/text/" + filler * ((size - 6) // len(filler.encode()))
    assert store.changes(path=path + "x" * (size - len(path.encode()))).changes


def redact_text(store, size):
    """A quote has the most spellings."""
    text = '"'.ljust(size, "x")
    store.dispatch(Carry(text))
    assert store.redact(text).occurrences == 1


def redact_with(store, size):
    store.dispatch(Carry(SECRET))
    assert store.redact(SECRET, "x" * size).occurrences == 1


def redact_payload(store, size):
    """A replacement makes a payload `size` bytes long, and then it is deleted."""
    ref = store.put_payload(chain([SECRET.encode()], blocks(256 * MIB - 100)))
    store.redact(SECRET, "y" * (size - 256 * MIB + 100))
    assert store.delete_payload(ref)


def reduce_slowly(store, seconds):
    """A reducer is not interrupted. The next write waits for it, and shows what it committed."""
    try:
        store.dispatch(Dawdle(seconds))
    except sk.StateError:
        assert store.dispatch(Carry(), timeout=60).revision == 1
        raise


def wait_for_turn(root, store, seconds):
    """One write, while another program holds SQLite's lock for `seconds`."""
    held, answered = threading.Event(), threading.Event()

    def hold():
        with write_lock(root):
            held.set()
            answered.wait(seconds)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(hold)
        assert held.wait(60)
        try:
            store.dispatch(Carry())
        finally:
            answered.set()


SECRET = "a secret"
FULL = ("rejected",)
# A time cannot be met exactly, so it is tried a second before its end and a second after.
IN_TIME, STEP = served.SECONDS - 1, 2
LATE = ("deadline-exceeded",)
UNANSWERED = (*LATE, "outcome-unknown")  # A client stops waiting while the worker still reduces.

# A name, the state, the most that is allowed, far too much, and how to try an amount,
# and any further fields of its `Limit`.
ON_A_STORE = [
    ("event_bytes", heap, MIB, 100 * MIB, lambda s, n: s.dispatch(Carry(quoted(n - 10)))),
    ("state_bytes", heap, 128 * MIB, 200 * MIB, lambda s, n: s.dispatch(Grow(n - 11))),
    (
        "state_bytes, reset",
        heap,
        128 * MIB,
        200 * MIB,
        lambda s, n: s.reset(state=Heap("x" * (n - 11)), timeout=60),
    ),
    ("depth", heap, 64, 100_000, lambda s, n: s.dispatch(Carry(nested(n - 1)))),
    ("batch_events", heap, 1000, 5_000_000, lambda s, n: s.dispatch_all([Carry()] * n)),
    ("key_length", heap, 512, 100 * MIB, lambda s, n: s.dispatch(Carry(), key="k" * n)),
    ("pending_work", heap, 10_000, 20_000_000, lambda s, n: s.dispatch(Ask(n))),
    ("payload", heap, 256 * MIB, 1 << 40, lambda s, n: s.put_payload(blocks(n))),
    ("page", heap, 10_000, 10**30, lambda s, n: s.changes(limit=n)),
    ("history by", heap, 128, 100 * MIB, lambda s, n: s.dispatch(Carry(), by="é" * n)),
    ("history path", heap, 4000, 100 * MIB, path_history),
    ("history path, deep", heap, 4000, 100 * MIB, partial(path_history, filler="/")),
    ("redact text", heap, 10_000, MIB - KIB, redact_text),
    ("redact replacement", heap, 256, 100 * MIB, redact_with),
    ("redact payload", heap, 256 * MIB, 256 * MIB + 156, redact_payload),
    ("query arguments", heap, MIB, 100 * MIB, lambda s, n: s.query("length", quoted(n - 10))),
    ("query depth", heap, 64, 100_000, lambda s, n: s.query("length", nested(n - 1))),
    ("query result", heap, MIB, 100 * MIB, lambda s, n: s.query("filler", n - 2)),
    ("query words", library, 4096, 100_000, search_words),
    ("consumers", heap, 64, 10**6, lambda s, n: [s.consumer(f"c{c}") for c in range(n)]),
    ("seconds, reducer", hasty, IN_TIME, 2 * served.SECONDS, reduce_slowly, UNANSWERED, STEP),
    ("kv key", keys, 128, 100 * MIB, lambda s, n: kv.Kv(s).set("k" * n, 1)),
    ("kv value", keys, 64 * KIB, 100 * MIB, lambda s, n: kv.Kv(s).set("k", quoted(n))),
    ("kv live_bytes", keys, 16, 1000, fill_kv),
    ("kv ops", keys, 1000, 500_000, commit_keys),
    ("queue item", jobs, 256 * KIB, 100 * MIB, lambda s, n: queue.Queue(s).put(quoted(n))),
    ("queue priority", jobs, 100, 10**30, lambda s, n: queue.Queue(s).put(1, priority=n)),
    ("queue delay", jobs, 366 * 86_400, 1e300, lambda s, n: queue.Queue(s).put(1, delay=n)),
    ("queue max_items", few_jobs, served.FEW_JOBS, 10**6, put_items),
    ("queue max_bytes", jobs, 16 * MIB, 1 << 40, put_bytes),
    ("executions per_session", runs, 1, 10**6, partial(take_slots, session="s"), FULL),
    ("executions max_active", runs, 4, 10**6, take_slots, FULL),
    ("executions detail", runs, 4 * KIB, 100 * MIB, start_run),
    ("notice text", mail, 2000, 100 * MIB, lambda s, n: notify(s, text="x" * n)),
    ("notices per recipient", mail, 50, 10**6, lambda s, n: notify(s, times=n)),
    ("notices max_pending", mail, 1000, 10**6, notify_each),
    ("ledger name", log, 512, 100 * MIB, start_stage),
    ("ledger page", log, 1000, 10**30, lambda s, n: ledger.Ledger(s).list(limit=n)),
]


def on_a_new_store(definition, where, attempt, amount):
    with sk.open(definition, instance=next(fresh), **where) as store:
        attempt(store, amount)


def store_limits(root, where):
    """`where` is what `sk.open` needs to reach the `state.db` in `root`."""
    turn = "seconds, turn", hasty, IN_TIME, 3600, partial(wait_for_turn, root), LATE, STEP
    for name, definition, most, far, attempt, *rest in (*ON_A_STORE, turn):
        yield Limit(name, most, far, partial(on_a_new_store, definition, where, attempt), *rest)
