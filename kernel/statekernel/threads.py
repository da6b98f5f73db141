"""Calls that cannot be cancelled, and that must not keep the process from ending."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

R = TypeVar("R")


def run_on_daemon(call: Callable[[], R], name: str) -> Future[R]:
    """On a new thread of that name. Python would wait at exit for a `ThreadPoolExecutor`'s."""
    future: Future[R] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name=name, daemon=True).start()
    return future
