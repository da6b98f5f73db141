"""One call on its way to an answer: its time, and what the host is told if it fails.

The launcher and the worker both go through here, so a handler behaves alike in the two.
"""

from collections.abc import Mapping
from typing import Any

from statekernel.clock import hook_time
from statekernel.errors import DeadlineExceeded, Rejected, StateError, origin_of
from statekernel.hooks.current_session import record_current_session
from statekernel.hooks.formats.hosts import Origin, presume
from statekernel.hooks.formats.inputs import INPUT_BYTES, Call, read_call
from statekernel.hooks.formats.replies import HookReply, render
from statekernel.hooks.handler import GATES, LONG_SECONDS, SHORT_SECONDS, HookHandler
from statekernel.hooks.runs import RunRecorder
from statekernel.hooks.stores import HookStores, Opener

_MARGIN_SECONDS = 0.1


class Delivery:
    def __init__(self, started: float, *, with_worker: bool, environment: Mapping[str, str]):
        self.handler: HookHandler | None = None
        self.fails_closed = False
        self.call: Call | None = None
        self.stores: HookStores | None = None
        self._started, self._with_worker, self._environment = started, with_worker, environment
        self._chunks: list[bytes] = []
        self._size = 0

    def assign(self, handler: HookHandler) -> None:
        self.handler = handler
        self.fails_closed |= handler.on_error == "deny"

    def receive(self, chunk: bytes) -> None:
        """What lies past the limit is dropped, so that the sender can finish and be answered."""
        if self._size <= INPUT_BYTES:
            self._chunks.append(chunk)
            self._size += len(chunk)

    def read(self) -> Call:
        self.call = read_call(b"".join(self._chunks), self._environment)
        return self.call

    @property
    def origin(self) -> Origin:
        return self.call.origin if self.call else presume(b"".join(self._chunks), self._environment)

    @property
    def seconds(self) -> float:
        if self.handler and self.handler.timeout:
            return self.handler.timeout
        ending = self.call is not None and self.call.origin.event == "SessionEnd"
        return SHORT_SECONDS if ending or self._with_worker else LONG_SECONDS

    def time_left(self, margins: int = 1) -> float:
        """The last margin is for answering. Stores stop one earlier, to report their own error."""
        seconds = self.seconds
        return self._started + seconds - margins * min(_MARGIN_SECONDS, seconds / 10) - hook_time()

    def answer(self, handler: HookHandler, call: Call, opener: Opener) -> dict[str, Any]:
        record_current_session(call, self._environment)
        recorder = RunRecorder(handler.name, call, self._environment)
        # A call that is refused for a failure must not count later.
        self.stores = HookStores(
            recorder.noting(opener), lambda: self.time_left(2), stages=not self._refuses()
        )
        return render(handler.handle(call, self.stores), call.origin)

    def overdue(self) -> DeadlineExceeded:
        if self.handler is None:
            stage = "the handler's module was still being imported"
        elif self.call is None:
            stage = "the input had not ended"
        else:
            stage = "the handler, or a store or worker that it called, had not answered"
        return DeadlineExceeded(f"the hook's {self.seconds:g} s ran out: {stage}")

    def refusal(self, reason: str) -> dict[str, Any]:
        """The answer to a failure. It is empty unless the call must fail closed."""
        if not self._refuses():
            return {}
        return render(HookReply(deny=f"A guard failed, so it refuses: {reason}"), self.origin)

    def _refuses(self) -> bool:
        return self.fails_closed and self.origin.event in GATES


def describe(error: BaseException) -> str:
    """One line with no values. A rejection's text, like a foreign exception's, may quote some."""
    if isinstance(error, Rejected):
        line = "rejected: the reducer refused an event, and the handler did not catch sk.Rejected"
    elif isinstance(error, StateError):
        line = f"{error.code}: {error.message}"
    else:
        line = f"the handler raised {origin_of(error)}"
    return " ".join(line.split())[:1000]
