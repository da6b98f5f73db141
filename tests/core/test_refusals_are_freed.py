"""A refused write leaves nothing behind in memory."""

import asyncio
import gc
import threading
import weakref

import pytest

import statekernel as sk
from statekernel.kits import kv

KEYS = kv.define("t.kv")


def test_a_refusal_and_the_input_in_its_traceback_are_freed():
    others = threading.enumerate()

    async def refuse():
        store = sk.open_async(KEYS, instance="a")
        try:
            with pytest.raises(sk.RevisionConflict) as refused:
                await store.dispatch(kv.Set("a", 1), expected_revision=7)
            return weakref.ref(refused.value)
        finally:
            await store.close()

    with sk.open(KEYS, instance="a") as store, pytest.raises(sk.BudgetExceeded) as refused:
        store.dispatch(kv.Set("a", "x" * 100_000))
    refusals = [weakref.ref(refused.value), asyncio.run(refuse())]
    del refused
    for thread in threading.enumerate():
        if thread.name.startswith("statekernel-commit") and thread not in others:
            thread.join(30)  # It holds its last group for a moment after answering.
    gc.collect()
    assert [refusal() for refusal in refusals] == [None, None]
