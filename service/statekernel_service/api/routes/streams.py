"""Server-sent events: every commit once and in order, or a `resync` that announces the gap.

On a shared stream, one instance's failure ends no other. Each has at most one run of events waiting
to be sent, and they take turns, so a backlog in one does not hold up the rest.
"""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from typing import Annotated

import msgspec
from fastapi import APIRouter, Depends, Query
from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import Response

from statekernel import Budgets, Change, CursorInvalid, RevisionPruned, RevisionUnknown, StateError
from statekernel.backends.base import QueryAnswer
from statekernel.backends.requests import position
from statekernel.core.cursor import Position, parse_position
from statekernel.core.document import raw
from statekernel.core.journal.changes import PageQuery
from statekernel.engine import history
from statekernel.engine.notifier import Topic
from statekernel_client import wire
from statekernel_service.api.event_stream import EventStream
from statekernel_service.api.openapi import documented, documented_stream
from statekernel_service.api.requests import backend_of, header, no_query, open_backend, read_body
from statekernel_service.catalog.catalog import ServedBackend

router = APIRouter(prefix="/v1/states/{state}/{instance}", tags=["read"])

_EVENTS: dict[str, type] = {"snapshot": wire.Snapshot, "change": Change, "resync": wire.Resync}
_GAPS = CursorInvalid, RevisionPruned, RevisionUnknown
_PAGE = 200
_MOST_SHARED = 4
_HEAD_SECONDS = 0.02
shared_router = APIRouter(tags=["read"], dependencies=[Depends(no_query)])


class StreamQuery(BaseModel, extra="forbid"):
    after: str | None = Field(None, description="A revision or a cursor. `Last-Event-ID` wins.")


class Head(msgspec.Struct, omit_defaults=True):
    """`reason` is given if the cursor before this one is no longer in the history."""

    revision: int
    cursor: str
    reason: str | None = None


class _Frames(msgspec.Struct, frozen=True):
    data: bytes
    end: Position
    more: bool


@router.get("/stream", **documented_stream(_EVENTS))
async def stream(request: Request, query: Annotated[StreamQuery, Query()]) -> Response:
    """Follow an instance. Each event's `id` is its cursor.

    With no cursor: a `snapshot` event, then `change` events. With a cursor that was pruned or is
    from another history: `resync` (a snapshot and the reason), then `change` events. A failure
    ends the stream with a `problem` event.

    An idle stream carries a comment every 15 s.
    """
    backend = backend_of(request)
    after = (header(request, b"last-event-id") or b"").decode("latin-1") or query.after
    at = None if after is None else parse_position(after, "the stream's cursor")
    return EventStream(follow(backend, at))


async def answer_events(answers: AsyncGenerator[QueryAnswer, None]) -> AsyncGenerator[bytes, None]:
    async with aclosing(answers):
        async for answer in answers:
            yield _frame(b"answer", answer.cursor, answer)


async def follow(
    backend: ServedBackend, at: Position | None, *, once: bool = False
) -> AsyncGenerator[bytes, None]:
    """Runs of whole events, until the worker stops. The first comes at once, and may be empty."""
    with backend.subscription() as (changed, topic):
        first = True
        while not backend.stopping:
            changed.clear()
            frames = topic.shared.get(at)
            if not isinstance(frames, _Frames):
                frames = await _next_frames(backend, topic, at)
            at = frames.end
            if frames.data or first:
                yield frames.data
            if once and not frames.more:
                return
            first = False
            # Neither a read nor a send need wait, so a backlog would keep the loop to itself.
            await (asyncio.sleep(0) if frames.more else changed.wait())


async def _follow_head(backend: ServedBackend, at: Position | None) -> AsyncGenerator[bytes, None]:
    with backend.subscription() as (changed, _):
        while not backend.stopping:
            changed.clear()
            head = await _head_after(backend, at)
            at = parse_position(head.cursor, "cursor")
            yield _frame(b"head", head.cursor, head)
            await asyncio.sleep(_HEAD_SECONDS)  # A burst of commits makes one event.
            await changed.wait()


async def _head_after(backend: ServedBackend, at: Position | None) -> Head:
    page = await backend.changes_async(PageQuery(None))
    # Checked second, so that a history replaced between the two reads is reported.
    try:
        if at is not None:
            await backend.changes_async(PageQuery(at, before=Position(at.revision)))
    except _GAPS as gap:
        page = await backend.changes_async(PageQuery(None))
        return Head(page.head, page.cursor, gap.code)
    return Head(page.head, page.cursor)


async def _next_frames(backend: ServedBackend, topic: Topic, at: Position | None) -> _Frames:
    if at is None:
        return await _snapshot(backend, topic, None)
    try:
        return await _shared(backend, topic, at, lambda: _changes(backend, topic, at))
    except _GAPS as gap:
        return await _snapshot(backend, topic, gap.code)


async def _shared(
    backend: ServedBackend, topic: Topic, key: object, make: Callable[[], Awaitable[_Frames]]
) -> _Frames:
    """Subscribers at the same place share one read of the journal and one encoding.

    A read on a thread is shared while it runs, as a task that no one subscriber's leaving cancels.
    """
    shared = topic.shared

    def settle(reading: asyncio.Future[_Frames]) -> None:
        if reading.cancelled() or reading.exception():
            shared.pop(key, None)
        elif key in shared:
            shared[key] = reading.result()

    found: _Frames | asyncio.Future[_Frames] | None = shared.get(key)
    if found is None:
        if backend.on_loop:
            found = shared[key] = await make()
        else:
            found = shared[key] = asyncio.ensure_future(make())
            found.add_done_callback(settle)
        if len(shared) > _MOST_SHARED:
            del shared[next(iter(shared))]
    return found if isinstance(found, _Frames) else await asyncio.shield(found)


async def _changes(backend: ServedBackend, topic: Topic, at: Position) -> _Frames:
    query = PageQuery(at, _PAGE)
    page = history.page_of(topic.latest, query) or await backend.changes_async(query)
    data = b"".join([_frame(b"change", change.cursor, change) for change in page.changes])
    end = parse_position(page.cursor, "cursor")
    return _Frames(data, end, more=end.revision < page.head)


async def _snapshot(backend: ServedBackend, topic: Topic, reason: str | None) -> _Frames:
    head = await backend.call(backend.read, None)

    async def make() -> _Frames:
        body = wire.Snapshot.of(head)
        if reason is not None:
            body = wire.Resync(body.revision, body.version, body.cursor, body.state, reason)
        data = _frame(b"resync" if reason else b"snapshot", head.cursor, body)
        return _Frames(data, parse_position(head.cursor, "cursor"), more=False)

    return await _shared(backend, topic, (head.cursor, reason), make)


def _frame(event: bytes, cursor: str, body: object) -> bytes:
    # Compact JSON has no line breaks, so one `data` line holds it.
    return b"id: %b\nevent: %b\ndata: %b\n\n" % (cursor.encode(), event, raw.encode(body))


_DECODER = msgspec.json.Decoder(wire.StreamRequest)
_BUDGETS = Budgets()
_DOCUMENTED = documented_stream({**_EVENTS, "answer": QueryAnswer, "head": Head})
_DOCUMENTED["openapi_extra"] = (
    documented(wire.Snapshot, body=wire.StreamRequest)["openapi_extra"]
    | _DOCUMENTED["openapi_extra"]
)


@shared_router.post("/v1/stream", **_DOCUMENTED)
async def shared_stream(request: Request) -> Response:
    """Follow many instances. This only reads.

    An `instance` event gives an index into `instances`; the `snapshot`, `change` and `resync`
    events after it are that instance's, or the `answer` events if it names a `query`, or the `head`
    events if it asks for those. A `dropped` event has the `index` of one that cannot be followed,
    and its `problem`. A `problem` event ends the whole stream.

    An item needs the same rights as its own stream would. To resume, or to change the list, send it
    again with each instance's last cursor as `after`. An item with a `query` takes no `after`.
    """
    body = await read_body(request, _DECODER, _BUDGETS, "event_bytes", _BUDGETS.event_bytes)
    return EventStream(_merged(request, body))


async def _merged(request: Request, body: wire.StreamRequest) -> AsyncGenerator[bytes, None]:
    outgoing: asyncio.Queue[bytes | Exception | None] = asyncio.Queue(1)

    async def forward(index: int, followed: wire.Followed) -> None:
        try:
            await _forward(request, index, followed, outgoing, once=body.once)
        except Exception as fault:
            await outgoing.put(fault)
        await outgoing.put(None)

    tasks = [asyncio.create_task(forward(*each)) for each in enumerate(body.instances)]
    try:
        for _ in tasks:
            while (item := await outgoing.get()) is not None:
                if isinstance(item, Exception):
                    raise item
                yield item
    finally:
        for task in tasks:
            task.cancel()


async def _forward(
    request: Request,
    index: int,
    followed: wire.Followed,
    outgoing: asyncio.Queue[bytes | Exception | None],
    *,
    once: bool,
) -> None:
    try:
        backend = open_backend(request, followed.state, followed.instance)
        after = position(followed.after, "after")
        is_latest_only = followed.head or followed.query is not None
        if followed.head:
            runs = _follow_head(backend, after)
        elif followed.query is None:
            runs = follow(backend, after, once=once)
        else:
            args = b"{}" if followed.args == raw.NULL else bytes(followed.args)
            runs = answer_events(backend.answers_async(followed.query, args))
        async with aclosing(runs):
            async for run in runs:
                # Naming the instance apart leaves its events the same bytes for all subscribers.
                await outgoing.put(b"event: instance\ndata: %d\n\n%b" % (index, run))
                if once and is_latest_only:
                    return
    except StateError as error:
        dropped = raw.encode({"index": index, "problem": wire.Problem.of(error)})
        await outgoing.put(b"event: dropped\ndata: %b\n\n" % dropped)
