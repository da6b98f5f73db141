from contextlib import closing

import pytest

from statekernel.testing import RunningWorker
from statekernel.testing.conformance import StoreConformance, WorkerHarness


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    with RunningWorker(WorkerHarness.modules(), tmp_path_factory.mktemp("worker")) as running:
        yield running


class TestRemote(StoreConformance):
    @pytest.fixture
    def harness(self, worker):
        with closing(WorkerHarness(worker)) as harness:
            yield harness
