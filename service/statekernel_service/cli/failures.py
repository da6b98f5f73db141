"""How a command ends badly: one line on standard error, and an exit code for its kind."""

import sys

from statekernel import StateError
from statekernel.errors import BY_CODE
from statekernel_service.cli import output

FAULT, USAGE, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141

EXIT_CODES = {
    USAGE: ("invalid-input", "invalid-event", "invalid-definition", "budget-exceeded"),
    3: ("unknown-state", "revision-unknown", "revision-pruned", "not-found"),
    4: (
        "revision-conflict",
        "idempotency-conflict",
        "cursor-invalid",
        "version-mismatch",
        "migration-missing",
        "lifetime-mismatch",
        "lease-lost",
    ),
    5: ("rejected",),
    6: ("unavailable", "unauthorized", "forbidden", "store-closed"),
    7: ("deadline-exceeded",),
    8: ("outcome-unknown",),
    9: (output.NotConfirmed.code,),
}


class InternalError(StateError):
    """A fault in statekernel itself."""

    code = "internal"


def describe(error: StateError) -> dict[str, object]:
    """The members that an HTTP problem would have for it."""
    details = error.details if error.code in BY_CODE else {}
    return {
        "code": error.code,
        "detail": error.message.encode(errors="replace").decode(),
        **details,
    }


def fail(error: StateError, as_json: bool) -> int:
    """Report the error, and give its exit code."""
    if as_json:
        output.print_json(describe(error), to=sys.stderr)
    else:
        output.note(f"statekernel: {error.code}: {error.message}")
    return exit_code(error)


def exit_code(error: StateError) -> int:
    return next((status for status, codes in EXIT_CODES.items() if error.code in codes), FAULT)
