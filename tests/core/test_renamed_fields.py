"""A field with a default was renamed, and the version was not raised."""

import msgspec
import pydantic
import pytest

import statekernel as sk


class Put(msgspec.Struct):
    key: str
    entry: dict


class Count(msgspec.Struct):
    pass


def entry_of(library, **defaults):
    fields = {name: (type(value), value) for name, value in defaults.items()}
    if library == "pydantic":
        return pydantic.create_model("Entry", **fields)
    listed = [(name, *rest) for name, rest in fields.items()]
    return msgspec.defstruct("Entry", listed, omit_defaults=library == "omitting")


def release(entry, kind=sk.Table, name="users", flag="active", indexed=False, **options):
    hint = {sk.Table: sk.Table[entry], sk.Log: sk.Log[entry], dict: dict[str, entry]}[kind]
    schema = msgspec.defstruct("State", [(name, hint, msgspec.field(default_factory=kind))])

    def reduce(state, event, ctx):
        users = getattr(state, name)
        if isinstance(event, Count):
            ctx.reply(users.count_where({flag: True}))
        elif kind is sk.Log:
            users.append(entry(**event.entry))
        else:
            users[event.key] = entry(**event.entry)

    def listed(state) -> list[bool]:
        users = getattr(state, name)
        return [getattr(each, flag) for each in (users if kind is sk.Log else users.values())]

    def found(state) -> int:
        return len(getattr(state, name).find({flag: True}))

    return sk.define_state(
        "test.users",
        schema=schema,
        initial=schema(),
        events={"put": Put, "count": Count},
        reduce=reduce,
        queries={"listed": listed, "found": found},
        indexes={name: [sk.Index(flag)]} if indexed else {},
        **options,
    )


def fill(kind=sk.Table, count=1, **options):
    with sk.open(release(entry_of("msgspec", active=False, bio=""), kind, **options)) as store:
        store.dispatch_all(Put(str(n), {"active": True, "bio": "x" * 2000}) for n in range(count))


def renamed(library="msgspec", kind=sk.Table, **options):
    return release(entry_of(library, is_active=False, bio=""), kind, flag="is_active", **options)


libraries = pytest.mark.parametrize("library", ["msgspec", "omitting", "pydantic"])
large = pytest.mark.parametrize("kind", [sk.Table, sk.Log])


@libraries
@large
def test_no_entry_is_added_that_the_late_migration_would_spoil(library, kind):
    fill(kind)
    with sk.open(renamed(library, kind)) as store, pytest.raises(sk.MigrationMissing) as refusal:
        store.dispatch(Put("new", {"is_active": True}))
    assert refusal.value.path.endswith(".active")

    def rename(state):
        for each in state["users"] if kind is sk.Log else state["users"].values():
            each["is_active"] = each.pop("active", False)

    with sk.open(renamed(library, kind, version=2, migrations={2: rename})) as store:
        store.dispatch(Put("new", {"is_active": True}))
        assert store.query("listed").value == [True, True]


@large
@pytest.mark.parametrize(("count", "indexed"), [(1, False), (600, False), (600, True)])
def test_nothing_is_found_or_counted_by_a_default(kind, count, indexed):
    fill(kind, count, indexed=indexed)
    with sk.open(renamed(kind=kind, indexed=indexed)) as store:
        for _ in range(2):  # The first call builds the index.
            with pytest.raises(sk.MigrationMissing, match="active"):
                store.dispatch(Count())
            with pytest.raises(sk.MigrationMissing, match="active"):
                store.query("found")
        assert store.read().revision == count


@libraries
@pytest.mark.parametrize("kind", [sk.Table, sk.Log, dict])
def test_a_query_is_refused_and_reading_goes_on(library, kind):
    fill(kind)
    with sk.open(renamed(library, kind)) as store:
        with pytest.raises(sk.MigrationMissing, match="active"):
            store.query("listed")
        assert len(store.read().state.users) == 1 and b'"active":true' in store.read().json
        with pytest.raises(sk.MigrationMissing, match="active"):
            store.query("listed")


@pytest.mark.parametrize("count", [1, 600])
def test_a_renamed_table_is_not_taken_for_an_empty_one(count):
    fill(count=count, indexed=True)
    entry = entry_of("msgspec", active=False, bio="")
    with sk.open(release(entry, name="people", indexed=True)) as store:
        for _ in range(2):
            with pytest.raises(sk.MigrationMissing, match="users"):
                store.query("found")
            with pytest.raises(sk.MigrationMissing, match="users"):
                store.dispatch(Put("new", {}))


@large
@pytest.mark.parametrize("others", [{}, {"bio": "", "age": 0}], ids=["dropped", "added"])
def test_a_field_that_was_only_dropped_or_only_added_stops_none_of_these(kind, others):
    fill(kind)
    with sk.open(release(entry_of("msgspec", active=False, **others), kind)) as store:
        store.dispatch(Put("new", {"active": True}))
        assert store.dispatch(Count()).reply == store.query("found").value == 2
        assert store.query("listed").value == [True, True]
