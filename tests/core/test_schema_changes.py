import uuid
from typing import Any

import msgspec
import pydantic
import pytest

import statekernel as sk
from core.editing import Editor, define, libraries, record


@libraries
@pytest.mark.parametrize("kind", [dict, sk.Table])
def test_a_write_that_would_drop_a_stored_field_names_it(memory_store, library, kind):
    def schema(entry):
        return record(library, rows=dict[str, entry] if kind is dict else sk.Table[entry])

    wide, narrow = record(library, a=int, b=str), record(library, a=int)
    old = Editor(memory_store, schema(wide)(rows=kind(k=wide(a=1, b="hunter2"))))
    old.edit(lambda state: None)
    new = Editor(memory_store, schema(narrow)(rows=kind()))
    with pytest.raises(sk.MigrationMissing) as refusal:
        new.edit(lambda state: setattr(state.rows["k"], "a", 2))
    assert refusal.value.path == "$.rows.k.b" and "hunter2" not in str(refusal.value)
    assert (new.state.rows["k"].a, new.json) == (1, old.json)


def test_new_constant_defaults_and_a_switch_to_a_table_need_no_migration(memory_store):
    class State(msgspec.Struct):
        first: float = 1
        rows: sk.Table[int] = msgspec.field(default_factory=sk.Table)
        log: sk.Log[int] = msgspec.field(default_factory=sk.Log)

    Editor(memory_store, record("msgspec", rows=dict[str, int])({"a": 1})).edit(lambda state: None)
    new = Editor(memory_store, State())
    new.edit(lambda state: state.log.append(state.rows["a"]))
    assert new.json == b'{"first":1.0,"rows":{"a":1},"log":[1]}'


def test_a_new_default_that_varies_needs_a_migration(memory_store):
    class State(msgspec.Struct):
        n: int = 0
        id: uuid.UUID = msgspec.field(default_factory=uuid.uuid4)

    Editor(memory_store, record("msgspec", n=int)(0)).edit(lambda state: None)
    with pytest.raises(sk.MigrationMissing, match=r"not constant at \$\.id"):
        Editor(memory_store, State()).edit(lambda state: None)


@libraries
def test_an_unknown_event_field_is_refused_by_name_at_any_depth(memory_store, library):
    event = record(library, items=dict[str, list[record(library, a=int)]])
    store = memory_store(define(record(library, n=int)(n=0), event))
    for payload, path in [
        ({"items": {}, "typo": 1}, "$.typo"),
        ({"items": {"k": [{"a": 1}, {"a": 1, "typo": None}]}}, "$.items.k[1].typo"),
    ]:
        with pytest.raises(sk.InvalidEvent) as refusal:
            store.dispatch(sk.Event("run", payload))
        assert refusal.value.path == path


class Options(msgspec.Struct, omit_defaults=True):
    tags: set[str] = set()
    level: float = 1


class StructEvent(msgspec.Struct):
    data: Any
    options: Options = msgspec.field(default_factory=Options)
    flag: Any = 1


class ModelOptions(pydantic.BaseModel, strict=True):
    tags: set[str] = set()
    level: float = 1


class ModelEvent(pydantic.BaseModel, strict=True):
    data: Any
    options: ModelOptions = ModelOptions()
    flag: Any = 1


@pytest.mark.parametrize(("event", "options"), [(StructEvent, Options), (ModelEvent, ModelOptions)])
def test_a_key_replays_however_the_same_input_is_spelt(memory_store, event, options):
    store = memory_store(define(Options(), event))
    store.dispatch(event(data={"a": 1, "b": 2}, options=options(tags={"x", "y"})), key="k")
    same = {"options": {"tags": ["y", "x"]}, "data": {"b": 2, "a": 1}}
    for extra in ({}, {"flag": 1}, {"options": {"level": 1, "tags": ["x", "y", "x"]}}):
        assert store.dispatch(sk.Event("run", same | extra), key="k").replayed
    for extra in ({"flag": True}, {"flag": 1.0}, {"data": {"a": 1.0, "b": 2}}, {"options": {}}):
        with pytest.raises(sk.IdempotencyConflict):
            store.dispatch(sk.Event("run", same | extra), key="k")


def test_a_set_of_unlike_records_may_be_sent_in_any_order(memory_store):
    first, second = (msgspec.defstruct(n, [(n, int)], tag=True, frozen=True) for n in "ab")
    store = memory_store(define(Options(), record("msgspec", items=frozenset[first | second])))
    items = [{"type": "b", "b": 1}, {"type": "a", "a": 1}]
    store.dispatch(sk.Event("run", {"items": items}))
    assert store.changes().changes[0].payload == {"items": items[::-1]}


@pytest.mark.parametrize("error", [ValueError, msgspec.ValidationError, KeyError])
def test_what_a_validator_says_is_not_repeated(memory_store, error):
    class Checked(msgspec.Struct):
        text: str

        def __post_init__(self):
            raise error(self.text)

    store = memory_store(define(Options(), record("msgspec", part=Checked)))
    with pytest.raises(sk.InvalidEvent, match=error.__name__) as refusal:
        store.dispatch(sk.Event("run", {"part": {"text": "hunter2"}}))
    assert "hunter2" not in str(refusal.value)


def test_a_raw_payload_is_stored_compact(memory_store):
    store = memory_store(define(Options(), Options))
    store.dispatch(sk.Event("run", msgspec.Raw(b' {"tags": ["b",\n "a"]}')))
    assert store.changes().changes[0].payload == {"tags": ["a", "b"], "level": 1.0}
