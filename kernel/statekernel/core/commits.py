"""The commits of one write, kept apart until all of it has passed."""

from typing import Any

import msgspec
from msgspec import Raw

from statekernel.core.context import Context
from statekernel.core.cursor import MARK_BYTES
from statekernel.core.definition import Definition
from statekernel.core.document import raw
from statekernel.core.document.diff import Op, diff_documents
from statekernel.core.document.document import Document
from statekernel.core.events import Accepted
from statekernel.core.journal import journal
from statekernel.core.journal.journal import Commit, Kind, Revision
from statekernel.core.journal.records import CommitRecord
from statekernel.core.migrate import current_document
from statekernel.core.names import Address
from statekernel.core.reduce import CheckedWorkEncoder, asked_work, reduce_event
from statekernel.core.work.queue import NO_EDITS, Edits, WorkQueue
from statekernel.core.writes import Outcome, Write
from statekernel.errors import MigrationFailure, MigrationMissing

_NOT_NESTING = bytes(range(256)).translate(None, b"{[/")


class PendingCommits(msgspec.Struct, gc=False):
    """A step that raises leaves the draft as it was."""

    definition: Definition[Any, Any]
    address: Address
    write: Write
    now: int
    head: Revision
    commits: list[CommitRecord] = []
    snapshots: list[Revision] = []

    def migrate(self) -> None:
        with self.write.deadline.migrating():
            self._migrate()

    def _migrate(self) -> None:
        try:
            document = current_document(self.definition, self.head)
        except (MigrationFailure, MigrationMissing):
            if self.write.kind == "reset":
                return  # A reset needs nothing of the old state, and is the way out of a dead end.
            raise
        payload = raw.encode({"from": self.head.version, "to": self.definition.version})
        ops = diff_documents(self.head.document, document)
        self._commit("migrate", None, payload, document, ops, None)

    def apply(self, event: Accepted, edits: Edits | None = None) -> Outcome:
        """Run the reducer. `edits` are committed with the event, ahead of what it asks for."""
        head, definition = self.head, self.definition
        origin = self.address, head.digest, event.name, event.payload
        encoder = CheckedWorkEncoder(definition, head.work_queue)
        ctx = Context(head.number + 1, self.write.actor, self.write.by, self.now, origin, encoder)
        document, ops, reply = reduce_event(definition, head.document, event, ctx)
        if not ctx._skipped:
            if ctx._asked:
                edits = {**(edits or {}), **asked_work(head.work_queue, ctx)}
            self._commit("event", event.name, event.payload, document, ops, edits)
        return self.outcome(ctx._skipped, reply)

    def reset(self, document: Document) -> Outcome:
        """Pending work goes with the state that asked for it."""
        ops = diff_documents(self.head.document, document)
        self._commit(
            "reset", None, b"null", document, ops, dict.fromkeys(self.head.work_queue.items)
        )
        return self.outcome()

    def note(self, name: str, facts: dict[str, Any], edits: Edits) -> None:
        """Commit a change to the work queue alone."""
        self._commit("work", name, raw.encode(facts), self.head.document, [], edits)

    def outcome(self, skipped: bool = False, reply: bytes = b"") -> Outcome:
        head = self.head
        state = head if self.write.with_state else None
        return Outcome(head.number, head.digest[:MARK_BYTES], reply, skipped, False, state)

    def _commit(
        self,
        kind: Kind,
        event: str | None,
        payload: bytes,
        after: Document,
        ops: list[Op],
        edits: Edits | None,
    ) -> None:
        write, head, definition = self.write, self.head, self.definition
        budgets, version = definition.budgets, definition.version
        # A state already past a lowered budget may still shrink.
        if after.size > budgets.state_bytes and after.size > head.document.size:
            raise budgets.exceeded("state_bytes", f"a state of {after.size} bytes")
        patch = raw.encode(ops)
        # No value lies deeper than the patch has brackets and slashes, which are quick to count.
        if len(patch.translate(None, _NOT_NESTING)) > budgets.depth:
            for op in ops:
                if raw.deeper_than(op.value, budgets.depth - op.path.count("/")):
                    raise budgets.too_deep("the state")
        work_queue, work = head.work_queue, NO_EDITS
        if edits:
            work_queue, work = work_queue.edited(edits), Raw(raw.encode(edits))
            if kind == "event":
                self._check_growth(work_queue)
        # Whoever read a claim's key in the history could replay it, and so learn the lease.
        key = None if kind in ("migrate", "work") else write.key
        actor = write.actor if write.by is None else f"{write.actor}\n{write.by}"
        body = raw.encode(
            Commit(kind, version, self.now, event, Raw(payload), Raw(patch), key, actor, work)
        )
        number, backlog = head.number + 1, head.backlog + journal.weight(body)
        digest = journal.chain_digest(head.digest, number, body)
        # A snapshot is never made from a read model. It is then left for after the write.
        is_due = (
            journal.snapshot_due(backlog, after.size + work_queue.size) and not after.is_on_disk
        )
        self.head = Revision(number, digest, version, after, 0 if is_due else backlog, work_queue)
        self.commits.append(CommitRecord(number, digest, body))
        if is_due:
            self.snapshots.append(self.head)

    def _check_growth(self, work_queue: WorkQueue) -> None:
        budgets, before = self.definition.budgets, self.head.work_queue
        if len(work_queue.items) > max(budgets.pending_work, len(before.items)):
            raise budgets.exceeded("pending_work", "the number of pending effects and timers")
        if work_queue.size > max(budgets.state_bytes, before.size):
            raise budgets.exceeded("state_bytes", f"pending work of {work_queue.size} bytes")
