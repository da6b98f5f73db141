"""`redact`: removing a secret. The text comes on standard input, and is never printed."""

import getpass
import re
import sys
from typing import Annotated

from typer import Option

from statekernel import InvalidInput
from statekernel.backends.redacting import IN_BASE64
from statekernel.core.journal.reports import Progress, Redacted
from statekernel.core.names import Address
from statekernel.core.redaction.secret import Secret
from statekernel.outbox.folder import Folder
from statekernel.paths.locations import find_root
from statekernel_service.catalog.kits import LOCAL
from statekernel_service.cli import arguments, options, output
from statekernel_service.cli.selection import SelectedState


def redact(
    state: options.State,
    replacement: Annotated[
        str, Option(metavar="TEXT", help="What stands in its place.")
    ] = "[removed]",
    every: Annotated[bool, Option("--all", help="Every instance of the state.")] = False,
    dry_run: options.DryRun = False,
    yes: options.Yes = False,
    module: options.Module = None,
    instance: options.Instance = None,
    url: options.Url = None,
    as_json: options.Json = False,
) -> None:
    """Replace the text on standard input, such as a secret, in all that an instance stores.

    White space around the text is dropped. A terminal gives one line, so pipe a text of several
    lines. The result is checked against the schema only with --module or a worker.
    """
    if every and instance is not None:
        raise InvalidInput("pass --all or --instance, not both")
    with SelectedState(state, instance, url, module) as selected:
        if state in LOCAL:
            selected.needing_code("redact")
        addresses = _addresses(selected, every)
        secret = Secret(_read_text(), arguments.text(replacement, "--replacement"))

        def run(at: Address, progress: Progress, *, dry_run: bool) -> Redacted:
            more = every and (dry_run or at != addresses[-1])
            return selected.open(at).redact(secret, dry_run=dry_run, more=more, progress=progress)

        with output.progress("Searching") as progress:
            reports = [run(at, progress, dry_run=True) for at in addresses]
        plan = _plan(reports, secret)
        if not selected.has_code:
            plan.append("Without --module or a worker, nothing checks that the result is valid.")
        if dry_run:
            for line in plan:
                (output.note if as_json else output.say)(line)
        else:
            output.confirm(plan, yes)
            # Also where it was not found: a read model or the storage may have kept it.
            with output.progress("Redacting") as progress:
                reports = [run(at, progress, dry_run=False) for at in addresses]
    _show(reports, every, dry_run, as_json)


def _addresses(selected: SelectedState, every: bool) -> list[Address]:
    """An instance's first write may still be in the outbox."""
    folder = Folder(find_root(selected.state).path)
    entries = filter(None, map(folder.read, folder.slots()))
    staged = {entry.address for entry in entries if entry.address.state == selected.state}
    if every and (found := staged | {at for at, _ in selected.database.instances(selected.state)}):
        return sorted(found)
    address = selected.likely()
    return [address if address in staged else selected.stored(address)]


def _read_text() -> str:
    """The white space around it is dropped, as `echo`, an editor or a paste may have added it."""
    if sys.stdin.isatty():
        try:
            return getpass.getpass("Text to remove (it is not shown): ").strip()
        except (EOFError, UnicodeDecodeError):
            raise InvalidInput("no text in UTF-8 was typed") from None
    text = arguments.text_in(sys.stdin.buffer, "the text on standard input")
    if "\0" in text:
        raise InvalidInput("the text on standard input holds NUL, as UTF-16 does; send UTF-8")
    return re.sub("\r\n?", "\n", text).strip()


def _plan(reports: list[Redacted], secret: Secret) -> list[str]:
    lines = len(secret.text.splitlines())
    what = f"{len(secret.text)} characters" + (f" in {lines} lines" if lines > 1 else "")
    plan = [f"Replace the text ({what}) with {secret.replacement!r}."]
    for report in (each for each in reports if each.occurrences):
        plan.append(f"{report.state}/{report.instance} has it {_counts(report)}, at:")
        plan += (f"  {path}" for path in report.paths)
        if report.first_changed is not None:
            plan.append(f"Its cursors change from revision {report.first_changed} on.")
    encoded = (place for each in reports for place in each.unreached if IN_BASE64 in place)
    plan += (f"It will stay in {place}." for place in encoded)
    if len(plan) == 1:
        first = reports[0]
        where = (
            f"any instance of {first.state}" if reports[1:] else f"{first.state}/{first.instance}"
        )
        plan.append(f"It was not found in {where}.")
        if lines > 1:
            plan.append("Its lines were sought together, exactly as given. Try each by itself.")
    return plan


def _counts(report: Redacted) -> str:
    return (
        f"{report.occurrences} time(s): commits {report.commits}, replies {report.replies}, "
        f"payloads {report.payloads}, staged writes {report.staged}"
    )


def _show(reports: list[Redacted], every: bool, dry_run: bool, as_json: bool) -> None:
    if as_json:
        output.print_json(reports if every else reports[0])
        return
    if not dry_run:
        for report in (changed := [each for each in reports if each.occurrences]):
            output.say(f"Replaced it in {report.state}/{report.instance} {_counts(report)}.")
        if not changed:
            output.say("Nothing was replaced.")
    state = reports[0].state
    forks = [] if every else [f"the fork {state}/{name}; pass --all" for name in reports[0].forks]
    output.say("It may still be in:")
    for place in dict.fromkeys(
        [*forks, *(each for report in reports for each in report.unreached)]
    ):
        output.say(f"  {place}")
