"""Why a value does not fit a type, said with a path and without the value."""

import math
from typing import Any

import msgspec

from statekernel.core.codec.type_info import is_path
from statekernel.errors import origin_of

# What pydantic puts in its messages that comes from the declared type, or is only a count.
_FROM_THE_TYPE = {
    *("gt", "ge", "lt", "le", "multiple_of", "max_digits", "decimal_places", "whole_digits"),
    *("min_length", "max_length", "actual_length", "pattern", "encoding", "tz_expected"),
    *("class", "class_name", "field_type", "discriminator"),
    *("expected", "expected_tags", "expected_schemes", "expected_version"),
}


class CodecError(Exception):
    """Internal: each caller turns it into the `StateError` that fits what was being read."""

    def __init__(self, reason: str, path: str = "") -> None:
        self.reason = reason
        self.steps = path

    @property
    def path(self) -> str:
        return "$" + self.steps

    def under(self, *keys: Any) -> "CodecError":
        return CodecError(self.reason, "".join(map(step, keys)) + self.steps)

    def __str__(self) -> str:
        return f"{self.reason} at {self.path}"


def step(key: Any) -> str:
    if isinstance(key, str):
        return f".{key[:100]}" if key.isidentifier() else f"[{key[:100]!r}]"
    return f"[{key}]" if isinstance(key, int) else "[...]"


def bad_scalar(value: Any, what: str = "text") -> CodecError | None:
    if isinstance(value, float) and not math.isfinite(value):
        return CodecError("JSON cannot hold NaN or infinity")
    text = str(value) if is_path(type(value)) else value
    if isinstance(text, str) and not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            return CodecError(
                f"{what} holds a lone surrogate, such as half of an emoji; cut text only between "
                "whole characters"
            )
    return None


def bad_key(key: Any) -> CodecError | None:
    return bad_scalar(key, "a key")


def _raised_by_author(error: Exception) -> bool:
    """msgspec passes on a ValidationError from `__post_init__` as it is, whatever it quotes."""
    frame = error.__traceback__
    while frame and frame.tb_next:
        frame = frame.tb_next
    module: str = frame.tb_frame.f_globals.get("__name__", "") if frame else __name__
    return not module.startswith("statekernel.core.")


def explain(error: Exception) -> CodecError:
    """Translate what msgspec, pydantic or an author's validator raised."""
    if isinstance(error, CodecError):
        return error
    if isinstance(error, msgspec.DecodeError) and not _raised_by_author(error):
        reason, _, path = str(error).replace("`key` in `$", "`$").rpartition(" - at `$")
        reason, path = (reason, path.rstrip("`")) if reason else (str(error), "")
        if isinstance(error.__cause__, Exception):
            inner = explain(error.__cause__)
            return CodecError(inner.reason, path + inner.steps)
        if reason.startswith(("Invalid enum value", "Invalid value")):
            reason = "not one of the allowed values"
        return CodecError(reason[:1].lower() + reason[1:200], path)
    if type(error).__module__.startswith("pydantic_core") and hasattr(error, "errors"):
        fault = _most_telling(error.errors(include_input=False, include_url=False))
        return CodecError(_pydantic_reason(fault)).under(*fault["loc"])
    return CodecError(f"refused with {origin_of(error)}")


def _most_telling(faults: list[dict[str, Any]]) -> dict[str, Any]:
    """A union has faults for each member. Those of a member with another tag say nothing."""
    mistagged = {fault["loc"][:-1] for fault in faults if fault["type"] == "literal_error"}
    for fault in faults:
        if not any(fault["loc"][:end] in mistagged for end in range(len(fault["loc"]))):
            return fault
    return faults[0]


def _pydantic_reason(fault: dict[str, Any]) -> str:
    """pydantic's message, made again without the parts that can quote the input."""
    from pydantic_core import PydanticKnownError

    context = fault.get("ctx", {})
    if isinstance(raised := context.get("error"), Exception):
        return f"refused with {origin_of(raised)}"
    safe = {key: value if key in _FROM_THE_TYPE else "…" for key, value in context.items()}
    try:
        message = PydanticKnownError(fault["type"], safe or None).message()
    except (KeyError, TypeError):  # An author's own kind of error, whose message may hold anything.
        return str(fault["type"]).replace("_", " ")
    message = message.removesuffix(", …").replace(" '…'", "")
    return message[0].lower() + message[1:] if message[1].islower() else message
