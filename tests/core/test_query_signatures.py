"""What `define_state` accepts as a query, and how a call in Python is matched to it."""

from functools import partial
from typing import Any

import msgspec
import pytest

import statekernel as sk


class Count(msgspec.Struct):
    n: int = 0


def define(queries, **settings):
    return sk.define_state(
        "a.b",
        schema=Count,
        initial=Count(3),
        events={"set": Count},
        reduce=print,
        queries=queries,
        **settings,
    )


def times(state: Count, by: int, *, plus: int = 0) -> int:
    return state.n * by + plus


def of_instance(state: Count, instance: str): ...
def of_revision(state: Count, revision: int): ...
def untyped(state: Count, limit=1): ...
def variadic(state: Count, *ids: str): ...
def unresolved(state: Count, what: "Absent"): ...  # noqa: F821
def unchecked(state: Count) -> list[msgspec.Raw]: ...
async def awaited(state: Count): ...


@pytest.mark.parametrize(
    ("queries", "message"),
    [
        *[({name: times}, f"query {name} needs another") for name in ("read", "changes", "set")],
        ({"a b": times}, "query"),
        ({"q": of_instance}, "parameter instance"),
        ({"q": of_revision}, "parameter revision"),
        ({"q": untyped}, "parameter limit .* annotation"),
        ({"q": variadic}, "parameter ids"),
        ({"q": unresolved}, "parameter what .*Absent"),
        ({"q": unchecked}, "result of query q: msgspec.Raw"),
        ({"q": awaited}, "plain function"),
        ({"q": lambda: 1}, "first parameter"),
        ([times], "maps names"),
    ],
)
def test_a_bad_query_is_refused_with_its_reason(queries, message):
    with pytest.raises(sk.InvalidDefinition, match=message):
        define(queries)


def test_arguments_are_matched_as_python_would():
    with sk.open(define({"times": times, "twice": partial(times, by=2)})) as store:
        assert store.query(times, 2, plus=1).value == store.query("twice", plus=1).value == 7
        for call, message in [
            (lambda: store.query(times, 2, 1), "at most 1 positional"),
            (lambda: store.query(times, 2, by=2), "parameter by .* twice"),
            (lambda: store.query(untyped), "no query 'untyped'; its queries are: times, twice"),
        ]:
            with pytest.raises(sk.InvalidInput, match=message):
                call()


class Chain(msgspec.Struct):
    next: "Chain | None" = None


@pytest.mark.parametrize(
    ("hint", "result"),
    [
        (list[tuple[Count, ...]], [(Count(),)]),
        (dict[str, int | list[Count]] | None, {"a": [Count()]}),
        (Chain, Chain(Chain(Chain()))),
        (list[Any], [[[]]]),
        (list, [[[]]]),
    ],
)
def test_a_result_of_any_type_keeps_to_the_depth_budget(hint, result):
    def ask(depth):
        definition = define({"deep": deep}, budgets=sk.Budgets(depth=depth))
        with sk.open(definition) as store:
            return store.query(deep).value

    def deep(state: Count) -> hint:
        return result

    assert ask(3) == result
    with pytest.raises(sk.BudgetExceeded, match="nesting of the result"):
        ask(2)
