"""Entries of a Table or a Log that were stored under another schema."""

import copy
import dataclasses
import uuid
from contextlib import suppress
from datetime import UTC, datetime

import msgspec
import pydantic
import pytest

import statekernel as sk
from core.editing import Editor, Run, define, libraries, record


class Old(msgspec.Struct):
    active: bool = False


class Renamed(msgspec.Struct):
    is_active: bool = False


def state_of(entry, *entries, **options):
    fields = [("table", sk.Table[entry]), ("log", sk.Log[entry])]
    schema = msgspec.defstruct("State", fields, **options)
    return schema(sk.Table(zip(["ann"], entries, strict=False)), sk.Log(entries))


def reopened(memory_store, reduce, ask=lambda ctx: None, entry=Renamed, **options):
    """A store whose entries were written as `Old`, with the work that `ask` asked for."""

    def write(state, event, ctx):
        ask(ctx)

    first = define(state_of(Old, Old(True)), reduce=write)
    memory_store(first).dispatch(Run())
    return memory_store(define(state_of(entry, **options), reduce=reduce))


def overdue_timer(ctx):
    ctx.schedule(Run(), at=datetime(2000, 1, 1, tzinfo=UTC))


def check_refused(store, path):
    before = store.read()
    with pytest.raises(sk.MigrationMissing) as refusal:
        store.dispatch(Run())
    assert refusal.value.path == path
    assert store.read().cursor == before.cursor


WAYS = """
s.table["ann"]
s.table.get("ann")
s.table.setdefault("ann", None)
s.table.pop("ann")
s.table.popitem()
list(s.table.values())
list(reversed(s.table.items()))
None in s.table.values()
s.table == {}
copy.deepcopy(s.table)
ctx.reply(s.table)
ctx.effect("send", s.table)
s.log[-1]
s.log[:1]
s.log.pop()
list(s.log)
None in s.log
s.log == [None]
s.log.insert(0, None), s.log[1]
ctx.reply(s.log)
"""


@pytest.mark.parametrize("way", WAYS.strip().split("\n"))
def test_an_entry_that_the_schema_does_not_hold_never_reaches_a_reducer(memory_store, way):
    def reduce(state, event, ctx):
        eval(way, {"s": state, "ctx": ctx, "copy": copy})
        ctx.skip()

    store = reopened(memory_store, reduce, overdue_timer)
    with pytest.raises(sk.MigrationMissing, match=r"\$\.(table\.ann|log\[\d\])\.active"):
        store.dispatch(Run())
    assert (store.read().revision, store.work.pending().timer_count) == (1, 1)
    assert store.read().state.table["ann"] == store.read().state.log[0] == Renamed()


@pytest.mark.parametrize("ending", ["skip", "reject", "reply", "commit", "fail"])
@pytest.mark.parametrize("entry", [Renamed, int])
def test_a_reducer_that_catches_the_refusal_is_refused_all_the_same(memory_store, entry, ending):
    def reduce(state, event, ctx):
        with suppress(BaseException):
            state.table["ann"]
        if ending in ("reject", "fail"):
            raise sk.Rejected("not subscribed") if ending == "reject" else ValueError
        if ending != "commit":
            ctx.skip() if ending == "skip" else ctx.reply(False)

    store = reopened(memory_store, reduce, overdue_timer, entry)
    with pytest.raises(sk.MigrationMissing, match=r"\$\.table\.ann"):
        store.dispatch(Run())
    assert (store.read().revision, store.work.pending().timer_count) == (1, 1)


@pytest.mark.parametrize(
    ("way", "path"), [("s.table['bob'] = 1", "$.table.ann"), ("s.log.append(1)", "$.log[0]")]
)
def test_nothing_is_added_after_an_entry_that_cannot_be_read(memory_store, way, path):
    check_refused(reopened(memory_store, lambda s, *_: exec(way, {"s": s}), entry=int), path)


def reject_inactive(state, event, ctx):
    if not state.table["ann"].is_active:
        raise sk.Rejected("not subscribed")


def test_a_preview_and_an_effect_outcome_are_refused_too(memory_store):
    store = reopened(memory_store, reject_inactive, lambda ctx: ctx.effect("send", None))
    with pytest.raises(sk.MigrationMissing):
        store.prepare(Run())
    claim = store.work.claim()
    with pytest.raises(sk.MigrationMissing):
        store.work.resolve(claim)
    assert store.work.pending().effect_count == 1


def test_a_commit_that_touches_no_entry_changes_nothing_for_the_next_call(memory_store):
    steps = [lambda *_: None, lambda *_: None, reject_inactive]
    store = reopened(memory_store, lambda *arguments: steps.pop(0)(*arguments))
    store.dispatch(Run())
    assert store.read().state.table["ann"] == Renamed()
    store.dispatch(Run())
    check_refused(store, "$.table.ann.active")


def test_an_entry_that_a_validator_reads_first_is_checked(memory_store):
    validator = {"__post_init__": lambda state: list(state.table.values()) and None}
    store = reopened(memory_store, reject_inactive, namespace=validator)
    assert store.read().state.table["ann"] == Renamed()
    check_refused(store, "$.table.ann.active")


def test_an_entry_with_a_new_default_that_varies_is_refused_when_read(memory_store):
    class Tagged(Old):
        id: uuid.UUID = msgspec.field(default_factory=uuid.uuid4)

    def reduce(state, event, ctx):
        raise sk.Rejected(str(state.log[0].id))

    check_refused(reopened(memory_store, reduce, entry=Tagged), "$.log[0].id")


def widened(library, base, **defaults):
    """`base` with more fields, each given as its type and a function that makes its default."""
    if library == "pydantic":
        fields = {k: (t, pydantic.Field(default_factory=f)) for k, (t, f) in defaults.items()}
        return pydantic.create_model("Wide", __base__=base, **fields)
    if library == "msgspec":
        fields = [(k, t, msgspec.field(default_factory=f)) for k, (t, f) in defaults.items()]
        return msgspec.defstruct("Wide", fields, bases=(base,))
    fields = [(k, t, dataclasses.field(default_factory=f)) for k, (t, f) in defaults.items()]
    return dataclasses.make_dataclass("Wide", fields, bases=(base,))


@libraries
def test_new_constant_defaults_need_no_migration_in_entries_or_as_large_fields(
    memory_store, library
):
    def schema(entry):
        return record(library, table=sk.Table[entry], log=sk.Log[entry])

    old = record(library, n=int)
    entries = sk.Table(a=old(n=1), b=old(n=2), c=old(n=3)), sk.Log(old(n=n) for n in range(3))
    Editor(memory_store, schema(old)(table=entries[0], log=entries[1])).edit(lambda state: None)
    new = widened(library, old, level=(float, lambda: 1), tags=(set[str], lambda: {"b", "a"}))
    added = {"more": (sk.Table[new], lambda: sk.Table(z=new(n=9))), "notes": (sk.Log[int], sk.Log)}
    editor = Editor(memory_store, widened(library, schema(new), **added)(table={}, log=[]))

    def change(state):
        state.table["a"].n = state.log[0].n = state.table["b"].n + state.log[1].n
        del state.table["c"], state.log[2]
        state.notes.append(state.more["z"].n)

    editor.edit(change)
    three, two, one = (new(n=n) for n in (3, 2, 1))
    state = editor.state
    assert (state.table, state.log) == ({"a": three, "b": two}, [three, one])
    assert (state.more, state.notes) == ({"z": new(n=9)}, [9])
