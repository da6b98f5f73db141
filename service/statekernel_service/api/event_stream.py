"""An SSE response that drops a subscriber who has stopped reading."""

import asyncio
from collections.abc import AsyncIterator

from sse_starlette import EventSourceResponse
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send

STALLED_SECONDS = 30.0


class EventStream(EventSourceResponse):
    """One timer a stream: `send_timeout` sets one for each send, a third of a fan-out's cost."""

    def __init__(self, frames: AsyncIterator[bytes]) -> None:
        # A stopping worker ends its streams itself, well within this grace.
        super().__init__(frames, sep="\n", shutdown_grace_period=STALLED_SECONDS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        loop = asyncio.get_running_loop()
        begun = finished = 0
        timer: asyncio.TimerHandle

        async def counted_send(message: Message) -> None:
            nonlocal begun, finished
            begun += 1
            await send(message)
            finished += 1

        def look(begun_by_last_look: int) -> None:
            nonlocal timer
            if finished < begun_by_last_look:
                limit.reschedule(loop.time())
            else:
                timer = loop.call_later(STALLED_SECONDS, look, begun)

        timer = loop.call_later(STALLED_SECONDS, look, 0)
        try:
            async with asyncio.timeout(None) as limit:
                await super().__call__(scope, receive, counted_send)
        except TimeoutError:
            raise ClientDisconnect from None
        finally:
            timer.cancel()
