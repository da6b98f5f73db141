"""The `statekernel` command. A failure is one line on standard error, never a traceback."""

import gc
import io
import os
import sys
from contextlib import suppress
from itertools import takewhile

from statekernel import InvalidInput, StateError, Unavailable
from statekernel.drivers.base import may_upgrade
from statekernel.errors import origin_of
from statekernel.imports import CollectorPaused

with CollectorPaused():
    import typer

    from statekernel_service.cli import failures
    from statekernel_service.cli.program import program_for

_RUN_AS_THE_APP = ("serve", "mcp")


def run(arguments: list[str]) -> int:
    """Carry out one command line, and give its exit code."""
    as_json = "--json" in takewhile("--".__ne__, arguments)
    words = [*arguments] or ["--help"]
    allowed = may_upgrade.set(words[0] in _RUN_AS_THE_APP)
    try:
        program = program_for(words[0])
        with program.make_context("statekernel", words) as context:
            program.invoke(context)
        sys.stdout.flush()
    except typer.Exit as end:
        return end.exit_code
    except (KeyboardInterrupt, typer.Abort):
        return failures.INTERRUPTED
    except BrokenPipeError:
        return failures.PIPE_CLOSED
    except typer.TyperException as error:
        message = error.format_message()
        if message.startswith("Usage:"):  # A group of commands, named without any of them.
            print(message, file=sys.stderr)
            return failures.USAGE
        if words[0] == "redact":  # The message may quote a secret that was given as an argument.
            message = "redact takes STATE and its options, and the text on standard input"
        return failures.fail(InvalidInput(f"{message} (see --help)"), as_json)
    except Exception as error:
        return failures.fail(_as_state_error(error), as_json)
    finally:
        may_upgrade.reset(allowed)
    return 0


def _as_state_error(error: Exception) -> StateError:
    if isinstance(error, StateError):
        return error
    if isinstance(error, OSError):
        return Unavailable(str(error))
    return failures.InternalError(origin_of(error))


def main() -> None:
    gc.set_threshold(50_000)  # Imports make many objects and next to no garbage.
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        stream = getattr(sys, name) or open(os.devnull, mode)  # noqa: SIM115
        if mode == "w" and isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
        setattr(sys, name, stream)
    status = failures.PIPE_CLOSED
    with suppress(BrokenPipeError):  # Standard error can be the closed pipe too.
        status = run(sys.argv[1:])
    for stream in sys.stdout, sys.stderr:
        try:
            stream.flush()
        except OSError:  # Python would try again as it exits, and complain.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    gc.freeze()  # Python would otherwise search all that is loaded for cycles as it exits.
    sys.exit(status)
