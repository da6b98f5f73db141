"""The `statekernel` command. A failure is one line on standard error, never a traceback."""

import sys

import typer

from statekernel import StateError, __version__
from statekernel_service.cli.serve import serve

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(serve)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(False, "--version", callback=_show_version, is_eager=True),
) -> None:
    """A durable state kernel for coding-agent plugins."""


def main() -> None:
    try:
        app(prog_name="statekernel")
    except StateError as error:
        sys.exit(f"statekernel: {error.code}: {error.message}")
    except OSError as error:
        sys.exit(f"statekernel: unavailable: {error}")
