"""The rules of a write, for every driver and every interface.

In order: the role, the version, a known key, the expected revision, the budgets, a pending
migration, the reducer. Writes are decided one after another, each against what the earlier ones
left. A refused write leaves nothing behind, its key included.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import zip_longest
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import Raw

from statekernel.core import journal, keys, raw
from statekernel.core.context import Context
from statekernel.core.cursor import MARK_BYTES
from statekernel.core.definition import Definition
from statekernel.core.diff import diff_documents
from statekernel.core.document import Document
from statekernel.core.journal import Commit, Kind, Revision
from statekernel.core.migrate import check_not_newer, current_document
from statekernel.core.misfit import Misfit
from statekernel.core.names import OWNER, Address
from statekernel.core.patch import Op
from statekernel.core.reduce import SPELLING_ALLOWANCE, Accepted, accept_event, reduce_event
from statekernel.core.stored import CommitRecord, KeyRecord
from statekernel.core.writes import Outcome, Write
from statekernel.errors import (
    BudgetExceeded,
    Forbidden,
    IdempotencyConflict,
    InvalidEvent,
    InvalidInput,
    MigrationFailure,
    MigrationMissing,
    RevisionConflict,
    StateError,
)

_NOT_NESTING = bytes(range(256)).translate(None, b"{[/")
_skipped = attrgetter("skipped")
_sorted = msgspec.json.Encoder(order="sorted").encode


class Decision(msgspec.Struct, gc=False):
    head: Revision
    commits: list[CommitRecord] = []
    snapshots: list[Revision] = []
    keys: list[KeyRecord] = []
    outcomes: list[list[Outcome] | StateError] = []


def decide(
    definition: Definition[Any, Any],
    address: Address,
    head: Revision,
    writes: Sequence[Write],
    stored_keys: Sequence[KeyRecord],
    now: int,
) -> Decision:
    """What to append for `writes`, and the outcomes or the refusal of each."""
    decision, known = Decision(head), {}
    for record in stored_keys:
        known[record.key] = record
    for write in writes:
        draft = _Draft(definition, address, write, now, decision.head)
        try:
            decision.outcomes.append(draft.decide(known))
        except StateError as refusal:
            decision.outcomes.append(refusal)
            continue
        if draft.commits:
            decision.head = draft.head
            decision.commits += draft.commits
            decision.snapshots += draft.snapshots
        if draft.key is not None:
            decision.keys.append(draft.key)
            known[draft.key.key] = draft.key
    return decision


class _Draft(msgspec.Struct, gc=False):
    """The records of one write, kept apart until all of it has passed."""

    definition: Definition[Any, Any]
    address: Address
    write: Write
    now: int
    head: Revision
    commits: list[CommitRecord] = []
    snapshots: list[Revision] = []
    key: KeyRecord | None = None

    def decide(self, known: Mapping[bytes, KeyRecord]) -> list[Outcome]:
        write, before = self.write, self.head
        if write.actor != OWNER:
            self._check_role()
        outdated = before.version != self.definition.version
        if outdated:
            check_not_newer(self.definition, before.version)
        key = None if write.key is None else write.key.encode()
        if key is not None and key in known:
            return self._replay(keys.read_key(self.address, known[key]))
        if write.expected is not None:
            self._check_expected()
        write.deadline.check()
        events = self._admit()
        # Taken before the reducer runs, as it may edit the event.
        essential = self._essential(events) if key else b""
        if outdated:
            self._migrate()
        if write.kind == "events":
            outcomes = list(map(self._apply, events))
        else:
            outcomes = [self._reset() if write.kind == "reset" else self._outcome(not self.commits)]
        if all(map(_skipped, outcomes)):
            self.head, self.commits = before, []  # Not even the migration is committed.
            return [self._outcome(skipped=True, reply=outcome.reply) for outcome in outcomes]
        if key:
            self.key = keys.write_key(key, keys.remember(write, essential, outcomes), self.now)
        return outcomes

    def _check_role(self) -> None:
        role = self.write.actor
        if self.write.kind != "events":
            raise Forbidden(f"only the owner may {self.write.kind} {self.address}, not {role}")
        for name, _ in self.write.events:
            if not self.definition.may_send(role, name):
                raise Forbidden(f"the role {role} may not send {name} to {self.address}")

    def _replay(self, remembered: keys.Remembered) -> list[Outcome]:
        if remembered.literal == keys.literal_fingerprint(self.write):
            return remembered.replay()
        with suppress(BudgetExceeded, InvalidEvent, InvalidInput):
            events = [accept_event(self.definition, *event) for event in self.write.events]
            if remembered.essential == self._essential(events):
                return remembered.replay()
        raise IdempotencyConflict(
            f"this key was first used with other input, at revision {remembered.receipts[-1][0]} "
            f"of {self.address}; give each distinct write a key of its own",
            key=self.write.key,
        )

    def _essential(self, events: list[Accepted]) -> bytes:
        if self.write.state is not None:
            state = raw.parse(self._reset_document().json())
            return keys.fingerprint(self.write.kind, _sorted(state))
        codecs = self.definition.event_codecs
        inputs = [(e.name, codecs[e.name].essence(e.value, e.payload, e.sent)) for e in events]
        return keys.fingerprint(self.write.kind, inputs)

    def _check_expected(self) -> None:
        expected, head = self.write.expected, self.head
        if expected and not (
            expected.revision == head.number and head.digest.startswith(expected.mark)
        ):
            found = head.cursor if expected.mark else head.number
            raise RevisionConflict(
                f"{self.address} is at revision {found}, not {expected}; read it again and retry",
                head=head.number,
                cursor=head.cursor,
            )

    def _admit(self) -> list[Accepted]:
        write, budgets = self.write, self.definition.budgets
        if write.key is not None and len(write.key) > budgets.key_length:
            raise budgets.exceeded("key_length", f"a key of {len(write.key)} characters")
        if len(write.events) > budgets.batch_events:
            raise budgets.exceeded("batch_events", "the batch")
        events, copies, write.copies = [], write.copies, ()
        for (name, sent), copy in zip_longest(write.events, copies):
            if len(sent) > SPELLING_ALLOWANCE * budgets.event_bytes:
                budgets.check_value(sent, "the event")
            if copy is None:
                event = accept_event(self.definition, name, sent)
            else:
                event = Accepted(name, copy, sent, sent)
            budgets.check_value(event.payload, "the event")
            events.append(event)
        return events

    def _migrate(self) -> None:
        remaining = self.write.deadline.remaining()
        try:
            document = current_document(self.definition, self.head)
        except (MigrationFailure, MigrationMissing):
            if self.write.kind == "reset":
                return  # A reset needs nothing of the old state, and is the way out of a dead end.
            raise
        payload = raw.encode({"from": self.head.version, "to": self.definition.version})
        self._commit(
            "migrate", None, payload, document, diff_documents(self.head.document, document)
        )
        self.write.deadline.resume(remaining)

    def _apply(self, event: Accepted) -> Outcome:
        ctx = Context(self.head.number + 1, self.write.actor, self.now)
        document, ops, reply = reduce_event(self.definition, self.head.document, event, ctx)
        if not ctx._skipped:
            self._commit("event", event.name, event.payload, document, ops)
        self.write.deadline.check()
        return self._outcome(ctx._skipped, reply)

    def _reset(self) -> Outcome:
        document = self._reset_document()
        self._commit("reset", None, b"null", document, diff_documents(self.head.document, document))
        self.write.deadline.check()
        return self._outcome(skipped=False)

    def _reset_document(self) -> Document:
        state, budgets = self.write.state, self.definition.budgets
        if state is None:
            return self.definition.initial
        if len(state) > SPELLING_ALLOWANCE * budgets.state_bytes:
            raise budgets.exceeded("state_bytes", f"a state of {len(state)} bytes")
        try:
            return self.definition.state_codec.accept(state)
        except Misfit as misfit:
            raise InvalidInput(f"the state to reset to is not valid: {misfit}") from None
        except RecursionError:
            raise budgets.too_deep("the state") from None

    def _commit(
        self, kind: Kind, event: str | None, payload: bytes, after: Document, ops: list[Op]
    ) -> None:
        write, budgets = self.write, self.definition.budgets
        # A state already past a lowered budget may still shrink.
        if after.size > budgets.state_bytes and after.size > self.head.document.size:
            raise budgets.exceeded("state_bytes", f"a state of {after.size} bytes")
        patch = raw.encode(ops)
        # No value lies deeper than the patch has brackets and slashes, which are quick to count.
        if len(patch.translate(None, _NOT_NESTING)) > budgets.depth:
            for op in ops:
                if raw.deeper_than(op.value, budgets.depth - op.path.count("/")):
                    raise budgets.too_deep("the state")
        key = None if kind == "migrate" else write.key
        version = self.definition.version
        commit = Commit(kind, version, self.now, event, Raw(payload), Raw(patch), key, write.actor)
        self.head, record = journal.write_commit(self.head, commit, after)
        self.commits.append(record)
        if journal.snapshot_due(self.head.backlog, after.size):
            self.head = msgspec.structs.replace(self.head, backlog=0)
            self.snapshots.append(self.head)

    def _outcome(self, skipped: bool, reply: bytes = b"") -> Outcome:
        head = self.head
        state = head if self.write.with_state else None
        return Outcome(head.number, head.digest[:MARK_BYTES], reply, skipped, False, state)
