"""The commands, as typer sees them. Only the one that a command line names is loaded and built."""

import re
from functools import partial
from importlib import import_module
from math import inf
from typing import Any, get_type_hints

import typer
from typer.core import TyperGroup

from statekernel import __version__

_COMMANDS = {
    "listing": ("ls", "env"),
    "reading": ("get", "log", "diff", "info"),
    "query": ("query",),
    "following": ("tail", "wait"),
    "writing": ("dispatch", "reset", "migrate"),
    "work": ("work",),
    "consumer": ("consumer",),
    "maintenance": ("fork", "rm", "prune", "verify"),
    "redact": ("redact",),
    "transfer": ("export", "import"),
    "payload": ("payload",),
    "ledger": ("ledger",),
    "admin": ("backup", "restore", "move", "doctor", "repair", "purge", "upgrade"),
    "serve": ("serve",),
    "open": ("open",),
    "mcp": ("mcp",),
    "types": ("types",),
    "token": ("token",),
    "outbox": ("outbox",),
    "init": ("init",),
    "service": ("service",),
}
_ATTRIBUTES = {
    "import": "import_",
    "service": "service_app",
    "token": "token_app",
    "work": "work_app",
    "consumer": "consumer_app",
    "ledger": "ledger_app",
    "outbox": "outbox_app",
}


def _show_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


def _options(
    version: bool = typer.Option(False, "--version", callback=_show_version, is_eager=True),
) -> None:
    """A durable state kernel for coding-agent plugins."""


def program_for(wanted: str) -> Any:
    """With that command alone, or with all of them if there is none of that name."""
    app = typer.Typer(add_completion=False, rich_markup_mode=None, callback=_options)
    owners = {name: module for module, names in _COMMANDS.items() for name in names}
    for name in [wanted] if wanted in owners else owners:
        module = import_module(f"{__package__}.commands.{owners[name]}")
        command = getattr(module, _ATTRIBUTES.get(name, name))
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    program = typer.main.get_command(app)
    _convert_only_where_needed(program)
    return program


def _convert_only_where_needed(command: Any) -> None:
    """typer converts each value with pydantic, whose import takes longer than most commands."""
    # A flag that is True or False is not converted, but one that is None is.
    command.get_help_option(typer.Context(command)).default = False
    if isinstance(command, TyperGroup):
        for each in command.commands.values():
            _convert_only_where_needed(each)
        return
    types = get_type_hints(command.callback)
    for parameter in command.params:
        if parameter.callback is None:
            parameter.process_value = partial(_process, parameter, types[parameter.name])


def _process(parameter: Any, hint: object, context: object, value: object) -> object:
    """Takes a default, text, and plain digits within bounds. typer takes or refuses the rest."""
    if value is parameter.default and not parameter.required:
        return value
    if isinstance(value, str):
        if hint in (str, str | None):
            return value
        if hint in (int, int | None) and re.fullmatch("[0-9]{1,18}", value):
            most = inf if parameter.max is None else parameter.max
            if (parameter.min or 0) <= int(value) <= most:
                return int(value)
    return type(parameter).process_value(parameter, context, value)
