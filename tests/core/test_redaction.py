"""Which spellings of a secret are found, and that nothing else changes."""

import json
from base64 import b64encode
from typing import Annotated, Any

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

import statekernel as sk
from statekernel.core.redaction.secret import Secret
from statekernel.core.redaction.values import Redactor
from statekernel.drivers.memory import MemoryDriver
from statekernel.testing import open_on
from statekernel.testing.conformance.samples import SHELF, Note, Put

GONE = "[removed]"
TOKEN = "tok_9fQ2xLm7"
secrets = st.text('ab/~"\\\n\té😀<', min_size=4, max_size=8).map(lambda text: f"{text}Z{text}")


def values(secret):
    strings = st.lists(st.sampled_from([secret, secret[:4], "x", " y "]), max_size=3).map("-".join)
    scalars = strings | st.sampled_from([None, True, 1, 1.0, 12345678])
    return st.recursive(scalars, lambda v: st.lists(v) | st.dictionaries(strings, v), max_leaves=8)


def replaced(value, secret):
    if isinstance(value, dict):
        return {replaced(key, secret): replaced(each, secret) for key, each in value.items()}
    if isinstance(value, list):
        return [replaced(each, secret) for each in value]
    return value.replace(secret, GONE) if isinstance(value, str) else value


def every_character_escaped(text):
    return '"{}"'.format("".join(f"\\u{u}" for u in text.encode("utf-16-be").hex(" ", 2).split()))


@given(secrets, st.data())
def test_every_revision_is_what_a_plain_replacement_gives(secret, data):
    notes = data.draw(st.lists(values(secret), min_size=1, max_size=5))
    with open_on(MemoryDriver, SHELF, instance="a") as store:
        store.dispatch_all([Note({"padding": "x" * 300, "of": note}) for note in notes])
        store.redact(secret)
        for revision, note in enumerate(notes, 1):
            stored = store.read(revision=revision).state.note["of"]
            assert json.dumps(stored) == json.dumps(replaced(note, secret))
        store.verify()


@given(secrets, st.integers(1, 4), st.booleans())
def test_json_inside_json_is_still_json(secret, depth, ascii_only):
    text = f"a {secret} b"
    for _ in range(depth):
        text = json.dumps(text, ensure_ascii=ascii_only)
    text = bytes(Redactor(Secret(secret, GONE)).json(text.encode(), ""))
    for _ in range(depth):
        text = json.loads(text)
    assert text == f"a {GONE} b"


@pytest.mark.parametrize(
    "spell",
    [
        every_character_escaped,
        lambda text: every_character_escaped(text).upper().replace("\\U", "\\u"),
        lambda text: json.dumps(text).replace("/", "\\/"),
        lambda text: json.dumps(text.replace("\n", "\r\n")),
    ],
)
def test_any_escape_is_found(spell):
    secret = "key/é😀\nsecond line"
    for data in (
        Redactor(Secret(secret, GONE)).json,
        lambda d, _: Secret(secret, GONE).replace(d)[0],
    ):
        assert json.loads(bytes(data(spell(f"a {secret}").encode(), ""))) == f"a {GONE}"


@given(
    st.lists(
        st.sampled_from([TOKEN, json.dumps(TOKEN), every_character_escaped(TOKEN), "." * 170])
    ),
    st.integers(1, 400),
)
def test_chunks_give_what_the_whole_would(pieces, size):
    secret, data = Secret(TOKEN, GONE), "".join(pieces).encode()
    found = list(secret.replace_across(data[at : at + size] for at in range(0, len(data), size)))
    assert (b"".join(p for p, _ in found), sum(n for _, n in found)) == secret.replace(data)


def test_what_only_looks_like_the_text_in_json_stays(memory_store):
    store = memory_store(SHELF)
    cursor = store.dispatch(Note([1234567890, "\nabcdefgh"])).cursor
    assert [store.redact(text).occurrences for text in ("234567890", "nabcdefgh")] == [0, 0]
    assert store.read().cursor == cursor


@pytest.mark.parametrize(
    ("text", "replacement", "says"),
    [
        ("1234567", GONE, "8 to 10000"),
        (b"12345678", GONE, "8 to 10000"),
        ("12345678\ud800", GONE, "8 to 10000"),
        (TOKEN, None, "at most 256"),
        (TOKEN, f"was {TOKEN}", "holds the text"),
        (TOKEN, "", "spell the text again"),
        ("default-name", GONE, "name of the instance"),
        ("a-consumer", GONE, "consumer's name"),
        ("skpayload_", GONE, "locator"),
    ],
)
def test_a_refusal_says_why_and_never_quotes_the_text(memory_store, text, replacement, says):
    store = memory_store(SHELF, instance="default-name")
    cursor = store.dispatch(Put("a", TOKEN[:4] + TOKEN + TOKEN[4:])).cursor
    store.consumer("a-consumer")
    store.put_payload(b"anything")
    with pytest.raises(sk.InvalidInput, match=says) as refused:
        store.redact(text, replacement)
    assert str(text) not in str(refused.value)
    assert store.read().cursor == cursor


@pytest.mark.parametrize("before", [b"", b"a", b"ab"])
def test_the_text_in_a_bytes_field_is_reported(memory_store, before):
    store = memory_store(SHELF)
    store.dispatch(Put("a", TOKEN))
    assert "base64" not in store.redact(TOKEN).unreached[0]
    store.dispatch(Put("b", b64encode(before + TOKEN.encode() + b"z").decode()))
    assert "base64" in store.redact(TOKEN).unreached[0]


def test_a_forgotten_key_is_redacted_in_its_commit(memory_store):
    store = memory_store(SHELF)
    store.dispatch(Put("a"), key=TOKEN)
    store.dispatch(Put("b"), key="later")
    store.prune(sk.Retention(keys=1))
    store.redact(TOKEN)
    assert [change.key for change in store.changes().changes] == [GONE, "later"]


def test_a_reference_that_is_patched_field_by_field_follows_its_payload(memory_store):
    store, start = memory_store(SHELF), b"x" * 3000
    ends = [b"-" * len(TOKEN), TOKEN.encode(), b"+" * len(TOKEN), TOKEN.encode()]
    for end in ends:
        store.dispatch(Note([store.put_payload(start + end)]))
    assert [len(change.patch) for change in store.changes().changes[1:]] == [3, 3, 3]
    store.redact(TOKEN)
    for revision, end in enumerate(ends, 1):
        [ref] = store.read(revision=revision).state.note
        assert store.load_payload(ref) == start + end.replace(TOKEN.encode(), GONE.encode())


def test_the_preview_of_a_removed_payload_is_redacted_and_still_fits(memory_store):
    store = memory_store(SHELF)
    store.dispatch(Note(ref := store.put_payload(TOKEN.encode() * 300)))
    store.delete_payload(ref)
    store.redact(TOKEN, "a much longer text than that")
    assert msgspec.convert(store.read().state.note, sk.PayloadRef).preview.startswith("a much")


Word = Annotated[str, msgspec.Meta(pattern=r"^\w*$")]


class Typed(msgspec.Struct):
    word: Word = ""
    table: sk.Table[Word] = msgspec.field(default_factory=sk.Table[Word])
    log: sk.Log[Word] = msgspec.field(default_factory=sk.Log[Word])
    description: str = ""


class Set(msgspec.Struct):
    place: str
    text: str


class Later(msgspec.Struct):
    word: Word


def define(schema=Typed, **options: Any):
    def reduce(state, event, ctx):
        if event.place == "word":
            state.word = event.text
        elif event.place == "table":
            state.table["a"] = event.text
        elif event.place == "log":
            state.log.extend([event.text, "last"])
            del state.log[: -2 if not event.text else 0]
        else:
            ctx.schedule(Later(event.text), after=1000, id="t")

    events = {"set": Set, "later": Later}
    return sk.define_state(
        "acme.typed", schema=schema, initial=schema(), events=events, reduce=reduce, **options
    )


@pytest.mark.parametrize("place", ["word", "table", "log", "timer"])
def test_a_past_revision_that_the_schema_would_reject_is_refused(memory_store, place):
    store = memory_store(define())
    store.dispatch_all([Set(place, "first"), Set(place, TOKEN), Set(place, "")])
    with pytest.raises(sk.InvalidInput, match="the schema would reject"):
        store.redact(TOKEN)
    assert store.redact(TOKEN, "removed").commits == 1


def test_a_fields_name_and_a_state_that_awaits_migration_are_checked(memory_store):
    memory_store(define()).dispatch(Set("table", TOKEN))
    with pytest.raises(sk.InvalidInput, match="reject revision 0"):
        memory_store(define()).redact("description")
    with pytest.raises(sk.InvalidInput, match="reject revision 1"):
        memory_store(define(version=2, migrations={2: lambda state: state})).redact(TOKEN)


def test_what_the_schema_rejected_before_does_not_stop_a_redaction(memory_store):
    class Loose(Typed):
        word: str = ""

    memory_store(define(Loose)).dispatch(Set("word", f"not a word: {TOKEN}"))
    assert memory_store(define()).redact(TOKEN).commits == 1
