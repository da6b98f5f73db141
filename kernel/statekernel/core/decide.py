"""The rules of a write, for every driver and every interface.

Timers that are due fire first, as writes of their own. Then, in order: the role, the version, a
known key, the expected revision, the budgets, the payloads referred to, a pending migration, the
reducer. Writes are decided one after another, each against what the earlier ones left. A refused
write leaves nothing behind, its key included. What a step has no time for is left to the next.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import zip_longest
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import msgspec

from statekernel.core import keys
from statekernel.core.codec.errors import CodecError
from statekernel.core.commits import PendingCommits
from statekernel.core.definition import Definition
from statekernel.core.document import raw
from statekernel.core.document.document import Document
from statekernel.core.events import SPELLING_ALLOWANCE, Accepted, accept_event
from statekernel.core.journal.journal import Revision
from statekernel.core.journal.records import LOCATOR_PREFIX, CommitRecord, KeyRecord
from statekernel.core.migrate import check_not_newer
from statekernel.core.names import OWNER, Address
from statekernel.core.work.queue import OUTCOME
from statekernel.core.writes import Outcome, Step, Write
from statekernel.errors import (
    BudgetExceeded,
    Forbidden,
    IdempotencyConflict,
    InvalidEvent,
    InvalidInput,
    RevisionConflict,
    StateError,
)

if TYPE_CHECKING:
    from statekernel.core.journal.blobs import ReadParts

_skipped = attrgetter("skipped")
_sorted = msgspec.json.Encoder(order="sorted").encode


# Not `gc=False`: a refusal's traceback leads back here, and that cycle would never be freed.
class Decision(msgspec.Struct):
    head: Revision
    commits: list[CommitRecord] = []
    snapshots: list[Revision] = []
    keys: list[KeyRecord] = []
    outcomes: list[list[Outcome] | StateError | None] = []
    """None for a write that is left to a later step."""

    def take(self, draft: PendingCommits) -> None:
        if draft.commits:
            self.head = draft.head
            self.commits += draft.commits
            self.snapshots += draft.snapshots


def decide(
    definition: Definition[Any, Any],
    address: Address,
    head: Revision,
    writes: Iterable[Write],
    stored_keys: Sequence[KeyRecord],
    now: int,
    parts: "ReadParts",
    step: Step,
) -> Decision:
    """What to append for `writes`, and the outcomes or the refusal of each."""
    decision, known = Decision(head), {}
    for record in stored_keys:
        known[record.key] = record
    for write in writes:
        # A known key commits nothing, so it need not wait for anything.
        replays = bool(known) and write.key is not None and write.key.encode() in known
        due = decision.head.work_queue.due
        if due is not None and due <= now and write.kind != "migrate" and not replays:
            from statekernel.core.work.rules import do_due_work  # Most hooks never need it.

            before = PendingCommits(definition, address, write, now, decision.head)
            goes_on = do_due_work(before, step)
            decision.take(before)
        else:
            goes_on = replays or step.has_time()
        if not goes_on:
            decision.outcomes.append(None)
            continue
        draft = WriteCheck(definition, address, write, now, decision.head)
        draft.parts = parts
        try:
            decision.outcomes.append(draft.decide(known))
        except StateError as refusal:
            decision.outcomes.append(refusal)
            continue
        decision.take(draft)
        if draft.key is not None:
            decision.keys.append(draft.key)
            known[draft.key.key] = draft.key
    return decision


class WriteCheck(PendingCommits, gc=False):
    """A caller's write, which must pass every rule."""

    key: KeyRecord | None = None
    parts: "ReadParts | None" = None
    """None in a preview, which leaves the payloads to its commit."""
    _accepted: Document | None = None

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
            self.migrate()
        if write.kind == "events":
            outcomes = []
            for event in events:
                outcomes.append(self.apply(event))
                write.deadline.check()
        else:
            outcomes = [self._carry_out()]
        if all(map(_skipped, outcomes)):
            self.head, self.commits = before, []  # Not even the migration is committed.
            return [self.outcome(skipped=True, reply=outcome.reply) for outcome in outcomes]
        if key:
            self.key = keys.write_key(key, keys.remember(write, essential, outcomes), self.now)
        return outcomes

    def _carry_out(self) -> Outcome:
        if self.write.kind == "migrate":
            return self.outcome(skipped=not self.commits)
        if self.write.kind == "reset":
            document = self._reset_document()
            if self.write.state is not None:
                self._check_payloads(document.json())
            outcome = self.reset(document)
        else:
            from statekernel.core.work.rules import act

            if self.write.action.verb == "resolve":
                self._check_payloads(raw.encode(self.write.action.result))
            outcome = act(self, self.write.action)
        self.write.deadline.check()
        return outcome

    def _check_role(self) -> None:
        write, role = self.write, self.write.actor
        if write.kind == "work" and write.action.for_runners:
            if role not in self.definition.writers.get(OUTCOME, ()):
                advice = f"writers={{{OUTCOME!r}: {{{role!r}}}}} would let it"
                raise Forbidden(f"the role {role} may not run effects of {self.address}; {advice}")
        elif write.kind != "events":
            verb = write.action.verb if write.kind == "work" else write.kind
            raise Forbidden(f"only the owner may {verb} {self.address}, not {role}")
        for name, _ in write.events:
            if not self.definition.may_send(role, name):
                raise Forbidden(f"the role {role} may not send {name} to {self.address}")

    def _replay(self, remembered: keys.Remembered) -> list[Outcome]:
        if remembered.literal == keys.literal_fingerprint(self.write):
            return remembered.replay()
        with suppress(BudgetExceeded, InvalidEvent, InvalidInput):
            events = [accept_event(self.definition, *event) for event in self.write.events]
            if remembered.essential == self._essential(events):
                return remembered.replay()
        advice = "give each distinct write a key of its own"
        if self.write.kind == "work" and self.write.action.verb == "resolve":
            advice = "this lease already has another outcome"
        raise IdempotencyConflict(
            f"this key was first used with other input, at revision {remembered.receipts[-1][0]} "
            f"of {self.address}; {advice}",
            key=self.write.key,
        )

    def _essential(self, events: list[Accepted]) -> bytes:
        write = self.write
        if write.kind == "work":
            return keys.fingerprint(write.action.verb, _sorted(write.action))
        if write.state is not None:
            return keys.fingerprint(write.kind, _sorted(raw.parse(self._reset_document().json())))
        codecs = self.definition.event_codecs
        inputs = [(e.name, codecs[e.name].essence(e.value, e.payload, e.sent)) for e in events]
        return keys.fingerprint(write.kind, inputs)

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
            self._check_payloads(event.payload)
            events.append(event)
        return events

    def _check_payloads(self, json: bytes) -> None:
        # Not `in`, which on bytes first tries its operand as a number, and pays for an exception.
        if json.find(LOCATOR_PREFIX) >= 0 and self.parts is not None:
            from statekernel.core.journal.blobs import check_held  # Most hooks never need it.

            check_held(self.parts, self.address, json)

    def _reset_document(self) -> Document:
        state, budgets = self.write.state, self.definition.budgets
        if state is None:
            return self.definition.initial
        most = max(budgets.state_bytes, self.head.document.size)
        try:
            # Not decoded if it is too large even without its spaces and with its escapes undone.
            if len(state) > most and raw.least_size(state) > most:
                raise budgets.exceeded("state_bytes", f"a state of {len(state)} bytes")
            self._accepted = self._accepted or self.definition.state_codec.accept(state)
            return self._accepted
        except CodecError as mismatch:
            raise InvalidInput(f"the state to reset to is not valid: {mismatch}") from None
        except RecursionError:
            raise budgets.too_deep("the state") from None
