"""A lock for threads that its holder cannot retake ahead of one already waiting."""

import threading
import time


class FairLock:
    """Whoever waits for the lock holds the gate, which a returning holder must pass first."""

    def __init__(self) -> None:
        self._gate = threading.Lock()
        self._lock = threading.Lock()

    def acquire(self, timeout: float) -> bool:
        ends = time.monotonic() + timeout
        if not self._gate.acquire(True, timeout):
            return False
        try:
            return self._lock.acquire(True, max(0.0, ends - time.monotonic()))
        finally:
            self._gate.release()

    def release(self) -> None:
        self._lock.release()
