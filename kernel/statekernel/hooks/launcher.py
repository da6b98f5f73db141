"""A hook call in a process of its own, ended in time and with status 0 or 1.

Hosts block the agent on status 2, so nothing here uses an argument parser or lets an exit through.
Only the reply reaches standard output.
"""

import _signal  # type: ignore[import-not-found]  # `signal` adds only enums, slow to make.
import gc
import io
import os
import sys
import threading
import time
from contextlib import suppress
from typing import Any

import msgspec

from statekernel.backends.connect import configured_target
from statekernel.clock import hook_time
from statekernel.errors import InvalidInput, OutcomeUnknown, Staged
from statekernel.hooks.delivery import Delivery, describe
from statekernel.hooks.formats.inputs import Call
from statekernel.hooks.handler import HookHandler
from statekernel.hooks.modules import load_members, source_declares_guard
from statekernel.hooks.stores import open_deferring

_USAGE = "usage: statekernel-hook [--on-error=deny] FILE.py[:HANDLER] < hook.json"
_TICK_SECONDS = 0.02


def _only_handler(reference: str, members: list[object]) -> HookHandler:
    handlers = {value for value in members if isinstance(value, HookHandler)}
    if not handlers:
        raise InvalidInput(f"{reference} names no hook handler; make one with @hook_handler")
    if len(handlers) > 1:
        known = ", ".join(sorted(handler.name for handler in handlers))
        raise InvalidInput(f"{reference} has several hook handlers; add :NAME for one of {known}")
    return handlers.pop()


def _flush_open_files() -> None:
    """As Python would at its exit. The search skips what was frozen before the app's import."""
    kinds = io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom
    for file in [each for each in gc.get_objects() if type(each) in kinds]:
        with suppress(OSError, ValueError):
            file.flush()


class Launch:
    """`received` is the start of the input. If the call `was_interrupted` in a hook server, its
    handler may have run, so it only fails by the handler's rule.
    """

    def __init__(
        self, received: bytes, *, started: float | None = None, was_interrupted: bool = False
    ) -> None:
        target = configured_target(None)
        self._delivery = Delivery(
            started or hook_time() - time.process_time(),  # The host's clock ran as Python started.
            with_worker=target is not None and target.is_worker,
            environment=os.environ,
        )
        self._delivery.receive(received)
        self._was_interrupted = was_interrupted
        self._input: Call | BaseException | None = None
        self._reader = threading.Thread(target=self._read_input, daemon=True)
        self._importing: str | None = None
        self._reference = self._folder = ""
        self._ending, self._ended = threading.RLock(), False
        self._failure: BaseException | None = None
        self._host = os.dup(1)
        os.dup2(2, 1)

    def run(self, arguments: list[str]) -> None:
        if arguments in (["--help"], ["-h"]):
            self.finish(0, f"{_USAGE}\n".encode())
            return
        # The input is read beside the import, as either can hang and a refusal needs the input.
        self._reader.start()
        try:
            self._end(self._answer(arguments), None)
        except BaseException as error:
            self._failure = error
            if self._delivery.fails_closed or not os.isatty(0):
                self._reader.join()
            self._end({}, error)
        threading.Event().wait()  # The watcher got there first, and is ending the process.

    def before_handler(self) -> None:
        if self._was_interrupted:
            raise OutcomeUnknown("the process that ran the handler ended before it had answered")

    def check_time(self) -> None:
        if self._delivery.time_left() <= 0:
            self._end({}, self._failure or self._delivery.overdue())

    def finish(self, status: int, reply: bytes) -> None:
        with open(self._host, "wb") as host:
            host.write(reply)

    def _answer(self, arguments: list[str]) -> dict[str, Any]:
        with suppress(OSError):  # The agent's folder may have been deleted.
            self._folder = os.getcwd()  # The module may change it.
        try:
            reference = self._reference = self._importing = self._parse(arguments)
        finally:
            self._watch_the_time()  # No sooner, as the time may be up and the rule not yet known.
        members = load_members(reference)
        try:
            handler = _only_handler(reference, members)
            self._delivery.assign(handler)
        finally:
            self._importing = None
        self._reader.join()
        if not isinstance(self._input, Call):
            raise self._input or InvalidInput("there is no input")
        self.before_handler()
        try:
            return self._delivery.answer(handler, self._input, open_deferring)
        finally:
            _flush_open_files()

    def _parse(self, arguments: list[str]) -> str:
        words = [
            word
            for argument in arguments
            for word in (argument.split("=", 1) if argument.startswith("--") else [argument])
        ]
        if "--on-error" in words[:-1]:
            at = words.index("--on-error")
            rule, words = words[at + 1], words[:at] + words[at + 2 :]
            self._delivery.fails_closed = rule != "allow"
            if rule not in ("allow", "deny"):
                raise InvalidInput(_USAGE)
        if len(words) != 1 or words[0].startswith("-"):
            raise InvalidInput(_USAGE)
        return words[0]

    def _read_input(self) -> None:
        try:
            while chunk := os.read(0, 1 << 20):
                self._delivery.receive(chunk)
            self._input = self._delivery.read()
        except OSError as error:
            self._input = InvalidInput(f"standard input cannot be read: {error.strerror}")
        except BaseException as error:
            self._input = error

    def _watch_the_time(self) -> None:
        """A thread outlasts a wait inside C; a signal, a regex that keeps other threads out."""

        def watch() -> None:
            while True:
                time.sleep(_TICK_SECONDS)
                self.check_time()

        threading.Thread(target=watch, daemon=True).start()
        # This timer counts only time spent computing, so it interrupts no system call that waits.
        _signal.signal(_signal.SIGVTALRM, lambda *_: self.check_time())
        _signal.setitimer(_signal.ITIMER_VIRTUAL, _TICK_SECONDS, _TICK_SECONDS)

    def _refusal(self, error: BaseException) -> dict[str, Any]:
        if (reference := self._importing) and not self._delivery.fails_closed:
            self._delivery.fails_closed = source_declares_guard(reference, self._folder)
        return self._delivery.refusal(describe(error))

    def _keep_writes(self) -> Staged | None:
        """Stage the writes that are under way, and leave what remains to another process."""
        if (stores := self._delivery.stores) is None:
            return None
        staged = stores.stage_unfinished()
        if left := stores.left_for_later():
            from statekernel.hooks import background

            background.start(self._reference, self._folder, left)
        return staged

    def _end(self, answer: dict[str, Any], error: BaseException | None) -> None:
        """Exit at once, whatever threads the handler left. Returns only if an exit is under way."""
        # Waiting a while keeps a busy main thread from starving the one that is ending.
        if not self._ending.acquire(timeout=_TICK_SECONDS) or self._ended:
            return
        self._ended = True
        status, reply = int(error is not None), b""
        try:
            error = self._keep_writes() or error
            status = int(error is not None and not isinstance(error, Staged))
            if error is not None:
                answer = self._refusal(error)
            origin = self._delivery.origin
            if origin.is_among(origin.traits.blocks_on_error):
                status = 0
            if answer or (not status and origin.traits.needs_json):
                status, reply = 0, msgspec.json.encode(answer) + b"\n"  # Only 0 has a reply.
            if threading.current_thread() is threading.main_thread():
                with suppress(Exception):
                    sys.stdout.flush()
                    sys.stderr.flush()
            if error is not None:
                os.write(2, f"statekernel-hook: {describe(error)}\n".encode(errors="replace"))
        finally:
            try:
                self.finish(status, reply)
            finally:
                os._exit(status)
