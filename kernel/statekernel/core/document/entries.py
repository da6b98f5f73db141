"""What `Table` and `Log` share: a field is stored with each entry as its own bytes.

A stored collection and the reducer's view of it both record edits beside a base which they never
change, so neither a commit nor a private copy costs a pass over the entries. Every stored entry
that a write reads, replaces or removes must be one that today's type holds whole.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import cache, partial
from math import isqrt
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

from msgspec import Raw, Struct

from statekernel.core.codec.errors import CodecError
from statekernel.core.codec.type_info import Field, pydantic_adapter
from statekernel.core.document import raw
from statekernel.core.document.diff import Op, diff, outweigh
from statekernel.errors import MigrationMissing

if TYPE_CHECKING:
    from statekernel.core.codec.codec import Codec
    from statekernel.core.find.indexes import BoundIndex
    from statekernel.core.find.selection import Indexed, Row

K = TypeVar("K")
V = TypeVar("V")

_LARGE_ENTRY = 4096
_FEW_OPS = 8
DecodeEntry = Callable[[Raw, str | int], Any]
Purpose = Literal["read", "query", "commit"]
"""A read takes whatever decodes. A query refuses a renamed field, and a commit any loss."""

# While a state is encoded or decoded, its tables and logs stand in the JSON as indexes into this.
BOUND: ContextVar[tuple[Any, ...]] = ContextVar("statekernel.views", default=())


class OnDisk:
    """Marks the base of a stored collection whose entries are read from a read model."""

    first: int
    end: int
    """Its entries are numbered in their order, from `first` up to this."""


class Stored(ABC):
    """A published collection never changes. `fork` gives an editable one, and `seal` publishes it.

    `_weight` counts each entry's JSON with the comma or bracket after it.
    """

    __slots__ = ()  # Only one base may have slots, so each subclass declares `_weight`.

    def __init__(self, base: dict[str, Raw] | list[Raw], size: int) -> None:
        super().__init__(base)  # type: ignore[call-arg]
        self._weight: int = size - 1 if base else 0  # type: ignore[misc]

    @property
    def size(self) -> int:
        return 1 + (self._weight or 1)

    def json(self) -> Raw:
        return Raw(raw.encode(self.flat()))

    @abstractmethod
    def flat(self) -> Any: ...

    def on_disk(self) -> Any:
        """Its base, if that is in a read model."""
        base = self._base  # type: ignore[attr-defined]
        return base if isinstance(base, OnDisk) else None

    @abstractmethod
    def changes(self) -> tuple[list[int], list[tuple["Row", Raw]], list["Row"]]:
        """To a base on disk: the entries removed, those edited with what they were, those added."""


class Findable(ABC, Generic[K, V]):
    """The calls that `Table` and `Log` share. `core/find/selection.py` uses the private ones."""

    __slots__ = ()
    _field: "LargeField | None"

    def find(
        self,
        where: Mapping[str, Any] | None = None,
        *,
        order_by: str | tuple[str, ...] | None = None,
        limit: int | None = None,
        offset: int = 0,
    ) -> dict[K, V]:
        """Return the entries whose fields have the values in `where`, or lie in its ranges.

        A field may be a dotted path. A list or set field matches if it holds the value. In
        `order_by`, `-` before a field sorts descending, and ties keep the collection's order.

        Times and decimals compare as in Python, and enums by value. `None` sorts first and is in no
        `Between` range. An unknown field raises `InvalidInput`.
        """
        return _selection().find(self, where, order_by, limit, offset)  # type: ignore[no-any-return]

    def count_where(self, where: Mapping[str, Any] | None) -> int:
        """Count the entries that `find` would return."""
        return _selection().count_where(self, where)  # type: ignore[no-any-return]

    def search(
        self, text: str, where: Mapping[str, Any] | None = None, *, limit: int | None = 10
    ) -> dict[K, V]:
        """Return the entries with any of these words in their `TextIndex` fields, best first.

        The ranking is BM25. Case, accents and English endings are ignored. Identifiers and paths
        are split into words, and Chinese and Japanese text is found too.
        """
        return _selection().search(self, text, where, limit)  # type: ignore[no-any-return]

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, key: K, /) -> V: ...

    @abstractmethod
    def _places(self) -> Iterable[tuple[int, K]]:
        """Every key, after a number that orders it."""

    @abstractmethod
    def _peek(self, key: K) -> Any:
        """An entry to look at, which a commit need not then check for edits."""

    @abstractmethod
    def _indexed(self) -> tuple["Indexed | None", list[tuple[int, K]]]:
        """The entries in a read model, if any; and the places of those that may differ from it."""

    @abstractmethod
    def _locate(self, row: "Row") -> tuple[int, K] | None:
        """The place of a read model's entry, unless it is gone or may differ."""

    @abstractmethod
    def _key_if_unchanged(self) -> Callable[["Row"], K] | None:
        """What gives a row's key, if every entry is as the read model has it."""


@cache
def _selection() -> Any:
    from statekernel.core.find import selection  # Most hooks never need it.

    return selection


def worth_folding(edits: int, entries: int) -> bool:
    """The square root balances copying the edits at each fork against folding them into a base."""
    return edits > 16 + 2 * isqrt(entries)


def migration_missing(mismatch: CodecError) -> MigrationMissing:
    return MigrationMissing(
        f"today's schema does not hold the stored state: {mismatch}. Put the schema back, or raise "
        "version= and add a step to migrations=",
        path=mismatch.path,
    )


class EntryCheck(Struct):
    """Shared by the views of one copy of a state."""

    purpose: Purpose
    mismatch: CodecError | None = None

    def raise_if_failed(self) -> None:
        """The author's code may have caught the first refusal, and carried on without the entry."""
        if self.purpose == "commit" and self.mismatch:
            raise migration_missing(self.mismatch) from None


class LargeField(ABC):
    stored_as: type[Stored]
    shown_as: Any

    def __init__(self, field: Field, codec: "Codec[Any]") -> None:
        self.name, self.attribute = field.name, field.attribute
        self.entry_hint, self._codec = codec.hint, codec
        self.pydantic_schema = codec.pydantic_schema
        self._pointer = raw.child_pointer("", field.name)
        # The last large entry dumped, and the copy that validated it: the next caller's, once.
        self._proved: tuple[Raw, list[Any]] = (Raw(), [])
        self._last_dumped: Raw | None = None
        self.indexes: dict[str, BoundIndex] = {}
        self.plans: dict[Any, Any] = {}
        """The read model's statements, by the shape of what is asked."""
        self.scans = 0
        """How often a long loop has stood in for an index."""

    def peek(self, entry: Raw, key: str | int) -> Any:
        try:
            return self._codec.decode_unless_renamed(entry)
        except CodecError as mismatch:
            raise migration_missing(mismatch.under(self.name, key)) from None

    def is_stored_as(self, value: Any, entry: Raw) -> bool:
        """Whether an entry that was read is still what it was."""
        with suppress(CodecError):
            return self._codec.encode(value) == self._codec.encode(self._codec.decode(entry))
        return False

    def view(self, stored: Any, check: EntryCheck) -> Any:
        return self._view(stored, partial(self._decode, check))

    def commit(self, value: Any, stored: Any, ops: list[Op]) -> Any:
        """The stored collection for what the reducer left, adding the change to `ops`."""
        mark, last_dumped = len(ops), self._last_dumped
        if (new := self._commit_edits(value, stored, ops)) is not None:
            if len(new) > len(stored) > 0 and (newest := self._newest(stored))[0] != last_dumped:
                # Or entries of two shapes would mix, and a forgotten migration would meet both.
                self.peek(*newest)
            many = len(ops) > mark + _FEW_OPS and len(new) <= len(stored)
            if many and outweigh(ops[mark:], self._pointer, new.size):
                ops[mark:] = [Op("replace", self._pointer, new.json())]
            return new
        new = self._build(value)
        if stored is not None and (before := stored.json()) != (after := new.json()):
            unchanged = {bytes(entry) for _, entry in self._pairs(new)}
            for key, entry in self._pairs(stored):
                if bytes(entry) not in unchanged:
                    self.check_holds(entry, key)
            diff(before, after, self._pointer, ops)
        return new

    def accept(self, sent: Any) -> Any:
        """The stored collection for entries from outside."""
        entries = sent.flat()
        for key, entry in self._pairs(sent):
            try:
                entries[key] = Raw(self._codec.accept(bytes(entry))[1])
            except CodecError as mismatch:
                raise mismatch.under(self.name, key) from None
        return self.stored_as(entries, len(raw.encode(entries)))

    @abstractmethod
    def _view(self, stored: Any, decode: DecodeEntry) -> Any: ...

    @abstractmethod
    def _build(self, value: Any) -> Any:
        """The stored collection for a whole value."""

    @abstractmethod
    def _commit_edits(self, view: Any, stored: Any, ops: list[Op]) -> Any:
        """None unless `view` is a view of `stored`."""

    @abstractmethod
    def _pairs(self, stored: Any) -> Iterable[tuple[Any, Raw]]: ...

    @abstractmethod
    def _newest(self, stored: Any) -> tuple[Raw, str | int]: ...

    def _decode(self, check: EntryCheck, entry: Raw, key: str | int) -> Any:
        proved, spare = self._proved
        if spare and entry == proved:
            with suppress(IndexError):  # Another thread has just taken it.
                return spare.pop()
        if check.purpose == "query":
            return self.peek(entry, key)
        try:
            value = self._codec.decode(entry)
            if check.purpose == "commit" and self._codec.encode(value) != bytes(entry):
                self._codec.check_holds(entry)
        except CodecError as mismatch:
            check.mismatch = mismatch.under(self.name, key)
            raise migration_missing(check.mismatch) from None
        return value

    def _dump(self, value: Any, key: str | int) -> Raw:
        try:
            data, copy = self._codec.dump_with_copy(value)
        except CodecError as mismatch:
            raise mismatch.under(self.name, key) from None
        entry = self._last_dumped = Raw(data)
        if len(data) >= _LARGE_ENTRY and copy is not None:
            self._proved = entry, [copy]
        return entry

    def check_holds(self, entry: Raw, key: str | int) -> None:
        try:
            self._codec.check_holds(entry)
        except CodecError as mismatch:
            raise migration_missing(mismatch.under(self.name, key)) from None


def bound_index(view: object) -> int | None:
    for index, bound in enumerate(BOUND.get()):
        if bound is view:
            return index
    return None


def pydantic_schema(view: type, plain: Any, arguments: tuple[Any, ...], handler: Any) -> Any:
    from pydantic_core import core_schema, to_json

    def validate(value: Any, validate_plain: Callable[[Any], Any], info: Any) -> Any:
        if type(value) is int and BOUND.get():
            return BOUND.get()[value]
        if isinstance(value, view):
            return value
        if info.mode == "json":
            # `validate_plain` would apply the rules for Python objects, which strict types fail.
            adapter = pydantic_adapter(plain[arguments], info.config)
            return view(adapter.validate_json(to_json(value)))
        return view(validate_plain(value))

    def serialize(value: Any, serialize_plain: Callable[[Any], Any]) -> Any:
        index = bound_index(value)
        return serialize_plain(plain(value)) if index is None else index

    inner = handler.generate_schema(plain[arguments])
    serialization = core_schema.wrap_serializer_function_ser_schema(serialize, schema=inner)
    return core_schema.with_info_wrap_validator_function(
        validate, inner, serialization=serialization
    )
