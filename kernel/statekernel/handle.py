"""What `Store` and `AsyncStore` share: typed values into writes, and outcomes into receipts."""

from __future__ import annotations

import os
from collections.abc import AsyncGenerator, Callable, Generator, Iterable
from contextlib import aclosing, closing
from functools import partial
from itertools import islice, repeat
from typing import Any, Generic, TypeVar

from statekernel.backends.base import Backend, Database, Part, QueryAnswer, rights_in_force
from statekernel.backends.requests import At, Follower, events_write, position, reset_write
from statekernel.core.codec.codec import codec_for
from statekernel.core.codec.errors import CodecError
from statekernel.core.cursor import Position
from statekernel.core.definition import Definition
from statekernel.core.document import raw
from statekernel.core.events import Event, encode_event
from statekernel.core.journal.changes import PageQuery
from statekernel.core.journal.journal import Revision
from statekernel.core.names import Address, address_of, check_by
from statekernel.core.writes import Outcome, Write
from statekernel.errors import InvalidInput, StoreClosed
from statekernel.results import Answer, QueryCall, Receipt, Snapshot, answer_at, migrated
from statekernel.scope import current_scope

S = TypeVar("S")
E = TypeVar("E")
R = TypeVar("R")
F = TypeVar("F", bound=Part | QueryAnswer | Revision)

Wrap = Callable[[Backend], Backend]


async def off_loop(call: Callable[..., R], *arguments: Any, **options: Any) -> R:
    import asyncio  # Not at the top, where every hook would pay for it.

    return await asyncio.to_thread(call, *arguments, **options)


def _pointer(path: tuple[str | int, ...]) -> str:
    pointer = ""
    for step in path:
        if not (isinstance(step, str) or (type(step) is int and step >= 0)):
            raise InvalidInput("each step of a path is a field's name, a key, or an index from 0")
        pointer = raw.child_pointer(pointer, step if isinstance(step, str) else str(step))
    try:
        pointer.encode()
    except UnicodeEncodeError:
        raise InvalidInput("each step of a path is well-formed text") from None
    return pointer


def _pin_for(found: Part | QueryAnswer | Revision, pin: Position | None) -> Position | Revision:
    return found if isinstance(found, Revision) else pin or found.at


class Handle(Generic[S, E]):
    def __init__(
        self,
        definition: Definition[S, E],
        address: Address,
        connect: Callable[[], Database],
        storage: object,
        wrap: Wrap | None = None,
        by: str | None = None,
        owner: Handle[S, E] | None = None,
    ) -> None:
        """`storage` is equal for any two handles that `connect` to the same place.

        A handle with an `owner` uses that one's database, and never closes it.
        """
        self.definition = definition
        self.address = address
        self.by = None if by is None else check_by(by)
        self._connect, self._wrap, self._owner = connect, wrap, owner
        self._pin = (storage, address)
        self._scope = current_scope() if definition.lifetime == "request" else None
        self._opened_with = rights_in_force.get()  # For threads, which do not inherit a context.
        self._closed = False
        self._open()

    def _open(self) -> None:
        database = self._owner._current_database() if self._owner else self._connect()
        try:
            backend = database.open(self.address, self.definition)
        except BaseException:
            if self._owner is None:
                database.close()
            raise
        self._database, self._backend = database, self._wrap(backend) if self._wrap else backend
        self._pid = os.getpid()

    def _current_database(self) -> Database:
        if (self._owner or self)._closed or self._closed or (self._scope and self._scope.ended):
            raise StoreClosed(f"the store of {self.address} is closed; open it again")
        if self._pid != os.getpid():
            self._open()  # The parent's is left alone: its locks and sockets are not ours to close.
        return self._database

    def backend(self) -> Backend:
        """For one call: this process's own, with the rights of whoever is calling now."""
        self._current_database()
        # Asked at each call, as a store that was opened on import serves every caller.
        callers = rights_in_force.get() or self._opened_with
        if callers is None or self._scope is not None:
            return self._backend
        return callers.authorize(self._backend, self.address, is_worker=self._database.is_worker)

    def close(self) -> None:
        was_open, self._closed = not self._closed, True
        if was_open and self._owner is None and self._pid == os.getpid():
            self._database.close()

    def fork(self, to: str, revision: At | None) -> Handle[S, E]:
        address = address_of(self.address.state, to)
        self.backend().fork(to, position(revision, "revision"))
        return Handle(self.definition, address, self._connect, self._pin[0], self._wrap, self.by)

    def sibling(self, instance: str) -> Handle[S, E]:
        address, owner = address_of(self.address.state, instance), self._owner or self
        storage = self._pin[0]
        return Handle(self.definition, address, self._connect, storage, self._wrap, self.by, owner)

    def unpin(self) -> None:
        """Let the request scope see what its own maintenance call did."""
        if scope := current_scope():
            scope.pins.pop(self._pin, None)

    async def close_async(self) -> None:
        if not self._closed and self._owner is None and self._pid == os.getpid():
            await self._database.leave_loop()
        self.close()

    def label(self, by: str | None) -> str | None:
        """A call's own `by`, or else the store's."""
        return self.by if by is None else check_by(by)

    def events(
        self,
        events: Iterable[E | Event],
        key: str | None,
        expected: At | None,
        with_state: bool,
        timeout: float | None,
        by: str | None,
    ) -> Write:
        # One past the budget is enough for a refusal, even from an endless iterator.
        budgets, encoded, copies = self.definition.budgets, [], []
        for event in islice(events, budgets.replayable("batch_events") + 1):
            name, payload, copy = encode_event(self.definition, event)
            encoded.append((name, payload))
            copies.append(copy)
        write = events_write(budgets, encoded, key, expected, timeout, self.label(by), with_state)
        write.copies = copies
        return write

    def reset(
        self,
        state: S | None,
        key: str | None,
        expected: At | None,
        timeout: float | None,
        by: str | None,
    ) -> Write:
        try:
            data = None if state is None else self._encode_state(state)
        except CodecError as mismatch:
            raise InvalidInput(f"the state to reset to is not valid: {mismatch}") from None
        except RecursionError:
            raise self.definition.budgets.too_deep("the state") from None
        return reset_write(self.definition.budgets, data, key, expected, timeout, self.label(by))

    def receipts(self, outcomes: list[Outcome]) -> list[Receipt[S]]:
        scope = current_scope()
        if scope is not None and not all(outcome.skipped for outcome in outcomes):
            last = outcomes[-1]
            scope.wrote(self._pin, Position(last.revision, last.mark), replayed=last.replayed)
        return list(map(Receipt, repeat(self.definition), outcomes))

    def read(self, revision: At | None) -> Snapshot[S]:
        return Snapshot(self.definition, self._fetch(revision, self.backend().read))

    def part(self, path: tuple[str | int, ...], kind: Any, revision: At | None) -> Any:
        pointer, backend = _pointer(path), self.backend()
        found = self._fetch(revision, lambda at: backend.part(at, pointer))
        if isinstance(found, Part) and found.version != self.definition.version:
            found = backend.read(found.at)  # A migration takes the whole state.
        if isinstance(found, Part):
            json = found.json
        else:
            json = migrated(self.definition, found).find(pointer)
        if json is None or (len(json) == 4 and bytes(json) == b"null"):
            return None
        try:
            return codec_for(kind).decode(json)
        except CodecError as mismatch:
            raise InvalidInput(f"the part does not fit the type asked for: {mismatch}") from None

    def query(self, call: QueryCall) -> Answer[Any]:
        found = self._fetch(None, partial(self.backend().query, call.name, call.args))
        if isinstance(found, Revision):
            found = answer_at(self.definition, found, call.name, call.args)
        return Answer(call, found)

    def answers(self, call: QueryCall, seconds: float) -> Generator[Answer[Any], None, None]:
        with closing(self.backend().answers(call.name, call.args, seconds)) as answers:
            for answer in answers:
                self.backend()  # Raises once the store is closed.
                yield Answer(call, answer)
        self.backend()

    async def answers_async(self, call: QueryCall) -> AsyncGenerator[Answer[Any], None]:
        async with aclosing(self.backend().answers_async(call.name, call.args)) as answers:
            async for answer in answers:
                self.backend()
                yield Answer(call, answer)
        self.backend()

    def _fetch(self, revision: At | None, fetch: Callable[[Position | None], F]) -> F | Revision:
        """From the revision asked for, else the one that the request scope pins, else the head."""
        scope = current_scope()
        if revision is not None or scope is None:
            return fetch(position(revision, "revision"))
        while not isinstance(pin := scope.pins.get(self._pin), Revision):
            found = fetch(pin)
            # Another task of this scope may have pinned the instance in the meantime.
            with scope.lock:
                if scope.pins.get(self._pin) is pin:
                    scope.pins[self._pin] = _pin_for(found, pin)
                    return found
        return pin

    def follower(self, after: At | None, timeout: float | None) -> Follower:
        """Without `after`, it reads the head now, so that no later commit is missed."""
        query = PageQuery(position(after, "after"), 500)
        if after is None:
            query = query.following(self.backend().changes(query))
        return Follower(query, timeout)

    def _encode_state(self, state: S) -> bytes:
        return self.definition.state_codec.commit(None, state)[0].json()
