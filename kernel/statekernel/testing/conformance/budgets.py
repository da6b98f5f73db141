"""Past a budget, the refusal names it and nothing is committed."""

from collections.abc import Callable
from typing import Any

import pytest

import statekernel as sk
from statekernel.testing.conformance.harness import Harness
from statekernel.testing.conformance.samples import SHELF, SMALL, Nap, Note, Put, Take


def _nested(depth: int) -> Any:
    value: Any = 0
    for _ in range(depth):
        value = [value]
    return value


class Budgets:
    def test_each_budget_admits_its_limit_and_no_more(self, harness: Harness) -> None:
        store = harness.open(SMALL)
        writes: dict[str, Callable[[int], object]] = {
            "event_bytes": lambda n: store.dispatch(Note("x" * (n - len('{"value":""}')))),
            "depth": lambda n: store.dispatch(Note(_nested(n - 1))),
            "batch_events": lambda n: store.dispatch_all([Note(0)] * n),
            "key_length": lambda n: store.dispatch(Note(0), key="k" * n),
        }
        for budget, write in writes.items():
            limit = getattr(SMALL.budgets, budget)
            write(limit)
            before = store.read().revision
            with pytest.raises(sk.BudgetExceeded, match=budget) as caught:
                write(limit + 1)
            assert (caught.value.budget, caught.value.limit) == (budget, limit)
            assert store.read().revision == before

    def test_input_far_past_a_budget_is_refused_too(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        for value, budget in (("x" * 8_000_000, "event_bytes"), (_nested(5000), "depth")):
            with pytest.raises(sk.BudgetExceeded, match=budget):
                store.dispatch(Note(value))
        assert store.read().revision == 0

    def test_a_full_state_can_still_shrink_and_be_reset(self, harness: Harness) -> None:
        store = harness.open(SMALL)
        store.dispatch_all([Put("a", "x" * 240), Put("b", "x" * 240)])
        with pytest.raises(sk.BudgetExceeded, match="state_bytes"):
            store.dispatch(Put("c", "x" * 20))
        assert store.dispatch(Take()).revision == 3
        assert store.reset().revision == 4

    def test_a_reducer_that_overruns_commits_nothing(self, harness: Harness) -> None:
        store = harness.open(SHELF)
        store.read()
        # If a worker's answer comes late as well, all that its caller can say is "unknown".
        with pytest.raises((sk.DeadlineExceeded, sk.OutcomeUnknown)):
            store.dispatch(Nap(0.1), key="k", timeout=0.05)
        assert store.read().revision == 0
        assert store.dispatch(Put("a"), key="k").revision == 1
