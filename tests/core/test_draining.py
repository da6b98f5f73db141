"""Popping many entries in one call does work in proportion to their number."""

import msgspec
import pytest

import statekernel as sk


class Both(msgspec.Struct):
    table: sk.Table[int] = msgspec.field(default_factory=sk.Table[int])
    log: sk.Log[int] = msgspec.field(default_factory=sk.Log[int])


class Drain(msgspec.Struct):
    end: str


class Counting:
    looks = 0

    def __contains__(self, item):
        Counting.looks += 1
        return super().__contains__(item)


class CountingSet(Counting, set):
    pass


class CountingDict(Counting, dict):
    pass


POPS = {
    "first key": lambda state: state.table.pop(next(iter(state.table))),
    "last key": lambda state: state.table.popitem()[1],
    "last item": lambda state: state.log.pop(),
}


def reduce(state, event, ctx):
    state.table._gone, state.log._edits = CountingSet(), CountingDict()
    ctx.reply([POPS[event.end](state) for _ in range(3000)])


@pytest.mark.parametrize("end", POPS)
def test_draining_from_an_end_is_linear(end, memory_store, monkeypatch):
    numbers = list(range(4000))
    initial = Both(sk.Table({str(n): n for n in numbers}), sk.Log(numbers))
    store = memory_store(
        sk.define_state("t.b", schema=Both, initial=initial, events={"d": Drain}, reduce=reduce)
    )
    monkeypatch.setattr(Counting, "looks", 0)
    order = 1 if end == "first key" else -1
    assert store.dispatch(Drain(end), timeout=60).reply == numbers[::order][:3000]
    assert 3000 <= Counting.looks < 30 * 3000
    state = store.read().state
    left = state.log if end == "last item" else state.table.values()
    assert list(left) == numbers[::order][3000:][::order]
