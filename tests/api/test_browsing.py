"""Outlines and differences: bounded answers about states of any size."""

import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

import statekernel as sk
from api.calls import put
from api.served import Put
from statekernel.core.document import raw
from statekernel.core.document.document import Document
from statekernel_service.workbench.difference import differences
from statekernel_service.workbench.outline import outline_of

ITEMS = {f"k{n}": {"n": n, "text": "x" * 500} for n in range(1010)}
VALUES = st.recursive(
    st.sampled_from([None, True, 1, 1.0, "a", "b"]),
    lambda inner: (
        st.lists(inner, max_size=5)
        | st.dictionaries(st.sampled_from(["a", "7", "x/y", "~"]), inner)
    ),
)


def document(**fields):
    return Document.parse(raw.encode(fields))


def keys(node):
    return [member["key"] for member in node["members"]]


def outline(api, path, **body):
    return api.post(f"{path}/outline", json=body).raise_for_status().json()


def test_a_small_state_is_outlined_whole_with_its_commit(api, path):
    assert outline(api, path)["change"] is None
    put(api, path)
    answer = outline(api, path)
    assert answer["outline"] == {"value": api.get(path).json()["state"]}
    assert answer["change"] == api.get(f"{path}/changes").json()["changes"][0] | {"omitted": {}}


def test_the_pages_of_a_large_table_hold_each_entry_once(api, path):
    api.post(f"{path}/reset", json={"state": {"items": ITEMS}})
    put(api, path, "k700", 1)
    items, total = outline(api, path, reveal="/items/k900/n")["outline"]["members"]
    assert (items["length"], total) == (1010, {"key": "total", "value": 1})
    assert keys(items) == [*list(ITEMS)[:25], "k900", "k700"]
    listed = {}
    for offset in range(0, 1010, 25):
        node = outline(api, path, revision=1, pages={"/items": offset})["outline"]["members"][0]
        listed |= {member["key"]: member["value"] for member in node["members"]}
    assert list(listed.items()) == list(ITEMS.items())


def test_a_large_patch_is_left_out_when_asked(http, path):
    http.post(f"{path}/reset", json={"state": {"items": ITEMS}})
    [change] = http.get(f"{path}/changes?clip=1000").json()["changes"]
    assert change == outline(http, path)["change"]
    assert change["patch"] == []
    assert change["omitted"]["patch"]["bytes"] > 500_000


def test_an_outline_is_small_whatever_the_shape_of_the_state():
    wide = {f"f{n}": [["x" * 1900] * 30] * 3 + ["x" * 1900] * 30 for n in range(40)}
    for state in wide, {"text": "x" * 2_000_000}, {"a": {"b": [[*range(100_000)]]}}:
        assert len(raw.encode(outline_of(document(**state), {}, []))) < 300_000


class Journal(msgspec.Struct):
    table: sk.Table[str]
    log: sk.Log[str]


def test_a_state_in_a_read_model_has_the_same_outline():
    def reduce(state, event, ctx):
        del state.table[event.id], state.log[0]
        state.table[event.id] = "moved last"
        state.log.append(event.id)

    def size(state) -> int:
        return len(state.log)

    def outlines(document):
        pages = [{"/table": offset, "/log": offset} for offset in (0, 25, 975, 1000)]
        reveal = ["/table/k500", "/log/-", "/log/77"]
        return document.is_on_disk, [raw.encode(outline_of(document, p, reveal)) for p in pages]

    texts = {key: key * 100 for key in ITEMS}
    initial = Journal(sk.Table(texts), sk.Log(texts.values()))
    options = {"events": {"put": Put}, "reduce": reduce, "queries": {"size": size}}
    journal = sk.define_state("test.journal", schema=Journal, initial=initial, **options)
    for key in "k3", "k980":
        with sk.open(journal) as store:
            store.dispatch(Put(key))
            store.query(size)
    with sk.open(journal) as store:
        found = store._handle.backend().use_revision(None, lambda at: outlines(at.document))
        assert found == (True, outlines(Document.parse(store.read().json))[1])


def test_appended_items_are_revealed_and_an_offset_past_the_end_gives_the_last_page():
    log = document(log=[*range(100_010)])
    [node] = outline_of(log, {}, ["/log/-", "/log/-", "/log/01", "/log/999999"]).members
    assert [member.key for member in node.members[24:]] == ["24", "100008", "100009"]
    [node] = outline_of(log, {"/log": 10**12}, []).members
    assert (node.offset, len(node.members)) == (100_000, 10)


@pytest.mark.parametrize(
    "body", [{"reveal": "items"}, {"pages": {"/~": 0}}, {"pages": {"": -1}}, {"revision": "x"}]
)
def test_a_bad_request_for_an_outline_is_refused(api, path, body):
    assert api.post(f"{path}/outline", json=body).json()["code"] == "invalid-input"


def test_a_diff_goes_by_pages_and_counts_them_all(api, path):
    api.post(f"{path}/reset", json={"state": {"items": ITEMS}})
    page = api.get(f"{path}/diff?from=0&offset=1008").json()
    assert page == {
        "from": 0,
        "to": 1,
        "counts": {"added": 1010, "changed": 0, "removed": 0, "reordered": 0},
        "differences": [
            {"kind": "added", "pointer": f"/items/{key}", "after": ITEMS[key]}
            for key in ("k1008", "k1009")
        ],
    }
    assert 900 < len(api.get(f"{path}/diff?from=1&to=0&limit=1000").json()["differences"]) < 1000
    assert api.get(f"{path}/diff?from=2").json()["code"] == "revision-unknown"


@given(VALUES, VALUES)
def test_two_states_have_differences_exactly_if_their_json_differs(old, new):
    after = document(v=new)
    found = list(differences(document(v=old), after))
    assert bool(found) == (json.dumps(old) != json.dumps(new))
    for each in found:
        if each.after:
            assert after.find(each.pointer) == each.after != each.before
