"""A state's name, types, reducer and limits, checked once when it is defined."""

from collections.abc import Callable, Collection, Mapping, Sequence
from inspect import iscoroutinefunction, isgeneratorfunction
from typing import TYPE_CHECKING, Any, Concatenate, Generic, Literal, TypeVar, get_args

import msgspec

from statekernel.core.budgets import Budgets
from statekernel.core.codec.codec import Codec
from statekernel.core.codec.errors import CodecError
from statekernel.core.codec.state import StateCodec
from statekernel.core.codec.type_checks import check_defaults, check_storable
from statekernel.core.codec.type_info import fields_of, is_root_model, pydantic_config, reachable
from statekernel.core.context import Context
from statekernel.core.document import raw
from statekernel.core.document.document import Document
from statekernel.core.document.log import Log
from statekernel.core.document.table import Table
from statekernel.core.names import OWNER, check_name
from statekernel.core.retention import KEEP_ALL, Retention
from statekernel.core.work.queue import OUTCOME
from statekernel.errors import InvalidDefinition, InvalidEvent, InvalidInput

if TYPE_CHECKING:
    from statekernel.core.find.indexes import Index, TextIndex
    from statekernel.core.queries.query import Query

S = TypeVar("S")
E = TypeVar("E")

Lifetime = Literal["request", "process", "workspace-durable", "external"]
"""How long a state lasts.

- `"workspace-durable"`: until it is deleted, in SQLite or at the URL.
- `"external"`: until it is deleted, at a URL that must be set.
- `"process"`: as long as this process, or the worker.
- `"request"`: as long as the `request_scope`.
"""
Migration = Callable[[Any], Any]


class Definition(msgspec.Struct, Generic[S, E], frozen=True, eq=False):
    """What `define_state` returns. Its fields are that call's arguments."""

    name: str
    version: int
    lifetime: Lifetime
    reduce: Callable[[S, E, Context], S | None]
    migrations: Mapping[int, Migration]
    budgets: Budgets
    retention: Retention
    writers: Mapping[str, frozenset[str]]
    destructive: frozenset[str]
    state_codec: StateCodec[S]
    event_codecs: Mapping[str, Codec[Any]]
    event_names: Mapping[type, str]
    initial: Document
    queries: Mapping[str, "Query"]

    @property
    def durable(self) -> bool:
        """Whether the lifetime is `workspace-durable` or `external`."""
        return self.lifetime in ("workspace-durable", "external")

    def may_send(self, role: str, event: str) -> bool:
        return role == OWNER or event not in self.writers or role in self.writers[event]

    def unknown_event(self, name: str) -> InvalidEvent:
        known = ", ".join(self.event_codecs)
        return InvalidEvent(f"{self.name} has no event {name[:128]!r}; its events are: {known}")

    def query(self, which: object) -> "Query":
        """By its name or its function."""
        if isinstance(which, str) and which in self.queries:
            return self.queries[which]
        for query in self.queries.values():
            if query.function == which:
                return query
        name = which if isinstance(which, str) else getattr(which, "__name__", type(which).__name__)
        known = ", ".join(self.queries)
        has = f"its queries are: {known}" if known else "define_state(queries=) declares them"
        raise InvalidInput(f"{self.name} has no query {name[:128]!r}; {has}")

    def __repr__(self) -> str:
        return f"<Definition {self.name} v{self.version}, {len(self.event_codecs)} events>"


def define_state(
    name: str,
    *,
    schema: type[S],
    initial: S,
    events: Mapping[str, type[Any]],
    reduce: Callable[[S, E, Context], S | None],
    queries: Mapping[str, Callable[Concatenate[S, ...], Any]] | None = None,
    indexes: Mapping[str, Sequence["Index | TextIndex"]] | None = None,
    version: int = 1,
    migrations: Mapping[int, Migration] | None = None,
    lifetime: Lifetime = "workspace-durable",
    budgets: Budgets | None = None,
    retention: Retention | None = None,
    writers: Mapping[str, Collection[str]] | None = None,
    destructive: Collection[str] = (),
) -> Definition[S, E]:
    """Describe a state. This opens nothing. Raises `InvalidDefinition` for a bad type or option.

    - `name` is `app.state`, such as `acme.notes`.
    - `schema` is the state's type, and `initial` its value at revision 0.
    - `events` maps each event's name to its type.
    - `reduce(state, event, ctx)` gets a private copy of the state. It edits that copy, or returns a
      new state.
    - `queries` maps names to functions of the state, which `Store.query` runs.
    - `indexes` maps the name of a `Table` or `Log` field to its `Index` and `TextIndex` list.
    - `version` is the schema's version. Raise it when stored states no longer fit the schema.
    - `migrations` maps a version to the function that makes its JSON from the version before. A
      function that edits its argument and returns only a part of it is refused.
    - `lifetime`, `budgets` and `retention` say how long the state lasts, how large it may be, and
      how much history is kept.
    - `writers` maps an event's name to the roles that may send it, besides the owner. Any role may
      send the other events. Under `"effect.outcome"`, list the roles that may run effects.
    - `destructive` names the events that an MCP host should ask its user about.
    """
    migrations, writers = migrations or {}, writers or {}
    budgets, retention = budgets or Budgets(), retention or KEEP_ALL
    try:
        check_name(name, "state")
        _check_settings(version, migrations, lifetime, reduce)
        if not isinstance(budgets, Budgets) or not isinstance(retention, Retention):
            raise TypeError("budgets takes a Budgets(...) and retention a Retention(...)")
        _check_events(events, writers)
        if isinstance(destructive, str) or not set(destructive) <= set(events):
            raise ValueError(f"destructive is a set of names from: {', '.join(events)}")
        state_codec = _state_codec(schema)
        if indexes is not None:
            from statekernel.core.find.indexes import declare  # Only such a state needs it.

            declare(state_codec.large, indexes)
            state_codec.has_indexes = any(field.indexes for field in state_codec.large)
        document = _initial(state_codec, initial, budgets)
        event_codecs = {event: Codec[Any](kind) for event, kind in events.items()}
        checked = {} if queries is None else _queries(queries, events)
    except (InvalidInput, NameError, TypeError, ValueError) as error:
        raise InvalidDefinition(f"cannot define {repr(name)[:140]}: {error}") from None
    return Definition(
        name=name,
        version=version,
        lifetime=lifetime,
        reduce=reduce,
        migrations=dict(migrations),
        budgets=budgets,
        retention=retention,
        writers={event: frozenset(roles) for event, roles in writers.items()},
        destructive=frozenset(destructive),
        state_codec=state_codec,
        event_codecs=event_codecs,
        event_names={kind: event for event, kind in events.items()},
        initial=document,
        queries=checked,
    )


def _check_settings(version: int, migrations: Any, lifetime: str, reduce: Any) -> None:
    if type(version) is not int or not 1 <= version < 2**31:
        raise ValueError("version is a whole number, 1 or more")
    if not isinstance(migrations, Mapping) or not all(
        type(target) is int and 2 <= target <= version and callable(step)
        for target, step in migrations.items()
    ):
        raise ValueError(f"migrations maps versions from 2 up to version={version} to functions")
    if lifetime not in get_args(Lifetime):
        raise ValueError(f"lifetime is one of {', '.join(get_args(Lifetime))}")
    if not callable(reduce) or iscoroutinefunction(reduce) or isgeneratorfunction(reduce):
        raise ValueError("reduce is a plain function, neither async nor a generator")


def _check_events(events: Mapping[str, Any], writers: Mapping[str, Collection[str]]) -> None:
    if not isinstance(events, Mapping) or not events:
        raise ValueError("events maps at least one name to its type")
    for event, kind in events.items():
        check_name(event, "event")
        if event == OUTCOME or getattr(kind, "__module__", "") == "statekernel.core.events":
            raise ValueError(f"leave {event} out of events: outcomes reach the reducer unlisted")
        _check_record(kind, f"event {event}")
        _check_contents(kind, f"event {event}")
        _check_types(kind)
    if len(set(events.values())) < len(events):
        raise ValueError("each event needs a type of its own")
    if not isinstance(writers, Mapping):
        raise ValueError("writers maps events to sets of roles")
    for event, roles in writers.items():
        if (
            event not in (*events, OUTCOME)
            or isinstance(roles, str)
            or not isinstance(roles, Collection)
        ):
            raise ValueError(f"writers maps events to sets of roles, which {event!r} does not")


def _queries(queries: Mapping[str, Any], events: Mapping[str, Any]) -> dict[str, "Query"]:
    from statekernel.core.queries.query import Query  # A state without queries never needs it.

    if not isinstance(queries, Mapping):
        raise ValueError("queries maps names to functions")
    for name in queries:
        if check_name(name, "query") in ("read", "changes", *events):
            owner = "an event" if name in events else "a built-in MCP tool"
            raise ValueError(f"query {name} needs another name, as {owner} has that one")
    return {name: Query(name, function) for name, function in queries.items()}


def _check_record(kind: Any, what: str) -> None:
    is_array = getattr(getattr(kind, "__struct_config__", None), "array_like", False)
    is_record = isinstance(kind, type) and fields_of(kind) is not None
    if not is_record or is_array or is_root_model(kind) or hasattr(kind, "__attrs_attrs__"):
        raise TypeError(
            f"{what} must be a msgspec Struct, a dataclass or a pydantic model that is an object "
            "in JSON"
        )


def _check_contents(hint: Any, what: str) -> None:
    classes = reachable(hint)
    if Table in classes or Log in classes:
        raise TypeError(f"in {what}: a Table or a Log can only be a top-level field of the state")
    if msgspec.Raw in classes:
        raise TypeError(f"in {what}: msgspec.Raw is never validated; use Any")


def _check_types(record: type) -> None:
    for cls in reachable(record):
        if issubclass(cls, msgspec.Struct) and cls.__struct_config__.dict:
            raise TypeError(f"{cls.__name__} has dict=True, but only its fields can be stored")
        check_defaults(cls)
    check_storable(record, record.__name__)


def _state_codec(schema: type[S]) -> StateCodec[S]:
    _check_record(schema, "schema")
    _check_types(schema)
    codec = StateCodec(schema)
    entries = {field.name: field.entry_hint for field in codec.large}
    for field in fields_of(schema) or ():
        _check_contents(entries.get(field.name, field.hint), f"field {field.name}")
    for large in codec.large:
        where = f"{schema.__name__}.{large.attribute}"
        check_storable(large.entry_hint, where, pydantic_config(schema))
    return codec


def _initial(codec: StateCodec[S], initial: S, budgets: Budgets) -> Document:
    try:
        document = codec.commit(None, initial)[0]
    except (CodecError, RecursionError) as mismatch:
        raise ValueError(f"the initial state cannot be stored: {mismatch}") from None
    if document.size > budgets.state_bytes or raw.deeper_than(document.json(), budgets.depth):
        raise ValueError("the initial state is past the state_bytes or the depth budget")
    return document
