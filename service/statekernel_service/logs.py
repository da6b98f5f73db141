"""The worker's log: one line a record on standard error, each with a stable `action`.

Only our own loggers are trusted to leave values out. Of an exception, and of anyone else's
record, no part that could quote a value is written.

The actions, with their extra fields:

    Starting          ready (url, root, states), start_failed (code), takeover_failed,
                      notify_failed (errno)
    Unused settings   setting_ignored, tokens_ignored
    Stopping          idle_exit, stopping, stopped, stop_forced (after 7 s)
    --reload          reload (files), reload_waiting
    Failed requests   request_failed, authorize_failed, hook_failed (handler, code)
    Stuck work        effect_unhandled (state, effect), timer_unknown (state, event), work_blocked
    Background tasks  outbox_sent, outbox_refused, outbox_failed, sweep_failed
    Other code        http_server, event_loop, library, python_warning, uncaught
"""

import logging
import re
import sys
import threading
import warnings
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec

from statekernel.errors import origin_of

LogFormat = Literal["text", "json"]
LogLevel = Literal["debug", "info", "warning", "error"]


_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_log = logging.getLogger("statekernel.worker")


def report(level: int, action: str, message: str, **fields: object) -> None:
    _log.log(level, message, extra={"action": action, **fields})


def configure(log_format: LogFormat, level: LogLevel) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(_as_json if log_format == "json" else _as_text))
    handler.setLevel(level.upper())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("statekernel").setLevel(level.upper())
    logging.raiseExceptions = False  # Its report of a faulty record prints the arguments.
    # Python's own hooks print the exception's message.
    sys.excepthook = lambda _, error, __: _uncaught(error)
    threading.excepthook = lambda failure: _uncaught(failure.exc_value)
    sys.unraisablehook = lambda failure: _uncaught(failure.exc_value)
    warnings.showwarning = _warned


def _uncaught(error: BaseException | None) -> None:
    _log.error("an exception was not caught", exc_info=error, extra={"action": "uncaught"})


def _warned(
    message: object, category: type[Warning], filename: str, lineno: int, *_: Any, **__: Any
) -> None:
    report(logging.WARNING, "python_warning", f"{category.__name__} at {filename}:{lineno}")


class _Formatter(logging.Formatter):
    def __init__(self, render: Callable[[dict[str, Any]], str]) -> None:
        super().__init__()
        self._render = render

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields = {"time": time, "level": record.levelname.lower(), **_safe_fields(record)}
        if record.exc_info and record.exc_info[1]:
            fields["error"] = origin_of(record.exc_info[1])
        return self._render(fields)


def _safe_fields(record: logging.LogRecord) -> dict[str, Any]:
    template = record.msg if isinstance(record.msg, str) else type(record.msg).__name__
    match record.name.partition(".")[0]:
        case "statekernel":
            extra = {name: value for name, value in vars(record).items() if name not in _STANDARD}
            return {"action": "worker", "message": record.getMessage(), **extra}
        case "uvicorn":
            return {"action": "http_server", "message": template.strip()}
        case "asyncio":
            # After its first words come the reprs of tasks, callbacks and their arguments.
            return {"action": "event_loop", "message": re.split("[^A-Za-z ]", template)[0].strip()}
        case _:
            place = f"{record.pathname}:{record.lineno}"
            return {"action": "library", "message": f"{record.name} logged at {place}"}


def _as_json(value: object) -> str:
    return msgspec.json.encode(value, enc_hook=lambda other: type(other).__name__).decode()


def _as_text(fields: dict[str, Any]) -> str:
    head = [str(fields.pop(name)) for name in ("time", "level", "action", "message")]
    pairs = [f"{name}={_as_json(value)}" for name, value in fields.items()]
    return " ".join([*" ".join(head).splitlines(), *pairs])
