"""Removing a secret from the records of one history, which are given in their order."""

from collections.abc import Callable
from hashlib import sha256
from itertools import groupby
from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from statekernel.core import keys
from statekernel.core.context import is_timer_id
from statekernel.core.definition import Definition
from statekernel.core.document import raw
from statekernel.core.document.diff import Op
from statekernel.core.document.document import Document
from statekernel.core.document.patch import apply_patch, parse_patch
from statekernel.core.journal.journal import Commit, Revision
from statekernel.core.journal.records import KeyRecord
from statekernel.core.names import Address, agent_label
from statekernel.core.redaction.schema import check_event
from statekernel.core.redaction.secret import refusal
from statekernel.core.redaction.values import REF_FIELDS, Redactor, members_of, ref_in
from statekernel.core.work.queue import NO_WORK, Edits, Effect, Item, parse_edits

MarkOf = Callable[[int, bytes], bytes]
"""From a revision and its mark in the old history, to its mark in the new one."""


class RecordRedactor:
    def __init__(self, values: Redactor, definition: Definition[Any, Any] | None) -> None:
        self._values, self._definition = values, definition
        self._pending: dict[str, str] = {}
        """The old key of each item in the work queue, by its new key."""

    def base(self, old: Revision) -> Revision:
        """The oldest revision. If it changes, so does its digest, and with that every later one."""
        document = Document.parse(bytes(self._values.json(old.document.json(), "")))
        work_queue = NO_WORK.edited(self._edits({**old.work_queue.items}))
        new = replace(old, document=document, work_queue=work_queue)
        contents = new.contents()
        if contents == old.contents():
            return old
        return replace(new, digest=sha256(old.digest + contents).digest())

    def may_change(self, body: bytes) -> bool:
        """A commit for which this is false need not be given to `commit`."""
        edits_ref = bool(self._values.refs) and b'/locator"' in body
        return edits_ref or not body.endswith(b",{}]") or self._values.touches(body)

    def commit(self, old: Commit, number: int, before: Callable[[], Document]) -> Commit:
        """`before` gives the new history's state as of the commit before."""
        values = self._values
        event = old.event and values.text(old.event, "an event's name")
        role, newline, by = old.actor.partition("\n")
        ops = self._patch(old_ops := parse_patch(old.patch), before)
        edits = self._edits(old_edits := parse_edits(old.work, number))
        return replace(
            old,
            event=event,
            payload=values.json(old.payload, f"event {event}: "),
            patch=old.patch if ops == old_ops else Raw(raw.encode(ops)),
            key=old.key and values.text(old.key, "a forgotten key"),
            actor=values.text(role, "actor") + newline + redacted_by(values, by),
            work=old.work if edits == old_edits else Raw(raw.encode(edits)),
        )

    def key(self, address: Address, record: KeyRecord, mark_of: MarkOf) -> KeyRecord:
        """Its fingerprints stay, so that the write as it was first sent still replays."""
        values, old = self._values, keys.read_key(address, record)
        if values.secret.is_in(record.key):
            raise refusal(
                f"the text is in the idempotency key of revision {record.revision}, which would "
                "then stop no retry. Once no retry can come, forget the key with "
                "`statekernel prune --keys`"
            )
        receipts = []
        for revision, mark, skipped, reply in old.receipts:
            new = bytes(values.json(reply, "reply: "))
            values.counts["replies"] += new != reply
            receipts.append((revision, mark_of(revision, mark), skipped, new))
        return keys.write_key(record.key, replace(old, receipts=receipts), record.used_at)

    def _patch(self, old: list[Op], before: Callable[[], Document]) -> list[Op]:
        ops: list[Op] = []
        document, applied = None, 0
        for parent, group in groupby(old, _ref_edited_by):
            edits = list(group)
            if parent is not None and any(op.path.endswith("/locator") for op in edits):
                document, applied = apply_patch(document or before(), ops[applied:]), len(ops)
                if whole := self._ref_edits(document, self._pointer(parent), edits):
                    ops += whole
                    continue
            for op in edits:
                path = self._pointer(op.path)
                ops.append(Op(op.op, path, op.value and self._values.json(op.value, path)))
        return ops

    def _pointer(self, old: str) -> str:
        values, new = self._values, ""
        if not values.secret.is_in(old.encode()):
            return old
        for token in raw.pointer_tokens(old):
            new = raw.child_pointer(new, values.masked(token))
            values.text(token, new)
        return new

    def _ref_edits(self, document: Document, path: str, edits: list[Op]) -> list[Op]:
        """A patch from one reference to another leaves out what they share, and may no longer."""
        found = document.find(path)
        members = found and raw.split(found)
        if not isinstance(members, dict) or (ref := ref_in(members)) is None:
            return []
        given = {op.path.rpartition("/")[2]: op.value for op in edits}
        was = members_of(self._values.old_refs.get(ref.locator, ref))
        now = self._values.members(was | given, path)
        names = [name for name in members if name in now]
        changed = [name for name in names if name in given or now[name] != members[name]]
        return [Op("replace", f"{path}/{name}", now[name]) for name in changed]

    def _edits(self, old: Edits) -> Edits:
        edits: Edits = {}
        for old_key, item in old.items():
            kind, _, id = old_key.partition(":")
            key = f"{kind}:{self._values.text(id, 'the id of pending work')}"
            if key != old_key and not is_timer_id(key[2:]):
                raise refusal("a timer's id would not be valid, so choose another replacement")
            if self._pending.setdefault(key, old_key) != old_key or key in edits:
                raise self._values.equal_keys(f"the id {key[2:]} of pending work")
            if item is None:
                del self._pending[key]
            edits[key] = item and self._item(item, key[2:])
        return edits

    def _item(self, old: Item, id: str) -> Item:
        values = self._values
        lease = old.lease if isinstance(old, Effect) else None
        if values.secret.is_in(f"{old.name} {lease or ''}".encode()):
            raise refusal("the text is in the name or the lease of an effect or a timer")
        new = replace(old, id=id, payload=values.json(old.payload, f"work {old.name}: "))
        if isinstance(new, Effect):
            return replace(new, error=new.error and values.text(new.error, f"work {old.name}"))
        check_event(self._definition, new.name, bytes(old.payload), bytes(new.payload))
        return new


def redacted_by(values: Redactor, by: str) -> str:
    """It stays a valid label, however long the replacement is."""
    return agent_label(values.text(by, "by"), None)


def _ref_edited_by(op: Op) -> str | None:
    parent, _, name = op.path.rpartition("/")
    return parent if op.op == "replace" and name in REF_FIELDS else None
