"""A refusal names the field and the real cause, and comes when the state is defined if it can."""

import collections
import threading
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic
import pytest
from pydantic import AliasChoices, AliasPath, Field
from pydantic_core import PydanticCustomError

import statekernel as sk
from core.editing import Editor, Run, define, libraries, record
from statekernel.core.codec.json_schema import json_schema
from statekernel.core.events import accept_event

CUT = "hunter2 \ud83d"


class Model(pydantic.BaseModel, extra="allow"):
    address: pydantic.AnyUrl = pydantic.AnyUrl("http://a/")
    held: Any = None
    blob: bytes = b""
    ratio: float = 0


@libraries
@pytest.mark.parametrize(
    ("hint", "value", "cause", "below"),
    [
        (list[str], ["", CUT], "text holds a lone surrogate", "[1]"),
        (dict[str, int], {"\ud83d": 1}, "a key holds a lone surrogate", r"['\ud83d']"),
        (Any, {"a": {"\ud83d": 1}}, "a key holds a lone surrogate", r".a['\ud83d']"),
        (Path, Path("\udcff"), "lone surrogate", ""),
        (Any, {"a": {object(): 1}}, "a key of type object has no JSON form", ".a[...]"),
        (Model, Model(held=[CUT]), "lone surrogate", ".held[0]"),
        (Model, Model(held=[threading.Lock()]), "type lock has no JSON form", ".held[0]"),
        (Model, Model(more=object()), "type object has no JSON form", ".more"),
        (Model, Model(blob=b"\xff"), "ser_json_bytes", ".blob"),
        (Model, Model(ratio=float("nan")), "NaN", ".ratio"),
    ],
)
def test_a_value_with_no_json_form_is_named(memory_store, library, hint, value, cause, below):
    editor = Editor(memory_store, record(library, held=list[hint])(held=[]))
    with pytest.raises(sk.InvalidState, match=cause) as refusal:
        editor.edit(lambda state: state.held.append(value))
    assert refusal.value.path == "$.held[0]" + below and "hunter2" not in str(refusal.value)


def test_half_an_emoji_in_a_tables_key_is_named(memory_store):
    editor = Editor(memory_store, record("msgspec", rows=sk.Table[int])(sk.Table()))
    with pytest.raises(sk.InvalidState, match=r"key holds a lone surrogate.*\$\.rows\["):
        editor.edit(lambda state: state.rows.update({"\ud83d": 1}))


@libraries
@pytest.mark.parametrize("text", [rb"\ud83d", rb"\ud83d and more", rb"\ude00", rb"\ud83d\u0041"])
def test_half_an_emoji_in_json_is_named(library, text):
    definition = define(Run(), record(library, held=list[str]))
    with pytest.raises(sk.InvalidEvent, match=r"lone surrogate.* at \$\.held\[1\]"):
        accept_event(definition, "run", rb'{"held":["\ud83d\ude00\\ud83d","%s"]}' % text)


@pytest.mark.parametrize("default", [{}, {"default": 0}])
@pytest.mark.parametrize(
    "alias",
    [
        {"validation_alias": "userId"},
        {"serialization_alias": "userId"},
        {"validation_alias": "userId", "serialization_alias": "other"},
        {"validation_alias": AliasChoices("userId", AliasPath("user", "id"))},
    ],
)
def test_an_alias_used_one_way_is_named(memory_store, alias, default):
    user = pydantic.create_model("User", user_id=(int, Field(**alias, **default)))
    given = {"userId" if "validation_alias" in alias else "user_id": 1}
    event = record("msgspec", user=user)
    store = memory_store(define(Run(), event))
    for sent in (event(user(**given)), sk.Event("run", {"user": given})):
        with pytest.raises(sk.InvalidEvent, match=r"User\.user_id .*one way.*alias="):
            store.dispatch(sent)


def test_an_alias_that_reads_what_it_writes_is_not_blamed(memory_store):
    class User(pydantic.BaseModel, populate_by_name=True):
        user_id: int = Field(validation_alias="userId")

    store = memory_store(define(Run(), User))
    assert store.dispatch(User(userId=1)).revision == 1
    with pytest.raises(sk.InvalidEvent, match="should be a valid integer"):
        store.dispatch(sk.Event("run", {"user_id": "a"}))


class Cat(pydantic.BaseModel):
    kind: Literal["cat"] = "cat"


class Dog(pydantic.BaseModel):
    kind: Literal["dog"] = "dog"
    age: int = Field(1, le=30)


def quoting(value):
    raise ValueError(value)


def quoting_in_its_own_way(value):
    raise PydanticCustomError("not_wanted", f"no {value}")


@pytest.mark.parametrize(
    ("hint", "given", "reason"),
    [
        (Annotated[str, Field(max_length=3)], "hunter2", "string should have at most 3 characters"),
        (uuid.UUID, "hunter2", "input should be a valid UUID at"),
        (Cat | Dog, {"kind": "dog", "age": 31}, r"less than or equal to 30 at \$.held.Dog.age"),
        (Annotated[Cat | Dog, Field(discriminator="kind")], {"kind": "hunter2"}, "'cat', 'dog'"),
        (Annotated[str, pydantic.AfterValidator(quoting)], "hunter2", "ValueError at .*causes.py"),
        (Annotated[str, pydantic.AfterValidator(quoting_in_its_own_way)], "hunter2", "not wanted"),
    ],
)
def test_pydantics_message_is_whole_but_for_the_value(memory_store, hint, given, reason):
    store = memory_store(define(Run(), pydantic.create_model("Holder", held=hint)))
    with pytest.raises(sk.InvalidEvent, match=reason) as refusal:
        store.dispatch(sk.Event("run", {"held": given}))
    assert "hunter2" not in str(refusal.value)


class Own:
    pass


def arbitrary(hint):
    config = {"arbitrary_types_allowed": True}
    return pydantic.create_model("Record", __config__=config, part=(hint, ...))


@pytest.mark.parametrize(
    "kind",
    [
        *(
            record(library, part=hint)
            for library in ("msgspec", "dataclass")
            for hint in [
                collections.deque[int],
                list[collections.Counter[str]],
                Own | None,
                Callable[[], int],
                type("Name", (str,), {}),
                dict[tuple[int, int], str],
                dict[bool, str],
            ]
        ),
        arbitrary(list[Own] | None),
        arbitrary(Callable[[], int]),
        arbitrary(dict[tuple[int, int], str]),
    ],
)
def test_a_type_that_can_never_be_stored_is_refused_when_defined(kind):
    states = [record("msgspec", held=held[kind])(held()) for held in (list, sk.Table, sk.Log)]
    for initial, event in [*((state, Run) for state in states), (Run(), kind)]:
        with pytest.raises(sk.InvalidDefinition, match=r"Record\.part cannot be stored.*Declare"):
            define(initial, event)


def test_the_entries_of_a_pydantic_state_are_checked_as_pydantic_reads_them():
    define(arbitrary(sk.Log[collections.deque[int]])(part=[]))
    with pytest.raises(sk.InvalidDefinition, match=r"Record\.part cannot be stored"):
        define(arbitrary(sk.Log[Own])(part=[]))


def test_types_that_json_or_a_validator_can_fill_are_accepted():
    made = Annotated[Own, pydantic.BeforeValidator(lambda _: Own()), pydantic.PlainSerializer(repr)]
    define(Run(), record("msgspec", a=object, b=Iterable[int], c=arbitrary(made)))


@libraries
def test_a_path_is_stored_as_text(memory_store, library):
    schema = record(library, held=dict[Path, Path | None], log=sk.Log[Path])
    editor, path = Editor(memory_store, schema(held={}, log=sk.Log())), Path("a/b")
    editor.edit(lambda state: (state.held.update({path: path}), state.log.append(path)))
    assert editor.json == b'{"held":{"a/b":"a/b"},"log":["a/b"]}'
    assert (editor.state.held, editor.state.log) == ({path: path}, [path])
    assert json_schema(schema)["properties"]["log"]["items"]["type"] == "string"
