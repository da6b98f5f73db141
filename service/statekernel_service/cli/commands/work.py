"""`work list`, `work release`, `work discard` and `work fire`. All but the first need the code."""

from typing import Annotated

import msgspec
from typer import Argument, Option, Typer

from statekernel import InvalidInput
from statekernel.backends.requests import work_write
from statekernel.core.document import raw
from statekernel.core.journal.changes import MAX_LIMIT
from statekernel.core.work import actions
from statekernel.core.work.pending import PendingEffect, PendingTimer
from statekernel.core.writes import Outcome
from statekernel_client import wire
from statekernel_service.cli import arguments, options, output
from statekernel_service.cli.output import cut, moment
from statekernel_service.cli.selection import SelectedState, authors_code

work_app = Typer(
    help="List and tend an instance's effects and timers.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@work_app.command("list")
def list_(
    state: options.State,
    limit: Annotated[
        int, Option("--limit", "-n", min=1, max=MAX_LIMIT, help="How many of each kind.")
    ] = 100,
    instance: options.Instance = None,
    url: options.Url = None,
    as_json: options.Json = False,
) -> None:
    """List the effects and timers that have not ended, earliest first."""
    with SelectedState(state, instance, url) as selected:
        found = selected.open().pending(limit)
    if as_json:
        output.print_json(found)
        return
    print_work(found.effects, found.timers)
    output.note(f"{found.effect_count} effect(s) and {found.timer_count} timer(s) are pending.")


@work_app.command()
def release(
    state: options.State,
    by: options.By = None,
    module: options.Module = None,
    instance: options.Instance = None,
    url: options.Url = None,
    as_json: options.Json = False,
) -> None:
    """Let held work run, and deliver again the events that the reducer failed on."""
    with SelectedState(state, instance, url, module).needing_code("work release") as selected:
        done = _act(selected, actions.ReleaseWork(), by)
    text = f"Released {raw.parse(done.reply)} effect(s) and timer(s)."
    output.report(wire.Receipt.of(done), text, as_json)


@work_app.command()
def discard(
    state: options.State,
    id: Annotated[str, Argument(metavar="ID", help="As `work list` shows it.")],
    by: options.By = None,
    yes: options.Yes = False,
    module: options.Module = None,
    instance: options.Instance = None,
    url: options.Url = None,
    as_json: options.Json = False,
) -> None:
    """Remove an effect or a timer. The reducer is not told."""
    try:
        action = msgspec.convert({"id": arguments.text(id, "ID")}, actions.DiscardWork)
    except msgspec.ValidationError as error:
        raise InvalidInput(f"ID is not one that `work list` shows: {error}") from None
    with SelectedState(state, instance, url, module).needing_code("work discard") as selected:
        output.confirm([f"Discard {id} of {selected.stored()}, without telling the reducer."], yes)
        done = _act(selected, action, by)
    output.report(wire.Receipt.of(done), f"Discarded {id}, as revision {done.revision}.", as_json)


@work_app.command()
def fire(
    state: options.State,
    module: options.Module = None,
    instance: options.Instance = None,
    url: options.Url = None,
    as_json: options.Json = False,
) -> None:
    """Commit the timers that are due, as any write would."""
    with SelectedState(state, instance, url, module).needing_code("work fire") as selected:
        done = _act(selected, actions.FireTimers())
    text = f"Fired whatever was due. The head is revision {done.revision}."
    output.report(wire.Receipt.of(done), text, as_json)


def _act(selected: SelectedState, action: actions.Action, by: str | None = None) -> Outcome:
    backend = selected.open()
    with authors_code():
        return backend.write(work_write(selected.budgets, action, by=by))[0]


def print_work(effects: list[PendingEffect], timers: list[PendingTimer]) -> None:
    named: list[tuple[str, str, str | None, PendingEffect | PendingTimer]] = [
        *(("effect", each.name, f"{each.attempt}/{each.attempts}", each) for each in effects),
        *(("timer", each.event, None, each) for each in timers),
    ]
    rows = [
        (kind, it.id, name, it.status, moment(it.due_at), tries, it.error and cut(it.error))
        for kind, name, tries, it in named
    ]
    if rows:
        output.table(["kind", "id", "name", "status", "due", "attempt", "error"], rows)
