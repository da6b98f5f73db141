"""`payload put`, `payload get` and `payload rm`, in constant memory."""

import sys
from contextlib import closing
from typing import Annotated

from typer import Argument, Typer

from statekernel import InvalidInput, payloads
from statekernel_service.cli import options, output
from statekernel_service.cli.commands.transfer import input_file
from statekernel_service.cli.selection import SelectedState

payload = Typer(
    help="Store, fetch and remove large payloads.", no_args_is_help=True, rich_markup_mode=None
)

Locator = Annotated[str, Argument(metavar="LOCATOR", help="From the payload's reference.")]


@payload.command()
def put(
    state: options.State,
    file: Annotated[str, Argument(metavar="FILE", help="Any file, or - for standard input.")],
    module: options.Module = None,
    instance: options.Instance = None,
    url: options.Url = None,
    as_json: options.Json = False,
) -> None:
    """Store a file, and print its reference as JSON for use in an event."""
    with SelectedState(state, instance, url, module) as selected, input_file(file) as source:
        backend = selected.open(selected.written() if selected.has_code else None)
        output.print_json(payloads.put(backend, source))


@payload.command()
def get(
    state: options.State,
    locator: Locator,
    instance: options.Instance = None,
    url: options.Url = None,
    as_json: options.Json = False,
) -> None:
    """Write a payload to standard output, verified. With --json, print only its reference."""
    with SelectedState(state, instance, url) as selected:
        address = selected.stored()
        stored = selected.open(address)
        if as_json:
            output.print_json(stored.describe_payload(locator))
            return
        with closing(payloads.stream(stored, address, locator)) as chunks:
            if sys.stdout.isatty():
                raise InvalidInput("a payload is not written to a terminal; redirect or pipe it")
            for chunk in chunks:
                output.write_bytes(chunk)


@payload.command()
def rm(
    state: options.State,
    locator: Locator,
    yes: options.Yes = False,
    instance: options.Instance = None,
    url: options.Url = None,
    as_json: options.Json = False,
) -> None:
    """Remove a payload now, even if the state or its history refers to it."""
    with SelectedState(state, instance, url) as selected:
        stored = selected.open(address := selected.stored())
        size = stored.describe_payload(locator).size
        plan = f"Remove {locator} ({size} bytes) from {address} in {selected.database.location}."
        output.confirm([plan, "References to it stay, each with a preview of its start."], yes)
        deleted = stored.delete_payload(locator)
    output.report({"deleted": deleted}, f"Removed {locator} from {address}.", as_json)
