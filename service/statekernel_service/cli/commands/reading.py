"""`get`, `log`, `diff` and `info`. They run none of the application's code and create nothing."""

from collections.abc import Iterator
from itertools import islice
from typing import Annotated

from msgspec.structs import replace
from typer import Argument, Option

from statekernel.backends.base import Backend
from statekernel.backends.requests import position
from statekernel.core.document import raw
from statekernel.core.document.diff import diff_documents
from statekernel.core.document.document import SLASH_HINT
from statekernel.core.journal.changes import Change, PageQuery
from statekernel_service.cli import arguments, options, output
from statekernel_service.cli.selection import SelectedState

PAGE = 500


def get(
    state: options.State,
    revision: options.Revision = None,
    pointer: Annotated[str, Option(help="An RFC 6901 pointer, such as /tasks/a.")] = "",
    instance: options.Instance = None,
    url: options.Url = None,
    as_json: options.Json = False,
) -> None:
    """Print a state as it was committed."""
    with SelectedState(state, instance, url) as selected:
        found = selected.open().read(position(revision, "--revision"))
    pointer = arguments.text(pointer, "--pointer")
    if as_json:
        from statekernel_client import wire  # It defines each body of the HTTP API.

        output.print_json(wire.Snapshot.of(found, pointer))
    else:
        output.print_json(found.document.pick(pointer), indent=2)


def log(
    state: options.State,
    limit: Annotated[int, Option("--limit", "-n", min=1, max=2**62, help="How many.")] = 20,
    after: options.After = None,
    before: Annotated[str | None, Option(metavar="N", help="Only commits before this.")] = None,
    path: Annotated[
        str | None, Option(metavar="POINTER", help="Only commits that changed this part.")
    ] = None,
    instance: options.Instance = None,
    url: options.Url = None,
    as_json: options.Json = False,
) -> None:
    """List commits, newest first."""
    start, end = position(after, "--after"), position(before, "--before")
    query = PageQuery(start, min(limit, PAGE), True, end, path and arguments.text(path, "--path"))
    with SelectedState(state, instance, url) as selected:
        changes: Iterator[Change] = islice(_newest_first(selected.open(), query), limit)
        if path:
            changes = _noting_no_event(changes, path)
        if as_json:
            for change in changes:
                output.print_json(change)
        else:
            headers = ["revision", "committed", "actor", "event", "key", "payload"]
            output.table(headers, map(cells, changes))


def diff(
    state: options.State,
    old: Annotated[str, Argument(metavar="A", help="A revision or a cursor.")],
    new: Annotated[str, Argument(metavar="B", help="Another, or `head`.")],
    instance: options.Instance = None,
    url: options.Url = None,
    as_json: options.Json = False,
) -> None:
    """Print the RFC 6902 patch that leads from one revision to another."""
    ends = [None if end == "head" else position(end, "A or B") for end in (old, new)]
    with SelectedState(state, instance, url) as selected:
        backend = selected.open()
        patch = diff_documents(*(backend.read(end).document for end in ends))
    if as_json:
        output.print_json(patch)
    else:
        print_patch(raw.parse(raw.encode(patch)))


def info(
    state: options.State,
    instance: options.Instance = None,
    url: options.Url = None,
    as_json: options.Json = False,
) -> None:
    """Show how an instance stands, what it costs to open, and what fires its timers."""
    with SelectedState(state, instance, url) as selected:
        found = selected.open().info()
    if as_json:
        output.print_json(found)
        return
    opening = found.opening
    fired = "by the worker, when due" if found.timers == "worker" else "before the next write"
    for line in [
        f"{found.state}/{found.instance} in {found.worker or found.location}",
        f"revisions: {found.oldest} to {found.revision} (cursor {found.cursor})",
        f"state: version {found.version}, {found.size} bytes, {found.lifetime}",
        f"opening: snapshot {opening.snapshot}, {opening.commits} commit(s), {opening.bytes} bytes",
        f"timers: fired {fired}",
        *(f"degraded: {fault}" for fault in found.degraded),
    ]:
        output.say(line)


def print_patch(patch: list[dict[str, object]], *, whole: bool = True) -> None:
    for op in patch:
        value = f" {raw.encode(op['value']).decode()}" if "value" in op else ""
        output.say(f"{op['op']} {op['path']}{value if whole else output.cut(value)}")


def cells(change: Change) -> list[str]:
    """A commit for people. Only --json has the whole of a long payload."""
    if change.kind == "work":  # In brackets, as no reducer made it.
        facts = [(name, value) for name, value in change.payload.items() if name != "payload"]
        what = f"({change.event})"
        payload = " ".join(f"{name}={output.cut(str(value))}" for name, value in facts)
    else:
        what = change.event or f"({change.kind})"
        payload = output.cut(raw.encode(change.payload).decode()) if change.event else "-"
    when = output.moment(change.committed_at)
    who = change.actor if change.by is None else f"{change.actor} ({change.by})"
    return [str(change.revision), when, who, what, change.key or "-", payload]


def _noting_no_event(changes: Iterator[Change], path: str) -> Iterator[Change]:
    """A mistyped path still matches a migration or a reset that replaced what is around it."""
    found = False
    for change in changes:
        found |= change.kind == "event"
        yield change
    if not found:
        output.note(f"Found no event that changed {path}; {SLASH_HINT}.")


def _newest_first(backend: Backend, query: PageQuery) -> Iterator[Change]:
    while (page := backend.changes(query)).changes:
        yield from page.changes
        query = replace(query, before=position(page.cursor, "cursor"))
