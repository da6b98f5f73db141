"""A state, and a hook handler that makes whichever call on its store the tool names."""

from auth.reviewed import Note, define
from statekernel.hooks import hook_handler

walked = define("test.walked", writers={"effect.outcome": {"agent"}})

CALLS = {
    "read": lambda store: store.read(),
    "query": lambda store: store.query("count"),
    "answers": lambda store: next(store.watch_query("count")),
    "changes": lambda store: store.changes(),
    "pending": lambda store: store.work.pending(),
    "info": lambda store: store.info(),
    "consumers": lambda store: store.consumers(),
    "events": lambda store: store.dispatch(Note()),
    "preview": lambda store: store.prepare(Note()),
    "put_payload": lambda store: store.put_payload(b"a"),
    "claim": lambda store: store.work.claim(),
    "fire": lambda store: store.work.fire_timers(),
    "open_consumer": lambda store: store.consumer("agent.a"),
    "verify": lambda store: store.verify(),
    "fork": lambda store: store.fork("other"),
    "release": lambda store: store.work.release(),
    "discard": lambda store: store.work.discard("e"),
    "delete_consumer": lambda store: store.consumer("agent.a").delete(),
    "reset": lambda store: store.reset(),
    "migrate": lambda store: store.migrate(),
    "prune": lambda store: store.prune(),
    "redact": lambda store: store.redact("a long secret"),
    "delete": lambda store: store.delete(),
}


@hook_handler("call", timeout=30)
def call(hook):
    CALLS[hook.tool_name](hook.open(walked, instance="a"))
