"""`tail` and `wait`. Both see every commit, and may be started before the first."""

import time
from collections.abc import Iterator
from math import inf
from typing import Annotated

import msgspec
from typer import Option

from statekernel import DeadlineExceeded, InvalidInput
from statekernel.backends.base import Backend
from statekernel.backends.requests import Follower, position
from statekernel.clock import Deadline
from statekernel.core.cursor import Position, parse_position
from statekernel.core.document import raw
from statekernel.core.journal.changes import Change, PageQuery
from statekernel.core.journal.journal import Revision
from statekernel.core.names import check_name
from statekernel_service.cli import arguments, options, output
from statekernel_service.cli.commands.reading import PAGE, cells
from statekernel_service.cli.selection import SelectedState

_LOOK_SECONDS = 0.1
_POLL_SECONDS = 20


def tail(
    state: options.State,
    last: Annotated[int, Option("--last", "-n", min=0, help="Start this many commits back.")] = 10,
    after: options.After = None,
    limit: Annotated[int | None, Option(min=1, max=2**62, help="Stop after this many.")] = None,
    consumer: Annotated[
        str | None,
        Option(metavar="NAME", help="Resume as this consumer, and acknowledge what is printed."),
    ] = None,
    instance: options.Instance = None,
    url: options.Url = None,
    as_json: options.Json = False,
) -> None:
    """Print the last commits, then each new one as it is made.

    With --consumer, a page is acknowledged once it is printed, so an interrupted page is printed
    again. A new consumer starts at --after, or else at the oldest revision.
    """
    start, forever = position(after, "--after"), Deadline(inf)
    if consumer is not None:
        check_name(consumer, "consumer")
    with SelectedState(state, instance, url) as selected:
        backend, head = _once_stored(selected, forever)
        if consumer is not None:
            start = parse_position(backend.open_consumer(consumer, start).cursor, "cursor")
        start = start or Position(max(backend.info().oldest, head - last))
        for page in _follow(backend, start, forever):
            shown = page[:limit]
            for change in shown:
                output.report(change, "  ".join(cells(change)), as_json)
            if consumer is not None:
                backend.ack(consumer, parse_position(shown[-1].cursor, "cursor"))
            if limit is not None and not (limit := limit - len(shown)):
                return


def wait(
    state: options.State,
    revision: Annotated[
        int | None, Option(min=0, metavar="N", help="Until the head is at least this.")
    ] = None,
    pointer: Annotated[str | None, Option(help="Until this part is there.")] = None,
    equals: Annotated[
        str | None, Option(metavar="JSON", help="Until the part has this value.")
    ] = None,
    timeout: Annotated[float, Option(min=0, metavar="SECONDS", show_default=False)] = inf,
    instance: options.Instance = None,
    url: options.Url = None,
    as_json: options.Json = False,
) -> None:
    """Wait for a revision or a value; with neither, for the next commit.

    It sees every commit, so it notices a value that lasts for one revision. If the instance is not
    stored, it waits for it to appear.
    """
    if equals is not None and pointer is None:
        raise InvalidInput("--equals needs --pointer")
    if pointer is not None:
        raw.pointer_tokens(pointer := arguments.text(pointer, "--pointer"))
    wanted = None if equals is None else _comparable(arguments.json_value(equals, "--equals"))
    deadline = Deadline(timeout)
    with SelectedState(state, instance, url) as selected:
        backend, head = _once_stored(selected, deadline)
        if revision is None:
            revision = head + 1 if pointer is None else 0
        first = backend.read(None if head else Position(backend.info().oldest))
        for number, cursor in _cursors_from(backend, first, deadline):
            if number >= revision and (
                pointer is None or _has(backend.read(Position(number)), pointer, wanted)
            ):
                reached = {"revision": number, "cursor": cursor}
                output.report(reached, f"Reached at revision {number}.", as_json)
                return


def _once_stored(selected: SelectedState, deadline: Deadline) -> tuple[Backend, int]:
    """The backend, and the head as it was when the command began."""
    if selected.database.holds(address := selected.likely()):
        backend = selected.open(address)
        return backend, backend.info().revision
    output.note(f"{selected.not_stored(address).message}. Waiting for its first commit.")
    while not selected.database.holds(address := selected.likely()):
        if not deadline.remaining():
            raise _too_late(deadline)
        time.sleep(min(deadline.remaining(), _LOOK_SECONDS))
    return selected.open(address), 0


def _follow(backend: Backend, after: Position, deadline: Deadline) -> Iterator[list[Change]]:
    query = PageQuery(after, PAGE)
    yield from Follower(query, deadline.remaining(), quiet=False, poll=_POLL_SECONDS).pages(
        lambda: backend
    )
    raise _too_late(deadline)


def _cursors_from(
    backend: Backend, first: Revision, deadline: Deadline
) -> Iterator[tuple[int, str]]:
    yield first.number, first.cursor
    for page in _follow(backend, parse_position(first.cursor, "cursor"), deadline):
        yield from ((change.revision, change.cursor) for change in page)


def _too_late(deadline: Deadline) -> DeadlineExceeded:
    return DeadlineExceeded(f"what was waited for did not come in {deadline.seconds:g} s")


def _has(revision: Revision, pointer: str, wanted: bytes | None) -> bool:
    try:
        part = revision.document.pick(pointer)
    except InvalidInput:
        return False
    return wanted is None or _comparable(part) == wanted


def _comparable(value: bytes) -> bytes:
    """As RFC 6902's `test` compares: 1 is 1.0 but not true, and the order of keys is nothing."""

    def number(spelt: str) -> float:
        return int(found) if (found := float(spelt)).is_integer() else found

    try:
        parsed = msgspec.json.Decoder(float_hook=number).decode(value)
    except msgspec.DecodeError as error:
        raise InvalidInput(f"--equals is not a value that a state can hold: {error}") from None
    return msgspec.json.encode(parsed, order="sorted")
