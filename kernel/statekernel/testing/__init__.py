"""For authors, pytest fixtures (`fixtures`); for drivers, the conformance suite (`conformance`)."""

from importlib.util import find_spec

if find_spec("pytest") is None:
    raise ImportError("pytest is missing; install it with: pip install 'statekernel[testing]'")

import pytest

pytest.register_assert_rewrite("statekernel.testing.conformance")

from statekernel.testing.fixed_clock import FixedClock  # noqa: E402
from statekernel.testing.stores import open_on  # noqa: E402
from statekernel.testing.worker import RunningWorker  # noqa: E402

__all__ = ["FixedClock", "RunningWorker", "open_on"]
