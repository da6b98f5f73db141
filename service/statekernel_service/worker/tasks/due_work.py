"""What a worker can do about the work that is due on one storage, found by reading alone.

An instance is loaded once for each head that it has, so work that must wait costs little. Only
`look` takes time in proportion to the instances that are due.
"""

import logging
import time
from collections import OrderedDict, deque
from collections.abc import Iterator
from heapq import heapify, heappop, heappush
from math import inf

import msgspec

from statekernel import DeadlineExceeded, StateError
from statekernel.clock import Deadline
from statekernel.core.journal.records import HeadRecord
from statekernel.core.migrate import current_document
from statekernel.core.names import Address
from statekernel.core.work.rules import fires
from statekernel.drivers.base import Reader
from statekernel.engine.engine import Engine
from statekernel.engine.instance import Instance
from statekernel.engine.large_states import outline
from statekernel.engine.loop_guard import WouldBlock
from statekernel.errors import origin_of
from statekernel.runner import PASSING
from statekernel_service.catalog.catalog import Catalog
from statekernel_service.logs import report

FIRE = ""
"""Stands for an instance's timers among the names of its effects."""
_END_OF_TIME = 2**63 - 1
_AFTER_OUTAGE, _AFTER_FAULT = 0.5, 60.0


class Plan(msgspec.Struct, eq=False):
    """What to do with an instance, for as long as it has `head`."""

    address: Address
    head: HeadRecord
    coming: dict[str, int] = {}
    """When to claim the effects of each name, or to `FIRE`, in microseconds since the epoch."""
    ready: set[str] = set()
    """The names whose time has come, until the scheduler acts on them."""
    failure: Exception | None = None
    expiry: Deadline | None = None
    """After a failure, when to think again even if the head is the same."""

    def holds_for(self, head: HeadRecord) -> bool:
        return self.head == head and (self.expiry is None or self.expiry.remaining() > 0)


class DueWork:
    def __init__(self, catalog: Catalog, engine: Engine) -> None:
        self.engine, self._catalog = engine, catalog
        self.plans: dict[Address, Plan] = {}
        self.backlog: OrderedDict[Address, None] = OrderedDict()
        """The instances that were listed as due, and have no plan for their head yet."""
        self.written: deque[Address] = deque()
        """Those that the scheduler has just written to. They are planned ahead of the backlog."""
        self.cost = self._last_cost = 0.0
        """The processor time that it takes to list what is due."""
        self._times: list[tuple[int, Address, str]] = []  # A heap of every plan's `coming`.
        self._states = {definition.name for definition, its in catalog.served if its is engine}
        self._reported: set[tuple[str, ...]] = set()
        self._remained = self._from_newest = False

    def look(self, until: int) -> None:
        """List the instances with work due by then, whichever process wrote them."""
        started, plans, changed = time.thread_time(), {}, []
        with self.engine.driver.reader() as reader:
            for address, head in self._due(reader, until):
                if plan := self.plans.get(address):
                    plans[address] = plan
                if not (plan and plan.holds_for(head)) and address not in self.backlog:
                    changed.append((head.due or 0, address))
        self.backlog.update((address, None) for _, address in sorted(changed))
        times = [(at, to, name) for to, plan in plans.items() for name, at in plan.coming.items()]
        heapify(times)
        self.plans, self._times = plans, times
        cost = time.thread_time() - started
        # The lesser of two, so that one garbage collection does not pass for a long list.
        self.cost, self._last_cost = min(cost, self._last_cost), cost

    def update(self, seconds: float) -> None:
        """Plan for the instances just written to, and for `seconds` more on the backlog."""
        with self.engine.driver.reader() as reader:
            for _ in range(len(self.written)):
                self._update(reader, self.written.popleft())
            allowed = Deadline(seconds)
            while self.backlog and allowed.remaining():
                self._update(reader, self.backlog.popitem(last=self._from_newest)[0])
        if seconds:  # From each end in turn, so that neither new nor old work waits for the other.
            self._from_newest = bool(self.backlog) and not self._from_newest

    @property
    def next_time(self) -> float:
        return self._times[0][0] if self._times else inf

    def take(self, now: int) -> Iterator[tuple[Plan, str]]:
        """What has come due, each once, earliest first."""
        while self.next_time <= now:
            at, address, name = heappop(self._times)
            if (plan := self.plans.get(address)) and plan.coming.get(name) == at:
                plan.ready.add(name)
                del plan.coming[name]
                yield plan, name

    def postpone(self, plan: Plan, name: str, until: int) -> None:
        plan.coming[name] = until
        heappush(self._times, (until, plan.address, name))

    def is_quiet(self, until: int) -> bool:
        """Whether nothing at all is due by then. A failure is left for `look` to meet."""
        try:
            with self.engine.driver.reader() as reader:
                return not reader.due(until)
        except Exception:
            return False

    def remains(self) -> bool:
        """Whether there is anything to do at any time to come. In an outage, the last answer."""
        try:
            with self.engine.driver.reader() as reader:
                plans = (
                    known
                    if (known := self.plans.get(address)) and known.holds_for(head)
                    else self._plan(reader, address, head)
                    for address, head in self._due(reader, _END_OF_TIME)
                )
                self._remained = any(map(_is_live, plans))
        except StateError as error:
            self.report_failure(None, error)
        return self._remained

    def set_aside(self, plan: Plan, error: Exception) -> None:
        plan.coming, plan.ready, plan.failure = {}, set(), error
        plan.expiry = Deadline(_AFTER_OUTAGE if isinstance(error, PASSING) else _AFTER_FAULT)
        # A write that ran out of time may have fired part of a backlog, which its head will show.
        if not isinstance(error, DeadlineExceeded):
            self.report_failure(plan.address, error)

    def report_failure(self, address: Address | None, error: Exception) -> None:
        # Only our own messages are known to quote no value.
        ours = isinstance(error, StateError)
        kind, reason = type(error).__name__, str(error) if ours else origin_of(error)
        if self._is_news("failure", address.state if address else "", kind):
            where = address or self.engine.driver.location
            report(logging.ERROR, "work_blocked", f"the work of {where} must wait: {reason}")

    def _due(self, reader: Reader, until: int) -> list[tuple[Address, HeadRecord]]:
        return [each for each in reader.due(until) if each[0].state in self._states]

    def _update(self, reader: Reader, address: Address) -> None:
        head, old = reader.head(address), self.plans.get(address)
        if head is None or head.due is None:
            self.plans.pop(address, None)
        elif not (old and old.holds_for(head)):
            if old and old.failure and old.head == head:
                self.report_failure(address, old.failure)
            try:
                plan = self.plans[address] = self._plan(reader, address, head)
            except WouldBlock:
                self.written.appendleft(address)  # For the same call, made again on a thread.
                raise
            for name, at in plan.coming.items():
                heappush(self._times, (at, address, name))

    def _plan(self, reader: Reader, address: Address, head: HeadRecord) -> Plan:
        plan, state = Plan(address, head), address.state
        definition, handlers = self._catalog.definitions[state], self._catalog.effects[state]
        try:
            revision = outline(Instance(self.engine, address, definition), reader).revision
            current_document(definition, revision)  # It raises what a write would.
        except StateError as error:
            self.set_aside(plan, error)
            return plan
        for (claimed, name), due in revision.work_queue.kinds().items():
            if fires(definition, (claimed, name)):
                plan.coming[FIRE] = min(plan.coming.get(FIRE, due), due)
            elif claimed and name in handlers:
                plan.coming[name] = due
            elif claimed and self._is_news("effect", state, name):
                message = "this worker has no handler for an effect, which waits for a runner"
                report(logging.WARNING, "effect_unhandled", message, state=state, effect=name)
            elif not claimed and self._is_news("timer", state, name):
                message = "a timer waits for an event that this worker's definition lacks"
                report(logging.WARNING, "timer_unknown", message, state=state, event=name)
        return plan

    def _is_news(self, *selected: str) -> bool:
        news = selected not in self._reported
        self._reported.add(selected)
        return news


def _is_live(plan: Plan) -> bool:
    return bool(plan.coming or plan.ready) or isinstance(plan.failure, PASSING)
