import asyncio

import pytest
from starlette.requests import ClientDisconnect

from statekernel_service.api import event_stream


def follow(*, reads):
    """Streams 40 frames over many stall periods to a subscriber that takes only `reads` sends."""
    taken, closed = [], []

    async def frames():
        try:
            for _ in range(40):
                yield b"data: 1\n\n"
                await asyncio.sleep(0.002)
        finally:
            closed.append(True)

    async def send(message):
        if len(taken) == reads:
            await asyncio.Event().wait()
        taken.append(message)

    async def run():
        response = event_stream.EventStream(frames())
        try:
            await response({"type": "http", "method": "GET"}, asyncio.Event().wait, send)
        finally:
            assert closed

    asyncio.run(asyncio.wait_for(run(), 30))
    return taken


def test_only_a_subscriber_that_stops_reading_is_dropped(monkeypatch):
    monkeypatch.setattr(event_stream, "STALLED_SECONDS", 0.01)
    assert len(follow(reads=100)) == 42
    with pytest.raises(ClientDisconnect):
        follow(reads=5)
