"""What a store gives back. Values are decoded on first use, and no repr shows one."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, overload

from msgspec import Raw

from statekernel import clock
from statekernel.backends.base import QueryAnswer
from statekernel.core.codec.codec import codec_for, dump_untyped
from statekernel.core.codec.errors import CodecError
from statekernel.core.codec.state import StateCodec
from statekernel.core.codec.type_info import fields_of
from statekernel.core.definition import Definition
from statekernel.core.document import raw
from statekernel.core.document.document import Document
from statekernel.core.journal.journal import Revision
from statekernel.core.migrate import check_not_newer, current_document
from statekernel.core.writes import Outcome
from statekernel.errors import InvalidInput, InvalidState, VersionMismatch

S = TypeVar("S")
T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
P = ParamSpec("P")

_state_codec: Callable[[type], StateCodec[Any]] = lru_cache(maxsize=64)(StateCodec)


def migrated(definition: Definition[Any, Any], revision: Revision) -> Document:
    """A revision at the definition's version, at no cost to a hook's time."""
    if revision.version == definition.version:
        return revision.document
    with clock.migrating():
        return current_document(definition, revision)


def answer_at(
    definition: Definition[Any, Any], revision: Revision, name: str, args: bytes
) -> QueryAnswer:
    from statekernel.core.queries.evaluate import evaluate  # Hooks that never query do not load it.

    migrated(definition, revision)  # It is kept, so `evaluate` takes none of a hook's time for it.
    value = evaluate(definition, revision, name, args)
    return QueryAnswer(revision.number, revision.cursor, Raw(value))


class QueryCall:
    """A call in Python as a backend takes it. One that names its query gets the JSON form."""

    __slots__ = ("name", "args", "decode")

    def __init__(
        self,
        definition: Definition[Any, Any],
        which: object,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> None:
        query = definition.query(which)
        self.name = query.name
        self.decode = raw.parse if isinstance(which, str) else query.codecs["return"].decode
        try:
            self.args = dump_untyped(query.named(args, kwargs) if args else kwargs, any_zone=True)
        except CodecError as mismatch:
            raise query.invalid(mismatch) from None
        except RecursionError:
            raise definition.budgets.too_deep(f"the input of query {query.name}") from None


class Answer(Generic[T_co]):
    """What a query returned, and the revision that it saw."""

    def __init__(self, call: QueryCall, answer: QueryAnswer) -> None:
        self._call = call
        self._answer = answer

    @property
    def revision(self) -> int:
        return self._answer.revision

    @property
    def cursor(self) -> str:
        return self._answer.cursor

    @cached_property
    def value(self) -> T_co:
        """The query's result. It is your own copy."""
        try:
            value: T_co = self._call.decode(self._answer.value)
        except CodecError as mismatch:
            raise VersionMismatch(
                f"the worker's answer to query {self._call.name} does not fit this program's type "
                f"for it: {mismatch}; restart whichever has the older code"
            ) from None
        return value

    def __repr__(self) -> str:
        return f"<Answer to {self._call.name} at {self.revision}, {len(self._answer.value)} bytes>"


class Snapshot(Generic[S]):
    """An instance at one revision. Later commits do not change it."""

    def __init__(self, definition: Definition[S, Any], revision: Revision) -> None:
        check_not_newer(definition, revision.version)
        self._definition = definition
        self._revision = revision

    @property
    def revision(self) -> int:
        return self._revision.number

    @property
    def cursor(self) -> str:
        return self._revision.cursor

    @property
    def version(self) -> int:
        """The definition's version when this revision was committed."""
        return self._revision.version

    @cached_property
    def state(self) -> S:
        """Your own copy of the state, migrated in memory to the definition's version."""
        document = migrated(self._definition, self._revision)
        return self._definition.state_codec.decode(document)

    @cached_property
    def json(self) -> bytes:
        """The state exactly as it was committed."""
        return self._revision.document.json()

    @overload
    def query(
        self, query: Callable[Concatenate[S, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> Answer[T]: ...

    @overload
    def query(self, query: str, /, *args: Any, **kwargs: Any) -> Answer[Any]: ...

    def query(self, query: object, /, *args: Any, **kwargs: Any) -> Answer[Any]:
        """Like `Store.query`, but at this revision. The query runs in this process."""
        call = QueryCall(self._definition, query, args, kwargs)
        return Answer(call, answer_at(self._definition, self._revision, call.name, call.args))

    def __repr__(self) -> str:
        size = self._revision.document.size
        return f"<Snapshot of {self._definition.name} at {self.revision}, {size} bytes>"


class Receipt(Generic[S]):
    """What a write returns."""

    def __init__(self, definition: Definition[S, Any], outcome: Outcome) -> None:
        self._definition = definition
        self._outcome = outcome

    @property
    def revision(self) -> int:
        """The revision that the write made. For a skipped write, the head that it saw."""
        return self._outcome.revision

    @property
    def cursor(self) -> str:
        return self._outcome.cursor

    @property
    def replayed(self) -> bool:
        """Whether the key was used before, so that nothing new was committed."""
        return self._outcome.replayed

    @property
    def skipped(self) -> bool:
        """Whether the reducer called `ctx.skip`, so that nothing was committed."""
        return self._outcome.skipped

    @cached_property
    def reply(self) -> Any:
        """What the reducer gave to `ctx.reply`, in its JSON form."""
        return raw.parse(self._outcome.reply or b"null")

    def reply_as(self, kind: type[T]) -> T:
        """Return the reply as this type. Raises `InvalidInput` if it does not fit."""
        try:
            reply: T = codec_for(kind).decode(self._outcome.reply or b"null")
        except CodecError as mismatch:
            raise InvalidInput(f"the reply does not fit the type asked for: {mismatch}") from None
        return reply

    @cached_property
    def state(self) -> S | None:
        """The state at `revision`, if `with_state` asked for it and it has not been pruned."""
        revision = self._outcome.state
        return None if revision is None else Snapshot(self._definition, revision).state

    def __repr__(self) -> str:
        flags = [flag for flag in ("replayed", "skipped") if getattr(self, flag)]
        return f"<{', '.join([f'Receipt for revision {self.revision}', *flags])}>"


def to_json(state: object) -> bytes:
    """Encode a state, or any part of one, as compact JSON."""
    if fields_of(type(state)) is not None:
        # A record that fits its own type is checked in C; any other value needs a walk.
        with suppress(CodecError, NameError, TypeError, ValueError):
            return _state_codec(type(state)).commit(None, state)[0].json()
    try:
        return dump_untyped(state, any_zone=True)
    except CodecError as mismatch:
        raise InvalidState(f"the value has no JSON form: {mismatch}", path=mismatch.path) from None
