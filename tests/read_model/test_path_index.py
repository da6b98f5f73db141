"""A path's history equals a plain scan's, whatever became of the index between two questions.

`READ_MODEL_SEEDS=100` tries more seeds.
"""

import copy
import json
import os
import random
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import msgspec
import pytest

import statekernel as sk
from statekernel.engine import history
from statekernel.read_model.path_index import PathIndex

KEYS = ["a", "ab", "0", "1", "2", "-", "", "a/b", "~0", "é"]


class Tree(msgspec.Struct):
    table: sk.Table[Any] = msgspec.field(default_factory=sk.Table[Any])
    log: sk.Log[Any] = msgspec.field(default_factory=sk.Log[Any])
    plain: Any = None


class Edit(msgspec.Struct):
    seed: int


class Put(msgspec.Struct):
    key: str
    value: Any = 0


class Drop(msgspec.Struct):
    positions: list[int]


def value_from(choose, depth=3):
    kind = choose.randrange(4) if depth else 0
    if kind < 2:
        return choose.choice(["[", "x" * 150]) + str(choose.randrange(1000))
    parts = [value_from(choose, depth - 1) for _ in range(choose.randrange(5))]
    return parts if kind == 2 else dict(zip(choose.sample(KEYS, 4), parts, strict=False))


def edit(node, choose):
    is_list = isinstance(node, list | sk.Log)
    places = [*range(len(node))] if is_list else [*node]
    inner = [at for at in places if isinstance(node[at], list | dict)]
    if inner and choose.random() < 0.6:
        edit(node[choose.choice(inner)], choose)
    elif places and (how := choose.random()) < 0.5:
        if how < 0.35:
            del node[choose.choice(places)]
        else:
            node[choose.choice(places)] = value_from(choose)
    elif is_list:
        node.insert(choose.randint(0, len(node) + 2), value_from(choose))
    else:
        node[choose.choice(KEYS)] = value_from(choose)


def reduce(state, event, ctx):
    if isinstance(event, Put):
        state.table[event.key] = event.value
        return
    if isinstance(event, Drop):
        for at in event.positions:
            del state.log[at]
        return
    choose = random.Random(event.seed)
    for _ in range(choose.randrange(4)):
        edit(choose.choice([state.table, state.log, state.plain]), choose)


TREE = sk.define_state(
    "acme.tree",
    schema=Tree,
    initial=Tree(plain={"a": [[1, 2], {"0": []}]}),
    events={"edit": Edit, "put": Put, "drop": Drop},
    reduce=reduce,
)


def steps(pointer):
    return tuple(t.replace("~1", "/").replace("~0", "~") for t in pointer.split("/")[1:])


def pointers_in(node, pointer=""):
    yield pointer
    if isinstance(node, list | dict):
        for key, part in enumerate(node) if isinstance(node, list) else node.items():
            step = str(key).replace("~", "~0").replace("/", "~1")
            yield from pointers_in(part, f"{pointer}/{step}")


def value_at(node, path):
    for step in path:
        if isinstance(node, list):
            node = {str(at): part for at, part in enumerate(node)}
        if not isinstance(node, dict) or step not in node:
            return "nothing"
        node = node[step]
    return json.dumps(node)


def apply(state, op):
    """Gives the places that the operation wrote to, or moved an item to or from."""
    *above, last = steps(op["path"])
    parent = state
    for step in above:
        parent = parent[int(step) if isinstance(parent, list) else step]
    is_list, length = isinstance(parent, list), len(parent)
    at = (length if last == "-" else int(last)) if is_list else last
    if op["op"] == "remove":
        del parent[at]
    elif op["op"] == "add" and is_list:
        parent.insert(at, copy.deepcopy(op["value"]))
    else:
        parent[at] = copy.deepcopy(op["value"])
    shifts = is_list and op["op"] != "replace"
    written = range(at, max(length, len(parent))) if shifts else [at]
    return [(*above, str(each)) for each in written]


def scan(store):
    """Each kept commit, with the places that it touched and the states before and after it."""
    oldest = store.info().oldest
    before = json.loads(store.read(revision=oldest).json)
    for change in store.changes(after=oldest, limit=10_000).changes:
        after = copy.deepcopy(before)
        yield change, [at for op in change.patch for at in apply(after, op)], before, after
        before = after


def paged(store, path, limit, newest_first):
    found, bound = [], {} if newest_first else {"after": store.info().oldest}
    while changes := (
        page := store.changes(path=path, limit=limit, newest_first=newest_first, **bound)
    ).changes:
        found += changes
        bound = {"before" if newest_first else "after": page.cursor}
    return found[::-1] if newest_first else found


def compare(store, choose):
    commits = list(scan(store))
    known = sorted({pointer for *_, state in commits for pointer in pointers_in(state)})
    for pointer in choose.sample(known, min(25, len(known))):
        path, expected = steps(pointer), []
        for change, places, before, after in commits:
            if any(at[: len(path)] == path[: len(at)] for at in places):
                expected.append(change)
            else:
                assert value_at(before, path) == value_at(after, path)
        assert paged(store, pointer, choose.choice([2, 7, 100]), choose.random() < 0.5) == expected


def indexes(root):
    return list(root.glob("*-read-models/*-paths.db"))


@contextmanager
def unreached(root):
    """The index stays as it is, as another machine's would."""
    kept = {path: path.read_bytes() for path in root.glob("*-read-models/*")}
    yield
    for path, content in kept.items():
        path.write_bytes(content)


def damage(path, choose):
    with path.open("r+b") as file:
        file.seek(choose.randrange(path.stat().st_size))
        file.write(b"\xa5\x5a\xa5")


@pytest.mark.parametrize("seed", range(int(os.environ.get("READ_MODEL_SEEDS", 4))))
def test_a_paths_history_is_that_of_a_plain_scan(seed, state_root, monkeypatch):
    monkeypatch.setattr(history, "CHUNK_BYTES", 3000)  # So that a build takes several steps.
    choose = random.Random(seed)
    for _ in range(8):
        with sk.open(TREE, instance="a") as store:
            between = choose.randrange(8)
            if between == 0:
                store.reset(state=Tree(plain=[value_from(choose)]))
            elif between == 1:
                store.prune(sk.Retention(revisions=15))
            elif between == 2:
                with unreached(state_root):
                    store.delete()
            elif between == 3:
                for path in indexes(state_root):
                    damage(path, choose)
            store.dispatch_all(Edit(choose.getrandbits(32)) for _ in range(choose.choice([2, 30])))
            compare(store, choose)


@pytest.fixture
def taken_in(monkeypatch):
    """The revisions that any index has been given."""
    revisions, add = [], PathIndex.add

    def noting(index, patches):
        patches = list(patches)
        add(index, patches)
        revisions.extend(revision for revision, _ in patches)

    monkeypatch.setattr(PathIndex, "add", noting)
    return revisions


def revisions_of(path):
    with sk.open(TREE, instance="a") as store:
        return [change.revision for change in store.changes(path=path).changes]


def put(*keys):
    with sk.open(TREE, instance="a") as store:
        store.dispatch_all(Put(key, [random.random()]) for key in keys)


def test_only_a_question_builds_the_index_and_each_commit_is_taken_in_once(state_root, taken_in):
    put(*"aba")
    assert (indexes(state_root), taken_in) == ([], [])
    assert revisions_of("/table/a") == [1, 3]
    put(*"ab")
    assert taken_in == [1, 2, 3]
    assert (revisions_of("/table/a"), revisions_of("/table/b")) == ([1, 3, 4], [2, 5])
    assert taken_in == [1, 2, 3, 4, 5]
    [index] = indexes(state_root)
    assert [stat.S_IMODE(each.stat().st_mode) for each in (index, index.parent)] == [0o600, 0o700]


KILLED = """
import os
from read_model.test_path_index import *

history.CHUNK_BYTES, commit, left = 1, PathIndex.commit, iter(range(3))
PathIndex.commit = lambda *given: os._exit(9) if next(left, None) is None else commit(*given)
revisions_of("/table/a")
"""


def test_a_build_goes_on_from_where_it_was_killed(taken_in):
    put(*"ab" * 5)
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.run([sys.executable, "-c", KILLED], env=env).returncode == 9
    assert (revisions_of("/table/a"), taken_in) == ([1, 3, 5, 7, 9], [7, 8, 9, 10])


@pytest.mark.parametrize("how", ["delete", "prune", "redact"])
def test_a_removal_takes_the_index_along(how, state_root):
    put("a-secret-key", "b", "b")
    assert revisions_of("/table/a-secret-key") == [1]
    assert b"a-secret-key" in indexes(state_root)[0].read_bytes()
    with sk.open(TREE, instance="a") as store:
        given = {"delete": [], "prune": [sk.Retention(revisions=1)], "redact": ["a-secret-key"]}
        getattr(store, how)(*given[how])
    assert not list(state_root.glob("*-read-models/*"))


@pytest.mark.parametrize("keys", ["ba", "bab", "babb"], ids=["shorter", "as long", "longer"])
def test_an_index_of_another_history_is_not_believed(keys, state_root):
    put(*"aba")
    assert revisions_of("/table/a") == [1, 3]
    with unreached(state_root), sk.open(TREE, instance="a") as store:
        store.delete()
    put(*keys)
    assert revisions_of("/table/a") == [2]


def test_an_index_that_a_prune_did_not_reach_forgets_what_was_pruned(state_root):
    with sk.open(TREE, instance="a") as store:
        store.dispatch(Put("a-secret-key"))
        store.reset()
    put(*"aaa")
    assert revisions_of("/table/a-secret-key") == [1, 2]
    with unreached(state_root), sk.open(TREE, instance="a") as store:
        store.prune(sk.Retention(revisions=2))
    with sk.open(TREE, instance="a") as store:
        assert store.changes(path="/table/a", newest_first=True).changes[0].revision == 5
    assert b"a-secret-key" not in indexes(state_root)[0].read_bytes()


def test_a_commit_that_shifts_a_log_twice_touches_all_that_either_moved():
    with sk.open(TREE, instance="a") as store:
        store.reset(state=Tree(log=sk.Log(range(10))))
        store.dispatch(Drop([7, 0]))
        assert [op["path"] for op in store.changes(after=1).changes[0].patch] == [
            "/log/7",
            "/log/0",
        ]
    assert [revisions_of(f"/log/{at}")[1:] for at in (3, 9, 10)] == [[2], [2], []]


def test_without_a_place_for_the_file_the_answer_is_the_same(state_root):
    put(*"aba")
    (state_root / "state.db-read-models").touch()
    assert revisions_of("/table/a") == [1, 3]


def test_readers_beside_a_writer_each_get_all_up_to_their_head():
    put("a")

    def ask(_):
        with sk.open(TREE, instance="a") as store:
            page = store.changes(path="/table/a", limit=1000)
        return [change.revision for change in page.changes] == [*range(1, page.head + 1, 2)]

    with ThreadPoolExecutor(5) as pool:
        writing = pool.submit(lambda: [put("b", "a") for _ in range(30)])
        assert all(pool.map(ask, range(60)))
        writing.result()
