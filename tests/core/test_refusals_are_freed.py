"""A refused write leaves nothing behind in memory."""

import asyncio
import gc
import threading
import tracemalloc
import weakref
from contextlib import suppress

import msgspec
import pytest

import statekernel as sk
from statekernel.core.codec import codec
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


@pytest.fixture
def held_bytes():
    """What has been allocated since the test began and not freed, with no garbage collector."""
    gc.disable()
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    gc.enable()


def test_a_refused_write_frees_its_input_at_once(request):
    size = 500_000
    with sk.open(KEYS, instance="a") as store:
        store.dispatch(kv.Set("a", 1))
        held_bytes = request.getfixturevalue("held_bytes")
        for stale in ({"expected_revision": 7}, {}):
            with suppress(sk.RevisionConflict, sk.BudgetExceeded):
                store.dispatch(kv.Set("a", "x" * size), **stale)
        assert (store.read().revision, held_bytes() < size) == (1, True)


def test_a_refused_remote_call_frees_its_body_at_once(start_worker, tmp_path, request):
    (app := tmp_path / "app.py").write_text(
        "from statekernel.kits import kv\nK = kv.define('t.kv')"
    )
    worker, size = start_worker(app), 500_000
    where = {"instance": "a", "url": worker.url, "token": worker.token}

    async def refuse(store, async_store, value):
        event = kv.Set("a", value)
        for stale in ({"expected_revision": 7}, {}):  # Without that, it is too large.
            with suppress(sk.RevisionConflict, sk.BudgetExceeded):
                store.dispatch(event, timeout=60, **stale)
            with suppress(sk.RevisionConflict, sk.BudgetExceeded):
                await async_store.dispatch(event, timeout=60, **stale)
        await async_store.read()
        store.read()

    async def left_by_refusals():
        with sk.open(KEYS, **where) as store:
            async with sk.open_async(KEYS, **where) as async_store:
                await refuse(store, async_store, "x" * size)
                held_bytes = request.getfixturevalue("held_bytes")
                await refuse(store, async_store, "x" * size)
                assert store.read().revision == 0
                return held_bytes()

    assert asyncio.run(left_by_refusals()) < size


class Hungry(msgspec.Struct):
    text: str

    def __post_init__(self):
        if self.text == "huge":
            raise MemoryError


def test_running_out_of_memory_is_no_refusal(monkeypatch):
    hungry = Hungry("")
    hungry.text = "huge"
    with pytest.raises(MemoryError):
        codec.Codec(Hungry).accept(b'{"text":"huge"}')
    with pytest.raises(MemoryError):
        codec.Codec(Hungry).dump_with_copy(hungry)
    monkeypatch.setattr(codec, "_encode", lambda value: bytearray(1 << 62))
    with pytest.raises(MemoryError):
        codec.Codec(Hungry).encode(hungry)
