"""What a worker can do about the work that is due on one storage, found by reading alone.

An instance is loaded once for each head that it has, so work that must wait costs little.
"""

import logging
import time
from math import inf

import msgspec

from statekernel import StateError
from statekernel.clock import Deadline
from statekernel.core.migrate import current_document
from statekernel.core.names import Address
from statekernel.core.stored import HeadRecord
from statekernel.core.work import fires
from statekernel.drivers.base import Reader
from statekernel.engine.engine import Engine
from statekernel.errors import origin_of
from statekernel.runner import PASSING
from statekernel_service.catalog import Catalog
from statekernel_service.logs import report

_END_OF_TIME = 2**63 - 1
_LOADING_SECONDS = 0.01  # In one look, which may be holding up the event loop.
_AFTER_OUTAGE, _AFTER_FAULT = 0.5, 60.0


class Plan(msgspec.Struct, eq=False):
    """When to act on an instance, in microseconds since the epoch, for as long as it has `head`."""

    address: Address
    head: HeadRecord
    fire_at: float = inf
    claim_at: float = inf
    expiry: Deadline | None = None
    """After a failure, when to think again even if the head is the same."""

    def holds_for(self, head: HeadRecord) -> bool:
        return self.head == head and (self.expiry is None or self.expiry.remaining() > 0)


class DueWork:
    def __init__(self, catalog: Catalog, engine: Engine) -> None:
        self.engine, self._catalog = engine, catalog
        self.plans: dict[Address, Plan] = {}
        self.cost = self._last_cost = 0.0
        """The processor time that it takes to list what is due."""
        self._states = {definition.name for definition, its in catalog.served if its is engine}
        self._reported: set[tuple[str, ...]] = set()
        self._remained = False

    def look(self, until: int) -> bool:
        """Plan for the instances with work due by then. Gives whether it got through them all."""
        started, plans, changed = time.thread_time(), {}, []
        with self.engine.driver.reader() as reader:
            for address, head in self._due(reader, until):
                if (plan := self.plans.get(address)) and plan.holds_for(head):
                    plans[address] = plan
                else:
                    changed.append((address, head))
            cost = time.thread_time() - started
            # The lesser of two, so that one garbage collection does not pass for a long list.
            self.cost, self._last_cost = min(cost, self._last_cost), cost
            changed.sort(key=lambda each: each[1].due or 0, reverse=True)
            allowed = Deadline(max(_LOADING_SECONDS, self.cost))
            while changed:
                address, head = changed.pop()
                plans[address] = self._plan(reader, address, head)
                if not allowed.remaining():
                    break
        self.plans = plans
        return not changed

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
        plan.fire_at = plan.claim_at = inf
        plan.expiry = Deadline(_AFTER_OUTAGE if isinstance(error, PASSING) else _AFTER_FAULT)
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

    def _plan(self, reader: Reader, address: Address, head: HeadRecord) -> Plan:
        plan, state = Plan(address, head), address.state
        definition, handlers = self._catalog.definitions[state], self._catalog.effects[state]
        try:
            revision = self._catalog.instance(state, address.instance).head(reader).revision
            current_document(definition, revision)  # It raises what a write would.
        except StateError as error:
            self.set_aside(plan, error)
            return plan
        for (claimed, name), due in revision.agenda.queues().items():
            if fires(definition, (claimed, name)):
                plan.fire_at = min(plan.fire_at, due)
            elif claimed and name in handlers:
                plan.claim_at = min(plan.claim_at, due)
            elif claimed and self._is_news("effect", state, name):
                message = "this worker has no handler for an effect, which waits for a runner"
                report(logging.WARNING, "effect_unhandled", message, state=state, effect=name)
            elif not claimed and self._is_news("timer", state, name):
                message = "a timer waits for an event that this worker's definition lacks"
                report(logging.WARNING, "timer_unknown", message, state=state, event=name)
        return plan

    def _is_news(self, *subject: str) -> bool:
        news = subject not in self._reported
        self._reported.add(subject)
        return news


def _is_live(plan: Plan) -> bool:
    in_outage = plan.expiry is not None and plan.expiry.seconds == _AFTER_OUTAGE
    return in_outage or min(plan.fire_at, plan.claim_at) < inf
