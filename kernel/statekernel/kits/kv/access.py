"""A kv through an open store. Reading or writing a key costs what that key costs."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import statekernel as sk
from statekernel.kits.kv import queries
from statekernel.kits.kv.rules import conflict
from statekernel.kits.kv.schema import Commit, Delete, DeleteOp, Entry, Event, Set, SetOp, State


class View:
    """The keys as they were at one moment. Made by `Kv.view`.

    Reading a key that has changed since then loads the whole old state. If retention has removed
    that revision, the read raises `RevisionConflict`.
    """

    def __init__(self, store: sk.Store[State, Event]) -> None:
        self._store = store
        self._at = store.part("written", kind=int) or store.read().revision
        self._entries: dict[str, Entry] = {}

    def get(self, key: str, default: Any = None) -> Any:
        """The key's value at that moment, or `default`."""
        entry = self._entry(key)
        return deepcopy(entry.value) if entry.live else default

    def _entry(self, key: str) -> Entry:
        if key not in self._entries:
            self._entries[key] = self._fetch(key) if self._at else Entry()
        return self._entries[key]

    def _fetch(self, key: str) -> Entry:
        """A past revision costs the whole state, so the head answers for an unchanged key."""
        part = self._store.part
        entry = part("entries", key, kind=Entry)
        since = entry.written if entry else part("complete_since", kind=int)
        if not since or since > self._at:
            try:
                entry = part("entries", key, kind=Entry, revision=self._at)
            except sk.RevisionPruned:
                raise conflict(key) from None
        return entry or Entry()


class Transaction(View):
    """A view that also collects writes. Made by `Kv.transaction`."""

    def __init__(self, store: sk.Store[State, Event]) -> None:
        super().__init__(store)
        self._ops: dict[str, SetOp | DeleteOp] = {}
        self._ended = False

    def get(self, key: str, default: Any = None) -> Any:
        """The key's value, including this transaction's own writes, or `default`."""
        if (op := self._ops.get(key)) is None:
            return super().get(key, default)
        return deepcopy(op.value) if isinstance(op, SetOp) else default

    def set(self, key: str, value: Any) -> None:
        """Set the key when the transaction commits. The value is copied now."""
        self._gather(SetOp(key, deepcopy(value)))

    def delete(self, key: str) -> None:
        """Delete the key when the transaction commits."""
        self._gather(DeleteOp(key))

    def _gather(self, op: SetOp | DeleteOp) -> None:
        if self._ended:
            raise sk.StoreClosed("this transaction has ended; start another")
        self._entry(op.key)
        self._ops[op.key] = op

    def _commit(self) -> None:
        seen = {key: entry.revision for key, entry in self._entries.items()}
        since = self._at
        while seen:
            try:
                self._store.dispatch(Commit(seen, list(self._ops.values()), since))
                return
            except sk.RevisionConflict as refusal:
                if (self._store.part("untraced", kind=int) or 0) <= since:
                    raise
                # The state has forgotten deletes made meanwhile, so only the history can tell.
                try:
                    checked, since = since, self._unchanged_through(since)
                except sk.RevisionPruned:
                    raise refusal from None
                if since == checked:
                    raise

    def _unchanged_through(self, since: int) -> int:
        """The head, if no commit after `since` names a key that was seen."""
        for change in self._store.watch(after=since, timeout=0):
            named = self._entries.keys() if change.kind == "reset" else _keys_of(change.payload)
            for key in named:
                if key in self._entries:
                    raise conflict(key)
            since = change.revision
        return since


def _keys_of(event: dict[str, Any]) -> list[str]:
    return [op["key"] for op in event.get("ops", [event])]


class Kv:
    """Typed calls on a store that was opened on `kv.define(name)`."""

    def __init__(self, store: sk.Store[State, Event]) -> None:
        self.store = store

    def entry(self, key: str) -> Entry:
        """The key's revision and value. If the key is absent, `live` is false."""
        return self.store.part("entries", key, kind=Entry) or Entry()

    def get(self, key: str, default: Any = None) -> Any:
        """The key's value, in its JSON form, or `default`."""
        entry = self.entry(key)
        return entry.value if entry.live else default

    def items(self, prefix: str = "") -> dict[str, Any]:
        """The live keys that start with `prefix`, sorted. This reads the whole state."""
        # Run as a query, it would pass over every key too, and have to fit in one reply.
        return dict(queries.items(self.store.read().state, prefix, limit=None))

    def set(self, key: str, value: Any) -> int:
        """Set the key, and return its new revision."""
        return int(self.store.dispatch(Set(key, value)).reply["revision"])

    def delete(self, key: str) -> bool:
        """Delete the key, and return whether it was there."""
        return bool(self.store.dispatch(Delete(key)).reply["deleted"])

    def view(self) -> View:
        """Return a view for reading several keys as of one moment."""
        return View(self.store)

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """Commit the block's writes together at its end, or nothing if it raises.

        Raises `RevisionConflict`, with `key`, if a key that it read or wrote has changed meanwhile.
        """
        transaction = Transaction(self.store)
        try:
            yield transaction
        finally:
            transaction._ended = True
        transaction._commit()
