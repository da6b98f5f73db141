"""The copy that validated a large entry is used again, and is never shared or stale."""

import msgspec
import pytest

import statekernel as sk

PADDING = "x" * 5000


class Shelf(msgspec.Struct):
    label: str
    counts: list[int]


class Shelves(msgspec.Struct):
    shelves: sk.Table[Shelf]


class Add(msgspec.Struct):
    count: int


def reduce(state, event, ctx):
    state.shelves.setdefault("a", Shelf(PADDING, [])).counts.append(event.count)
    if event.count < 0:
        raise sk.Rejected("negative")


def define(schema=Shelves):
    options = {"schema": schema, "initial": schema(sk.Table()), "events": {"add": Add}}
    return sk.define_state("a.shelves", reduce=reduce, **options)


def test_edits_by_a_reader_or_a_refused_reducer_reach_no_commit(memory_store):
    store = memory_store(define())
    store.dispatch(Add(1))
    store.read().state.shelves["a"].counts.append(99)
    store.dispatch(Add(2))
    with pytest.raises(sk.Rejected):
        store.dispatch(Add(-1))
    store.dispatch(Add(3))
    assert store.read().state.shelves["a"].counts == [1, 2, 3]


def test_instances_and_past_revisions_keep_their_own_entries(memory_store):
    definition = define()
    one, other = memory_store(definition, "one"), memory_store(definition, "other")
    for store, count in ((one, 1), (other, 2), (one, 3), (other, 4)):
        store.dispatch(Add(count))
    assert other.read(revision=1).state.shelves["a"].counts == [2]
    assert one.read().state.shelves["a"].counts == [1, 3]
    assert other.read().state.shelves["a"].counts == [2, 4]


def test_a_narrower_type_may_not_drop_a_member_of_a_large_entry():
    narrow = msgspec.defstruct("Narrow", [("counts", list[int])])
    with sk.open(define()) as store:
        store.dispatch(Add(1))
    schema = msgspec.defstruct("Shelves", [("shelves", sk.Table[narrow])])
    with sk.open(define(schema)) as store, pytest.raises(sk.MigrationMissing):
        store.dispatch(Add(2))
