"""Fires timers when they are due and runs effect handlers, whichever process asked for them.

It takes a turn to write only for work that it can do, and only once for each head. Timers join the
event loop's group commit; each attempt at an effect has a thread, which never delays an exit.
"""

import asyncio
import threading
from contextlib import suppress
from itertools import count
from math import inf

import msgspec

from statekernel import clock
from statekernel.clock import Deadline
from statekernel.core.actions import FireTimers
from statekernel.core.names import Address
from statekernel.handle import Handle
from statekernel.runner import Runner
from statekernel.work import Work
from statekernel_service.catalog import Catalog
from statekernel_service.due_work import DueWork, Plan
from statekernel_service.options import Options

_POLL_SECONDS = 0.035  # As long as the 50 ms bound allows, since each look costs an idle worker.
_QUIET_SECONDS = 1.0  # Where every write is heard of, only a jump of the clock needs a look.
_GATHERING_SECONDS = 0.005
_REST_FACTOR = 10  # However many instances wait, looking at them takes a tenth of a core.
_OUTAGE_SECONDS, _PARTING_SECONDS = 0.25, 0.5


class _Busy(msgspec.Struct):
    runner: Runner
    threads: int = 0


class Scheduler:
    def __init__(self, catalog: Catalog, options: Options) -> None:
        self._catalog, self._options = catalog, options
        self._wakers = {
            DueWork(catalog, each): asyncio.Event() for each in catalog.engines.values()
        }
        self._tasks: list[asyncio.Task[None]] = []
        self._busy: dict[Address, _Busy] = {}
        self._last_served: dict[Address, int] = {}
        self._tickets = count(1)
        self._patience = Deadline(inf)

    @property
    def running(self) -> int:
        """How many attempts at effects are under way."""
        return sum(busy.threads for busy in self._busy.values())

    def start(self) -> None:
        for due, woken in self._wakers.items():
            due.engine.fires_timers = True
            self._tasks.append(asyncio.create_task(self._watch(due, woken)))

    async def has_work(self) -> bool:
        """Whether a handler is running, or this worker has anything to do at any time to come."""
        ran = self.running
        remains = [await due.engine.call(due.remains) for due in self._wakers]
        return bool(ran or self.running or any(remains))

    async def stop(self) -> None:
        """Handlers get a moment to end. The leases of those that do not are left to lapse."""
        for task in self._tasks:
            task.cancel()
        parting = Deadline(_PARTING_SECONDS)
        while self.running and parting.remaining():
            await asyncio.sleep(_POLL_SECONDS)
        self._patience.cancelled = True

    async def _watch(self, due: DueWork, woken: asyncio.Event) -> None:
        loop, told, longest = asyncio.get_running_loop(), False, _POLL_SECONDS

        def tell() -> None:
            """One look serves all the writes that come before it."""
            nonlocal told
            if not told:
                told, pause = True, max(_GATHERING_SECONDS, _REST_FACTOR * due.cost)
                with suppress(RuntimeError):  # The loop has closed.
                    loop.call_soon_threadsafe(loop.call_later, pause, woken.set)

        private = due.engine.driver.local and not due.engine.driver.durable
        if private:  # No other process can write to it.
            due.engine.on_work, longest = tell, _QUIET_SECONDS
        while True:
            woken.clear()
            told = False
            try:
                rest = await self._act(due, longest)
            except Exception as error:
                due.report_failure(None, error)
                rest = _OUTAGE_SECONDS
            await _sleep(due, woken, rest, glancing=due.engine.on_loop and not private)

    async def _act(self, due: DueWork, longest: float) -> float:
        """Do what is due, and give the seconds until the next look."""
        rest = max(longest, _REST_FACTOR * due.cost)
        complete = await due.engine.call(due.look, clock.now() + round(rest * 1e6))
        now, plans = clock.now(), due.plans.values()
        self._start_effects(now)
        if firing := [self._fire(due, plan) for plan in plans if plan.fire_at <= now]:
            await asyncio.gather(*firing)
        if firing or not complete:
            return 0
        coming = (at for plan in plans for at in (plan.fire_at, plan.claim_at) if at > now)
        # The loop's timers count in whole milliseconds, and one that is early would spin.
        return min(rest, max(0, min(coming, default=inf) - clock.now()) / 1e6 + 0.001)

    async def _fire(self, due: DueWork, plan: Plan) -> None:
        instance = self._catalog.instance(plan.address.state, plan.address.instance)
        try:
            await instance.write_async(
                FireTimers().write(Deadline(instance.defined().budgets.seconds))
            )
        except Exception as error:
            due.set_aside(plan, error)
        else:
            if clock.now() >= plan.fire_at:  # Unless the clock was set back meanwhile.
                plan.fire_at = inf

    def _start_effects(self, now: int) -> None:
        """Free threads go to the instances that have fewest, then to those that waited longest."""
        free, served = self._options.effect_threads - self.running, self._last_served
        ready = {
            address: (due, plan)
            for due in self._wakers
            for address, plan in due.plans.items()
            if plan.claim_at <= now
        }

        def rank(address: Address) -> tuple[int, int]:
            return self._busy[address].threads if address in self._busy else 0, served[address]

        # A newcomer joins the back of the line, so that a stream of them starves nobody.
        served = {at: served.get(at) or next(self._tickets) for at in (*ready, *self._busy)}
        for address in sorted(ready, key=rank)[:free]:
            served[address] = next(self._tickets)
            self._start(*ready[address])
        self._last_served = served

    def _start(self, due: DueWork, plan: Plan) -> None:
        loop, address, wake = asyncio.get_running_loop(), plan.address, self._wakers[due].set
        busy = self._busy.get(address) or _Busy(self._runner(address))
        claim_at = plan.claim_at

        def ended(failure: Exception | None) -> None:
            busy.threads -= 1
            if not busy.threads:
                del self._busy[address]
            if failure:
                due.set_aside(plan, failure)
            elif clock.now() < claim_at:  # The clock was set back meanwhile.
                plan.claim_at = claim_at
            wake()

        def attempt() -> None:
            failure = None
            try:
                if claim := busy.runner.claim():
                    loop.call_soon_threadsafe(wake)
                    busy.runner.run(claim)
            except Exception as error:
                failure = error
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(ended, failure)

        threading.Thread(target=attempt, name="statekernel-effect", daemon=True).start()
        self._busy[address], plan.claim_at = busy, inf
        busy.threads += 1

    def _runner(self, address: Address) -> Runner:
        instance = self._catalog.instance(address.state, address.instance)
        work = Work(Handle(instance.defined(), address, lambda _: instance, instance.engine))
        handlers = self._catalog.effects[address.state]
        return Runner(work, handlers, self._options.effect_lease, self._patience)


async def _sleep(due: DueWork, woken: asyncio.Event, rest: float, *, glancing: bool) -> None:
    """For `rest`, or until woken. If `glancing`, it goes on for as long as nothing comes due.

    A glance is one query from a plain callback, which costs an idle worker less than a look.
    """
    loop = asyncio.get_running_loop()

    alarm: asyncio.TimerHandle

    def ring() -> None:
        nonlocal alarm
        if glancing and not due.plans and due.is_quiet(clock.now() + round(_POLL_SECONDS * 1e6)):
            alarm = loop.call_later(_POLL_SECONDS, ring)
        else:
            woken.set()

    alarm = loop.call_later(rest, ring)
    try:
        await woken.wait()
    finally:
        alarm.cancel()
