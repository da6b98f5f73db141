"""A loop over a Log on disk reads pages, and one that stops early reads little."""

from itertools import islice

import msgspec
import pytest

import statekernel as sk
from statekernel.read_model.entries import Entries


class Diary(msgspec.Struct):
    lines: sk.Log[str] = msgspec.field(default_factory=sk.Log[str])


class Replace(msgspec.Struct):
    dropped: int
    added: int


def line(number):
    return f"{number:0>200}"


def reduce(state, event, ctx):
    state.lines.extend(map(line, range(event.added)))
    del state.lines[: event.dropped]


def walk(state: Diary, backwards: bool, most: int) -> list[int]:
    return [*map(int, islice(reversed(state.lines) if backwards else state.lines, most))]


DIARY = sk.define_state(
    "test.diary",
    schema=Diary,
    initial=Diary(),
    events={"replace": Replace},
    reduce=reduce,
    queries={"walk": walk},
)


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("most", [1, 10, 5000])
def test_a_loop_reads_ahead_no_further_than_it_has_come(backwards, most, monkeypatch):
    for event in Replace(0, 3000), Replace(7, 0):
        with sk.open(DIARY, instance="one") as store:
            store.dispatch(event)
            store.query(walk, False, 1)
    pages, rows = [], Entries.rows

    def noting(*arguments, **options):
        pages.append([*rows(*arguments, **options)])
        return pages[-1]

    monkeypatch.setattr(Entries, "rows", noting)
    with sk.open(DIARY, instance="one") as store:
        found = store.query(walk, backwards, most).value
    assert found == sorted(range(7, 3000), reverse=backwards)[:most]
    assert len(found) <= sum(map(len, pages)) < 2 * len(found)
    assert len(pages) < 20
