"""An effect exists once its commit does, runs under a lease, and ends in one outcome."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pytest
from msgspec.structs import replace

import statekernel as sk
from statekernel.testing.conformance.harness import Harness
from statekernel.testing.conformance.work_samples import (
    DESK,
    FAR,
    NARROW,
    Ask,
    Cancel,
    Plan,
    Ring,
    claim,
    history,
)


class Effects:
    def test_an_effect_exists_only_once_its_commit_does(self, harness: Harness) -> None:
        store = harness.open(DESK)
        with pytest.raises(sk.Rejected):
            store.dispatch_all([Ask(), Ask(then="reject")])
        with pytest.raises(sk.ReducerFailure):
            store.dispatch(Ask(then="raise"))
        assert store.dispatch(Ask(then="skip")).skipped
        assert (store.work.claim(), store.read().revision) == (None, 0)
        ids = {store.dispatch(Ask(payload={"to": "a"}), key="k").reply for _ in range(2)}
        [effect] = harness.open(DESK).work.pending().effects
        assert ({effect.id}, effect.payload, effect.status) == (ids, {"to": "a"}, "ready")

    def test_an_outcome_reaches_the_reducer_once(self, harness: Harness) -> None:
        store = harness.open(DESK)
        id = store.dispatch(Ask(payload=[1])).reply
        claimed = claim(store)
        assert (claimed.id, claimed.name, claimed.payload_as(list[int])) == (id, "mail", [1])
        assert (store.work.claim(), store.work.pending().effects[0].status) == (None, "running")
        first = store.work.resolve(claimed, {"a": 1, "b": 2})
        again = harness.open(DESK).work.resolve(claimed, {"b": 2, "a": 1})
        assert (again.replayed, again.cursor, again.reply) == (True, first.cursor, 1)
        with pytest.raises(sk.IdempotencyConflict):
            store.work.resolve(claimed, "another")
        with pytest.raises(sk.IdempotencyConflict):
            store.work.fail(claimed, "another")
        assert store.read().state.heard == [[True, {"a": 1, "b": 2}, None, 1]]
        assert history(store) == ["ask", "effect.claimed", "effect.outcome"]
        assert store.work.pending().effect_count == 0
        with pytest.raises(sk.InvalidEvent):
            store.dispatch(sk.Event("effect.outcome", store.changes().changes[-1].payload))

    def test_claims_go_by_age_and_name_and_leave_the_rest(self, harness: Harness) -> None:
        store = harness.open(DESK)
        store.dispatch_all([Ask(name, n) for n, name in enumerate(["a", "b", "c", "a", "b"])])
        assert store.work.claim("d") is None
        taken = [claim(store, "b"), claim(store), claim(store, "a", "b"), claim(store, "a", "b")]
        assert [each.payload for each in taken] == [1, 0, 3, 4]
        pending = store.work.pending(limit=1)
        assert ([each.name for each in pending.effects], pending.effect_count) == (["c"], 5)

    def test_racing_runners_never_share_an_effect(self, harness: Harness) -> None:
        harness.open(DESK).dispatch_all([Ask(payload=n) for n in range(12)])
        runners = [harness.open(DESK).work for _ in range(3)]
        with ThreadPoolExecutor(3) as pool:
            taken = pool.map(lambda work: [c.payload for c in iter(work.claim, None)], runners)
            assert sorted(payload for each in taken for payload in each) == [*range(12)]

    def test_attempts_keep_the_id_and_have_a_limit(self, harness: Harness) -> None:
        store = harness.open(DESK)
        id = store.dispatch(Ask(attempts=3)).reply
        for attempt in (1, 2, 3):
            claimed = claim(store)
            assert (claimed.id, claimed.attempt, store.read().state.heard) == (id, attempt, [])
            assert [store.work.fail(claimed, "down").replayed for _ in range(2)] == [False, True]
        store.dispatch(Ask())
        store.work.fail(claim(store), "for good", retry=False)
        assert store.read().state.heard == [[False, None, "down", 3], [False, None, "for good", 1]]
        assert store.work.claim() is None

    def test_an_outcome_from_a_lost_lease_conflicts(self, harness: Harness) -> None:
        store = harness.open(DESK)
        store.dispatch(Ask())
        lost, current = claim(store, lease_seconds=0.001), claim(store)
        assert (current.id, current.attempt) == (lost.id, 2)
        for late in (store.work.resolve, store.work.extend, lambda c: store.work.fail(c, "x")):
            with pytest.raises(sk.LeaseLost):
                late(lost)
        store.work.resolve(current, "second")
        with pytest.raises(sk.LeaseLost):
            store.work.resolve(lost, "second")
        assert store.read().state.heard == [[True, "second", None, 2]]

    @pytest.mark.parametrize(
        ("result", "recorded", "kept"),
        [("reject", "refused", []), ("skip", "skipped", []), ("raise", "refused", ["failed"])],
    )
    def test_an_outcome_that_the_reducer_does_not_take_is_recorded(
        self, harness: Harness, result: str, recorded: str, kept: list[str]
    ) -> None:
        store = harness.open(DESK)
        store.dispatch(Ask())
        claimed = claim(store)
        assert [store.work.resolve(claimed, result).replayed for _ in range(2)] == [False, True]
        note = store.changes().changes[-1]
        assert (note.kind, note.event, note.patch) == ("work", f"delivery.{recorded}", [])
        assert note.payload["payload"]["result"] == result
        assert [timer.status for timer in store.work.pending().timers] == kept
        assert (store.work.claim(), store.read().state.heard) == (None, [])

    def test_reset_and_discard_end_work_without_an_outcome(self, harness: Harness) -> None:
        store = harness.open(DESK)
        store.dispatch_all([Ask(), Ask(), Plan("a", FAR, "a"), Plan("b", FAR)])
        discarded, dropped = claim(store), claim(store)
        for id in (discarded.id, "a"):
            store.work.discard(id)
            with pytest.raises(sk.NotFound):
                store.work.discard(id)
        pending = store.work.pending()
        assert (pending.effect_count, pending.timer_count, store.read().state.heard) == (1, 1, [])
        store.reset()
        for claimed in (discarded, dropped):
            with pytest.raises(sk.LeaseLost):
                store.work.resolve(claimed)
        assert harness.open(DESK).work.pending() == sk.Pending([], [], 0, 0)

    def test_work_keeps_to_the_budgets(self, harness: Harness) -> None:
        store = harness.open(NARROW)
        store.dispatch_all([Ask(), Plan("a", FAR, "a")])
        for event in (Ask(), Plan("b", FAR)):
            with pytest.raises(sk.BudgetExceeded, match="pending_work"):
                store.dispatch(event)
        store.dispatch_all([Plan("replaced", FAR, "a"), Cancel("a"), Ask()])
        claimed = claim(store)
        with pytest.raises(sk.BudgetExceeded, match="event_bytes"):
            store.work.resolve(claimed, "x" * 300)
        assert not store.work.resolve(claimed, "x").replayed

    def test_bad_arguments_for_work_are_refused_and_change_nothing(self, harness: Harness) -> None:
        store = harness.open(DESK)
        store.dispatch(Ask())
        work: Any = store.work
        claimed = claim(store)
        calls: list[Callable[[], object]] = [
            lambda: work.claim("no name"),
            lambda: work.claim(lease_seconds=0),
            lambda: work.claim(wait=-1),
            lambda: work.extend(claimed, float("nan")),
            lambda: work.resolve(claimed, object()),
            lambda: work.resolve(replace(claimed, lease="short")),
            lambda: work.discard("\ud800"),
            lambda: work.pending(limit=0),
        ]
        for call in calls:
            with pytest.raises(sk.InvalidInput):
                call()
        for event in (
            Ask("no name"),
            Ask(attempts=0),
            Ask(backoff=-1),
            Plan("a"),
            Plan("a", 1, ""),
        ):
            with pytest.raises(sk.InvalidState, match="asked for work wrongly"):
                store.dispatch(event)
        assert store.read().revision == 2

    def test_leases_and_values_stay_out_of_sight(self, harness: Harness) -> None:
        store = harness.open(DESK)
        store.dispatch_all([Ask(payload="secret"), Plan("secret", FAR)])
        claimed = claim(store)
        store.work.extend(claimed)
        pending = store.work.pending()
        store.work.resolve(claimed, "secret")
        with pytest.raises(sk.IdempotencyConflict) as caught:
            store.work.resolve(claimed, "secret too")
        error = f"{caught.value!r} {caught.value.details}"
        assert claimed.lease not in f"{sk.to_json([pending, store.changes()])!r} {claimed} {error}"
        assert "secret" not in f"{claimed} {pending} {store.prepare(Ring('secret'))} {error}"

    def test_work_can_be_awaited(self, harness: Harness) -> None:
        async def use() -> None:
            async with harness.open_async(DESK) as store:
                waiting = asyncio.ensure_future(store.work.claim("mail", wait=30))
                await store.dispatch_all([Ask(), Plan("a", FAR, "a")])
                first = await waiting
                assert first
                await store.work.extend(first, 60)
                await store.work.fail(first, "down")
                second = await store.work.claim(wait=30)
                assert second
                assert (await store.work.resolve(second, "up")).reply == 1
                await store.work.discard("a")
                await store.dispatch(Plan("now", 0))
                await store.work.fire_timers()
                assert (await store.work.release(), await store.work.claim()) == (0, None)
                assert await store.work.pending() == sk.Pending([], [], 0, 0)
                assert (await store.read()).state.heard == [[True, "up", None, 2], "now"]

        asyncio.run(use())
