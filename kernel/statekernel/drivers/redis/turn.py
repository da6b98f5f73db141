"""A writer's turn. One script stores all of it, if every instance is still as the turn saw it.

A new instance that outgrows a batch goes ahead to a draft, which that script only has to rename.
"""

import os
import time
from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from typing import Any

from statekernel.core.journal.records import Append, HeadRecord, KeyRecord
from statekernel.core.names import Address
from statekernel.drivers.base import HeadMoved, Turn
from statekernel.drivers.redis import records, scripts
from statekernel.drivers.redis.reader import DAMAGED, RedisReader, View
from statekernel.drivers.redis.server import Argument, ReplyLost, Server
from statekernel.drivers.redis.tickets import DRAFT_MILLISECONDS, Ticket, Tickets
from statekernel.errors import OutcomeUnknown, StateError, StoreClosed, Unavailable

_PAUSE_SECONDS = 0.05
_TRUSTED_SECONDS = 1800  # Half of a receipt's life, since the server goes by another clock.
_BATCH_BYTES = 1 << 20
_BYTES_PER_EDIT = 400  # Stands for the server's time, and so bounds the edits in a batch.
_LAPSED = "the server lost the first part of a long write; nothing was changed. Try again"


class Senders:
    """Send a commit until its verdict is known. However often it is sent, it is stored once.

    Each has one commit under way at a time, and the server keeps a receipt of its latest. A receipt
    can expire or be evicted. Where that may have happened, a refused resend proves nothing.
    """

    def __init__(self, server: Server) -> None:
        self._server = server
        self._free: list[tuple[str, int]] = []

    def commit(self, arguments: Sequence[Argument], *, grows: bool) -> bytes:
        """A commit that does not grow the store is let through when memory is full."""
        try:
            sender, number = self._free.pop()
        except IndexError:
            sender, number = os.urandom(12).hex(), 1
        arguments = (sender, number, *arguments)
        sent_at = time.time()  # The monotonic clock stops while the machine sleeps.
        script = scripts.COMMIT if grows else scripts.COMMIT_EVEN_IF_FULL
        try:
            verdict: bytes = self._server.call_once(script, (0, *arguments))
        except ReplyLost:
            verdict = self._resend(arguments, sent_at)
        self._free.append((sender, number + 1))
        return verdict

    def _resend(self, arguments: Sequence[Argument], sent_at: float) -> bytes:
        ends = time.monotonic() + self._server.url.timeout
        while True:
            sent = (int(self._may_be_forgotten(sent_at)), *arguments)
            try:
                # The first sending may be what filled the memory.
                verdict: bytes = self._server.call_once(scripts.COMMIT_EVEN_IF_FULL, sent)
            except StateError as error:
                if isinstance(error, StoreClosed) or time.monotonic() >= ends:
                    raise OutcomeUnknown(f"a commit got no answer: {error.message}") from None
                time.sleep(_PAUSE_SECONDS)
            else:
                if verdict != b"done" and self._may_be_forgotten(sent_at):
                    raise OutcomeUnknown(
                        f"the reply to a commit was lost, and {self._server.url.location} may "
                        "since have evicted or expired its receipt"
                    )
                return verdict

    def _may_be_forgotten(self, sent_at: float) -> bool:
        return bool(self._server.why_not_durable) or time.time() - sent_at > _TRUSTED_SECONDS


class _Change:
    """What a turn does to one instance. With a `generation`, it replaces what is there."""

    def __init__(self, head: HeadRecord | None) -> None:
        self.head = head
        self.generation = "" if head else os.urandom(8).hex()
        self.batches = 0
        self.edits: list[records.Edit] = []

    def take_edits(self) -> list[Argument]:
        edits, self.edits = self.edits, []
        return [len(edits), *chain.from_iterable(edits)]

    def arguments(self, address: Address, stamp: bytes, record: bytes) -> list[Argument]:
        """For `lua/commit.lua`, which expects to find that stamp and that record."""
        head = self.head
        return [
            str(address),
            "drop" if head is None else "create" if self.generation else "append",
            stamp,
            record,
            self.generation,
            self.batches,
            records.write_head(head),
            "" if head is None or head.due is None else head.due,
            *self.take_edits(),
        ]


def try_append(senders: Senders, append: Append) -> bool:
    """With no ticket, the script makes the checks that a turn would have."""
    change = _Change(append.head)
    change.edits += records.edits_of(append)
    arguments = change.arguments(append.address, b"", records.write_head(append.expected))
    try:
        return senders.commit(["", *arguments], grows=True) == b"done"
    except Unavailable:
        return False  # Even on a full server, a turn may find that the key is a replay.


class RedisTurn(RedisReader, Turn):
    def __init__(self, server: Server, tickets: Tickets, senders: Senders, ticket: Ticket) -> None:
        super().__init__(server)
        self._tickets, self._senders, self._ticket = tickets, senders, ticket
        self._keys: dict[tuple[Address, bytes], bytes | None] = {}
        self._process = os.getpid()
        self._changes: dict[Address, _Change] = {}
        self._unsent: dict[Address, _Change] = {}
        self._unsent_bytes = 0
        self._grows = False

    def learn(self, wanted: Mapping[Address, Collection[bytes]], found: list[Any]) -> None:
        """Keep what came with the turn."""
        self.missed = missed = set[Address]()
        for (address, keys), its in zip(wanted.items(), found, strict=True):
            if its is None:
                missed.add(address)
            else:
                self._views[address] = View(*its[0])
                # An instance with no keys, or a damaged one, comes with no values.
                self._keys.update(zip(((address, key) for key in keys), its[1], strict=False))

    def keys(self, address: Address, keys: Collection[bytes]) -> list[KeyRecord]:
        if not keys or any((address, key) not in self._keys for key in keys):
            return super().keys(address, keys)
        values = {records.KEY + key: self._keys[address, key] for key in keys}
        return [
            records.read_key(name, value) for name, value in values.items() if value is not None
        ]

    def append(self, appends: Sequence[Append]) -> None:
        for append in appends:
            address = append.address
            change = self._changes.get(address) or _Change(self.head(address))
            if change.head != append.expected:
                raise HeadMoved
            self._changes[address], change.head = change, append.head
            self._grows |= bool(append.commits or append.parts)
            for edit in records.edits_of(append):
                change.edits.append(edit)
                if change.generation:
                    self._unsent[address] = change
                    self._unsent_bytes += _BYTES_PER_EDIT + len(edit[2])
                    if self._unsent_bytes >= _BATCH_BYTES:
                        self._send_drafts()

    def drop(self, address: Address) -> None:
        self._view(address)
        self._changes[address] = _Change(None)
        self._unsent.pop(address, None)

    def commit(self) -> None:
        if self._process != os.getpid():
            raise Unavailable("a turn cannot be carried across a fork; nothing was changed")
        if not self._changes:
            return
        arguments: list[Argument] = [self._ticket.name]
        for address, change in self._changes.items():
            view = self._views[address]
            record = b"" if view.stamp == DAMAGED else view.record
            arguments += change.arguments(address, view.stamp, record)
        verdict = self._senders.commit(arguments, grows=self._grows)
        if verdict == b"moved":
            raise HeadMoved
        if verdict != b"done":
            raise Unavailable(_LAPSED)
        self._tickets.forget(self._ticket)  # The script has left the queue.

    def close(self) -> None:
        super().close()
        if self._process == os.getpid() and self._tickets.forget(self._ticket):
            self._tickets.leave(self._ticket)

    def _send_drafts(self) -> None:
        arguments: list[Argument] = [DRAFT_MILLISECONDS]
        for address, change in self._unsent.items():
            if not change.batches:
                self._ticket.drafts.append((str(address), change.generation))
            arguments += (str(address), change.generation, change.batches, *change.take_edits())
            change.batches += 1
        self._unsent, self._unsent_bytes = {}, 0
        if self._server.run(scripts.DRAFT, *arguments) != b"done":
            raise Unavailable(_LAPSED)
