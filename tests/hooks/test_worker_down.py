"""A hook's call to a worker that is down fails while the handler can still act on that."""

import socket

import pytest

import statekernel as sk
from hooks.app import Seen, journal
from statekernel.hooks.stores import HookStores, open_configured
from statekernel_client.retry import RetryingRequest

CALLS = {
    "read": lambda store: store.read(),
    "part": lambda store: store.part("seen", kind=list[str]),
    "changes": lambda store: store.changes(),
    "watch": lambda store: list(store.watch(after=0)),
    "info": lambda store: store.info(),
    "consumers": lambda store: store.consumers(),
    "consumer": lambda store: store.consumer("index"),
    "put_payload": lambda store: store.put_payload(b"x"),
    "load_payload": lambda store: store.load_payload("skpayload_" + 32 * "0"),
    "verify": lambda store: store.verify(),
}


@pytest.mark.parametrize("call", CALLS)
def test_a_call_waits_no_longer_than_the_hook_has_left(call, monkeypatch):
    with socket.socket() as worker:
        worker.bind(("127.0.0.1", 0))
        monkeypatch.setenv("STATEKERNEL_URL", f"http://127.0.0.1:{worker.getsockname()[1]}")
        with HookStores(open_configured, lambda: 0, stages=True).open(
            journal, "default", "x"
        ) as store:
            monkeypatch.setattr(
                RetryingRequest, "pause", lambda _: pytest.fail("it waited to try again")
            )
            with pytest.raises(sk.Unavailable, match="cannot be reached"):
                CALLS[call](store)
            with pytest.raises(sk.Staged):
                store.dispatch(Seen("after the failed call"))
