"""The guarantees as tests. A driver subclasses `DriverConformance` and supplies one fixture:

class TestMine(DriverConformance):
    @pytest.fixture
    def connect(self, tmp_path):
        return lambda: MyDriver(tmp_path)  # each call: a new connection to the same storage
"""

from collections.abc import Iterator
from contextlib import closing

import pytest

from statekernel.testing.conformance.ageing import Ageing
from statekernel.testing.conformance.awaiting import Awaiting
from statekernel.testing.conformance.budgets import Budgets
from statekernel.testing.conformance.consumers import Consumers
from statekernel.testing.conformance.effects import Effects
from statekernel.testing.conformance.harness import DriverHarness, Harness, WorkerHarness
from statekernel.testing.conformance.history import History
from statekernel.testing.conformance.keys import Keys
from statekernel.testing.conformance.labels import Labels
from statekernel.testing.conformance.maintenance import Maintenance
from statekernel.testing.conformance.paths import Paths
from statekernel.testing.conformance.payloads import Payloads, StoredPayloads
from statekernel.testing.conformance.previews import Previews
from statekernel.testing.conformance.queries import Queries
from statekernel.testing.conformance.redaction import Redaction, StoredRedaction
from statekernel.testing.conformance.storage import Storage
from statekernel.testing.conformance.timed_work import TimedWork
from statekernel.testing.conformance.timers import Timers
from statekernel.testing.conformance.transfer import Transfer
from statekernel.testing.conformance.upgrades import Upgrades
from statekernel.testing.conformance.work_queues import WorkQueues
from statekernel.testing.conformance.writes import Writes
from statekernel.testing.stores import Connect

__all__ = ["DriverConformance", "DriverHarness", "Harness", "StoreConformance", "WorkerHarness"]


class _Upkeep(Maintenance, Redaction):
    pass


class _DurableWork(Effects, Timers, WorkQueues, Previews, Consumers):
    pass


class _Past(History, Labels, Paths):
    pass


class StoreConformance(
    _DurableWork, Writes, Keys, _Past, Budgets, Upgrades, _Upkeep, Payloads, Queries, Awaiting
):
    """What a store does on any backend. A subclass supplies a `harness` fixture."""


class DriverConformance(
    StoreConformance, Storage, StoredPayloads, Ageing, TimedWork, Transfer, StoredRedaction
):
    """That, and what a driver owes the engine. A subclass supplies a `connect` fixture."""

    @pytest.fixture
    def harness(self, connect: Connect) -> Iterator[Harness]:
        with closing(DriverHarness(connect)) as harness:
            yield harness
