import dataclasses
import datetime as dt
import enum
import os
import subprocess
import sys
import traceback
from decimal import Decimal
from typing import Annotated, Any, Generic, Literal, NamedTuple, TypeVar
from uuid import UUID

import msgspec
import pydantic
import pytest

import statekernel as sk
from core.editing import Editor, libraries, record
from statekernel.core.codec import codec
from statekernel.core.document import raw

SECRET = "hunter2"
NAN = float("nan")
NOW = dt.datetime(2020, 1, 2, 3, 4, 5, 6, tzinfo=dt.UTC)
T = TypeVar("T")


class Colour(enum.Enum):
    RED = "red"


class Pair(NamedTuple):
    a: int
    b: str


@dataclasses.dataclass
class Base:
    a: int = 0


@dataclasses.dataclass
class Derived(Base):
    b: str = SECRET


@dataclasses.dataclass
class Box(Generic[T]):
    held: T


class Model(pydantic.BaseModel):
    user_id: int = pydantic.Field(0, alias="userId")
    token: pydantic.SecretStr | None = None
    hidden: str = pydantic.Field("", exclude=True)


class SubModel(Model):
    more: str = SECRET


class Strict(pydantic.BaseModel, strict=True):
    at: dt.datetime
    pair: tuple[int, Colour]


class Cat(pydantic.BaseModel):
    kind: Literal["cat"] = "cat"


class Dog(pydantic.BaseModel):
    kind: Literal["dog"] = "dog"


class Left(msgspec.Struct, tag=True, omit_defaults=True, rename="camel"):
    long_name: int = 1


class Other(msgspec.Struct, tag=True):
    pass


class Right(msgspec.Struct, tag=True, omit_defaults=True, array_like=True):
    n: int = 2


places = pytest.mark.parametrize("place", ["list", "Log", "Table"])


class Holder:
    """A state with one collection of `hint`, to put a value in."""

    def __init__(self, memory_store, library, place, hint):
        kind = {"list": list, "Log": sk.Log, "Table": sk.Table}[place]
        self.editor = Editor(memory_store, record(library, held=kind[hint])(held=kind()))
        self.key, self.path = ("k", "$.held.k") if place == "Table" else (0, "$.held[0]")

    def put(self, value):
        self.editor.edit(lambda s: s.held.update(k=value) if self.key else s.held.append(value))
        self.editor.edit(lambda s: s.held[self.key])
        return self.editor.state.held[self.key]


KEPT = [
    (int, 2**53 + 1),
    (int, -(2**70)),
    (float, 1e300),
    (str, "\x00\x1f\x7f\u2028<script>😀"),
    (Any, {"__class__": "os.system", "b": [None, [], 1.0, True]}),
    (dict[int, str], {2: "a", 1: "b"}),
    (set[int], {3, 10}),
    (dt.datetime, NOW),
    (dt.timedelta, dt.timedelta(days=-1, microseconds=1)),
    (UUID, UUID(int=5)),
    (Decimal, Decimal("1.10")),
    (bytes, b"abc"),
    (Colour, Colour.RED),
    (Pair, Pair(1, "a")),
    (Box[Base], Box(Base(1))),
    (Model | None, Model(userId=3)),
    (Strict, Strict(at=NOW, pair=(1, Colour.RED))),
]
REFUSED = [
    (float, NAN, ""),
    (float | None, float("inf"), ""),
    (Any, {"a": [NAN]}, ".a[0]"),
    (Any, {1: SECRET, "1": SECRET}, ""),
    (Any, Model(hidden=SECRET), ".hidden"),
    (Any, object(), ""),
    (str, SECRET + "\ud800", ""),
    (int, SECRET, ""),
    (Decimal, Decimal("sNaN"), ""),
    (Colour, SECRET, ""),
    (Literal["a"], SECRET, ""),
    (dict[Colour, int], {"blue": 1}, ""),
    (Base, Derived(), ""),
    (Box[Base], Box(Derived()), ".held"),
    (Model, SubModel(), ""),
    (Model, Model(token=SECRET), ".token"),
    (Model, Model(hidden=SECRET), ".hidden"),
]


@libraries
@places
def test_a_value_comes_back_as_it_was_left(memory_store, library, place):
    for index, (hint, value) in enumerate(KEPT):
        holder = Holder(lambda d, n=index: memory_store(d, f"i{n}"), library, place, hint)
        back = holder.put(value)
        assert (type(back), back) == (type(value), value)
        assert raw.parse(sk.to_json(holder.editor.state)) == raw.parse(holder.editor.json)


@libraries
@places
@pytest.mark.parametrize(("hint", "value", "below"), REFUSED)
def test_a_value_that_would_change_is_refused_by_path_and_not_quoted(
    memory_store, library, place, hint, value, below
):
    holder = Holder(memory_store, library, place, hint)
    with pytest.raises(sk.InvalidState) as refusal:
        holder.put(value)
    assert refusal.value.path.startswith(holder.path + below)
    assert SECRET not in "".join(traceback.format_exception(refusal.value)) + repr(refusal.value)
    assert holder.editor.store.read().revision == 0


@places
def test_tags_renames_and_omitted_defaults_are_stored_in_full(memory_store, place):
    holder = Holder(memory_store, "msgspec", place, tuple[Left | Other, Right])
    assert holder.put((Left(), Right())) == (Left(), Right())
    assert b'[{"type":"Left","longName":1},["Right",2]]' in holder.editor.json


@places
def test_entries_of_a_pydantic_state_may_be_a_union_of_models(memory_store, place):
    pet = Annotated[Cat | Dog, pydantic.Field(discriminator="kind")]
    assert Holder(memory_store, "pydantic", place, pet).put(Dog()) == Dog()


@places
def test_entries_of_a_pydantic_state_keep_their_constraints(memory_store, place):
    with pytest.raises(sk.InvalidState, match="greater than"):
        Holder(memory_store, "pydantic", place, pydantic.PositiveInt).put(-1)


def test_entries_follow_the_config_of_their_pydantic_state(memory_store):
    class State(pydantic.BaseModel, ser_json_bytes="hex", val_json_bytes="hex", strict=True):
        blobs: sk.Log[bytes] = sk.Log()
        times: sk.Table[dt.datetime] = sk.Table()

    editor = Editor(memory_store, State())
    editor.edit(lambda state: (state.blobs.append(b"\xff"), state.times.update(a=NOW)))
    expected = b'{"blobs":["ff"],"times":{"a":"2020-01-02T03:04:05.000006Z"}}'
    assert editor.json == sk.to_json(editor.state) == expected


class FrozenStruct(msgspec.Struct, frozen=True):
    log: sk.Log[int]
    n: int

    def __post_init__(self):
        if self.n != len(self.log):
            raise ValueError(SECRET)


@dataclasses.dataclass(frozen=True, slots=True)
class FrozenData:
    log: sk.Log[int]
    n: int
    __post_init__ = FrozenStruct.__post_init__


class FrozenModel(pydantic.BaseModel, frozen=True):
    log: sk.Log[int]
    n: int

    @pydantic.model_validator(mode="after")
    def counted(self):
        FrozenStruct.__post_init__(self)
        return self


@pytest.mark.parametrize("kind", [FrozenStruct, FrozenData, FrozenModel])
def test_a_frozen_state_is_replaced_and_its_validator_sees_the_log(memory_store, kind):
    editor = Editor(memory_store, kind(log=sk.Log(), n=0))
    editor.edit(lambda state: kind(log=state.log + [5], n=1))  # noqa: RUF005
    with pytest.raises(sk.InvalidState, match="ValueError") as refusal:
        editor.edit(lambda state: state.log.append(6))
    assert SECRET not in str(refusal.value)
    assert editor.json == b'{"log":[5],"n":1}'


def test_a_validator_that_rebuilds_a_table_is_refused_at_once(memory_store):
    class State(msgspec.Struct):
        table: sk.Table[int]

        def __post_init__(self):
            self.table = sk.Table(self.table)

    with pytest.raises(sk.InvalidDefinition, match=r"must keep the Table.*\$\.table"):
        Editor(memory_store, State({"a": 1}))


def test_a_typical_pydantic_commit_needs_no_walk(memory_store, monkeypatch):
    class State(pydantic.BaseModel):
        users: dict[str, Model] = {}
        table: sk.Table[Model] = sk.Table()
        at: dt.datetime = NOW

    editor = Editor(memory_store, State())
    for walk in ("check_same", "stored_form", "check_contained"):
        monkeypatch.setattr(codec, walk, lambda *_, **__: pytest.fail("the slow path was taken"))
    editor.edit(lambda state: (state.users.update(a=Model()), state.table.update(a=Model())))
    assert editor.edit(lambda state: setattr(state.table["a"], "user_id", 4)).revision == 2


SETS = """
import msgspec, pydantic, statekernel as sk
class Tags(pydantic.RootModel[set[str]]): pass
class Model(pydantic.BaseModel):
    later: "Later"
    root: Tags
class Later(pydantic.BaseModel):
    tags: frozenset[str]
class State(msgspec.Struct):
    tags: dict[str, set[str]]
    log: sk.Log[Model]
tags = set("dbeafc")
state = State({"k": tags}, sk.Log([Model(later=Later(tags=tags), root=Tags(tags))]))
class Run(msgspec.Struct): pass
d = sk.define_state("a.b", schema=State, initial=state, events={"run": Run}, reduce=print,
                    lifetime="process")
print(sk.open(d).read().json.decode(), sk.to_json(state).decode())
"""


def test_sets_are_stored_sorted_whatever_the_hash_seed():
    env = {**os.environ, "PYTHONHASHSEED": "1"}
    done = subprocess.run([sys.executable, "-c", SETS], env=env, capture_output=True, text=True)
    assert done.stdout.count('["a","b","c","d","e","f"]') == 6, done.stdout + done.stderr
