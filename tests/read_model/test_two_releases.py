"""Two releases of an app share a read model, though they read its entries differently."""

import runpy
import subprocess
import sys
from contextlib import closing
from typing import Literal

import apsw
import msgspec
import pydantic
import pytest

import statekernel as sk


class Put(msgspec.Struct):
    key: str
    entry: dict


def release(entry, index, question):
    """It has enough entries for a read model, each with only `title` and `owner` stored."""

    def put(state, event, ctx):
        state.entries[event.key] = msgspec.convert(event.entry, entry)

    def ask(state) -> list[str]:
        return list(question(state.entries))

    schema = msgspec.defstruct("State", [("entries", sk.Table[entry])])
    if issubclass(entry, pydantic.BaseModel):
        schema = pydantic.create_model("State", entries=(sk.Table[entry], ...))
    return sk.define_state(
        "test.releases",
        schema=schema,
        initial=schema(entries=sk.Table()),
        events={"put": Put},
        reduce=put,
        queries={"ask": ask},
        indexes={"entries": [index]},
    )


def ask(definition):
    with sk.open(definition) as store:
        value = store.query("ask").value
        assert value == store.read().query("ask").value
        return value


class Stored(msgspec.Struct):
    title: str
    owner: dict


@pytest.fixture(autouse=True)
def _filled(_isolated):
    with sk.open(release(Stored, sk.Index("title"), list)) as store:
        store.dispatch_all(Put(str(n), {"title": "Ab " * 300, "owner": {}}) for n in range(100))


def with_kinds(*kinds):
    entry = msgspec.defstruct("Entry", [("kind", Literal[kinds], "bug")], bases=(Stored,))
    return release(entry, sk.TextIndex("title"), lambda entries: entries.search("needle"))


def test_an_entry_that_one_release_cannot_read_is_still_searched_by_the_other():
    old, new = with_kinds("bug"), with_kinds("bug", "epic")
    assert ask(new) == []
    with sk.open(new) as store:
        store.dispatch(Put("epic", {"title": "needle", "owner": {}, "kind": "epic"}))
        with sk.open(old) as other, pytest.raises(sk.MigrationMissing):
            other.query("ask")  # So it is the one that takes that commit in.
    assert ask(new) == ["epic"]
    with sk.open(new) as store:
        store.dispatch(Put("bug", {"title": "needle", "owner": {}}))
    assert ask(new) == ["epic", "bug"]
    with sk.open(old) as store, pytest.raises(sk.MigrationMissing):
        store.query("ask")


class Low(Stored):
    rank: int = 0

    def __post_init__(self):
        self.rank = self.rank or 1


class High(Stored):
    rank: int = 0

    def __post_init__(self):
        self.rank = self.rank or 2


class AsWritten(pydantic.BaseModel):
    title: str
    owner: dict


class Lowered(AsWritten):
    @pydantic.field_validator("title")
    @classmethod
    def lower(cls, title):
        return title.lower()


def owned(team):
    owner = msgspec.defstruct("Owner", [("team", str, team)])
    return msgspec.defstruct("Entry", [("title", str), ("owner", owner)])


@pytest.mark.parametrize(
    ("old", "new", "where"),
    [
        (Low, High, {"rank": 2}),
        (AsWritten, Lowered, {"title": "ab " * 300}),
        (owned("red"), owned("blue"), {"owner": {"team": "blue"}}),
    ],
    ids=["__post_init__", "a validator", "a default within the value"],
)
def test_an_index_is_not_shared_with_code_that_decodes_other_values(old, new, where):
    for entry, count in (old, 0), (new, 100), (old, 0):
        assert len(ask(release(entry, sk.Index(*where), lambda t: t.find(where)))) == count


def test_the_indexes_of_other_code_do_not_pile_up(state_root):
    for rank in *range(12), 0:
        entry = msgspec.defstruct("Entry", [("rank", int, rank)], bases=(Stored,))
        found = ask(release(entry, sk.Index("rank"), lambda t: t.find({"rank": 0})))
        assert len(found) == (0 if rank else 100)
    (path,) = state_root.glob("state.db-*/*.db")
    with closing(apsw.Connection(str(path))) as database:
        count = "SELECT count(*) FROM sqlite_schema WHERE type = 'table' AND name GLOB 'index_*'"
        assert database.execute(count).get == 9


APP = """
import dataclasses, functools, re, typing
import msgspec, pydantic
import statekernel as sk
import tidying

@functools.cache
def tidy(text): return text.CASE()
STYLES = {"title": "CASE"}
class Tidier:
    def __init__(self, style): self.style = style
    def apply(self, text): return getattr(text, self.style)()
TIDIER = Tidier("CASE")

%s

if "State" not in dir():
    State = msgspec.defstruct("State", [("entries", sk.Table[Entry])])

def ask(state) -> int:
    return state.entries.count_where({"title": "ab " * 300})

releases = sk.define_state(
    "test.releases", schema=State, initial=State(entries=sk.Table()), queries={"ask": ask},
    events={"put": msgspec.defstruct("Put", [])}, reduce=lambda state, event, ctx: None,
    indexes={"entries": [sk.Index("title")]},
)

def later(text): return text.CASE()

print(sk.open(releases).query(ask).value, *releases.state_codec.large[0].indexes)
"""
AFTER_DECODING = """
class Entry(msgspec.Struct):
    title: str
    def __post_init__(self): self.title = %s
"""
MODEL = "class Entry(pydantic.BaseModel):\n    title: %s\n"
VALIDATED = "typing.Annotated[str, pydantic.AfterValidator(lambda text: tidy(text))]"
IN_A_MODEL = "class State(pydantic.BaseModel):\n    entries: sk.Table[Entry]\n"
DATACLASS = "@dataclasses.dataclass\nclass Entry:\n    title: %s\n" + IN_A_MODEL
SETTINGS = "    model_config = {'str_to_CASE': True}"
WAYS = {
    "a helper": AFTER_DECODING % "tidy(self.title)",
    "a helper in another module": AFTER_DECODING % "tidying.tidy(self.title)",
    "a helper below the definition": AFTER_DECODING % "later(self.title)",
    "a constant": AFTER_DECODING % 'getattr(self.title, STYLES["title"])()',
    "an object": AFTER_DECODING % "TIDIER.apply(self.title)",
    "a computed name": AFTER_DECODING % 'getattr(self.title, vars(TIDIER)["style"])()',
    "a property": AFTER_DECODING % "self.tidied\n    tidied = property(lambda it: it.title.CASE())",
    "Annotated": MODEL % VALIDATED,
    "a constraint": MODEL % "typing.Annotated[str, pydantic.StringConstraints(to_CASE=True)]",
    "Annotated in a dataclass": DATACLASS % VALIDATED,
    "the state's settings": "Entry = dict[str, str | dict]\n" + IN_A_MODEL + SETTINGS,
}


def write_app(folder, entry, case):
    (folder / "tidying.py").write_text(f"def tidy(text): return text.{case}()")
    (folder / "app.py").write_text((APP % entry).replace("CASE", case))
    return str(folder / "app.py")


@pytest.mark.parametrize("way", WAYS)
def test_an_index_follows_all_that_decoding_uses(tmp_path, monkeypatch, capsys, way):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for case, count in ("upper", "0"), ("lower", "100"):
        # An app may have the name of a module in the standard library.
        runpy.run_path(write_app(tmp_path, WAYS[way], case), run_name="mailbox")
        del sys.modules["tidying"]
        assert capsys.readouterr().out.split()[0] == count


def test_an_index_has_one_name_in_every_process_and_after_an_edit_elsewhere(tmp_path):
    entry = (
        MODEL % VALIDATED
        + "    kind: typing.Literal['a', 'b'] | list['Entry'] = 'a'\n"
        + "    def model_post_init(self, _): self.kind in KINDS or WORD.match(TIDIER.apply(''))\n"
        + "KINDS, WORD = {*'abcdef', tidy, Tidier}, re.compile('a')\n"
    )

    def run(more, *how):
        write_app(tmp_path, more + entry, "lower")
        return subprocess.check_output([sys.executable, "-B", *how], cwd=tmp_path)

    assert run("", "app.py") == run("def unrelated(): ...\n", "-c", "import app")


UNRELATED = {
    "an attribute that is not read": """
import os
class Settings:
    def __init__(self): self.limit, self.process = 1000, os.getpid()
USED = Settings()
""",
    "an enum of sets": """
import enum
class Kind(enum.Enum):
    limit = frozenset("abcdefgh")
USED = Kind
""",
    "a proxy that is not set up": """
class Lazy:
    limit = 1000
    @property
    def __class__(self): raise RuntimeError("not configured")
USED = Lazy()
""",
}


@pytest.mark.parametrize("what", UNRELATED)
def test_an_index_has_one_name_whatever_else_its_code_can_reach(tmp_path, monkeypatch, what):
    entry = AFTER_DECODING % "USED.limit and self.title"
    app, printed = write_app(tmp_path, UNRELATED[what] + entry, "lower"), set()
    for seed in "12":
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        printed.add(subprocess.check_output([sys.executable, "-B", app]))
    assert len(printed) == 1
